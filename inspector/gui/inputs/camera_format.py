"""The dialog that selects the pixel format of a raw camera buffer from previews."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit

from inspector.captures.images.format_inference import (
    BufferFormat,
    infer_buffer_formats,
    parse_size_from_name,
)
from inspector.core import setting_text
from inspector.core.errors import InspectorError
from inspector.gui.image_view import create_pixmap
from inspector.gui.preview_list import PreviewList
from inspector.gui.widgets import ValueComboBox, create_column, create_label, create_row
from inspector.gui.window import Window

_PREVIEW_SIZE = QSize(200, 150)


class CameraFormatDialog(QDialog):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setWindowTitle("Read as a camera frame")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = window.session
        self._candidates: list[BufferFormat] = []
        self._captures = self._session.case.inputs.get_files("capture")
        self._captures.sort(key=lambda capture: -len(capture.content))
        self.file = ValueComboBox(
            "File",
            self._search_formats,
            [(capture.name, index) for index, capture in enumerate(self._captures)],
        )
        self.file.setMinimumContentsLength(24)
        self.size_field = QLineEdit(placeholderText="width × height, if you know it")
        self.size_field.editingFinished.connect(
            lambda: self._search_formats() if self.size_field.isModified() else None
        )
        self.previews = PreviewList(_PREVIEW_SIZE)
        self.previews.itemActivated.connect(self.accept)
        self.status = create_label(wrap=True, muted=True)
        standard_buttons = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard_buttons.Ok | standard_buttons.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        top = create_row("File", self.file, "Size", self.size_field)
        self.setLayout(create_column(top, self.previews, self.status, buttons, margin=10))
        self.resize(930, 600)
        self.finished.connect(lambda _: self._session.jobs.discard("camera formats"))
        self._search_formats()

    def accept(self) -> None:
        if self.size_field.hasFocus():  # Enter in the size field starts a search
            return
        if self._candidates:
            selected = self._candidates[self.previews.currentRow()]
            inputs = self._session.case.inputs
            capture_format = {"pixel_format": selected.pixel_format, "frame_size": selected.size}
            self._session.set_inputs(
                inputs.with_table_values("capture", **capture_format, pitch=selected.pitch)
            )
        super().accept()

    def _search_formats(self) -> None:
        capture, text = self._captures[self.file.currentIndex()], self.size_field.text()
        self.size_field.setModified(False)

        def find_candidates(_: object) -> list[BufferFormat]:
            dimensions = [int(dimension) for dimension in setting_text.parse_numbers(text)]
            if dimensions and (len(dimensions) != 2 or min(dimensions) < 1):
                raise InspectorError("Type the size as two numbers, such as 320 × 240.")
            candidates = infer_buffer_formats(
                capture.content,
                (dimensions[0], dimensions[1])
                if dimensions
                else parse_size_from_name(capture.name),
            )
            return [candidate for candidate in candidates if candidate.image]

        self._session.jobs.submit(
            "camera formats", find_candidates, self._show_candidates, self.status.setText
        )

    def _show_candidates(self, candidates: list[BufferFormat]) -> None:
        self._candidates = candidates
        self.previews.clear()
        for candidate in candidates:
            self.previews.add_preview(create_pixmap(candidate.image.pixels), candidate.describe())
        self.previews.setCurrentRow(0)
        self.previews.setFocus()
        self.status.setText(
            "Most likely first. RGB or BGR cannot be inferred: select the correct colours."
            if candidates
            else "No pixel format fits this file's length; type the frame's size."
        )
