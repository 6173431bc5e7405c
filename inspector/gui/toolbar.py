"""The main toolbar, whose items are ordered by group and not by the time they were added."""

from typing import Literal, get_args

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QToolBar, QToolButton, QWidget

from inspector.gui.icons import create_icon

ToolbarGroup = Literal["start", "file", "edit", "device", "tools", "learn", "frames"]


class MainToolbar(QToolBar):
    def __init__(self) -> None:
        super().__init__("Toolbar")
        self.setObjectName("Toolbar")
        self.setMovable(False)
        self.setContentsMargins(4, 0, 4, 3)
        self.setIconSize(QSize(20, 20))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toggleViewAction().setVisible(False)
        self._group_ends = {group: self.addSeparator() for group in get_args(ToolbarGroup)}
        for separator in self._group_ends.values():
            separator.setVisible(False)

    def add_button(self, group: ToolbarGroup, action: QAction, label: str = "") -> QToolButton:
        """Add a button for `action`, which has an icon. Without `label`, only the icon shows."""
        description = action.text().replace("&", "").rstrip("…")
        shortcut = action.shortcut().toString()
        action.setIconText(label or description)
        action.setToolTip(f"{description} ({shortcut})" if shortcut else description)
        self.insertAction(self._show_group_end(group), action)
        button = self.widgetForAction(action)
        assert isinstance(button, QToolButton)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if not label:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
        return button

    def add_menu(self, group: ToolbarGroup, label: str, icon: str) -> QMenu:
        """Add a button that opens the returned menu. Fill it with actions of the menu bar."""
        menu = QMenu(label, self)
        menu.setIcon(create_icon(icon))
        button = self.add_button(group, menu.menuAction(), label)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        return menu

    def add_widget(self, group: ToolbarGroup, widget: QWidget) -> QAction:
        """Add `widget`, and return the action that controls its visibility."""
        return self.insertWidget(self._show_group_end(group), widget)

    def _show_group_end(self, group: ToolbarGroup) -> QAction:
        separator = self._group_ends[group]
        separator.setVisible(group != get_args(ToolbarGroup)[-1])
        return separator
