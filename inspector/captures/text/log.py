"""Reader for a text file: its dumps and boxes, in the order in which they were printed."""

import io
import re
from array import array
from dataclasses import replace
from functools import partial

import numpy as np

from inspector.captures.boxes.index import BoxIndex
from inspector.captures.boxes.template import get_timed_pattern
from inspector.captures.boxes.unparsed import find_unparsed_lines, subtract_spans
from inspector.captures.dumps import Dump, FramePart, FrameSeries, LogSpan, Track
from inspector.captures.merging import map_frames, map_part, with_notes
from inspector.captures.options import CaptureOptions
from inspector.captures.text.dump_search import find_dumps
from inspector.captures.text.fragments import DumpFragment
from inspector.captures.text.selection import MIN_VALUE_COUNT, FragmentSelector
from inspector.captures.text.terminal import (
    LineCounter,
    convert_to_utf8,
    iterate_line_chunks,
    normalize_log,
)
from inspector.core import limits
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame
from inspector.core.notes import create_assumptions
from inspector.core.signature import Signature

_C_COMMENT = re.compile(rb"/\*[^\n]{0,200}?\*/|//(?<![\w+/]//).*")
_ST_EMPTY = re.compile(rb"w/o data, number of item by sample is exceeded: (\d+) > (\d+)")
_MAX_HEADING_BYTES = 400


def read_log(content: bytes, name: str, signature: Signature, options: CaptureOptions) -> Track:
    """Return the dumps and boxes of a whole file."""
    text = normalize_log(convert_to_utf8(content), get_timed_pattern(options.box_line))
    return parse_log_text(text, name, signature, options)


def parse_log_text(
    text: bytes,
    name: str,
    signature: Signature,
    options: CaptureOptions,
    line_offset: int | None = None,
) -> Track:
    """Return the dumps and boxes in `text`, which comes from `normalize_log`.

    If `text` is a segment of a stream, `line_offset` counts the lines before it.
    """
    is_segment = line_offset is not None
    _check_lines(text, name)
    if empty := _ST_EMPTY.search(text, 0, 2000):
        raise CaptureError(
            f"{name} has no data: ST Edge AI leaves its CSV empty above {empty[2].decode()} values "
            f"a sample, and this tensor has {empty[1].decode()}; open the network_val_io.npz "
            "beside it."
        )
    if re.search(rb"=\s*\{", text[:10_000]):
        output = io.BytesIO()
        for start, end in iterate_line_chunks(text, 0, len(text)):
            output.write(_C_COMMENT.sub(b"", text[start:end]))
        text = output.getvalue()
    box_index = BoxIndex(text, options)
    counter = LineCounter(text, line_offset or 0)
    boxes = _locate_box_frames(box_index, counter, name)
    fragments, telemetry_offset = find_dumps(text, box_index, signature, options)
    if line_offset:
        fragments = [replace(fragment, line=fragment.line + line_offset) for fragment in fragments]
    selector = FragmentSelector(signature, options.address)
    fragments, notes = selector.select_dumps(fragments, is_segment or bool(boxes))
    if telemetry_offset is not None:
        line = (line_offset or 0) + text.count(b"\n", 0, telemetry_offset + 1)
        notes.append(f"Repeated number lines that fit no tensor were ignored, from line {line}.")
    is_single = len(fragments) == 1 and not is_segment
    items: list[tuple[int, Dump | FramePart]] = [
        (
            fragment.offset,
            _create_dump(
                fragment, name if is_single else f"{name}, line {fragment.line}", name, counter
            ),
        )
        for fragment in fragments
    ]
    unread_spans = subtract_spans(
        box_index.iterate_other_spans(), (fragment.span for fragment in fragments)
    )
    unparsed = find_unparsed_lines(text, unread_spans, name, options.box_line, line_offset or 0)
    for offset, lines in unparsed:
        span = LogSpan(name, lines.first_line_number, lines.first_line_number)
        items.append((offset, replace(FramePart.from_frame(Frame(unparsed=lines)), spans=(span,))))
    if boxes and not items:
        return map_frames(
            boxes,
            lambda index, frame: frame if index else with_notes(create_assumptions(*notes), frame),
        )
    items += zip(box_index.frame_offsets, boxes, strict=True)
    track = [item for _, item in sorted(items, key=lambda pair: pair[0])]
    if notes and track:
        first = track[0]
        track[0] = (
            map_part(first, partial(with_notes, create_assumptions(*notes)))
            if isinstance(first, FramePart)
            else replace(first, notes=(*first.notes, *notes))
        )
    return track


def find_last_dump(text: bytes, signature: Signature, options: CaptureOptions) -> int:
    """Return the offset of the newline before the last dump in `text` and before its heading.

    If there is no dump, the last lines may be the heading of one, so they count as it.
    """
    fragments, _ = find_dumps(text, BoxIndex(text, options), signature, options)
    fragments = [fragment for fragment in fragments if fragment.size >= MIN_VALUE_COUNT]
    start = len(text) - 1
    if fragments:
        newlines = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        start = max(fragments[-1].offset, int(newlines[fragments[-1].line - 1]))
    previous_end = fragments[-2].span[1] if len(fragments) > 1 else 0
    heading_start = text.find(b"\n", max(previous_end, start - _MAX_HEADING_BYTES))
    return text.rfind(b"\n", 0, min(start, heading_start) + 1)


def _check_lines(text: bytes, name: str) -> None:
    start = 0
    while len(text) - start > limits.LINE_LENGTH.maximum + 2:
        last = text.rfind(b"\n", start + 1, start + limits.LINE_LENGTH.maximum + 2)
        if last < 0:
            limits.LINE_LENGTH.check(text.index(b"\n", start + 1) - start - 1, f"A line of {name}")
        start = last


def _locate_box_frames(box_index: BoxIndex, counter: LineCounter, name: str) -> FrameSeries:
    """Return the frames of `box_index`, each with its first line as its span."""
    frames = box_index.get_frames()
    line_numbers = array("I", map(counter.get_line_number, box_index.frame_offsets))

    def create_part(index: int) -> FramePart:
        part, line_number = frames.get_item(index), line_numbers[index]
        return FramePart(part.slots, part.load, (LogSpan(name, line_number, line_number),))

    return FrameSeries(len(frames), frames.slots, create_part)


def _create_dump(fragment: DumpFragment, location: str, name: str, counter: LineCounter) -> Dump:
    start, end = fragment.span
    labels = tuple(filter(None, (fragment.label, fragment.heading, name)))
    return Dump(
        location,
        fragment.kind,
        fragment.values,
        labels,
        fragment.address,
        fragment.notes,
        fragment.damage,
        fragment.suspected_cause,
        fragment.is_elided,
        fragment.is_open_ended,
        is_printed=True,
        column_count=fragment.column_count,
        span=LogSpan(name, counter.get_line_number(start), counter.get_line_number(end - 1)),
    )
