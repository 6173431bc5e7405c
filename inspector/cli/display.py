"""Preparing the process before Qt is imported."""

import gc
import os
import sys

from inspector.core.errors import InspectorError


def prepare_for_window(allow_offscreen: bool) -> None:
    """Check for a display, since Qt aborts without one."""
    gc.disable()  # imports leave no garbage, and the window then collects on its own timer
    variable_names = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform != "linux" or any(os.environ.get(name) for name in variable_names):
        return
    if not allow_offscreen:
        raise InspectorError(
            "There is no display for the window; use --screenshot, or see `inspector --help`."
        )
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
