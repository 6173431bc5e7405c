"""The console dock, and the connection actions of the Device menu."""

from PySide6.QtCore import Qt

from inspector.gui.live.console import Console
from inspector.gui.live.controller import LiveController
from inspector.gui.live.device import add_device_actions
from inspector.gui.window import Window

ORDER = 60


def install(window: Window) -> None:
    live = LiveController(window)
    console = Console(window, live)
    dock = window.add_dock("Console", "Console", console, Qt.DockWidgetArea.BottomDockWidgetArea)
    dock.setFeatures(dock.features() | dock.DockWidgetFeature.DockWidgetVerticalTitleBar)
    dock.hide()

    def show_dock() -> None:
        height = console.compute_preferred_height(window.height())
        height = max(dock.height() * dock.isVisible(), height)
        dock.show()
        window.resizeDocks([dock], [height], Qt.Orientation.Vertical)

    def focus_source() -> None:
        console.link_bar.show()
        dock.show()
        console.link_bar.source.setFocus()

    def focus_log() -> None:
        if not dock.isVisible():
            show_dock()
        console.focus_log()

    console.content_added.connect(show_dock)
    console.emptied.connect(dock.hide)
    window.add_action("View", "Go to the &log", focus_log, "Ctrl+L", icon="console")
    add_device_actions(window, live, focus_source)


def get_live_controller(window: Window) -> LiveController:
    """Return the controller that `install` added to `window`."""
    live = window.findChild(LiveController)
    assert live
    return live
