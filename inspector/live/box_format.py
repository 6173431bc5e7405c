"""Inference of the box format of a live board whose profile has no `box_line`."""

from collections.abc import Sequence
from contextlib import suppress

from inspector.captures import CaptureOptions, read_captures
from inspector.captures.boxes.layouts import find_box_layouts
from inspector.case.box_format import BoxFormat, choose_box_format
from inspector.case.box_logs import iterate_reference_frames
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame

_MIN_SCAN_BYTES = 512
_MAX_EXCERPT_BYTES = 1 << 16
_BYTES_PER_OUTPUT_VALUE = 16
_FINAL_RECORD_COUNT = 12
_MIN_ACTIVE_RECORD_COUNT = 3
_MAX_ATTEMPT_COUNT = 8


class BoxFormatTracker:
    """Infers a format from the recent text, and refines it until enough boxes confirm it."""

    def __init__(self, inputs: CaseInputs) -> None:
        self._recent = bytearray()
        self._unscanned_bytes = 0
        self.set_inputs(inputs)

    def set_inputs(self, inputs: CaseInputs) -> None:
        self._inputs = inputs
        self._format: BoxFormat | None = None
        self._is_final = bool(inputs.capture_options.box_line)
        self._attempt_count = self._skipped_scan_count = 0
        value_count = sum(spec.size for spec in inputs.board_signature.outputs)
        self._max_bytes = _MAX_EXCERPT_BYTES + _BYTES_PER_OUTPUT_VALUE * value_count

    @property
    def options(self) -> CaptureOptions:
        options = self._inputs.capture_options
        return self._format.apply(options) if self._format and self._format.box_line else options

    def annotate(self, frame: Frame) -> Frame:
        if self._format:
            return self._format.annotate(frame)
        if frame.boxes and frame.boxes.boxes:  # a known dialect
            self._is_final = True
        return frame

    def feed(self, data: bytes) -> bool:
        """Return whether `options` changed."""
        if self._is_final:
            self._recent.clear()
            return False
        del self._recent[: -self._max_bytes]
        self._recent += data
        self._unscanned_bytes += len(data)
        return self._unscanned_bytes >= _MIN_SCAN_BYTES and self._infer(_MIN_ACTIVE_RECORD_COUNT)

    def flush(self, is_ended: bool = False) -> bool:
        """Infer from however few boxes there are, and return whether `options` changed."""
        if is_ended:
            self._recent += b"\n"
        self._unscanned_bytes = len(self._recent) if is_ended else self._unscanned_bytes
        return not self._is_final and self._unscanned_bytes > 0 and self._infer(1)

    def _infer(self, min_record_count: int) -> bool:
        end = max(self._recent.rfind(b"\n"), self._recent.rfind(b"\r")) + 1
        new_start = max(len(self._recent) - self._unscanned_bytes - _MIN_SCAN_BYTES, 0)
        new_start = self._recent.rfind(b"\n", 0, new_start) + 1
        if not find_box_layouts(bytes(self._recent[new_start:end])):
            self._unscanned_bytes = 0
            return False
        # Telemetry resembles boxes for as long as the link is open, so attempts become rarer.
        self._skipped_scan_count += 1
        self._unscanned_bytes = int(min_record_count > 1)  # an idle link tries with fewer records
        if self._skipped_scan_count < 2 ** (self._attempt_count - _MAX_ATTEMPT_COUNT):
            return False
        text = bytes(self._recent[:end])
        layouts = [
            layout for layout in find_box_layouts(text) if len(layout.records) >= min_record_count
        ]
        if not layouts:
            return False
        self._attempt_count, self._skipped_scan_count = self._attempt_count + 1, 0
        inputs, previous_options = self._inputs, self.options
        frames: Sequence[Frame] = ()
        with suppress(InspectorError):
            frames = read_captures([("the log", text)], inputs.board_signature, previous_options)
        with suppress(InspectorError):  # each frame's check reports a damaged file
            chosen = choose_box_format(inputs, layouts, iterate_reference_frames(inputs, frames))
            if chosen and (chosen.is_confirmed or not (self._format and self._format.is_confirmed)):
                self._format = chosen
        if self._format and self._format.box_line:
            self._is_final = self._attempt_count >= _MAX_ATTEMPT_COUNT or (
                self._format.is_confirmed and len(layouts[0].records) >= _FINAL_RECORD_COUNT
            )
        return self.options != previous_options
