"""The Before and after view, which compares any two captures with each other."""

from typing import TYPE_CHECKING, cast

from PySide6.QtWidgets import QWidget

from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.diff.tab import DiffTab

ORDER = 42
TAB_ID = "diff"


def install(window: Window) -> None:
    def create_tab() -> QWidget:
        from inspector.gui.diff.tab import DiffTab

        return DiffTab(window)

    def keep_current_frame() -> None:
        cast("DiffTab", window.show_tab(TAB_ID)).selectors[0].keep_current_frame()

    action = window.add_tool_view(TAB_ID, "Before and after", create_tab, icon="compare")
    window.toolbar.add_button("tools", action, "Before and after")
    window.add_action("Tools", "&Keep this frame as “before”", keep_current_frame, "Ctrl+Shift+B")
