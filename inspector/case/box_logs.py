"""Reading the capture files of a case, with the format of unknown box lines inferred."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from inspector.captures.boxes.unparsed import find_unparsed_offset
from inspector.captures.dumps import LocatedFrames, LogSpan, get_frame_spans
from inspector.captures.formats import is_text_log
from inspector.captures.options import CaptureOptions
from inspector.captures.reader import ParsedCaptures
from inspector.captures.text.terminal import convert_to_utf8
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame

if TYPE_CHECKING:
    from inspector.captures.boxes.layouts import BoxLayout
    from inspector.case.box_format import BoxFormat
    from inspector.case.inputs import CaseInputs

NamedContents = Sequence[tuple[str, bytes]]
_Parse = Callable[[NamedContents, CaptureOptions], ParsedCaptures]

_EXCERPT_BYTES = 1 << 15
_MIN_PREFIX_BYTES = 1 << 17
_PREFIX_BYTES_PER_VALUE = 24
_MAX_SEARCHED_FILES = 8
_MAX_SEARCHED_FRAMES = 200


class _AnnotatedFrames(LocatedFrames):
    def __init__(self, frames: Sequence[Frame], box_format: "BoxFormat") -> None:
        self._frames, self._box_format = frames, box_format

    def __len__(self) -> int:
        return len(self._frames)

    def get_spans(self, index: int) -> tuple[LogSpan, ...]:
        return get_frame_spans(self._frames, index)

    def get_item(self, index: int) -> Frame:
        return self._box_format.annotate(self._frames[index])


def read_case_frames(inputs: "CaseInputs", files: NamedContents, parse: _Parse) -> Sequence[Frame]:
    """Return the frames of `files`. Without a `box_line`, one is inferred from excerpts.

    The reference boxes for that come from a first pass, which reads only the start of a long log.
    """
    options = inputs.capture_options

    def build_frames(parsed: ParsedCaptures) -> Sequence[Frame]:
        return parsed.build_frames(list(map(inputs.select_segmentation, parsed.candidates)))

    text_logs = (content for _, content in files if not options.box_line and is_text_log(content))
    logs = list(map(convert_to_utf8, islice(text_logs, _MAX_SEARCHED_FILES)))
    if not logs:
        return build_frames(parse(files, options))
    layouts = _find_layouts([excerpt for log in logs for excerpt in _list_end_excerpts(log)])
    box_format, frames = None, None
    specs = inputs.board_signature.outputs
    prefix_bytes = _MIN_PREFIX_BYTES + _PREFIX_BYTES_PER_VALUE * sum(spec.size for spec in specs)
    is_long = any(len(log) > 2 * prefix_bytes for log in logs)
    if is_long and any(layout.is_box_like for layout in layouts):
        prefixes = [(n, c[:prefix_bytes] if is_text_log(c) else c) for n, c in files]
        with suppress(CaptureError):
            frames = build_frames(parse(prefixes, options))
        box_format = _choose_format(inputs, layouts, frames or ())
    if box_format is None or box_format.box_line is None:
        try:
            parsed = parse(files, options)
        except CaptureError as error:
            box_format = _choose_format(inputs, _extend_layouts(layouts, logs), ())
            if box_format is None:
                raise
            if box_format.box_line is None:
                raise CaptureError(f"{error} {box_format.messages[0]}") from None
        else:
            frames = build_frames(parsed)
            if parsed.has_unparsed_lines:
                layouts = _extend_layouts(layouts, logs)
            box_format = _choose_format(inputs, layouts, frames)
            if box_format is None:
                return frames
            if box_format.box_line is None:
                return _AnnotatedFrames(frames, box_format)
            del parsed
            # Rows of a printed tensor agree with the reference too, but they are not box lines.
            with_boxes = build_frames(parse(files, box_format.apply(options)))
            if _has_outputs(inputs, frames) and not _has_outputs(inputs, with_boxes):
                return frames
            return _AnnotatedFrames(with_boxes, box_format)
    return _AnnotatedFrames(build_frames(parse(files, box_format.apply(options))), box_format)


def _has_outputs(inputs: "CaseInputs", frames: Sequence[Frame]) -> bool:
    keys = {spec.key for spec in inputs.board_signature.outputs}
    return any(
        key in keys and tensor.is_complete
        for frame in islice(frames, _MAX_SEARCHED_FRAMES)
        for key, tensor in frame.tensors.items()
    )


def _cut_excerpt(log: bytes, start: int) -> bytes:
    """Return the complete lines among `_EXCERPT_BYTES` bytes from `start`."""
    end = start + _EXCERPT_BYTES
    first = log.find(b"\n", start, end) + 1 if start else 0
    return log[first : log.rfind(b"\n", first, end) + 1 if end < len(log) else None]


def _list_end_excerpts(log: bytes) -> list[bytes]:
    if len(log) <= 2 * _EXCERPT_BYTES:
        return [log]
    return [_cut_excerpt(log, 0), _cut_excerpt(log, len(log) - _EXCERPT_BYTES)]


def _find_layouts(excerpts: Sequence[bytes]) -> list["BoxLayout"]:
    from inspector.captures.boxes.layouts import find_box_layouts

    return find_box_layouts(b"\n...\n".join(excerpts))


def _extend_layouts(layouts: list["BoxLayout"], logs: Sequence[bytes]) -> list["BoxLayout"]:
    """Add the layouts around the first result-like line, if the ends of the logs have none."""
    if not any(layout.is_box_like for layout in layouts):
        for log in logs:
            if len(log) > 2 * _EXCERPT_BYTES and (offset := find_unparsed_offset(log)) is not None:
                start = max(offset - _EXCERPT_BYTES // 16, 0)
                return [*_find_layouts([_cut_excerpt(log, start)]), *layouts]
    return layouts


def _choose_format(
    inputs: "CaseInputs", layouts: Sequence["BoxLayout"], frames: Sequence[Frame]
) -> "BoxFormat | None":
    if not layouts:
        return None
    from inspector.case.box_format import choose_box_format

    if any(frame.boxes and frame.boxes.boxes for frame in islice(frames, 8)):
        return None
    return choose_box_format(inputs, layouts, iterate_reference_frames(inputs, frames))


def iterate_reference_frames(inputs: "CaseInputs", frames: Sequence[Frame]) -> Iterator[Frame]:
    """Yield frames that give reference boxes, first those that have result-like lines."""
    flagged: list[int] = []
    others: list[int] = []
    for index, frame in enumerate(islice(frames, _MAX_SEARCHED_FRAMES)):
        if frame.source or any(tensor.is_complete for tensor in frame.tensors.values()):
            is_flagged = frame.unparsed and not frame.unparsed.is_zero_count
            (flagged if is_flagged else others).append(index)
    for index in [*flagged, *others][:8]:
        yield inputs.complete_frame(frames[index], index, len(frames))
    if not (flagged or others):
        yield from (Frame(source=file.read_source()) for file in inputs.get_files("source")[:8])
