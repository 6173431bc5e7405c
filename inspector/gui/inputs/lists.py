"""The list of a case's files, and the list of its frames."""

import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from inspector.case.analysis import Analysis, analyse
from inspector.case.input_file import InputFile
from inspector.case.inputs import CaseInputs, get_model_role
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.progress import Progress
from inspector.core.verdict import Verdict
from inspector.detect.matching import are_all_same
from inspector.gui.files.opening import clear_case, open_files
from inspector.gui.session import WindowSession
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.widgets import create_button, create_column, create_label, create_row
from inspector.gui.window import Window

_MAX_VISIBLE_FILE_COUNT = 6
_FRAME_COUNTER = re.compile(r"(^| )\(?#\d+\)?(?= |$)")
_MODEL_TITLES = {"trained": "model", "deployed": "NPU model", "float": "float model"}


def _get_kind_label(input_file: InputFile) -> str:
    if input_file.kind == "model":
        return _MODEL_TITLES[get_model_role(input_file.graph)]
    return {"source": "input", "elf": "firmware", "signature": "shapes"}.get(
        input_file.kind, input_file.kind
    )


def _describe_source(frame: Frame) -> str:
    """Return the frame's name without its counters, which differ from its number in the case."""
    return _FRAME_COUNTER.sub("", frame.name) or "live board"


def _compute_inference_status(analysis: Analysis, progress: Progress) -> tuple[str, str]:
    """Return (symbol, colour role) for the stages before decoding.

    Correctly decoded boxes do not pass if the board's output tensor is wrong.
    """
    from inspector.case.diagnosis import diagnose_frame

    diagnosis = diagnose_frame(analysis, progress, thorough=False)
    if any(finding.stage not in ("decode", "nms", "mapping") for finding in diagnosis.findings):
        return "✗", "bad"
    frame = analysis.frame
    can_simulate = analysis.case.inputs.model and (frame.source or "input" in frame.tensors)
    return "" if can_simulate and diagnosis.verdict is Verdict.UNDECIDED else "✓", ""


class FileList(QWidget):
    """Lists the case's files. `notes_label`, which the caller places, has the parser's notes."""

    def __init__(self, window: Window) -> None:
        super().__init__()
        self._session = session = window.session
        self.table = LazyTable({"Kind": "float model", "File": ""})
        self.table.horizontalHeader().hide()
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.setAccessibleName("Files")
        self.remove_button = create_button(
            "Remove", self._remove_selected_file, "Remove the selected file from the case"
        )
        self.notes_label = create_label(wrap=True, muted=True)
        buttons = [create_button("Add…", lambda: open_files(window)), self.remove_button]
        buttons.append(create_button("Clear", lambda: clear_case(window), "Start an empty case"))
        for button in buttons:
            button.setMinimumWidth(50)
        self.setLayout(create_column(self.table, create_row(*buttons)))
        shortcut = QShortcut(
            QKeySequence.StandardKey.Delete, self.table, self._remove_selected_file
        )
        shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)  # PySide6 ignores `context=`
        self.table.row_selected.connect(lambda _: self.remove_button.setEnabled(True))
        session.inputs_changed.connect(self._show_files)
        session.analysed.connect(self._show_frame_notes)
        self._show_files()

    def _show_files(self) -> None:
        files = self._session.case.inputs.files
        self.table.show_rows(
            len(files),
            lambda index: LazyTableRow([_get_kind_label(files[index]), files[index].name]),
        )
        row_count = min(max(len(files), 3), _MAX_VISIBLE_FILE_COUNT)
        self.table.setFixedHeight(row_count * self.table.verticalHeader().defaultSectionSize() + 4)
        self.remove_button.setEnabled(False)

    def _show_frame_notes(self) -> None:
        frame = self._session.analysis.frame
        notes = frame.format_messages()
        overflow_hint = f"\n{len(notes) - 1:,} more under Details." if len(notes) > 1 else ""
        self.notes_label.setText(notes[0] + overflow_hint if notes else "")
        self.notes_label.setVisible(bool(notes))

    def _remove_selected_file(self) -> None:
        inputs = self._session.case.inputs
        if (index := self.table.selected_index) is not None:
            self._session.set_inputs(inputs.remove_file(inputs.files[index]))


class FrameList(LazyTable):
    """Lists the frames, which are parsed and checked in the background as they become visible."""

    def __init__(self, session: WindowSession) -> None:
        super().__init__({"Frame": "100000", "✓": "✓", "Source": ""}, numeric_columns=[0])
        self._session = session
        self._inputs: CaseInputs | None = None
        self._checked_rows: dict[int, LazyTableRow] = {}
        self._inference_status_cache: tuple[object, dict[int, tuple[str, str]]] = (
            None,
            {},
        )  # independent of the threshold
        self.setAccessibleName("Frames")
        self.setMinimumHeight(90)
        self.hide()
        self.row_selected.connect(session.show_frame)
        self.verticalScrollBar().valueChanged.connect(self._check_visible_frames)
        session.analysed.connect(self._refresh)
        session.frames_changed.connect(self._append_new_frames)

    def _append_new_frames(self) -> None:
        self.setVisible(self._session.frame_count > 1)
        self.extend_rows(self._session.frame_count)
        self.repaint_rows()
        self._check_visible_frames()

    def _refresh(self) -> None:
        session = self._session
        self.setVisible(session.frame_count > 1)
        inputs = session.analysis.case.inputs
        if inputs is not self._inputs:
            self._inputs, self._checked_rows = inputs, {}
            self.show_rows(session.frame_count, self._get_frame_row)
        self.extend_rows(session.frame_count)
        self.set_selected_index(session.frame_index)
        if session.frame_count > 1:
            self._check_visible_frames(recheck=True)

    def _get_frame_row(self, index: int) -> LazyTableRow:
        row = self._checked_rows.get(index) or LazyTableRow([str(index + 1), "", ""])
        if live_status := self._session.get_live_status(index):
            return LazyTableRow(
                [row.cells[0], live_status[0], row.cells[2]], colour_role=live_status[1]
            )
        return row

    def _check_visible_frames(self, *_: object, recheck: bool = False) -> None:
        case, first = self._session.analysis.case, max(self.rowAt(0), 0)
        last = min(
            first + self.height() // self.verticalHeader().defaultSectionSize() + 8, self.row_count
        )
        indices = [
            index for index in range(first, last) if recheck or index not in self._checked_rows
        ]
        settings = case.inputs, case.pipeline.inference_settings
        if settings != self._inference_status_cache[0]:
            self._inference_status_cache = settings, {}
        inference_statuses = self._inference_status_cache[1]

        def check_frame(index: int, progress: Progress) -> LazyTableRow:
            frame = case.inputs.get_frame(index)
            symbol, colour_role = "", ""
            if self._session.get_live_status(index):
                return LazyTableRow([str(index + 1), symbol, _describe_source(frame)])
            if frame.boxes and frame.tensors:
                analysis = analyse(case, index)
                if analysis.matches is not None and not are_all_same(analysis.matches):
                    symbol, colour_role = "✗", "bad"
                elif analysis.matches is not None:
                    if index not in inference_statuses:
                        inference_statuses[index] = _compute_inference_status(analysis, progress)
                    symbol, colour_role = inference_statuses[index]
            if (frame.losses and not symbol) or frame.has_unparsed_boxes:
                symbol, colour_role = "?", "unsure"
            return LazyTableRow(
                [str(index + 1), symbol, _describe_source(frame)], colour_role=colour_role
            )

        def check_frames(progress: Progress) -> dict[int, LazyTableRow]:
            rows: dict[int, LazyTableRow] = {}

            def report_progress(*_: object) -> None:
                progress(len(rows), len(indices), "Checking frames")

            for index in indices:
                report_progress()
                try:
                    rows[index] = check_frame(index, report_progress)
                except InspectorError as error:
                    rows[index] = LazyTableRow(
                        [str(index + 1), "?", str(error)], colour_role="unsure"
                    )
            return rows

        def show_checked_rows(rows: dict[int, LazyTableRow]) -> None:
            if case.inputs is self._inputs:
                self._checked_rows = dict([*self._checked_rows.items()][-2000:]) | rows
                self.repaint_rows()

        self._session.jobs.submit("frame list", check_frames, show_checked_rows)
