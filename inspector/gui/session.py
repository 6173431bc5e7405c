"""The window's state: the open case, the current frame and its analysis."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from inspector.case.analysis import Analysis, analyse
from inspector.case.case import Case
from inspector.case.input_file import InputFile
from inspector.case.inputs import CaseInputs
from inspector.case.model_containers import ModelSelector, add_contained_models
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.pipeline import Edits, Pipeline
from inspector.core.progress import Progress
from inspector.gui.jobs import JobScheduler
from inspector.gui.load_queue import LoadQueue, LoadRequest
from inspector.model.containers import select_model

# With more anchors than this above the threshold, NMS can take longer than a screen refresh.
_MAX_SYNCHRONOUS_ANCHOR_COUNT = 1500
_TRIAL_KEYS = {"postprocess.conf", "postprocess.iou"}  # the settings of the sliders


class WindowSession(QObject):
    """The single source of state for all views, which change it only through its methods.

    `analysis` lags behind `case` while the analysis job runs. `is_example` marks a demo or lesson,
    which the user's first file replaces. `has_injected_fault` is set while generated captures
    replace the user's. `generation` is incremented whenever a case is opened.
    """

    opened = Signal()
    changed = Signal()
    inputs_changed = Signal()
    analysed = Signal()
    selection_changed = Signal()
    frames_changed = Signal()
    frame_pinned = Signal()

    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__(jobs)
        self.jobs = jobs
        self.case = Case()
        self.analysis = Analysis(self.case, Frame(), Pipeline())
        self.frame_index = 0
        self.frame_count = 0
        self.is_example = False
        self.has_injected_fault = False
        self.generation = 0
        self.live_firmware: InputFile | None = None
        """The ELF file that a live source added to the case, replacing any other."""
        self.get_live_status: Callable[[int], tuple[str, str] | None] = lambda _: None
        """Maps a live frame's index to (symbol, colour role). `frames_changed` signals updates."""
        self.is_following = False
        """Whether each new frame of a live board becomes the current frame."""
        self.is_searchable = False
        """Whether the frames come from a board that supports the faulty layer search."""
        self.selected_anchor: int | None = None
        self._analysed_index = 0
        self.model_selector: ModelSelector = select_model
        self.load_queue = LoadQueue(jobs)

    def open_case(self, case: Case, index: int = 0, is_example: bool = False) -> None:
        """Replace the open case with `case`, and cancel all pending loads."""
        self.load_queue.cancel_pending()
        self._switch_case(case, index, is_example)

    def close_example(self) -> None:
        """Replace a demo or lesson with an empty case. The notes and pending loads are kept."""
        if self.is_example:
            self._switch_case(Case(notes=self.case.notes), 0, is_example=False)

    def _switch_case(self, case: Case, index: int, is_example: bool) -> None:
        self.is_example, self.has_injected_fault = is_example, False
        self.generation += 1
        self.set_case(case, index)
        self.opened.emit()

    def set_case(self, case: Case, index: int | None = None, show_new_frames: bool = False) -> None:
        """Update the open case, and analyse frame `index` (by default the current frame).

        With `show_new_frames`, select the first added frame instead, if there is one.
        """
        previous, self.case = self.case, case
        self.frame_index = self.frame_index if index is None else index
        self.changed.emit()
        if case.inputs is not previous.inputs:
            self.inputs_changed.emit()
        if self.frame_index == self._analysed_index and (redecoded := self._try_redecode()):
            self.jobs.discard("analysis")
            self._publish_analysis((redecoded, self.frame_index, self.frame_count))
            return
        requested_index, previous_frame_count = self.frame_index, self.frame_count

        def analyse_requested_frame(progress: Progress) -> tuple[Analysis, int, int]:
            progress(0, 0, "Reading")
            frame_count = case.inputs.frame_count
            frame_index = (
                previous_frame_count
                if show_new_frames and frame_count > previous_frame_count
                else max(min(requested_index, frame_count - 1), 0)
            )
            return analyse(case, frame_index, progress), frame_index, frame_count

        self.jobs.submit(
            "analysis", analyse_requested_frame, self._publish_analysis, self._publish_error
        )

    def set_inputs(self, inputs: CaseInputs, index: int | None = None) -> None:
        self.set_case(replace(self.case, inputs=inputs), index)

    def show_frame(self, index: int) -> None:
        self.set_case(self.case, index)

    def pin_frame(self, index: int) -> None:
        """Show frame `index`, and stop following a live board's new frames."""
        self.frame_pinned.emit()
        self.show_frame(index)

    def show_last_frame(self, case: Case) -> None:
        self.set_case(case, sys.maxsize)

    def set_notes(self, notes: str) -> None:
        self.case = replace(self.case, notes=notes)
        self.changed.emit()

    def add_files(self, load: Callable[[], Iterable[InputFile]], is_paste: bool = False) -> None:
        """Add the files that `load` returns on a worker thread. An error changes nothing."""
        self.load_queue.enqueue(
            LoadRequest(
                lambda: _search_for_models(load()),
                self._add_loaded_files,
                self.jobs.error_reported.emit,
                is_paste,
            )
        )

    def edit_settings(self, edits: Edits) -> None:
        """Apply `edits`. An invalid value is reported and changes nothing."""
        try:
            trial_keys = self.case.trial_keys | (_TRIAL_KEYS & edits.keys())
            self.set_case(replace(self.case.with_settings(edits), trial_keys=frozenset(trial_keys)))
        except InspectorError as error:
            self.jobs.error_reported.emit(str(error))
            self.analysed.emit()  # resets the control to the value in effect

    def refine_analysis(self, analysis: Analysis) -> None:
        """Publish `analysis`, a refinement of the current one for the same case and frame."""
        self.analysis = analysis
        self.analysed.emit()

    def select_anchor(self, anchor: int | None) -> None:
        self.selected_anchor = anchor
        self.selection_changed.emit()

    def _add_loaded_files(self, files: list[InputFile]) -> None:
        if not all(input_file.kind in ("labels", "elf") for input_file in files):
            self.close_example()
        try:
            files = add_contained_models(files, self.case.inputs, selector=self.model_selector)
        except InspectorError as error:
            self.jobs.error_reported.emit(str(error))
            return
        has_captures = bool(self.case.inputs.get_files("capture"))
        self.set_case(self.case.with_files(files), show_new_frames=has_captures)

    def _try_redecode(self) -> Analysis | None:
        """Return the updated analysis if it is cheap enough for the GUI thread, else None."""
        detections = self.analysis.detections
        if detections is None or self.case.inputs is not self.analysis.case.inputs:
            return None
        conf = self.case.get_frame_pipeline(self.analysis.frame).postprocess.conf
        if (detections.anchors.scores >= conf).sum() > _MAX_SYNCHRONOUS_ANCHOR_COUNT:
            return None
        return self.analysis.redecode(self.case)

    def _publish_analysis(self, result: tuple[Analysis, int, int]) -> None:
        previous = self.analysis
        self.analysis, self.frame_index, self.frame_count = result
        self._analysed_index = self.frame_index
        heads = [
            analysis.detections and analysis.detections.anchors.head
            for analysis in (previous, self.analysis)
        ]
        anchor_counts = {head and head.anchor_count for head in heads}
        if previous.frame is not self.analysis.frame or len(anchor_counts) > 1:
            self.selected_anchor = None
        self.analysed.emit()

    def _publish_error(self, error_message: str) -> None:
        """Publish an empty analysis. The files are kept: adding a model may resolve the error."""
        self._publish_analysis(
            (Analysis(self.case, Frame(), self.case.pipeline, error_message=error_message), 0, 0)
        )


def _search_for_models(files: Iterable[InputFile]) -> list[InputFile]:
    """Fill each file's `contained_models`, which is too slow for the GUI thread."""
    files = list(files)
    for file in files:
        _ = file.contained_models
    return files
