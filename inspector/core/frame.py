"""The data captured for one inference. Every field of a frame is optional."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from inspector.core.formatting import format_names
from inspector.core.notes import Note
from inspector.core.tensor import Tensor


@dataclass(frozen=True, eq=False)
class SourceImage:
    """An upright RGB image, `pixels` [height, width, 3]. `lossy` marks a board's JPEG preview."""

    name: str
    pixels: NDArray[np.uint8] = field(repr=False)
    lossy: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


@dataclass(frozen=True, eq=False)
class AudioClip:
    """Mono audio with full scale at ±1. `sample_rate` is in Hz."""

    name: str
    samples: NDArray[np.float32]
    sample_rate: int


@dataclass(frozen=True, eq=False)
class PointCloud:
    """A LiDAR sweep. `values` is [point_count, 4]: x, y, z and time."""

    name: str
    values: NDArray[np.float32]


Source = SourceImage | AudioClip | PointCloud


@dataclass(frozen=True)
class BoardBox:
    """A reported box. `xywh` starts at the top-left corner; omitted fields are None."""

    xywh: tuple[float, float, float, float]
    class_index: int | None = None
    label: str | None = None
    score: float | None = None
    code: int | None = None


@dataclass(frozen=True)
class BoardBoxes:
    """The boxes that a board reported for one frame. An empty `boxes` is a valid result.

    `space` selects pixels of the input tensor or of the source image, and is None if the log format
    does not specify it. `score_step` is the resolution of the printed scores. `preset` is the
    preset that the log format implies. `settings` are the pipeline keys that the log states, and
    `counts` its `threshold_code`, `above`, `candidates` and `kept`.

    If `is_normalized`, the coordinates are fractions of the space's size, until `scale_fractions`.
    `coordinate_step` is the resolution of coordinates that were printed as fractions, or traced
    from a screenshot (`is_traced`).
    `inferred_box_line` is the template that the log was read with, if the profile gave none.
    """

    boxes: tuple[BoardBox, ...]
    space: Literal["input", "image"] | None = "input"
    whole_pixels: bool = True
    score_step: float = 0.0
    preset: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    is_normalized: bool = False
    coordinate_step: float = 0.0
    inferred_box_line: str | None = None
    is_traced: bool = False

    def scale_fractions(self, size: tuple[int, int]) -> "BoardBoxes":
        """Return the boxes in pixels of a space of `size` (width, height)."""
        if not self.is_normalized:
            return self
        width, height = size
        boxes = tuple(
            replace(box, xywh=(x * width, y * height, w * width, h * height))
            for box in self.boxes
            for x, y, w, h in [box.xywh]
        )
        step = self.coordinate_step * max(size)
        return replace(self, boxes=boxes, is_normalized=False, coordinate_step=step)


@dataclass(frozen=True)
class BoxLineReading:
    """One way to read a log's box lines: values for `capture.box_line` and `capture.box_space`."""

    box_line: str
    space: Literal["input", "image"] | None


@dataclass(frozen=True)
class Timings:
    """Durations in `unit`. `spans` is keyed by layer key or phase name; `frame` is the total."""

    unit: Literal["instructions", "cycles", "us"]
    spans: Mapping[str, float]
    clock_hz: float | None = None


@dataclass(frozen=True)
class UnparsedLines:
    """Log lines that look like results, but that no reader parsed. Their text is not kept.

    `is_zero_count` means that they only state that nothing was detected, such as "0 objects".
    """

    file_name: str
    first_line_number: int
    line_count: int = 1
    is_zero_count: bool = False

    @property
    def message(self) -> str:
        count_suffix = f" (and {self.line_count - 1:,} more)" if self.line_count > 1 else ""
        return (
            f"Line {self.first_line_number} of {self.file_name}{count_suffix} looks like a result "
            "but could not be parsed."
        )

    @property
    def remedy(self) -> str:
        if self.is_zero_count:
            return "The frame with its result as BOX lines and DONE, or DONE alone for no box."
        return (
            "A box_line template under [capture] in the profile that describes the line, or a new "
            "capture if the line is damaged."
        )


@dataclass(frozen=True, eq=False)
class Frame:
    """The captured data of one inference.

    `tensors` and `checksums` (CRC-32 of a tensor's bytes) are keyed by `TensorSpec.key`.
    `model_crc` is the CRC-32 of the model file that the board reports, and `firmware_id` its build
    ID. `fault_registers` is set after a crash. `losses` describes missing or corrupt data, and
    `notes` what the reader assumed or ignored. A frame with `unparsed` lines may lack boxes that
    the board printed. `name` is for display: `board_name` is the name that the board printed, and
    `index_in_file` is set if the capture file holds several frames. `box_line_readings` are the
    readings of the box lines among which inference could not decide, most plausible first.
    """

    name: str = ""
    source: Source | None = None
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    checksums: Mapping[str, int] = field(default_factory=dict)
    boxes: BoardBoxes | None = None
    timings: Timings | None = None
    model_crc: int | None = None
    firmware_id: str | None = None
    fault_registers: Mapping[str, int] | None = None
    losses: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    unparsed: UnparsedLines | None = None
    board_name: str | None = None
    index_in_file: int | None = None
    npu_arena: bytes | None = None
    """The arena that Vela planned, as dumped just after the inference."""
    box_line_readings: tuple[BoxLineReading, ...] = ()

    def __repr__(self) -> str:
        box_count = len(self.boxes.boxes) if self.boxes else None
        return f"<Frame {self.name!r:.60} tensors={format_names(self.tensors)} boxes={box_count}>"

    @property
    def has_unparsed_boxes(self) -> bool:
        """Whether `boxes` may lack printed boxes. A `kept` count that matches rules that out."""
        if self.unparsed is None or self.unparsed.is_zero_count:
            return False
        return self.boxes is None or self.boxes.counts.get("kept") != len(self.boxes.boxes)

    @property
    def note_messages(self) -> tuple[str, ...]:
        return tuple(note.message for note in self.notes)

    def format_messages(self) -> tuple[str, ...]:
        """Return the messages on what was lost, left unparsed, assumed or ignored."""
        unparsed = (self.unparsed.message,) if self.unparsed else ()
        return (*self.losses, *unparsed, *self.note_messages)

    @property
    def image(self) -> SourceImage | None:
        return self.source if isinstance(self.source, SourceImage) else None
