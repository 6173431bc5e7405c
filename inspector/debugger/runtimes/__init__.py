"""The table of inference runtimes that a debugger can capture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from inspector.case.case import Case
from inspector.core.tables import create_unknown_name_error
from inspector.debugger.layout import AttachOptions, RuntimeLayout
from inspector.debugger.runtimes import generic, pack, tflm
from inspector.debugger.target import DebugTarget


@dataclass(frozen=True)
class Runtime:
    """`find_layout` may run the core, but not past the start of the inference's first call."""

    is_applicable: Callable[[Case, AttachOptions], bool]
    find_layout: Callable[[DebugTarget, Case, AttachOptions], RuntimeLayout]


RUNTIMES: Mapping[str, Runtime] = {
    "generic": Runtime(generic.is_applicable, generic.find_layout),
    "m55": Runtime(pack.is_applicable, pack.find_layout),
    "tflm": Runtime(lambda case, options: True, tflm.find_layout),  # it needs no symbols
}


def select_runtime(case: Case, options: AttachOptions) -> str:
    if options.runtime is None:
        return next(name for name, row in RUNTIMES.items() if row.is_applicable(case, options))
    if options.runtime not in RUNTIMES:
        raise create_unknown_name_error("runtime", options.runtime, tuple(RUNTIMES))
    return options.runtime
