"""Splitting a log's parts into frames, although the log may start or end in mid-frame.

"Boxes, tensor, boxes, tensor" is either a complete log that prints its boxes first, or a log that
prints them last and is truncated at both ends. Only the values distinguish the two, so this module
lists the candidates, and the caller, which can decode a tensor, chooses one.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice, pairwise

from inspector.captures.binding.matching import get_natural_sort_key
from inspector.captures.dumps import BOXES_SLOT, IMAGE_SLOT, FramePart, get_slots
from inspector.captures.merging import map_part, merge_parts
from inspector.core.frame import BoardBox, Frame

_SAMPLE_COUNT = 8
_MAX_SEARCHED_FRAMES = 5000
_WINDOW_FRAME_COUNT = 4
MIN_ORDER_FRAME_COUNT = 3
"""The number of box frames from which the print order of a stream is inferred."""
_INPUT_SLOTS = (IMAGE_SLOT, "input")
_LATE_START_MESSAGE = "The log starts in the middle of this frame."


class StreamState(Enum):
    ACTIVE = auto()
    IDLE = auto()
    ENDED = auto()


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One division of `parts` into frames. `starts` holds the index of each frame's first part."""

    parts: Sequence[FramePart]
    starts: list[int]
    leading_slot: str | None

    def get_frame(self, frame_index: int) -> FramePart:
        bounds = [*self.starts[frame_index : frame_index + 2], len(self.parts)]
        return merge_parts(self.parts[bounds[0] : bounds[1]])

    def list_frames(self, is_log_start: bool = True) -> list[FramePart]:
        """Return one part for each frame, with a loss on a first frame that lacks its start."""
        frames = [self.get_frame(index) for index in range(len(self.starts))]
        if is_log_start and len(frames) > 1 and frames[0].slots < frames[1].slots:
            next_slots = next(part.slots for part in self.parts[self.starts[1] :] if part.slots)
            if next_slots.isdisjoint(frames[0].slots):
                frames[0] = map_part(frames[0], mark_late_start)
        return frames

    def load_frames(self, part_indices: Sequence[int]) -> Iterator[Frame]:
        """Yield each frame that contains one of `part_indices`."""
        frame_indices = {bisect_right(self.starts, index) - 1 for index in part_indices}
        return (self.get_frame(index).load() for index in frame_indices)

    def count_slots(self) -> list[int]:
        """Return the number of slots in each frame."""
        bounds = pairwise([*self.starts, len(self.parts)])
        return [sum(len(part.slots) for part in self.parts[start:end]) for start, end in bounds]


def list_segmentations(parts: Sequence[FramePart], is_open: bool = False) -> list[Segmentation]:
    """Return the distinct segmentations of `parts`, which are in print order.

    The first is the default: it has the fewest incomplete frames. `is_open` means that the last
    frame may still receive parts.
    """
    by_repetition = _segment_parts(parts, None)
    if not 1 < len(by_repetition.starts) < len(parts):
        return [by_repetition]
    candidates: list[Segmentation] = []
    for slot in (*_list_leading_slots(parts), None):
        candidate = _segment_parts(parts, slot)
        if all(candidate.starts != other.starts for other in candidates):
            candidates.append(candidate)
    slot_counts = [candidate.count_slots() for candidate in candidates]
    full_count = max(map(max, slot_counts))
    incomplete_counts = [
        sum(count < full_count for count in counts[: len(counts) - is_open])
        for counts in slot_counts
    ]
    default = candidates[incomplete_counts.index(min(incomplete_counts))]
    return [default, *(candidate for candidate in candidates if candidate is not default)]


class SegmentationWindow:
    """Segments a stream's parts as they arrive, keeping only the last few frames.

    After each `add_parts`, pass one of its candidates to `pop_frames`.
    """

    def __init__(self) -> None:
        self._parts: list[FramePart] = []
        self._emitted_part_count = 0
        self._has_emitted = False
        self._leading_slot: str | None = None
        self._last_boxes: tuple[BoardBox, ...] | None = None
        self._box_frame_count = self._change_count = 0

    def reset_order(self) -> None:
        """Infer the print order again, after a change to the model or its settings."""
        self._box_frame_count = self._change_count = 0

    def add_parts(self, parts: Sequence[FramePart], state: StreamState) -> list[Segmentation]:
        """Return the candidates, default first. There is only one unless `parts` are evidence.

        As in a file, the evidence is the first `_SAMPLE_COUNT` changes of the boxes.
        """
        is_order_known = self._box_frame_count >= MIN_ORDER_FRAME_COUNT
        previous_change_count = self._change_count
        for part in parts:
            if BOXES_SLOT in part.slots and (boxes := part.load().boxes):
                self._box_frame_count += 1
                self._change_count += self._last_boxes not in (None, boxes.boxes)
                self._last_boxes = boxes.boxes
        self._parts = [*self._parts, *parts]
        is_open = state is StreamState.ACTIVE
        if parts and not is_order_known:
            return list_segmentations(self._parts, is_open)
        current = _segment_parts(self._parts, self._leading_slot)
        if previous_change_count >= min(self._change_count, _SAMPLE_COUNT):
            return [current]
        candidates = list_segmentations(self._parts, is_open)
        return [current, *(other for other in candidates if other.starts != current.starts)]

    def pop_frames(self, chosen: Segmentation, state: StreamState) -> list[FramePart]:
        """Return the frames of `chosen` that are finished and were not returned before.

        The last frame is finished when the stream ends, or when it is idle and that frame has
        every slot of the frame before it.
        """
        self._leading_slot, offset = chosen.leading_slot, self._emitted_part_count
        pending = self._parts[offset:]
        if not pending:
            return []
        starts = [start - offset for start in chosen.starts if start > offset]
        if starts and not get_slots(pending[: starts[0]]):
            del starts[0]  # unparsed lines that missed their frame join the next one
        starts.insert(0, 0)
        frames = Segmentation(pending, starts, None).list_frames(not self._has_emitted)
        previous_slots = get_slots(self._parts[chosen.starts[-2:][0] : chosen.starts[-1]])
        is_complete = bool(frames[-1].slots) and frames[-1].slots >= previous_slots
        if state is StreamState.ENDED or (state is StreamState.IDLE and is_complete):
            offset += len(pending)
        else:
            offset += starts[-1]
            frames.pop()
        self._has_emitted |= bool(frames)
        window_start = min(chosen.starts[-_WINDOW_FRAME_COUNT:][0], offset)
        self._parts, self._emitted_part_count = self._parts[window_start:], offset - window_start
        return frames


def mark_late_start(frame: Frame) -> Frame:
    return replace(frame, losses=tuple(dict.fromkeys((*frame.losses, _LATE_START_MESSAGE))))


def _segment_parts(parts: Sequence[FramePart], leading_slot: str | None) -> Segmentation:
    """A frame starts at `leading_slot`, and at any slot that the current frame already has."""
    starts, filled = [0] if parts else [], set[str]()
    for index, part in enumerate(parts):
        if filled and (leading_slot in part.slots or not filled.isdisjoint(part.slots)):
            starts.append(index)
            filled = set()
        filled |= part.slots
    return Segmentation(parts, starts, leading_slot)


def _list_leading_slots(parts: Sequence[FramePart]) -> list[str]:
    """Return the slots that may start a frame, in the order in which an inference produces them."""
    slots = set[str]().union(*{part.slots for part in parts})
    tensors = sorted(slots - {BOXES_SLOT, *_INPUT_SLOTS}, key=get_natural_sort_key)
    filled_parts = (part for part in parts if part.slots)
    after_boxes = next(
        (second.slots for first, second in pairwise(filled_parts) if BOXES_SLOT in first.slots),
        frozenset(),
    )
    ordered = (*_INPUT_SLOTS, *sorted(after_boxes - {BOXES_SLOT}), *tensors[:1], BOXES_SLOT)
    return [slot for slot in dict.fromkeys(ordered) if slot in slots]


def select_sample_indices(parts: Sequence[FramePart]) -> list[int]:
    """Return the indices of parts around a change of boxes, as a static scene fits any pairing."""
    box_indices = (index for index, part in enumerate(parts) if BOXES_SLOT in part.slots)
    loaded = ((index, parts[index].load().boxes) for index in box_indices)
    samples: set[int] = set()
    for (index, boxes), (next_index, next_boxes) in islice(pairwise(loaded), _MAX_SEARCHED_FRAMES):
        if boxes and next_boxes and boxes.boxes != next_boxes.boxes:
            samples |= {index, next_index}
        if len(samples) >= _SAMPLE_COUNT:
            break
    return sorted(samples) or list(range(min(len(parts), _SAMPLE_COUNT)))
