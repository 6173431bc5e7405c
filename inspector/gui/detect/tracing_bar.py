"""The controls for tracing boxes from a screenshot, which store each edit in the case."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from inspector.case.analysis import Analysis
from inspector.case.input_file import InputFile
from inspector.case.traced_boxes import (
    TRACED_FILE_NAME,
    find_traced_boxes,
    serialize_traced_frames,
)
from inspector.core import limits
from inspector.core.files import read_bytes
from inspector.core.tensor import Array
from inspector.gui.detect.box_editor import BoxEditor
from inspector.gui.detect.box_table import format_coordinates
from inspector.gui.detect.canvas import BoxCanvas
from inspector.gui.widgets import ValueComboBox, create_button, create_row
from inspector.gui.window import Window
from inspector.report.overlay import MISSED_COLOUR, WHITE, OverlayBoxGroup

_HELP_HTML = (
    "<p><b>Trace the boxes that the board drew.</b> They are diagnosed without scores.</p>"
    "<p>Drag to add a box, with <b>Shift</b> to start on another box. Click a box to select it; "
    "then drag its inside to move it, or an edge to resize it.</p>"
    "<p><b>N</b> adds a box, <b>Space</b> selects the next, <b>Delete</b> removes it. The "
    "<b>arrow keys</b> move it, with <b>Shift</b> resize it, and with <b>Ctrl</b> step by 10 "
    "pixels. <b>Enter</b> finishes.</p>"
    "<p>A screenshot is stretched over the image, so crop it to the camera's view first.</p>"
)
_JOB_CHANNEL = "screenshot"


class TracingBar(QWidget):
    CAPTION = "Drag a rectangle around each box that the board drew."
    HELP_HTML = _HELP_HTML
    changed = Signal()

    def __init__(self, window: Window, canvas: BoxCanvas) -> None:
        super().__init__()
        self._window, self._session, self._canvas = window, window.session, canvas
        self._analysis = self._session.analysis
        self._screenshot: Array | None = None
        self.is_active = False
        self.editor = editor = BoxEditor(canvas)
        self.class_selector = ValueComboBox("Class of the traced box", self._apply_class)
        self.class_selector.setMinimumContentsLength(11)
        self.add_button = create_button("Add", self._add_box, "Add a box (N)")
        self.delete_button = create_button("Delete", editor.delete_box, "Delete the box (Delete)")
        self.screenshot_button = create_button(
            "Screenshot…", self._open_screenshot, "Show a screenshot, scaled to the image"
        )
        self.screenshot_checkbox = QCheckBox("Show it")
        self.screenshot_checkbox.setAccessibleName("Show the screenshot")
        self.screenshot_checkbox.toggled.connect(self._show_backdrop)
        buttons = self.add_button, self.delete_button, self.screenshot_button
        self.setLayout(create_row(self.class_selector, *buttons, self.screenshot_checkbox, None))
        editor.changed.connect(self._show_selection)
        editor.committed.connect(self._store_boxes)
        self._session.opened.connect(self._discard_screenshot)
        self._discard_screenshot()

    def set_active(self, is_active: bool) -> None:
        self.is_active = is_active
        self.editor.set_enabled(is_active)
        self._show_backdrop()

    def show_frame(self, analysis: Analysis, classes: Sequence[tuple[str, int]]) -> None:
        """Edit the frame of `analysis`. Its boxes are reloaded unless they are the editor's."""
        previous, self._analysis = self._analysis, analysis
        traced_frames = self._session.case.inputs.traced_frames
        boxes = find_traced_boxes(traced_frames, analysis.frame, analysis.index)
        is_editing = previous.index == analysis.index and self.editor.is_dragging
        if not is_editing and list(boxes) != self.editor.boxes:
            self.editor.load_boxes(boxes)
        self.class_selector.set_entries([("Unknown class", None), *classes])
        if self.editor.class_index not in [index for _, index in classes]:
            self.editor.class_index = None
        self._show_backdrop()
        self._show_selection()

    def iter_box_groups(self) -> Iterator[OverlayBoxGroup]:
        assert self._canvas.background
        transform, editor = self._canvas.background.transform, self.editor
        for index, box in enumerate(editor.boxes):
            x, y, w, h = transform.map_to_input(box.xywh)
            corners, class_index = np.array([[x, y, x + w, y + h]]), box.class_index
            name = (
                "object" if class_index is None else self._analysis.pipeline.get_label(class_index)
            )
            if index == editor.selected_index:
                label = f"{name}: {format_coordinates(box.xywh)}"
                yield OverlayBoxGroup(corners, MISSED_COLOUR, "handles", [label], labels_below=True)
            else:
                yield OverlayBoxGroup(corners, WHITE, "solid", [name])

    def _add_box(self) -> None:
        self.editor.add_box()
        self._canvas.setFocus()

    def _apply_class(self) -> None:
        value = self.class_selector.value
        self.editor.set_class(value if isinstance(value, int) else None)

    def _show_selection(self) -> None:
        self.class_selector.show_value(self.editor.class_index)
        self.delete_button.setEnabled(self.editor.selected_index is not None)
        self.changed.emit()

    def _store_boxes(self) -> None:
        inputs, analysis = self._session.case.inputs, self._analysis
        content = serialize_traced_frames(
            inputs.traced_frames, analysis.frame, analysis.index, self.editor.boxes
        )
        file = None if content is None else InputFile(TRACED_FILE_NAME, "traced", content)
        self._session.set_inputs(inputs.with_traced_file(file))

    def _open_screenshot(self) -> None:
        paths = self._window.prompt_input_paths(
            "Open a screenshot", "Images (*.png *.jpg *.jpeg *.bmp)"
        )
        if paths:
            self._session.jobs.submit(
                _JOB_CHANNEL, lambda _: _read_screenshot(paths[0]), self._set_screenshot
            )

    def _discard_screenshot(self) -> None:
        self._session.jobs.discard(_JOB_CHANNEL)
        self._set_screenshot(None)

    def _set_screenshot(self, pixels: Array | None) -> None:
        self._screenshot = pixels
        self.screenshot_checkbox.setVisible(pixels is not None)
        self.screenshot_checkbox.setChecked(pixels is not None)
        self._show_backdrop()

    def _show_backdrop(self) -> None:
        is_shown = self.is_active and self.screenshot_checkbox.isChecked()
        self._canvas.show_backdrop(self._screenshot if is_shown else None)


def _read_screenshot(path: Path) -> Array:
    from inspector.captures.images.image_files import read_image

    return read_image(read_bytes(path, limits.FILE_BYTES), path.name).pixels
