"""The table of capture file formats, which are detected by content."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inspector.captures import arrays
from inspector.captures.dumps import BOXES_SLOT, Dump, FramePart, Track, get_frame_spans
from inspector.captures.images.image_files import is_image_file, read_image
from inspector.captures.options import CaptureOptions
from inspector.captures.probe.reader import has_probe_lines, read_probe
from inspector.captures.text.terminal import convert_to_utf8, is_text
from inspector.captures.text.truncation import TRUNCATION_CAUSE, find_truncated_number
from inspector.core.c_source import is_c_source
from inspector.core.frame import Frame
from inspector.core.signature import Signature

_LOG_SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class CaptureFile:
    name: str
    content: bytes
    signature: Signature
    options: CaptureOptions


def _read_image_file(file: CaptureFile) -> list[Track]:
    return [[FramePart.from_frame(Frame(source=read_image(file.content, file.name)))]]


def _read_probe_file(file: CaptureFile) -> list[Track]:
    frames = read_probe(file.content, file.name, file.signature)
    slots = FramePart.from_frame(frames[0]).slots | {BOXES_SLOT} if frames else frozenset()
    return [
        [
            FramePart(slots, partial(frames.__getitem__, index), get_frame_spans(frames, index))
            for index in range(len(frames))
        ]
    ]


def _read_raw_file(file: CaptureFile) -> list[Track]:
    return [[Dump(file.name, "memory", np.frombuffer(file.content, np.uint8), (file.name,))]]


def _read_text_file(file: CaptureFile) -> list[Track]:
    from inspector.captures.text.c_arrays import read_c_arrays
    from inspector.captures.text.log import read_log  # its patterns take 30 ms to compile

    content = convert_to_utf8(file.content)
    if is_c_source(content) and (c_track := read_c_arrays(content, file.name, file.signature)):
        return [c_track]
    cut_offset = find_truncated_number(content)
    track = read_log(content[:cut_offset], file.name, file.signature, file.options)
    if cut_offset is not None and track and isinstance(last := track[-1], Dump):
        track = [*track[:-1], replace(last, suspected_cause=TRUNCATION_CAUSE)]
    if any(isinstance(item, FramePart) for item in track):
        return [track]
    # A tensor's bytes can all happen to be printable.
    specs = (*file.signature.inputs, *file.signature.outputs, *file.signature.layers)
    value_count = sum(item.size for item in track if isinstance(item, Dump))
    looks_binary = 20 * value_count < len(file.content) or file.content.isalnum()
    if looks_binary and any(spec.nbytes == len(file.content) for spec in specs):
        return _read_raw_file(file)
    return [track]


_FORMAT_READERS: tuple[
    tuple[Callable[[bytes], bool], Callable[[CaptureFile], list[Track]]], ...
] = (
    (arrays.is_npy, lambda file: arrays.read_npy(file.content, file.name)),
    (arrays.is_archive, lambda file: arrays.read_archive(file.content, file.name)),
    (is_image_file, _read_image_file),
    (has_probe_lines, _read_probe_file),
    (is_text, _read_text_file),
)


def is_text_log(content: bytes) -> bool:
    """Return whether `content` is read as a printed log without probe lines."""
    readers = (read for is_format, read in _FORMAT_READERS if is_format(content))
    return next(readers, None) is _read_text_file


def is_log(content: bytes) -> bool:
    """Return whether `content` is lines of text, with or without probe lines."""
    if arrays.is_npy(content) or arrays.is_archive(content) or is_image_file(content):
        return False
    return is_text(content) or has_probe_lines(content[:_LOG_SAMPLE_BYTES])


def parse_capture_file(file: CaptureFile) -> list[Track]:
    """Parse `file` in the first format that matches. Any other content is raw board memory."""
    tracks = next(
        (read for is_format, read in _FORMAT_READERS if is_format(file.content)), _read_raw_file
    )(file)
    if file.name != file.options.image:
        return tracks
    return [
        [replace(item, is_image=True) if isinstance(item, Dump) else item for item in track]
        for track in tracks
    ]
