"""Shows a log file of the case in the log pane, linked to the current frame."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from PySide6.QtCore import QObject, Signal

from inspector.case.input_file import InputFile
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.live.log_pane import LogPane
from inspector.gui.session import WindowSession
from inspector.logs.buffers import Scrollback
from inspector.logs.log_file import LogFile
from inspector.logs.outline import LogOutline, build_outlines
from inspector.logs.rows import FoldState


@dataclass(frozen=True, eq=False)
class _CaseOutline:
    inputs: CaseInputs | None = None
    outlines: Mapping[str, LogOutline] = field(default_factory=dict)
    box_line: str | None = None


class FileLog(QObject):
    """The text appears at once, and its frames and folds after the case has been parsed.

    `file_requested` emits the name of another file if only that one has the current frame.
    """

    file_requested = Signal(str)

    def __init__(self, session: WindowSession, pane: LogPane) -> None:
        super().__init__(pane)
        self._session, self._pane = session, pane
        self._file: InputFile | None = None
        self._log: LogFile | None = None
        self._outline = _CaseOutline()
        self._shown_frame_index: int | None = None
        self._text_job = KeyedJob(session.jobs, "log text", self._show_text)
        self._outline_job = KeyedJob(session.jobs, "log outline", self._show_outline)
        session.analysed.connect(self._refresh)
        pane.frame_selected.connect(self._show_frame)

    def show_file(self, file: InputFile | None) -> None:
        if file is self._file:
            return
        self._file, self._log = file, None
        self._text_job.reset()
        self._outline_job.reset()
        self._pane.show_buffer(Scrollback())
        if file:
            self._text_job.submit(lambda progress: LogFile(file.name, file.content, progress))
        else:
            self._outline = _CaseOutline()

    def _show_text(self, log: LogFile) -> None:
        self._log, self._pane.view.box_line = log, None
        self._pane.show_buffer(log)
        self._refresh()

    def _refresh(self) -> None:
        log, inputs, previous = self._log, self._session.analysis.case.inputs, self._outline
        if log is None or inputs is not self._session.case.inputs:
            return

        def build_outline(progress: Progress) -> tuple[_CaseOutline, FoldState]:
            outline = previous if previous.inputs is inputs else _CaseOutline(inputs)
            if outline is not previous and inputs.external_frames is None:
                with suppress(InspectorError):  # the verdict reports it; the text stays readable
                    outlines = build_outlines(inputs, progress)
                    box_line = inputs.capture_options.box_line or inputs.inferred_capture_keys.get(
                        "box_line"
                    )
                    outline = _CaseOutline(inputs, outlines, box_line)
            return outline, FoldState(log.list_folds(outline.outlines.get(log.name, LogOutline())))

        if self._outline_job.update_key(inputs):
            log.outline = LogOutline()
            self._outline_job.submit(build_outline)
        elif not self._outline_job.is_running:
            self._follow_frame(log)

    def _show_outline(self, result: tuple[_CaseOutline, FoldState]) -> None:
        assert self._log
        self._outline, folds = result
        self._log.outline = self._outline.outlines.get(self._log.name, LogOutline())
        view = self._pane.view
        view.box_line, view.frame_index = self._outline.box_line, None
        self._pane.set_folds(folds)
        self._shown_frame_index = frame_index = self._session.frame_index
        self._pane.mark_frame(
            frame_index, should_scroll=frame_index > 0 and view.selected_index is None
        )

    def _follow_frame(self, log: LogFile) -> None:
        frame_index = self._session.frame_index
        if frame_index == self._shown_frame_index:
            return
        self._shown_frame_index = frame_index
        self._pane.mark_frame(frame_index)
        if log.find_frame_start(frame_index) is None:
            outlines = self._outline.outlines.items()
            if name := next(
                (n for n, outline in outlines if frame_index in outline.frame_indices), None
            ):
                self.file_requested.emit(name)

    def _show_frame(self, frame_index: int) -> None:
        is_current = self._log and self._outline.inputs is self._session.case.inputs
        if is_current and frame_index != self._session.frame_index:
            self._session.pin_frame(frame_index)
