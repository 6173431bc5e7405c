"""The frames of a board that prints its tensors and boxes as text, without the probe library."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from inspector.captures.binding.frames import recover_quantized_outputs
from inspector.captures.dumps import FramePart
from inspector.captures.text.segmentation import SegmentationWindow, StreamState
from inspector.captures.text.stream import LogStream
from inspector.case.inputs import CaseInputs
from inspector.core.frame import Frame
from inspector.core.tensor import Tensor, TensorSpec
from inspector.live.box_format import BoxFormatTracker
from inspector.live.line_numbers import EmptyLineIndex


class TextFrameReader:
    """Runs the log parser on a stream, and lets the case choose the segmentation as for a file."""

    def __init__(self, inputs: CaseInputs) -> None:
        self._inputs = self._next_inputs = inputs
        self._log = LogStream("the log", inputs.board_signature, inputs.capture_options)
        self._window = SegmentationWindow()
        self._tracker = BoxFormatTracker(inputs)
        self._empty_lines = EmptyLineIndex()
        self.first_line_numbers: deque[int] = deque()
        """The `LogLine.number` at which each returned frame starts, or 0. The caller pops them."""

    @property
    def box_line(self) -> str | None:
        """The template in effect: the profile's, or else the inferred one."""
        return self._tracker.options.box_line

    def set_inputs(self, inputs: CaseInputs) -> None:
        """Use `inputs` from the next chunk on. Any thread may call this.

        Raise `InspectorError`, and keep the previous inputs, if the profile is invalid.
        """
        LogStream("", inputs.board_signature, inputs.capture_options)  # only validates
        self._next_inputs = inputs

    def feed(self, data: bytes) -> list[Frame]:
        if (inputs := self._next_inputs) is not self._inputs:
            self._inputs = inputs
            self._tracker.set_inputs(inputs)
            self._configure_log()
        self._empty_lines.feed(data)
        if self._tracker.feed(data):
            self._configure_log()
        segments = self._log.feed(data)
        return [frame for parts in segments for frame in self._add_parts(parts, StreamState.ACTIVE)]

    def flush_idle(self) -> list[Frame]:
        if self._tracker.flush():
            self._configure_log()
        return self._add_parts(self._log.flush_idle(), StreamState.IDLE)

    def finish(self) -> list[Frame]:
        if self._tracker.flush(is_ended=True):
            self._configure_log()
        return self._add_parts(self._log.finish(), StreamState.ENDED)

    def _configure_log(self) -> None:
        self._log.configure(self._inputs.board_signature, self._tracker.options)
        self._window.reset_order()

    def _add_parts(self, parts: Sequence[FramePart], state: StreamState) -> list[Frame]:
        chosen = self._inputs.select_segmentation(self._window.add_parts(parts, state))
        return [self._load_frame(part) for part in self._window.pop_frames(chosen, state)]

    def _load_frame(self, part: FramePart) -> Frame:
        """Return the frame with flat tensors, like a probe frame, for `CaseInputs.bind_frame`."""
        line_number = min((span.first_line_number for span in part.spans), default=0)
        self.first_line_numbers.append(self._empty_lines.to_console_line_number(line_number))
        frame = recover_quantized_outputs(self._inputs.board_signature, part.load())
        frame = self._tracker.annotate(frame)
        tensors = {key: _flatten_tensor(tensor) for key, tensor in frame.tensors.items()}
        return replace(frame, tensors=tensors)


def _flatten_tensor(tensor: Tensor) -> Tensor:
    spec, valid = tensor.spec, tensor.valid
    return Tensor(
        TensorSpec(spec.key, (spec.size,), spec.dtype),
        spec.to_memory_order(tensor.values).ravel(),
        None if valid is None else spec.to_memory_order(valid).ravel(),
    )
