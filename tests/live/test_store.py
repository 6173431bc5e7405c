import tracemalloc
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from inspector.captures.probe.reader import read_probe
from inspector.core.binding import bind_tensor
from inspector.core.frame import Frame
from inspector.core.tensor import TensorSpec
from inspector.live.ansi import split_styled_spans, to_plain_text
from inspector.live.store import FrameStore
from testkit.host_probe import generate_codes

RECORDING = Path(__file__).parents[1] / "captures" / "probe_v1.log"


def create_partial_frame(seed):
    spec = TensorSpec("output", (100, 100), np.dtype(np.int8))
    return Frame(
        f"#{seed}",
        tensors={"output": bind_tensor(spec, generate_codes(9000, seed), allow_prefix=True)},
    )


def test_frames_round_trip_through_the_file(tmp_path):
    frames = [*read_probe(RECORDING.read_bytes(), "", None), *map(create_partial_frame, range(20))]
    store = FrameStore(tmp_path)
    for frame in frames:
        store.append(frame)
    assert store[0] is not frames[0]
    assert list(map(repr, store)) == list(map(repr, frames))
    assert np.array_equal(store[2].tensors["output"].values.ravel()[:9000], generate_codes(9000))


def test_memory_does_not_grow_with_the_frames(tmp_path):
    store = FrameStore(tmp_path)
    tracemalloc.start()
    for seed in range(1000):
        store.append(create_partial_frame(seed))
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes < 1_000_000  # of 20 MB


def test_on_a_full_disk_frames_keep_their_indices(tmp_path, monkeypatch):
    with Path("/dev/full").open("r+b", buffering=0) as full:
        monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: full)
        store = FrameStore(tmp_path)
        for seed in range(20):
            store.append(create_partial_frame(seed))
        assert store[19].name == "#19" and "disk was full" in store[0].losses[0]


def test_colours_are_read_and_other_escapes_dropped():
    line = "\x1b[1;31mE\x1b[0m (5) \x1b]0;title\x07\x1b[2J\x1b[38;2;1;31;3mx\x1b[92mok"
    spans = [(text, str(style)) for text, style in split_styled_spans(line)]
    assert spans == [
        ("E", "bold color(1)"),
        (" (5) ", "none"),
        ("x", "#011f03"),
        ("ok", "color(10)"),
    ]


@given(st.text("\x1b[]0138;mx\x07\x9b\0"))
def test_no_control_character_reaches_the_screen(line):
    assert to_plain_text(line).isprintable()
    assert to_plain_text(line) == "".join(text for text, _ in split_styled_spans(line))
