"""A note's kind decides what it does to a verdict, and JSON output keeps its message."""

import numpy as np
import pytest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.frame import Frame, UnparsedLines
from inspector.core.notes import Note, NoteKind
from inspector.live.store import FrameStore
from tests.cli.runner import MODEL, SCENE, run_cli

OUTPUT = analyse(Case.open([MODEL, SCENE])).outputs[0].values.tobytes()


@pytest.mark.parametrize(
    ("file_name", "is_mismatch", "status"), [("flash.dat", False, 0), ("dump.npy", True, 3)]
)
def test_only_an_ignored_tensor_blocks_healthy(tmp_path, file_name, is_mismatch, status):
    (tmp_path / "output.bin").write_bytes(OUTPUT)
    with (tmp_path / file_name).open("wb") as file:
        if is_mismatch:
            np.save(file, np.ones((1, 9, 100), np.int8))
        else:
            file.write(bytes(777))
    [note] = Case.open([MODEL, tmp_path]).inputs.get_frame(0).notes
    assert (note.is_set_aside, note.is_mismatch) == (True, is_mismatch)
    assert run_cli("diagnose", tmp_path, MODEL, SCENE).status == status
    assert run_cli("decode", tmp_path, MODEL, "--json").json["frames"][0]["notes"] == [note.message]


def test_frame_store_keeps_note_kinds_and_unparsed_lines(tmp_path):
    notes = tuple(Note(kind, "text") for kind in NoteKind)
    store = FrameStore(tmp_path)
    for _ in range(20):
        store.append(Frame(notes=notes, unparsed=UnparsedLines("uart.log", 7)))
    assert (store[0].notes, store[0].unparsed) == (notes, UnparsedLines("uart.log", 7))
