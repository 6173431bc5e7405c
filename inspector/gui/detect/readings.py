"""The dialogs that select one reading, of the outputs or of a log, from previews of its boxes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from inspector.captures.boxes.template import FIELD
from inspector.case.analysis import Analysis, analyse
from inspector.case.box_pairing import BoxPairing, compute_default_pairing
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.pipeline import Edits
from inspector.core.progress import Progress
from inspector.gui.preview_list import PreviewList
from inspector.gui.session import WindowSession
from inspector.gui.widgets import create_column, create_label
from inspector.report.image import encode_png, render_boxes_image

_JOB_CHANNEL = "readings"
_HIDDEN_FIELDS = ("start", "end", "each", "_", "number")


@dataclass(frozen=True)
class _Preview:
    edits: Edits
    caption: str
    png: bytes
    detail: str


def _render_preview(analysis: Analysis, pairing: BoxPairing | None) -> bytes:
    return encode_png(render_boxes_image(analysis, pairing, is_preview=True))


def _iter_head_previews(analysis: Analysis, progress: Progress) -> Iterator[_Preview]:
    for index, reading in enumerate(analysis.readings):
        progress(index, len(analysis.readings), "Decoding")
        result = analysis.redecode(analysis.case.edit(reading.edits)) or analysis
        outcome = (
            format_count(len(result.boxes), "box") if result.detections else "needs more settings"
        )
        caption = f"{reading.description}: {outcome}"
        yield _Preview(
            reading.edits, caption, _render_preview(result, None), reading.format_edits()
        )


def _iter_box_line_previews(analysis: Analysis, progress: Progress) -> Iterator[_Preview]:
    readings = analysis.frame.box_line_readings
    for index, reading in enumerate(readings):
        progress(index, len(readings), "Reading the log")
        edits: dict[str, object] = {"capture.box_line": reading.box_line}
        if reading.space:
            edits["capture.box_space"] = reading.space
        try:
            case = analysis.case.with_settings(edits)
            result = analyse(case, min(analysis.index, case.inputs.frame_count - 1), progress)
        except InspectorError:  # this reading cannot read the whole log
            continue
        pairing = compute_default_pairing(result, progress)
        outcome = format_count(len(result.frame.boxes.boxes) if result.frame.boxes else 0, "box")
        if pairing and pairing.pairs:
            counts = pairing.count_outcomes().items()
            outcome = ", ".join(f"{count} {name}" for name, count in counts if count)
        fields = [name for name, _ in FIELD.findall(reading.box_line) if name not in _HIDDEN_FIELDS]
        space = f" ({reading.space})" if reading.space else ""
        caption, png = f"{' '.join(fields)}{space}\n{outcome}", _render_preview(result, pairing)
        yield _Preview(edits, caption, png, f"capture.box_line={reading.box_line!r}")


class _ReadingDialog(QDialog):
    def __init__(
        self,
        session: WindowSession,
        parent: QWidget,
        title: str,
        iter_previews: Callable[[Analysis, Progress], Iterator[_Preview]],
        no_reading_message: str,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session, analysis = session, session.analysis
        self._no_reading_message = no_reading_message
        self._entries: list[_Preview] = []
        self.previews = PreviewList(QSize(280, 280))
        self.previews.setAccessibleName("Readings")
        self.previews.itemActivated.connect(self.accept)
        self.previews.currentRowChanged.connect(self._show_detail)
        self.status = create_label("Decoding…", wrap=True, muted=True)
        standard_buttons = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard_buttons.Ok | standard_buttons.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.setLayout(create_column(self.previews, self.status, buttons, margin=10))
        self.resize(950, 480)
        self.finished.connect(lambda _: session.jobs.discard(_JOB_CHANNEL))
        session.jobs.submit(
            _JOB_CHANNEL,
            lambda progress: list(iter_previews(analysis, progress)),
            self._show_previews,
            self.status.setText,
        )

    def accept(self) -> None:
        if self._entries:
            self._session.edit_settings(self._entries[self.previews.currentRow()].edits)
        super().accept()

    def _show_previews(self, previews: list[_Preview]) -> None:
        self._entries = previews
        self.status.setText(self._no_reading_message)
        for preview in previews:
            pixmap = QPixmap()
            pixmap.loadFromData(preview.png)
            self.previews.add_preview(pixmap, preview.caption)
        self.previews.setCurrentRow(0)
        self.previews.setFocus()

    def _show_detail(self, row: int) -> None:
        if row >= 0:
            detail = self._entries[row].detail
            self.status.setText(f"Select the reading whose boxes fit the objects.\nSets {detail}")


class HeadReadingDialog(_ReadingDialog):
    def __init__(self, session: WindowSession, parent: QWidget) -> None:
        message = "No other reading gives plausible boxes; check the output's scale and layout."
        title = "Choose how to read the outputs"
        super().__init__(session, parent, title, _iter_head_previews, message)


class BoxLineReadingDialog(_ReadingDialog):
    def __init__(self, session: WindowSession, parent: QWidget) -> None:
        message = "No reading fits the whole log; set box_line under [capture] in the profile."
        title = "Choose how to read the box lines"
        super().__init__(session, parent, title, _iter_box_line_previews, message)
