"""M55 Inspector: finds out why an int8 detector on a microcontroller draws wrong boxes.

docs/python.md describes this API. Each name is imported on first use, and none imports Qt.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector.case.analysis import decode_frame
    from inspector.case.diagnosis import diagnose_case
    from inspector.case.layer_comparison import compare_layers
    from inspector.case.opening import open_case
    from inspector.case.preprocessing import preprocess_image
    from inspector.core.errors import (
        CaptureError,
        InspectorError,
        LinkError,
        ModelError,
        ProfileError,
    )
    from inspector.debugger.layout import AttachOptions
    from inspector.debugger.session import attach_debugger
    from inspector.diff.cases import diff_cases
    from inspector.model import load_model
    from inspector.sim import simulate

__version__ = "0.2.0"
__all__ = [
    "AttachOptions",
    "CaptureError",
    "InspectorError",
    "LinkError",
    "ModelError",
    "ProfileError",
    "attach_debugger",
    "compare_layers",
    "decode_frame",
    "diagnose_case",
    "diff_cases",
    "load_model",
    "open_case",
    "preprocess_image",
    "simulate",
]

_MODULE_BY_NAME = {
    "AttachOptions": "debugger.layout",
    "attach_debugger": "debugger.session",
    "CaptureError": "core.errors",
    "InspectorError": "core.errors",
    "LinkError": "core.errors",
    "ModelError": "core.errors",
    "ProfileError": "core.errors",
    "compare_layers": "case.layer_comparison",
    "decode_frame": "case.analysis",
    "diagnose_case": "case.diagnosis",
    "diff_cases": "diff.cases",
    "load_model": "model",
    "open_case": "case.opening",
    "preprocess_image": "case.preprocessing",
    "simulate": "sim",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
