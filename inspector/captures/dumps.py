"""The results of parsing a file: dumps that are not yet bound to a tensor, and frame parts."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from inspector.core.frame import Frame
from inspector.core.sequences import LazySequence
from inspector.core.tensor import Array

BOXES_SLOT, IMAGE_SLOT = "<boxes>", "<image>"


class LogSpan(NamedTuple):
    """Lines of a log that data was read from, counted from 1 and inclusive.

    `dump_slots` is set if the lines are a dump, and names what it was bound to.
    """

    file_name: str
    first_line_number: int
    last_line_number: int
    dump_slots: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Dump:
    """Values as they are stored in a file.

    `values` holds the board's bytes for kind `memory`, a flat list for `numbers`, and a shaped and
    typed array for `array`. `location` is the file and line, for messages. `labels` may name the
    tensor, nearest first. `address` is that of the first byte.

    `damage` describes known data loss, and the values are then never used. `suspected_cause` is
    reported if there are too few values. `is_elided` marks a list that ends in "...",
    `is_open_ended` one whose last zero may have been dropped, and `is_printed` any text dump.

    `column_count` is the length of every row of a printed table, or 0. `is_image` marks a dump
    from the file given as the image. `is_declared_unsigned` and `image_size` (width, height) come
    from a C array's type and its file's macros.
    """

    location: str
    kind: Literal["memory", "numbers", "array"]
    values: Array
    labels: tuple[str, ...] = ()
    address: int | None = None
    notes: tuple[str, ...] = ()
    damage: str = ""
    suspected_cause: str = ""
    is_elided: bool = False
    is_open_ended: bool = False
    is_printed: bool = False
    column_count: int = 0
    is_image: bool = False
    is_declared_unsigned: bool = False
    image_size: tuple[int, int] | None = None
    span: LogSpan | None = None

    @property
    def size(self) -> int:
        return self.values.size


@dataclass(frozen=True, eq=False, slots=True)
class FramePart:
    """A lazily loaded part of a frame. `slots` holds tensor keys, `BOXES_SLOT` or `IMAGE_SLOT`."""

    slots: frozenset[str]
    load: Callable[[], Frame]
    spans: tuple[LogSpan, ...] = ()

    @classmethod
    def from_frame(cls, frame: Frame) -> "FramePart":
        contents = {BOXES_SLOT: frame.boxes, IMAGE_SLOT: frame.source}
        others = [slot for slot, value in contents.items() if value is not None]
        return cls(frozenset([*frame.tensors, *others]), lambda: frame)


class FrameSeries(LazySequence[FramePart]):
    """One part for each frame, created on access, so that memory does not grow with `count`.

    `slots` is the union of the parts' slots.
    """

    def __init__(
        self, count: int, slots: frozenset[str], create: Callable[[int], FramePart]
    ) -> None:
        self._count, self.slots, self._create = count, slots, create

    def __len__(self) -> int:
        return self._count

    def get_item(self, index: int) -> FramePart:
        return self._create(index)


class LocatedFrames(LazySequence[Frame]):
    """Frames whose lines in the logs are known without loading them."""

    @abstractmethod
    def get_spans(self, index: int) -> tuple[LogSpan, ...]:
        """Return the spans of the frame at `index`."""


def get_frame_spans(frames: Sequence[Frame], index: int) -> tuple[LogSpan, ...]:
    return frames.get_spans(index) if isinstance(frames, LocatedFrames) else ()


def get_slots(parts: Sequence[FramePart]) -> frozenset[str]:
    if isinstance(parts, FrameSeries):
        return parts.slots
    return frozenset[str]().union(*{part.slots for part in parts})


Track = Sequence[Dump | FramePart]
"""Dumps and parts in chronological order. A repeated slot starts the next frame."""
