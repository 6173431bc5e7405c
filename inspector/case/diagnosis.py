"""Running the diagnosis engine on one frame, or on all frames of a case."""

import logging
import threading
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
from cachetools import LRUCache

from inspector.case.analysis import Analysis, analyse, analyse_frame
from inspector.case.case import Case
from inspector.case.compiled_model import apply_compiled_model
from inspector.case.debugger_record import add_recorded_findings
from inspector.case.inputs import CaseInputs
from inspector.compare.identity import is_firmware_mismatch
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Tensor
from inspector.core.verdict import Verdict
from inspector.detect import CLASSIFIER
from inspector.detect.matching import are_all_same
from inspector.diagnose.capture_summary import CaptureSummary
from inspector.diagnose.context import DiagnosisContext
from inspector.diagnose.pipeline import SegmentCache, apply_results, run_segments
from inspector.diagnose.result import Diagnosis, Finding, FrameState, Stage
from inspector.diagnose.segments.boxes import check_boxes
from inspector.diagnose.segments.input_tensor import check_input

_logger = logging.getLogger(__name__)

_PREVIOUS_FRAME_COUNT = 2  # frames searched for the origin of a stale output or input
_CROSS_CHECK_FRAME_COUNT = 6  # other frames used to verify the network
_MAX_FULL_SEARCH_COUNT = 4  # frames per case that get the full search
_MAX_CHECKS_AFTER_FAULT = 200  # frames
_UNCOMPARED_FIELDS = ("board_name", "index_in_file", "name", "timings", "tensors")
_UNSEARCHED_NOTE = (
    "Some undecided frames got only the quick checks; choose one (--frame N) for the full search."
)
_segment_caches = LRUCache[tuple[object, ...], SegmentCache](maxsize=4)
_lock = threading.Lock()


def diagnose_frame(
    analysis: Analysis,
    progress: Progress = ignore_progress,
    *,
    thorough: bool = True,
    measures_noise: bool = False,
) -> Diagnosis:
    """Diagnose one frame. With `thorough=False`, preprocessing faults are not searched for.

    The noise model is then used only with `measures_noise`. The network checks are cached, so a
    change of threshold repeats only the decoding checks.
    """
    depth = thorough, thorough or measures_noise
    if not analysis.case.trial_keys:
        return _run_segments(analysis, progress, *depth)
    # A value that the user is only trying can show that a board is healthy, but not the opposite.
    stated = analysis.redecode(analysis.case.discard_trial_edits()) or analysis
    diagnosis = _run_segments(stated, progress, *depth)
    if diagnosis.verdict is not Verdict.HEALTHY:
        trial = _run_segments(analysis, progress, *depth)
        return trial if trial.verdict is Verdict.HEALTHY else diagnosis
    return diagnosis


def _run_segments(
    analysis: Analysis, progress: Progress, thorough: bool, measures_noise: bool
) -> Diagnosis:
    key, depth = _get_network_cache_key(analysis), (thorough, measures_noise)
    with _lock:
        # The result of a full search also answers a request for the quick checks.
        cache = _segment_caches.get((*key, True, True)) or _segment_caches.get((*key, *depth))
        cache = dict(cache or {})
    context = replace(_create_context(analysis, thorough, progress), measures_noise=measures_noise)
    diagnosis = run_segments(context, cache)
    with _lock:
        _segment_caches[*key, *depth] = cache
    diagnosis = add_recorded_findings(diagnosis, analysis.case.inputs, analysis.frame)
    return replace(diagnosis, frame_index=analysis.index)


def is_within_benign_variation(analysis: Analysis) -> bool:
    """Return whether a diagnosis passes the frame, without searching for the cause of a fault."""
    return _has_passed(diagnose_frame(analysis, thorough=False, measures_noise=True))


def apply_diagnosis(analysis: Analysis, diagnosis: Diagnosis) -> Analysis:
    """Return `analysis` without the differences of simulated boxes that `diagnosis` passed."""
    if analysis.from_board or not _has_passed(diagnosis) or are_all_same(analysis.matches or ()):
        return analysis
    accepted = replace(analysis)
    vars(accepted)["box_comparison"] = analysis.box_comparison.accept_differences()
    return accepted


def find_box_fault(analysis: Analysis) -> Finding | None:
    """Return the first fault between the board's output and its boxes, as a diagnosis reports it.

    The input is checked only if boxes are mapped to the image, since it then shows the right map.
    """
    context = replace(_create_context(analysis, False, ignore_progress), measures_noise=False)
    checked = apply_results(context, tuple(check_boxes(context)))
    if checked.has_passed(Stage.MAPPING) and "input" in analysis.frame.tensors:
        results = (result for result in check_input(context) if not isinstance(result, Finding))
        context = apply_results(context, tuple(results))
        checked = apply_results(context, tuple(check_boxes(context)))
    return next(iter(checked.findings), None)


def _has_passed(diagnosis: Diagnosis) -> bool:
    return diagnosis.verdict is Verdict.HEALTHY or diagnosis.is_consistent


def diagnose_case(
    case: Case, frame_index: int | None = None, *, progress: Progress = ignore_progress
) -> Diagnosis:
    """Find the first pipeline stage at which the board differs from the reference, and the cause.

    Args:
        frame_index: Counted from 0. By default all frames are checked, and the result is that of
            the worst one. Its `frame_counts` covers the whole capture in both cases.
        progress: Called with (steps done, step count, description).

    Raises:
        InspectorError: If the case holds no data from a board; `CaptureError` if a capture is
            unreadable, and `ProfileError` if the profile conflicts with the model.
    """
    if frame_index is not None:
        case.inputs.check_frame_index(frame_index)
    if frame_index is None and case.inputs.frame_count > 1:
        diagnosis = _diagnose_all_frames(case, progress)
    else:
        diagnosis = _diagnose_one_frame(case, frame_index or 0, progress)
    _logger.info("Diagnosed %r", diagnosis)
    return diagnosis


def _diagnose_one_frame(case: Case, index: int, progress: Progress) -> Diagnosis:
    frame_count = case.inputs.frame_count
    progress(index, frame_count, f"Frame {index + 1}")
    analysis = analyse(case, index, progress)
    if _is_empty(analysis):
        raise InspectorError(analysis.error_message)
    diagnosis = diagnose_frame(analysis, progress)
    counts = {
        FrameState.UNCHECKED: max(frame_count - 1, 0),
        get_frame_state(analysis, diagnosis): 1,
    }
    return replace(diagnosis, frame_counts=counts)


def get_frame_state(analysis: Analysis, diagnosis: Diagnosis) -> FrameState:
    is_damaged = diagnosis.verdict is Verdict.UNDECIDED and analysis.frame.losses
    return FrameState.DAMAGED if is_damaged else FrameState(diagnosis.verdict)


class _CaptureSearch:
    """Limits the searches of a capture, and passes the variants that they find to later frames."""

    def __init__(self) -> None:
        self._search_count = self._failure_count = 0
        self._variants: dict[str, object] = {}

    @property
    def is_exhausted(self) -> bool:
        return self._failure_count >= _MAX_FULL_SEARCH_COUNT

    def diagnose_frame(self, analysis: Analysis, progress: Progress) -> Diagnosis:
        if self._variants or self._search_count >= _MAX_FULL_SEARCH_COUNT:
            pipeline = analysis.pipeline.edit(self._variants, "log")
            # Simulated outputs are valid only for the settings of `analysis`.
            expected = replace(analysis, pipeline=pipeline) if analysis.from_board else analysis
            diagnosis = diagnose_frame(
                expected, progress, thorough=False, measures_noise=not self.is_exhausted
            )
            if _has_passed(diagnosis) or self.is_exhausted:
                return diagnosis
        diagnosis = diagnose_frame(analysis, progress)
        if has_board_data(analysis.frame):
            edits = diagnosis.profile_edits
            variants = {key: edits[key] for key in edits if key.startswith(("input.", "network."))}
            is_exact = all(stage.is_exact for stage in diagnosis.stages)
            self._failure_count += not _has_passed(diagnosis)
            self._search_count += bool(variants) or not (is_exact and _has_passed(diagnosis))
            if diagnosis.verdict is Verdict.HEALTHY:
                self._variants |= variants
        return diagnosis


def _diagnose_all_frames(case: Case, progress: Progress) -> Diagnosis:
    """Check every frame, with the full search for the first few that need it.

    Frames stay unchecked only after a fault, which no later frame can outrank.
    """
    frame_count, summary, search = case.inputs.frame_count, CaptureSummary(), _CaptureSearch()
    previous: tuple[Frame, FrameState, Diagnosis] | None = None
    checks_after_fault = 0
    has_data = False
    for index in range(frame_count):
        if checks_after_fault >= _MAX_CHECKS_AFTER_FAULT:
            break

        def report_progress(*_: object, done: int = index) -> None:
            progress(done, frame_count, f"Frame {done + 1}")

        report_progress()
        checks_after_fault += summary.has_fault
        frame = _load_frame(case, index)
        if not (previous and _has_same_content(previous[0], frame)):
            analysis = replace(analyse_frame(case, frame, report_progress), index=index)
            has_data |= bool(frame.losses) or not _is_empty(analysis)
            is_searched = not search.is_exhausted
            diagnosis = search.diagnose_frame(analysis, report_progress)
            state = get_frame_state(analysis, diagnosis)
            if state is FrameState.UNDECIDED and not (is_searched or _has_passed(diagnosis)):
                summary.add_note(_UNSEARCHED_NOTE)
            previous = frame, state, diagnosis
        summary.add_frame(*previous[1:])
    if not has_data:
        raise InspectorError("No frame holds data from a board; add its output tensor.")
    return summary.build_diagnosis(frame_count)


def _load_frame(case: Case, index: int) -> Frame:
    """Return the frame, or a damaged frame with the reason if it cannot be read."""
    try:
        return case.inputs.get_frame(index)
    except InspectorError as error:
        return Frame(losses=(str(error),))


def _has_same_content(first: Frame, second: Frame) -> bool:
    """Return whether the frames are equal in every field that a diagnosis reads."""
    field_names = (field.name for field in fields(Frame) if field.name not in _UNCOMPARED_FIELDS)
    return (
        all(getattr(first, name) == getattr(second, name) for name in field_names)
        and first.tensors.keys() == second.tensors.keys()
        and all(
            tensor.is_complete
            and (other := second.tensors[key]).is_complete
            and tensor.spec == other.spec
            and np.array_equal(tensor.values, other.values)
            for key, tensor in first.tensors.items()
        )
    )


def _is_empty(analysis: Analysis) -> bool:
    if analysis.case.inputs.runtime_error:
        return False
    return bool(analysis.error_message) and not (analysis.outputs or has_board_data(analysis.frame))


def has_board_data(frame: Frame) -> bool:
    data = frame.tensors or frame.checksums or frame.fault_registers
    return bool(data) or frame.boxes is not None


def _get_network_cache_key(analysis: Analysis) -> tuple[object, ...]:
    pipeline, frame = analysis.pipeline, analysis.frame
    origins = frozenset(
        entry
        for entry in pipeline.origins.items()
        if not entry[0].startswith(("head.", "postprocess."))
    )
    # Without board outputs a replay is compared by its boxes, which depend on these settings.
    decode_settings = (
        None if analysis.from_board or not frame.boxes else (pipeline.head, pipeline.postprocess)
    )
    settings = pipeline.inference_settings
    return analysis.case.inputs, frame, settings, origins, decode_settings


def _create_context(analysis: Analysis, thorough: bool, progress: Progress) -> DiagnosisContext:
    inputs, frame = analysis.case.inputs, analysis.frame
    crash_message = ""
    if frame.fault_registers:
        from inspector.target.faults import explain_fault

        elf = None if is_firmware_mismatch(frame.firmware_id, inputs.elf) else inputs.elf
        crash_message = explain_fault(frame.fault_registers, elf)
    context = DiagnosisContext(
        frame,
        analysis.pipeline,
        inputs.model,
        tuple(inputs.models.values()),
        _get_board_outputs(analysis),
        () if analysis.kind == CLASSIFIER else analysis.outputs,
        _load_previous_frames(inputs, analysis.index),
        _load_other_frames(inputs, analysis.index) if thorough else (),
        crash_message,
        thorough,
        inputs.stage_graph is not None,
        analysis.front_end,
        progress,
        inputs.runtime_error,
    )
    return apply_compiled_model(context, analysis)


def _get_board_outputs(analysis: Analysis) -> tuple[Tensor, ...]:
    """Return the captured outputs, including those whose quantization is unknown."""
    if analysis.from_board:
        return analysis.outputs
    tensors = analysis.frame.tensors
    return tuple(tensors[key] for key in tensors if key.startswith("output"))


def _load_previous_frames(inputs: CaseInputs, index: int) -> tuple[Frame, ...]:
    try:
        return tuple(
            map(inputs.get_frame, range(index - 1, max(index - 1 - _PREVIOUS_FRAME_COUNT, -1), -1))
        )
    except InspectorError:  # an unreadable neighbour does not affect this frame
        return ()


def _load_other_frames(inputs: CaseInputs, index: int) -> tuple[Frame | None, ...]:
    """Return the first frames, with None for frame `index` and for unreadable ones."""
    frames: list[Frame | None] = [None] * min(inputs.frame_count, _CROSS_CHECK_FRAME_COUNT)
    for other_index in set(range(len(frames))) - {index}:
        with suppress(InspectorError):
            frames[other_index] = inputs.get_frame(other_index)
    return tuple(frames)
