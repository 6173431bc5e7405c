"""Checks each frame of a live session as it arrives."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import Literal

from cachetools import FIFOCache

from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.case import Case
from inspector.case.diagnosis import find_box_fault
from inspector.case.input_file import InputFile
from inspector.case.layer_comparison import list_capture_defects
from inspector.compare.checksums import ChecksumResult, compare_checksums
from inspector.compare.identity import (
    describe_firmware_mismatch,
    describe_model_mismatch,
    is_model_mismatch,
)
from inspector.compare.layers import compute_checksum
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.frame import Frame
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict
from inspector.diagnose.result import Finding
from inspector.live.sources import iter_input_tensors
from inspector.sim import why_not_simulated
from inspector.target.faults import explain_fault

FrameStatus = Literal["unchecked", "match", "mismatch", "incomplete", "crashed"]

_MAX_CACHED_INPUTS = 16
_inputs_lock = Lock()  # a layer search lists the inputs while the checking thread adds one


@dataclass(frozen=True, eq=False)
class FrameCheck:
    """The result for one frame. `layer` is the first layer whose checksum differs.

    `warnings` report a model or ELF that is not the board's. `omission` describes data in the frame
    that the check did not cover. A mismatch of checksums alone is neither a box fault nor a layer
    fault, since an unknown rounding rule can cause it.
    """

    status: FrameStatus
    message: str
    analysis: Analysis
    layer: int | None = None
    warnings: tuple[str, ...] = ()
    omission: str = ""
    has_box_fault: bool = False
    has_layer_fault: bool = False


class FrameChecker:
    """Checks frames by their own contents, since an open image may not be the board's input."""

    def __init__(self, case: Case, inputs: "FIFOCache[int, Array] | None" = None) -> None:
        self.case = case
        self.inputs: FIFOCache[int, Array] = (
            FIFOCache(_MAX_CACHED_INPUTS) if inputs is None else inputs
        )
        """Recent input tensors by checksum, for frames that send only that."""
        self._describe_firmware_mismatch = lru_cache(maxsize=1)(
            lambda firmware_id: describe_firmware_mismatch(firmware_id, case.inputs.elf)
        )
        self._checksum_cache: FIFOCache[object, ChecksumResult] = FIFOCache(maxsize=1)
        self._has_loaded_image = False

    def list_recent_inputs(self) -> list[Array]:
        """Return the cached input tensors. Any thread may call this."""
        with _inputs_lock:
            return list(self.inputs.values())

    def check_frame(self, frame: Frame) -> FrameCheck:
        try:
            return self._check_bound_frame(self.case.inputs.bind_frame(frame))
        except InspectorError as error:
            return FrameCheck(
                "unchecked", str(error), Analysis(self.case, frame, self.case.pipeline)
            )

    def _check_bound_frame(self, frame: Frame) -> FrameCheck:
        case, models = self.case, self.case.inputs.models.values()
        firmware_mismatch = self._describe_firmware_mismatch(frame.firmware_id)
        model_mismatch = describe_model_mismatch(frame, models)
        warnings = tuple(filter(None, (model_mismatch, firmware_mismatch)))
        analysis = analyse_frame(case, frame)
        if frame.fault_registers:
            elf = None if firmware_mismatch else case.inputs.elf
            return FrameCheck(
                "crashed", explain_fault(frame.fault_registers, elf), analysis, None, warnings
            )
        status, message = _check_boxes(analysis)
        checksum_result = None if model_mismatch else self._check_checksums(frame)
        has_box_fault = status == "mismatch"
        has_layer_fault = bool(checksum_result and checksum_result.verdict is Verdict.FAULTY)
        layer = checksum_result.layer if checksum_result else None
        if checksum_result and layer is not None and status != "mismatch":
            status, message = "mismatch", checksum_result.message
        elif checksum_result:
            if (
                checksum_result.verdict is Verdict.HEALTHY
                and status == "unchecked"
                and frame.boxes is None
            ):
                status = "match"
            message = f"{message} {checksum_result.message}"
        omission = model_mismatch or _describe_omission(analysis, checksum_result)
        return FrameCheck(
            status, message, analysis, layer, warnings, omission, has_box_fault, has_layer_fault
        )

    def _check_checksums(self, frame: Frame) -> ChecksumResult | None:
        model, tensor = self.case.inputs.model, frame.tensors.get("input")
        crc = frame.checksums.get("input")
        if tensor and tensor.is_complete:
            crc = self._cache_input(tensor.values)
        if model is None or crc is None or len(frame.checksums) < 2:
            return None
        if is_model_mismatch(frame, [model]):
            return None
        if crc not in self.inputs and not self._has_loaded_image:
            self._has_loaded_image = True
            if (values := next(iter_input_tensors(self.case), None)) is not None:
                self._cache_input(values)
        if crc not in self.inputs or frame.losses:
            return None
        checksums = {key: compute_checksum(tensor.values) for key, tensor in frame.tensors.items()}
        cache_key = crc, frozenset(frame.checksums.items()), frozenset(checksums.items())
        if cache_key not in self._checksum_cache:
            if why_not_simulated(model):
                return None
            rounding = self.case.pipeline.network.rounding
            self._checksum_cache[cache_key] = compare_checksums(
                model, frame, self.inputs[crc], rounding
            )
        return self._checksum_cache[cache_key]

    def _cache_input(self, values: Array) -> int:
        crc = compute_checksum(values)
        with _inputs_lock:
            self.inputs[crc] = values
        return crc


def _describe_omission(analysis: Analysis, checksum_result: ChecksumResult | None) -> str:
    """Describe the data left unchecked. `checksum_result` is None if the checksums were."""
    frame = analysis.frame
    has_detections = bool(analysis.detections and analysis.detections.boxes)
    if frame.unparsed and (has_detections or not frame.unparsed.is_zero_count):
        return frame.unparsed.message
    if defects := list_capture_defects(frame):
        return defects[0]
    if checksum_result and checksum_result.verdict is not Verdict.HEALTHY:
        return checksum_result.message
    boundary_keys = {"input", *(tensor.spec.key for tensor in analysis.outputs)}
    if not checksum_result and frame.checksums.keys() - boundary_keys - {"output"}:
        return (
            "The layer checksums were not checked; that needs a model that can be simulated, and "
            "the board's input tensor or its image."
        )
    if not checksum_result and frame.tensors.keys() - boundary_keys - {"output"}:
        return "The layer tensors were not checked; run `inspector compare` on the recording."
    return ""


def _find_box_fault(analysis: Analysis) -> Finding | None:
    """Find a fault that matching boxes can have. A captured input is compared with the image."""
    frame, sources = analysis.frame, analysis.case.inputs.get_files("source")
    if frame.source is None and "input" in frame.tensors and len(sources) == 1:
        analysis = replace(analysis, frame=replace(frame, source=_read_source(sources[0])))
    return find_box_fault(analysis)


_read_source = lru_cache(maxsize=1)(InputFile.read_source)


def _check_boxes(analysis: Analysis) -> tuple[FrameStatus, str]:
    frame = analysis.frame
    if frame.losses:
        return "incomplete", " ".join(frame.losses[:3])
    if frame.boxes is None:
        detection_text = (
            analysis.detections
            and f"The reference decodes {format_count(len(analysis.detections.boxes), 'box')}."
        )
        class_text = (
            analysis.classes and f"{analysis.classes[0].label} {analysis.classes[0].score:.2f}."
        )
        return "unchecked", detection_text or class_text or "The board sends no boxes."
    count_text = format_count(len(frame.boxes.boxes), "box")
    if not analysis.from_board or not all(tensor.is_complete for tensor in analysis.outputs):
        return "unchecked", f"{count_text}; send the output tensor too, to have them checked."
    if analysis.matches is None:
        return "unchecked", analysis.error_message or f"{count_text}."
    differences = Counter(m.difference for m in analysis.matches if m.difference != "same")
    if not differences:
        if frame.boxes.boxes and (finding := _find_box_fault(analysis)):
            return "mismatch", finding.message
        return "match", f"{count_text}, as the reference decodes from the same tensor."
    if frame.unparsed and frame.has_unparsed_boxes:
        return "unchecked", frame.unparsed.message
    difference_text = ", ".join(
        f"{number} {difference}" for difference, number in differences.items()
    )
    if analysis.box_comparison.verdict is Verdict.UNDECIDED:
        return "unchecked", f"{count_text} ({difference_text}); state the board's thresholds."
    return (
        "mismatch",
        f"Against the reference decode of the same tensor, the board's boxes: {difference_text}.",
    )
