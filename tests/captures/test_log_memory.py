import tracemalloc

import pytest

from inspector.captures.boxes import unparsed
from inspector.captures.text import blocks, terminal
from tests.captures.samples import WRAPPERS, make_signature, read_capture

BOX_FRAME = b"BOX cls=0 q=63 x=0 y=0 w=19 h=19\nDONE\n"


@pytest.mark.parametrize(
    "lines",
    [
        b"\x1b[0;32mI (950) app: heartbeat ok, uptime 31 s\x1b[0m\r\n",
        b"the sensor task is running\n",
        b"uptime of the sensor task in seconds: 31\nfree bytes in the heap of the task: 20480\n",
        b"the inference is finished\n" + BOX_FRAME,
    ],
)
def test_memory_beyond_the_file_is_about_one_copy(monkeypatch, lines):
    monkeypatch.setattr(terminal, "_CHUNK_BYTES", 4096)
    monkeypatch.setattr(unparsed, "_CHUNK_BYTES", 4096)
    monkeypatch.setattr(blocks, "_MAX_LABELLED_BYTES", 4096)

    def measure_peak(size):
        content = lines * (size // len(lines)) + BOX_FRAME
        tracemalloc.start()
        try:
            assert len(read_capture(content, make_signature(1, 3780))[-1].boxes.boxes) == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    read_capture(
        BOX_FRAME, make_signature(1, 3780)
    )  # imports and compiled patterns are not counted
    assert measure_peak(1_000_000) < 1.5 * 1_000_000


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_chunk_boundaries_do_not_change_the_text(monkeypatch, wrapper):
    content = WRAPPERS[wrapper]("first line\n\n1, 2, 3\nlast line\n" * 3)
    expected = terminal.normalize_log(content)
    monkeypatch.setattr(terminal, "_CHUNK_BYTES", 1)
    assert terminal.normalize_log(content) == expected
