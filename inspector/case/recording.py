"""Adding a live board's recording to a case that is about to be saved."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inspector.case.case import Case
from inspector.case.input_file import load_input_file
from inspector.core.errors import InspectorError


def add_recording(case: Case, path: Path) -> Case:
    """Append the recording at `path`, and offset `case.frame_index`, which indexes into it."""
    recording = load_input_file(path, "capture")
    case = case.with_files([recording])
    other_inputs = case.inputs.remove_file(recording)
    if other_inputs.get_files("capture"):
        with suppress(InspectorError):  # an unreadable capture is saved too
            index = len(other_inputs.captured_frames) + case.frame_index
            return replace(case, frame_index=max(min(index, case.inputs.frame_count - 1), 0))
    return case
