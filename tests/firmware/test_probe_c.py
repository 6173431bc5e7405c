"""probe.c: code size, portability and request handling."""

import base64
import re
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.captures.probe.protocol import FrameContent, encode_line
from inspector.captures.probe.stream import ProbeParser, ProbeReply
from testkit.firmware_measurements import measure_probe_send_bytes
from testkit.host_probe import (
    CAPTURE,
    RERUN,
    SOURCE,
    WAIT,
    HostProbe,
    generate_codes,
    make_probe_tensor,
)

STRICT_FLAGS = ["-Wall", "-Wextra", "-pedantic-errors", "-Wconversion", "-Werror", "-fsyntax-only"]


@pytest.mark.parametrize("core", ["cortex-m55", "cortex-m0"])
def test_sending_takes_under_2_kb(core):
    assert 1000 < measure_probe_send_bytes(core) < 2000


@pytest.mark.parametrize("language", [["-std=c99"], ["-std=c11"], ["-xc++", "-std=c++11"]])
def test_probe_compiles_as_standard_c_and_cpp(language):
    subprocess.run(["arm-none-eabi-gcc", *language, *STRICT_FLAGS, SOURCE], check=True)


@pytest.mark.parametrize(
    ("op", "output", "key"),
    [(0, 0, "op000"), (12, 1, "op012.1"), (100, 10, "op100.10"), (19999, 0, "op19999")],
)
def test_layer_keys_are_those_of_layer_files(op, output, key):
    assert HostProbe().key(op, output).decode() == key


def create_listening_probe(buffer):
    probe = HostProbe()
    probe.listen(buffer, FrameContent.CHECKSUMS)
    return probe


def get_last_event(probe):
    return ProbeParser().feed(probe.log)[-1]


def test_hold_request_pauses_capture_until_go_request():
    probe = create_listening_probe(buffer := generate_codes(10))
    assert probe.next() == CAPTURE
    assert (probe.feed(b"noise" + encode_line(5, 0, "h")), probe.next()) == (WAIT, WAIT)
    assert get_last_event(probe) == ProbeReply(5, 0, buffer.size)
    assert probe.feed(encode_line(6, 0, "g")) == CAPTURE


def test_a_repeated_request_is_answered_but_runs_once():
    probe = create_listening_probe(generate_codes(10))
    request = encode_line(9, 0, "r", 0, "-", 0, 0, 0)
    assert [probe.feed(request), probe.feed(request)] == [RERUN, WAIT]
    assert len(probe.lines) == 3


def test_rerun_sends_only_the_requested_window_and_block_checksums():
    probe, layer = create_listening_probe(generate_codes(10)), generate_codes(2000)
    probe.feed(encode_line(9, 0, "r", 0, "op001", 100, 50, 64))
    probe.frame_begin(0)
    for key in ("op000", "op001", "op001.1"):
        probe.offer(2, make_probe_tensor(key, layer))
    probe.frame_end()
    frame = get_last_event(probe)
    assert (frame.request_id, list(frame.tensors), list(frame.checksums)) == (
        9,
        ["op001"],
        ["op001"],
    )
    assert np.flatnonzero(frame.tensors["op001"].valid).tolist() == list(range(100, 150))
    assert frame.block_checksums["op001"] == {
        offset: zlib.crc32(layer[offset : offset + 64]) for offset in range(0, 2000, 64)
    }


@settings(max_examples=60)
@given(st.one_of(st.integers(0, 420), st.just(2**32 - 1)), st.binary(min_size=1, max_size=384))
def test_write_request_modifies_only_the_input_buffer(offset, content):
    memory = np.zeros(1200, np.uint8)
    probe = create_listening_probe(memory[400:800])
    probe.feed(encode_line(1, 0, "w", offset, base64.b64encode(content).decode()))
    fits = offset + len(content) <= 400
    assert (get_last_event(probe).status == 0) == fits
    assert not memory[:400].any() and not memory[800:].any()
    if fits:
        assert memory[400 + offset :][: len(content)].tobytes() == content


@settings(max_examples=60)
@given(st.binary(max_size=900), st.integers(0, 20))
def test_noise_and_corrupt_requests_are_ignored(noise, index):
    memory = np.zeros(16, np.uint8)
    probe = create_listening_probe(memory)
    request = bytearray(encode_line(1, 0, "w", 0, "/////w=="))
    request[index] ^= 4
    assert {probe.feed(bytes([byte])) for byte in noise + request} == {CAPTURE}
    assert len(probe.lines) == 1 and not memory.any()
    assert probe.feed(encode_line(2, 0, "h")) == WAIT


def test_the_documented_tflm_initializer_compiles_without_warnings():
    page = (Path(__file__).parents[2] / "docs" / "bench.md").read_text()
    (initializer,) = re.findall(r"probe_tensor_t tensor = [^;]+;", page)
    program = f"""
        #include "probe.h"
        struct Dims {{ int size; }};
        struct EvalTensor {{ struct {{ void* data; }} data; Dims* dims; }};
        void Offer(const char* key, const EvalTensor* t) {{ {initializer} probe_tensor(&tensor); }}
    """
    command = ["arm-none-eabi-gcc", "-xc++", "-std=c++17", *STRICT_FLAGS, f"-I{SOURCE.parent}", "-"]
    subprocess.run(command, input=program, text=True, check=True)
