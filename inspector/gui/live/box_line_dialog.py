"""The dialog that builds a `box_line` template from a selected line, with a preview."""

from typing import cast

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontDatabase, QPainter, QPen
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QLabel,
    QListWidget,
    QPlainTextEdit,
)

from inspector.captures.boxes.template import BoxSpace
from inspector.core.formatting import format_count
from inspector.core.frame import BoardBox, BoardBoxes, SourceImage
from inspector.gui.image_view import create_pixmap
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.widgets import Banner, ValueComboBox, create_column, create_label, create_row
from inspector.gui.window import Window
from inspector.live.ansi import to_plain_text
from inspector.logs.box_templates import (
    LogExcerpt,
    TemplatePreview,
    TemplateSuggestions,
    map_boxes_to_image,
    preview_template,
    suggest_templates,
)

_SPACES = (("Pixels of the model's input", "input"), ("Pixels of the image", "image"))
_FIELD_HELP = (
    "Fields: {x} {y} {w} {h}, {x1} {y1} {x2} {y2} or {cx} {cy} {w} {h}; {label} or {class}; "
    "{score}, {percent} or {code}. {number} skips a number, and {_} any text."
)
_PICTURE_SIZE = 300, 225


def _create_text_box(name: str, line_count: int) -> QPlainTextEdit:
    box = QPlainTextEdit(tabChangesFocus=True)
    box.setAccessibleName(name)
    box.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    box.setFixedHeight(line_count * box.fontMetrics().lineSpacing() + 12)
    return box


def _format_box(box: BoardBox) -> LazyTableRow:
    class_text = box.label or ("" if box.class_index is None else str(box.class_index))
    score = box.code if box.score is None else box.score
    values = ("" if value is None else f"{value:.4g}" for value in (score, *box.xywh))
    return LazyTableRow([class_text, *values])


class BoxLineDialog(QDialog):
    """Apply sets `capture.box_line` and `capture.box_space` of the window's case."""

    def __init__(self, window: Window, excerpt: LogExcerpt) -> None:
        super().__init__(window)
        self.setWindowTitle("This line is a box")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session, self._excerpt = window.session, excerpt
        self._image: SourceImage | None = None
        self._templates: list[str] = []
        self._suggestion_job = KeyedJob(
            window.jobs, "box readings", self._show_suggestions, self._show_error
        )
        self._preview_job = KeyedJob(
            window.jobs, "box preview", self._show_preview, self._show_error
        )
        sample = _create_text_box("Selected line", 2)
        sample.setPlainText(to_plain_text(excerpt.lines[excerpt.selected_index]))
        sample.setReadOnly(True)
        self.readings, self.template = QListWidget(), _create_text_box("Template", 3)
        self.readings.setAccessibleName("Readings")
        self.readings.setFont(self.template.font())
        self.readings.setMaximumHeight(100)
        self.space = ValueComboBox("Coordinates", self._update_preview, _SPACES)
        self.space.setMinimumContentsLength(22)
        columns = {
            "Class": "dining table",
            **dict.fromkeys(("Score", "x", "y", "w", "h"), "-0.000"),
        }
        self.table = LazyTable(columns, numeric_columns=range(1, 6))
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setAccessibleName("Boxes of the selected line's frame")
        self.picture, self.status = QLabel(), Banner()
        self.picture.setFixedSize(*_PICTURE_SIZE)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.picture.hide()
        button = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(button.Ok | button.Cancel)
        self.apply_button = buttons.button(button.Ok)
        self.apply_button.setText("&Apply")
        self.apply_button.setEnabled(False)
        self.setLayout(
            create_column(
                *("Selected line", sample, "Readings, most plausible first", self.readings),
                *("Template", self.template, create_label(_FIELD_HELP, wrap=True, muted=True)),
                create_row("Coordinates", self.space, None),
                create_row(self.table, self.picture),
                *(self.status, buttons),
                margin=10,
            )
        )
        self.resize(780, 620)
        self.readings.setFocus()
        self.readings.currentRowChanged.connect(
            lambda row: self.template.setPlainText(self._templates[row])
        )
        self.template.textChanged.connect(self._update_preview)
        buttons.accepted.connect(self._apply_template)
        buttons.rejected.connect(self.reject)
        self._session.opened.connect(self.reject)
        self.status.show_message("Comparing the readings with the reference…")
        case, frame_index = self._session.case, self._session.frame_index
        self._suggestion_job.submit(lambda _: suggest_templates(case, frame_index, excerpt))

    def done(self, result: int) -> None:
        self._suggestion_job.reset()
        self._preview_job.reset()
        super().done(result)

    def _show_suggestions(self, suggestions: TemplateSuggestions) -> None:
        self._templates, self._image = list(suggestions.templates), suggestions.image
        texts = [template.replace("\n", " ⏎ ") for template in self._templates]
        texts[0] += "   ✓ agrees with the reference" * suggestions.is_confirmed
        self.readings.addItems(texts)
        self.picture.setVisible(self._image is not None)
        if not self.template.toPlainText():
            self.space.show_value(suggestions.space)
            self.readings.setCurrentRow(0)

    def _update_preview(self) -> None:
        box_line, space = self.template.toPlainText(), cast(BoxSpace, self.space.value)
        excerpt = self._excerpt
        if self._preview_job.update_key((box_line, space)):
            self.apply_button.setEnabled(False)
            self._preview_job.submit(lambda _: preview_template(box_line, space, excerpt))

    def _show_preview(self, preview: TemplatePreview) -> None:
        if preview.boxes is None or not preview.box_count:
            self._show_error("The template does not match the selected line; compare their text.")
            return
        self._show_boxes(preview.boxes)
        self.apply_button.setEnabled(True)
        self.status.show_message(
            f"The preview shows this line's frame. The {len(self._excerpt.lines):,} lines near it "
            f"give {preview.box_count:,} {'box' if preview.box_count == 1 else 'boxes'} in "
            f"{format_count(preview.frame_count, 'frame')}.",
            "good",
        )

    def _show_error(self, error_message: str) -> None:
        self._show_boxes(BoardBoxes((), "image"))
        self.status.show_message(error_message, "bad")

    def _show_boxes(self, boxes: BoardBoxes) -> None:
        self.table.show_rows(len(boxes.boxes), lambda index: _format_box(boxes.boxes[index]))
        if (image := self._image) is None:
            return
        pixmap = create_pixmap(image.pixels).scaled(
            *_PICTURE_SIZE,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        scale = pixmap.width() / image.size[0]
        with QPainter(pixmap) as painter:
            for xywh in map_boxes_to_image(self._session.case, boxes, image):
                for colour, width in (("black", 4), ("yellow", 2)):
                    painter.setPen(QPen(QColor(colour), width))
                    painter.drawRect(QRectF(*(scale * value for value in xywh)))
        self.picture.setPixmap(pixmap)

    def _apply_template(self) -> None:
        self._session.edit_settings(
            {"capture.box_line": self.template.toPlainText(), "capture.box_space": self.space.value}
        )
        self.accept()
