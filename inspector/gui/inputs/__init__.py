"""The Files dock: the case's files, frames, settings and notes."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea

from inspector.gui.inputs.frame_navigator import FrameNavigator
from inspector.gui.inputs.lists import FileList, FrameList
from inspector.gui.inputs.notes import CaseNotesEditor
from inspector.gui.inputs.settings import SettingsForm
from inspector.gui.inputs.undo import UndoActions
from inspector.gui.widgets import create_column, create_panel
from inspector.gui.window import Window

ORDER = 10


def install(window: Window) -> None:
    session, files = window.session, FileList(window)
    # The widgets whose visibility changes with the frames come last, so that they move no control.
    body = create_column(
        *(files, SettingsForm(window), FrameList(session), None),
        *(files.notes_label, CaseNotesEditor(session)),
        margin=6,
    )
    body.setStretch(2, 100)
    scroll = QScrollArea(widgetResizable=True)
    scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    scroll.setFrameShape(QScrollArea.Shape.NoFrame)
    scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    scroll.setWidget(create_panel(body))
    scroll.setMinimumWidth(230)
    dock = window.add_dock("Evidence", "Files", scroll, Qt.DockWidgetArea.LeftDockWidgetArea)
    window.resizeDocks([dock], [270], Qt.Orientation.Horizontal)

    def open_capture_command_dialog() -> None:
        from inspector.gui.inputs.capture_command import CaptureCommandDialog

        CaptureCommandDialog(window).open()

    UndoActions(window)
    window.toolbar.add_widget("frames", FrameNavigator(window))
    window.add_action("Device", "&Command for a debugger…", open_capture_command_dialog)
