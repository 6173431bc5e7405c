"""Merging of frame parts: parts of one inference form a frame, and repeats form a sequence."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import accumulate
from threading import Lock
from typing import Any

from cachetools import LRUCache

from inspector.captures.dumps import FramePart, FrameSeries, LocatedFrames, LogSpan, get_slots
from inspector.core.frame import Frame, UnparsedLines
from inspector.core.notes import Note, NoteKind

_MAX_CACHED_FRAMES = 17
_cache_lock = Lock()  # the window and its workers both read frames


class LazyFrames(LocatedFrames):
    """Frames that are built on first access. The most recent ones keep their identity."""

    def __init__(self, parts: Sequence[FramePart], finalize: Callable[[Frame], Frame]) -> None:
        self._parts, self._finalize = parts, finalize
        self._cache: LRUCache[int, Frame] = LRUCache(_MAX_CACHED_FRAMES)

    def __len__(self) -> int:
        return len(self._parts)

    def get_spans(self, index: int) -> tuple[LogSpan, ...]:
        return self._parts[index].spans

    def get_item(self, index: int) -> Frame:
        with _cache_lock:
            frame = self._cache.get(index)
        if frame is None:
            loaded_frame = self._finalize(self._parts[index].load())
            with _cache_lock:
                frame = self._cache.setdefault(index, loaded_frame)
        return frame


def merge_parts(parts: Sequence[FramePart]) -> FramePart:
    if len(parts) == 1:
        return parts[0]
    slots = frozenset[str]().union(*(part.slots for part in parts))
    spans = tuple(span for part in parts for span in part.spans)
    return FramePart(slots, lambda: _merge_frames([part.load() for part in parts]), spans)


def _merge_frames(frames: Sequence[Frame]) -> Frame:
    values: dict[str, Any] = {}
    for field in fields(Frame):
        field_values = [
            value for frame in frames if (value := getattr(frame, field.name)) is not None
        ]
        if field.name == "name":
            names = list(dict.fromkeys(filter(None, field_values)))
            has_many_names = len(names) > 3
            values["name"] = (
                f"{names[0]} and {len(names) - 1} more" if has_many_names else " + ".join(names)
            )
        elif field.name in ("tensors", "checksums"):
            values[field.name] = {
                key: value for entries in field_values for key, value in entries.items()
            }
        elif field.name in ("losses", "notes"):
            values[field.name] = tuple(
                dict.fromkeys(text for entries in field_values for text in entries)
            )
        elif field.name == "unparsed":
            values[field.name] = merge_unparsed(field_values)
        elif field_values:
            values[field.name] = field_values[0]
    frame = Frame(**values)
    if frame.boxes and frame.unparsed and frame.unparsed.is_zero_count and not frame.boxes.boxes:
        return replace(frame, unparsed=None)  # the parsed result states the same
    return frame


def merge_unparsed(groups: Sequence[UnparsedLines]) -> UnparsedLines | None:
    """Return the first group with the total line count. Box lines outrank zero counts."""
    groups = [group for group in groups if not group.is_zero_count] or groups
    line_count = sum(group.line_count for group in groups)
    return replace(groups[0], line_count=line_count) if groups else None


def map_part(part: FramePart, transform: Callable[[Frame], Frame]) -> FramePart:
    return FramePart(part.slots, lambda: transform(part.load()), part.spans)


def with_notes(notes: Sequence[Note], frame: Frame) -> Frame:
    return replace(frame, notes=(*frame.notes, *notes)) if notes else frame


def map_frames(parts: Sequence[FramePart], transform: Callable[[int, Frame], Frame]) -> FrameSeries:
    """Apply `transform(index, frame)` to each frame when it is loaded."""
    return FrameSeries(
        len(parts),
        get_slots(parts),
        lambda index: map_part(parts[index], partial(transform, index)),
    )


def _concatenate_tracks(tracks: Sequence[Sequence[FramePart]]) -> FrameSeries:
    starts = list(accumulate(map(len, tracks), initial=0))

    def get_part(index: int) -> FramePart:
        track_index = bisect_right(starts, index) - 1
        return tracks[track_index][index - starts[track_index]]

    return FrameSeries(starts[-1], frozenset[str]().union(*map(get_slots, tracks)), get_part)


def _zip_tracks(tracks: Sequence[Sequence[FramePart]]) -> FrameSeries:
    slots = frozenset[str]().union(*map(get_slots, tracks))
    return FrameSeries(
        len(tracks[0]), slots, lambda index: merge_parts([track[index] for track in tracks])
    )


def combine_tracks(tracks: Iterable[Sequence[FramePart]]) -> Sequence[FramePart]:
    """Concatenate tracks that share a slot, and pair the others frame by frame.

    Tracks of unequal lengths are never paired, since nothing identifies corresponding frames.
    """
    columns: list[tuple[set[str], list[Sequence[FramePart]]]] = []
    for track in filter(None, tracks):
        slots = set(get_slots(track))
        column = next((column for column in columns if not slots.isdisjoint(column[0])), None)
        if column is None:
            columns.append((slots, [track]))
        else:
            column[0].update(slots)
            column[1].append(track)
    by_length: dict[int, list[Sequence[FramePart]]] = {}
    for _, column_tracks in columns:
        parts = _concatenate_tracks(column_tracks)
        by_length.setdefault(len(parts), []).append(parts)
    frames = _concatenate_tracks([_zip_tracks(group) for group in by_length.values()])
    if len(by_length) < 2:
        return frames
    note = (
        f"The captures hold different numbers of frames ({', '.join(map(str, by_length))}), so "
        "they are listed separately; open as many of each to pair them."
    )
    return map_frames(frames, lambda _, frame: with_notes([Note(NoteKind.ADVICE, note)], frame))
