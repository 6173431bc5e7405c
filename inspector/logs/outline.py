"""Where the frames and the dumps of a case are in its log files."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.captures.dumps import IMAGE_SLOT, get_frame_spans
from inspector.case.inputs import CaseInputs
from inspector.core.progress import Progress


class Fold(NamedTuple):
    """The lines from index `start` up to `stop`, which can be displayed as one row."""

    start: int
    stop: int
    title: str


@dataclass(frozen=True, eq=False)
class LogOutline:
    """The ascending `frame_indices` in one file, the line index at which each starts, and dumps."""

    frame_indices: "array[int]" = field(default_factory=lambda: array("q"))
    frame_starts: "array[int]" = field(default_factory=lambda: array("q"))
    dumps: list[Fold] = field(default_factory=list)


def build_outlines(inputs: CaseInputs, progress: Progress) -> Mapping[str, LogOutline]:
    """Return the outline of each log by file name, except for names that several files have."""
    outlines: dict[str, LogOutline] = defaultdict(LogOutline)
    frames, outputs = inputs.captured_frames, inputs.board_signature.outputs
    titles = {IMAGE_SLOT: "image"} | {
        spec.key: f"output {index}" if len(outputs) > 1 else "output"
        for index, spec in enumerate(outputs)
    }
    for frame_index in range(len(frames)):
        progress(frame_index, len(frames), "Indexing the log")
        for span in sorted(get_frame_spans(frames, frame_index), key=lambda span: span[:2]):
            outline, start = outlines[span.file_name], span.first_line_number - 1
            if frame_index not in outline.frame_indices[-1:]:
                outline.frame_indices.append(frame_index)
                outline.frame_starts.append(start)
            if span.dump_slots and not (outline.dumps and start < outline.dumps[-1].stop):
                title = ", ".join(titles.get(slot, slot) for slot in sorted(span.dump_slots))
                outline.dumps.append(Fold(start, span.last_line_number, title))
    name_counts = Counter(file.name for file in inputs.get_files("capture"))
    return {name: outline for name, outline in outlines.items() if name_counts[name] == 1}
