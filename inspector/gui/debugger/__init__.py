"""Capturing an inference through a GDB server."""

from typing import TYPE_CHECKING

from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.debugger.dialog import DebuggerDialog

ORDER = 61


def install(window: Window) -> None:
    window.menus["Device"].addSeparator()
    action = window.add_action(
        "Device",
        "&Attach a debugger…",
        lambda: open_debugger_dialog(window),
        "Ctrl+Shift+D",
        icon="bug-outline",
    )
    window.toolbar.add_button("device", action, "Debugger")


def open_debugger_dialog(window: Window) -> "DebuggerDialog":
    """Open the dialog, which keeps its fields between uses."""
    from inspector.gui.debugger.dialog import DebuggerDialog

    dialog = window.findChild(DebuggerDialog) or DebuggerDialog(window)
    dialog.open()
    return dialog
