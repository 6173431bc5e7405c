"""Simulated user input: drops, clicks, typing and menu actions."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from inspector.gui.app import wait_until_idle

LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def drop_files(window, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    position, action = QPointF(400, 300), Qt.DropAction.CopyAction
    QApplication.sendEvent(
        window, QDragEnterEvent(position.toPoint(), action, data, LEFT_BUTTON, NO_MODIFIER)
    )
    QApplication.sendEvent(window, QDropEvent(position, action, data, LEFT_BUTTON, NO_MODIFIER))
    wait_until_idle(window)


def click(widget, position=None):
    target = widget.viewport() if hasattr(widget, "viewport") else widget
    position = position or target.rect().center()
    QTest.mouseMove(target, position)
    QTest.mouseClick(target, LEFT_BUTTON, NO_MODIFIER, position)


def click_row(table, row_index):
    index = table.model().index(row_index, 0)
    table.scrollTo(index)
    click(table, table.visualRect(index).center())


def type_into(field, text):
    field.setFocus()
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def select_option(combo_box, text):
    """Select the entry `text` from the pop-up list of `combo_box`."""
    index = combo_box.findText(text)
    assert index >= 0, [combo_box.itemText(i) for i in range(combo_box.count())]
    combo_box.showPopup()
    combo_box.view().setCurrentIndex(combo_box.model().index(index, 0))
    QTest.keyClick(combo_box.view(), Qt.Key.Key_Return)
    assert combo_box.currentText() == text


def trigger_action(window, menu, text):
    (action,) = [a for a in window.menus[menu].actions() if text in a.text().replace("&", "")]
    action.trigger()
    wait_until_idle(window)
