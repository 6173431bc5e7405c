"""The entry point that reads all the capture files of a case into frames."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from inspector.captures.binding.frames import (
    DumpBinding,
    SourceDumpReader,
    bind_dumps,
    recover_quantized_outputs,
)
from inspector.captures.dumps import Dump, FramePart, FrameSeries, Track
from inspector.captures.formats import CaptureFile, parse_capture_file
from inspector.captures.merging import (
    LazyFrames,
    combine_tracks,
    map_frames,
    map_part,
    merge_unparsed,
    with_notes,
)
from inspector.captures.options import CaptureOptions
from inspector.captures.runtime_errors import find_runtime_error
from inspector.captures.text.segmentation import Segmentation, list_segmentations
from inspector.core import limits
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame, UnparsedLines
from inspector.core.notes import Note, NoteKind
from inspector.core.signature import Signature

_NO_OPTIONS = CaptureOptions()
_MAX_NOTE_COUNT = 20


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Disable the cyclic collector: a long log's millions of objects double the read time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@dataclass(frozen=True, eq=False)
class _ParsedFile:
    """Each track is either framed already, or a list of candidate segmentations."""

    name: str
    tracks: list[FrameSeries | list[Segmentation]]
    notes: list[Note]

    def build_frames(self, choices: Iterator[Segmentation]) -> Sequence[FramePart]:
        frames = combine_tracks(
            track if isinstance(track, FrameSeries) else next(choices).list_frames()
            for track in self.tracks
        )
        name, notes = self.name, self.notes

        def add_name(index: int, frame: Frame) -> Frame:
            title = name if len(frames) == 1 else f"{name} #{index + 1}"
            title = f"{title} ({frame.name})" if frame.name else title
            index_in_file = None if len(frames) == 1 else index
            return replace(
                frame, name=title, notes=(*frame.notes, *notes), index_in_file=index_in_file
            )

        return map_frames(frames, add_name)


@dataclass(frozen=True, eq=False)
class ParsedCaptures:
    """Capture files whose dumps are bound to tensors, but not yet divided into frames."""

    files: list[_ParsedFile]
    signature: Signature
    ignored_notes: list[Note]
    ignored_unparsed: UnparsedLines | None

    @property
    def candidates(self) -> list[list[Segmentation]]:
        """The possible segmentations of each track, default first."""
        return [track for file in self.files for track in file.tracks if isinstance(track, list)]

    @property
    def has_unparsed_lines(self) -> bool:
        """Whether a log has result-like lines, which are the only parts without a slot."""
        parts = (part for candidates in self.candidates for part in candidates[0].parts)
        return self.ignored_unparsed is not None or any(not part.slots for part in parts)

    @_disable_gc()
    def build_frames(self, choices: Sequence[Segmentation]) -> Sequence[Frame]:
        """Return the frames, given one segmentation from each list in `candidates`."""
        # The closure must not keep `self`, and with it the rejected candidates.
        signature, notes, unparsed = self.signature, self.ignored_notes, self.ignored_unparsed

        def finalize_frame(frame: Frame) -> Frame:
            if unparsed and frame.boxes is None and frame.unparsed is None:
                frame = replace(frame, unparsed=unparsed)
            return with_notes(notes, recover_quantized_outputs(signature, frame))

        remaining = iter(choices)
        tracks = [file.build_frames(remaining) for file in self.files]
        return LazyFrames(combine_tracks(tracks), finalize_frame)


@_disable_gc()
def read_captures(
    files: Sequence[tuple[str, bytes]], signature: Signature, options: CaptureOptions = _NO_OPTIONS
) -> Sequence[Frame]:
    """Return the frames of `parse_captures`, with the default segmentation of each log."""
    parsed = parse_captures(files, signature, options)
    return parsed.build_frames([candidates[0] for candidates in parsed.candidates])


@_disable_gc()
def parse_captures(
    files: Sequence[tuple[str, bytes]],
    signature: Signature,
    options: CaptureOptions = _NO_OPTIONS,
    read_source: SourceDumpReader | None = None,
) -> ParsedCaptures:
    """Parse `files`, each a (name, content). The files of a directory are named "dir/name".

    Files of one inference are merged, and repeats are listed in the order given. A file with no
    usable data raises `CaptureError`, except in a directory, where it is ignored with a note. A
    damaged frame among complete ones keeps its index, with `losses` instead of the tensor.
    """
    file_tracks = []
    for name, content in files:
        limits.FILE_BYTES.check(len(content), name)
        file_tracks.append(
            parse_capture_file(CaptureFile(name, content, signature, options)) if content else []
        )
    dumps = [dump for tracks in file_tracks for dump in _list_dumps(tracks)]
    bindings = bind_dumps(dumps, signature, options, read_source)

    usable: list[_ParsedFile] = []
    ignored: list[DumpBinding] = []
    unparsed: list[UnparsedLines] = []
    error_log_name = ""
    for (name, content), tracks in zip(files, file_tracks, strict=True):
        error_messages = [bindings[dump].error_message for dump in _list_dumps(tracks)]
        if any(_is_usable(item, bindings) for track in tracks for item in track):
            usable.append(_segment_file(name, tracks, bindings, signature))
            continue
        if find_runtime_error(name, content):
            ignored.append(DumpBinding(summary=f"{name} holds no result, but a runtime error"))
            error_log_name = name
            continue
        summary = f"{name} holds no tensor and no boxes in a form that is known"
        no_data = DumpBinding(
            error_message=_format_no_data_error(name, content, signature), summary=summary
        )
        failure = _select_main_failure(tracks, bindings) if error_messages else no_data
        if "/" not in name or any(
            _is_damaged_tensor(item, bindings) for track in tracks for item in track
        ):
            raise CaptureError(failure.error_message)
        ignored.append(failure)
        parts = (item for track in tracks for item in track if isinstance(item, FramePart))
        unparsed += filter(None, (part.load().unparsed for part in parts))
    if error_log_name and not usable:  # a frame with no data, for the diagnosis to explain
        usable.append(
            _segment_file(error_log_name, [[FramePart.from_frame(Frame())]], {}, signature)
        )
    if ignored and not usable:
        raise CaptureError(ignored[0].error_message)
    notes = _create_ignored_notes(ignored, signature)
    return ParsedCaptures(usable, signature, notes, merge_unparsed(unparsed))


def bind_track(track: Track, signature: Signature, options: CaptureOptions) -> list[FramePart]:
    """Return the parts of one `track`, with the notes on its ignored dumps in the first."""
    bindings = bind_dumps(_list_dumps([track]), signature, options)
    parts, failures = _collect_parts(track, bindings)
    if parts and failures:
        notes = _create_ignored_notes(failures, signature)
        parts[0] = map_part(parts[0], partial(with_notes, notes))
    return parts


def _list_dumps(tracks: Sequence[Track]) -> list[Dump]:
    mixed_tracks = (track for track in tracks if not isinstance(track, FrameSeries))
    return [item for track in mixed_tracks for item in track if isinstance(item, Dump)]


def _create_ignored_notes(failures: Sequence[DumpBinding], signature: Signature) -> list[Note]:
    """Return a note with the cause of each failure, tensors before unrelated files."""
    layers = {spec.key for spec in signature.layers} if failures else set()

    def create_note(binding: DumpBinding) -> Note:
        kind = NoteKind.SET_ASIDE
        if binding.is_tensor and binding.slot:
            kind = NoteKind.LAYER_MISMATCH if binding.slot in layers else NoteKind.TENSOR_MISMATCH
        return Note(kind, f"Ignored: {(binding.summary or binding.error_message).rstrip('.')}.")

    notes = sorted(dict.fromkeys(map(create_note, failures)), key=lambda note: not note.is_mismatch)
    more = Note(NoteKind.SET_ASIDE, f"Ignored: {len(notes) - _MAX_NOTE_COUNT:,} more.")
    return [*notes[:_MAX_NOTE_COUNT], more] if len(notes) > _MAX_NOTE_COUNT else notes


def _is_usable(item: Dump | FramePart, bindings: Mapping[Dump, DumpBinding]) -> bool:
    return bool(item.slots if isinstance(item, FramePart) else bindings[item].parts)


def _is_damaged_tensor(item: Dump | FramePart, bindings: Mapping[Dump, DumpBinding]) -> bool:
    """Return whether `item` is a damaged dump of a model tensor, not an unrelated file."""
    return isinstance(item, Dump) and bool(bindings[item].slot and item.damage)


def _select_main_failure(
    tracks: Sequence[Track], bindings: Mapping[Dump, DumpBinding]
) -> DumpBinding:
    dumps = _list_dumps(tracks)
    return bindings[max(dumps, key=lambda dump: (bool(dump.damage), dump.size))]


def _format_no_data_error(name: str, content: bytes, signature: Signature) -> str:
    if not content:
        return f"{name} is empty; capture it again."
    if not signature.outputs:  # a tensor's bytes can all happen to be printable
        return (
            f"{name} holds no printed tensor or boxes in a form that is known; if it is a tensor's "
            "raw bytes, add the model or a profile with [[outputs]], and otherwise describe its "
            "box lines with box_line under [capture]."
        )
    return (
        f"{name} holds no tensor and no boxes in a form that is known; print the tensor's values "
        "with %d and a separator, or describe its box lines with box_line under [capture] in the "
        "profile."
    )


def _segment_file(
    name: str, tracks: Sequence[Track], bindings: Mapping[Dump, DumpBinding], signature: Signature
) -> _ParsedFile:
    segmented: list[FrameSeries | list[Segmentation]] = []
    failures = []
    for track in tracks:
        if isinstance(track, FrameSeries):
            segmented.append(track)
        else:
            parts, track_failures = _collect_parts(track, bindings)
            segmented.append(list_segmentations(parts))
            failures += track_failures
    return _ParsedFile(name, segmented, _create_ignored_notes(failures, signature))


def _collect_parts(
    track: Track, bindings: Mapping[Dump, DumpBinding]
) -> tuple[list[FramePart], list[DumpBinding]]:
    """Return the parts of `track` and its unbound dumps. A damaged tensor keeps its slot."""
    parts: list[FramePart] = []
    failures = []
    for item in track:
        if isinstance(item, FramePart):
            parts.append(item)
        elif (binding := bindings[item]).parts:
            parts += (_attach_dump_span(part, item) for part in binding.parts)
        elif binding.slot and item.is_printed:
            lost = FramePart.from_frame(Frame(losses=(binding.error_message,)))
            parts.append(_attach_dump_span(replace(lost, slots=frozenset([binding.slot])), item))
        else:
            failures.append(binding)
    return parts, failures


def _attach_dump_span(part: FramePart, dump: Dump) -> FramePart:
    if dump.span is None:
        return part
    return FramePart(part.slots, part.load, (dump.span._replace(dump_slots=part.slots),))
