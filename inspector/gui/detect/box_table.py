"""The table of boxes, or of a classifier's classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt, Signal

from inspector.case.analysis import Analysis
from inspector.case.background import get_class_colour
from inspector.case.box_pairing import BoxPairing, PairOutcome
from inspector.core.frame import BoardBox
from inspector.core.tensor import Array
from inspector.detect import Box, CandidateStatus
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.report.results import get_box_label

_BOX_TITLES = ("Box", "Score", "Quantized", "Status")
_CLASS_TITLES = ("Class", "Score", "Quantized", "")
_PAIR_TITLES = ("Box", "Reference", "Board", "Outcome")
_OUTCOME_COLOUR_ROLES = {
    PairOutcome.SAME: "",
    PairOutcome.DIFFERENT: "bad",
    PairOutcome.MISSED: "unsure",
    PairOutcome.EXTRA: "bad",
}
_STATUS_LABELS = {
    CandidateStatus.EMPTY: "empty",
    CandidateStatus.EVICTED: "evicted",
    CandidateStatus.SUPPRESSED: "suppressed",
    CandidateStatus.OVER_LIMIT: "over limit",
    CandidateStatus.KEPT: "kept",
}


class BoxTable(LazyTable):
    """Lists pairs of boxes, the boxes of a decode stage, or a classifier's classes."""

    anchor_selected = Signal(int)
    pair_selected = Signal(int)

    def __init__(self) -> None:
        columns = {"Box": "___#1 dining table", "Score": "0.000", "Quantized": "-128"}
        super().__init__({**columns, "Status": ""}, numeric_columns=(1, 2))
        self.setAccessibleName("Boxes")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._anchors: list[int] = []
        self._pair_indices: Sequence[int] = ()
        self._content_key: object = None
        self._titles = _BOX_TITLES
        self.row_selected.connect(self._emit_selected_box)

    def show_pairs(self, analysis: Analysis, pairing: BoxPairing, indices: Sequence[int]) -> None:
        """List the pairs `indices` of `pairing`, with the reference's and the board's score."""
        pairs = [pairing.pairs[index] for index in indices]
        if not self._update_content(_PAIR_TITLES, (pairs, indices, analysis.pipeline.labels)):
            return
        self._pair_indices = indices

        def get_row(index: int) -> LazyTableRow:
            pair = pairs[index]
            names = dict.fromkeys(get_box_label(box, analysis) for box in pair.boxes)
            name = " → ".join(names) if pair.difference == "misclassified" else next(iter(names))
            is_quantized = bool(
                pair.board and pair.board.score is None and pair.board.code is not None
            )
            scores = [_format_score(box, is_quantized) for box in (pair.reference, pair.board)]
            colour_role = _OUTCOME_COLOUR_ROLES[pair.outcome]
            return LazyTableRow([name, *scores, pair.status], colour_role=colour_role)

        self.show_rows(len(pairs), get_row)

    def show_boxes(self, analysis: Analysis, rows: Array) -> None:
        """List the `rows` of the detections or, if there are no detections, the board's boxes."""
        detections = analysis.detections
        if detections is None:
            board_boxes = analysis.board_boxes.boxes if analysis.board_boxes else ()
            self._update_content(_BOX_TITLES, None)
            self.show_rows(
                len(board_boxes), lambda i: _create_box_row(board_boxes[i], "", "board", analysis)
            )
            return
        statuses = detections.status[rows].tolist()
        content_key = None
        if len(rows) < 200:
            content_key = detections.build_boxes(rows), statuses, analysis.pipeline.labels
        if not self._update_content(_BOX_TITLES, content_key):
            return
        self._anchors = detections.anchor[rows].tolist()
        ranks = {row: rank for rank, row in enumerate(detections.kept_rows.tolist(), 1)}

        def get_row(index: int) -> LazyTableRow:
            (box,), rank = detections.build_boxes(rows[index : index + 1]), ranks.get(rows[index])
            status = _STATUS_LABELS[CandidateStatus(statuses[index])]
            row = _create_box_row(box, f"#{rank} " if rank else "", status, analysis)
            return row if rank else replace(row, colour_role="plain")

        self.show_rows(len(rows), get_row)

    def show_classes(self, analysis: Analysis) -> None:
        self._update_content(_CLASS_TITLES, None)

        def get_row(index: int) -> LazyTableRow:
            class_score = analysis.classes[index]
            cells = [
                class_score.label,
                f"{class_score.score:.3f}",
                _format_code(class_score.code),
                "",
            ]
            return LazyTableRow(cells, swatch_colour=get_class_colour(class_score.class_index))

        self.show_rows(len(analysis.classes), get_row)

    def set_selected_anchor(self, anchor: int | None) -> None:
        self.set_selected_index(self._anchors.index(anchor) if anchor in self._anchors else None)

    def set_selected_pair(self, pair_index: int | None) -> None:
        indices = self._pair_indices
        self.set_selected_index(indices.index(pair_index) if pair_index in indices else None)

    def _update_content(self, titles: tuple[str, str, str, str], content_key: object) -> bool:
        """Return whether the rows must be rebuilt, which a `content_key` of None always causes.

        Most threshold steps change no box, and repainting the table would dominate their cost.
        """
        if content_key is not None and (titles, content_key) == (self._titles, self._content_key):
            return False
        if titles != self._titles:
            widths = {_PAIR_TITLES: ("dining table__", "Reference", "q=-128")}.get(
                titles, ("___#1 dining table", "Score", "Quantized")
            )
            for column, title in enumerate(titles):
                self.set_column_title(column, title)
            for column, sample in enumerate(widths):
                self.setColumnWidth(column, self.fontMetrics().horizontalAdvance(sample) + 12)
            self.setColumnHidden(3, titles == _CLASS_TITLES)
        self._titles, self._content_key = titles, content_key
        self._anchors, self._pair_indices = [], ()
        return True

    def _emit_selected_box(self, index: int) -> None:
        if index < len(self._pair_indices):
            self.pair_selected.emit(self._pair_indices[index])
        elif index < len(self._anchors):
            self.anchor_selected.emit(self._anchors[index])


def _format_score(box: Box | BoardBox | None, is_quantized: bool) -> str:
    if box is None:
        return "–"
    if is_quantized and box.code is not None:
        return f"q={box.code}"
    return "" if box.score is None else f"{box.score:.3f}"


def _format_code(code: int | None) -> str:
    return "" if code is None else str(code)


def format_coordinates(coordinates: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in np.round(coordinates, 1).tolist())


def _create_box_row(
    box: Box | BoardBox, prefix: str, status: str, analysis: Analysis
) -> LazyTableRow:
    score = "" if box.score is None else f"{box.score:.3f}"
    cells = [prefix + get_box_label(box, analysis), score, _format_code(box.code), status]
    return LazyTableRow(cells, swatch_colour=get_class_colour(box.class_index))
