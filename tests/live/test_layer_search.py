"""The checksum search, against the firmware in QEMU and against probe.c with injected faults."""

import random
import zlib
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from inspector.captures.probe.protocol import FrameContent
from inspector.captures.probe.stream import BoardStarted, ProbeParser
from inspector.case.case import Case
from inspector.compare.checksums import compare_checksums
from inspector.compare.layers import compare_tensors
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.progress import JobCancelledError
from inspector.live.client import ProbeClient
from inspector.live.layer_search import find_faulty_layer
from inspector.live.sources import iter_input_tensors
from inspector.sim import resume, simulate
from testkit.host_probe import RERUN, HostProbe, make_probe_tensor
from tests.live.emulated_session import IMAGE, MODEL, get_convolution_index, open_teaching_case


def test_a_corrupted_layer_of_yolov8n_is_shown_after_1_percent_of_a_dump(rig, corpus):
    case = Case.open([corpus / "models/yolov8n_192.tflite", corpus / "images/person.bmp"])
    graph, layer = case.inputs.model, get_convolution_index(case, 0)  # one of its largest
    session = rig.connect(case=case)
    rig.start_board(case=case, corrupt_layer=layer, first_input=False, pause_ms=60_000)
    rig.wait_for_checks(1)
    before = session.parser.counters.bytes
    result = session.find_faulty_layer()
    assert (result.verdict, result.layer) == ("faulty", layer)
    assert result.received_bytes <= session.parser.counters.bytes - before <= 58_000
    assert compare_tensors(graph, session.frames[1].tensors).first_faulty_layer == layer


def test_the_search_survives_loss_both_ways_and_runs_on_a_test_image(rig):
    requests = count()
    rng, layer = random.Random(5), get_convolution_index(open_teaching_case(), -6)
    other_case = Case.open([MODEL, IMAGE.with_name("bear.jpg")])
    session = rig.connect()
    rig.start_board_with_relay(
        lambda line: line[:-5] + b"\n" if rng.random() < 0.01 else line,
        lambda request: request[1:] if next(requests) % 50 == 3 else request,
        corrupt_layer=layer,
        first_input=False,
    )
    result = session.find_faulty_layer(other_case.inputs.get_frame(0).source)
    assert (result.verdict, result.layer) == ("faulty", layer)
    assert np.array_equal(
        result.frame.tensors["input"].values, next(iter_input_tensors(other_case))
    )
    assert session.parser.counters.damaged > 0


def test_another_rounding_rule_is_healthy_and_costs_only_the_checksums(rig, monkeypatch):
    # The replies to retransmitted requests count too, and their number depends on the CPU load.
    monkeypatch.setattr("inspector.live.client._RETRY_INTERVAL_S", 60)
    session = rig.connect()
    rig.start_board(
        case=open_teaching_case().edit({"network.rounding": "shift"}), first_input=False
    )
    rig.wait_for_checks(1)
    result = session.find_faulty_layer()
    assert result.verdict == "healthy" and "plain shift" in result.message
    assert result.received_bytes < 3000


def test_a_busy_board_gets_few_copies_of_a_request(monkeypatch):
    """The board answers every buffered copy, and those replies count as the search's bytes."""
    clock, send_times = count(0, 0.25), []
    now = 0

    def read_clock():
        nonlocal now
        now = next(clock)
        return now

    def wake_client(*_):
        client.put_event(BoardStarted(None))

    monkeypatch.setattr("inspector.live.client.time", SimpleNamespace(monotonic=read_clock))
    client = ProbeClient(
        lambda _: send_times.append(now), ProbeParser().counters, None, wake_client
    )
    with pytest.raises(InspectorError, match="does not answer"):
        client.request_run(FrameContent.CHECKSUMS)
    assert list(np.diff(send_times)[:6]) == [0.25, 0.5, 1, 2, 4, 4]


def test_a_cancelled_search_resumes_capture(rig):
    def cancel(done, total, description):
        if "checksum" in description:
            raise JobCancelledError

    session = rig.connect()
    rig.start_board(first_input=False)
    with pytest.raises(JobCancelledError):
        session.find_faulty_layer(progress=cancel)
    assert rig.wait_for_checks(len(rig.checks) + 2)[-1].status == "match"


GRAPH = open_teaching_case().inputs.model
INPUT = next(iter_input_tensors(open_teaching_case()))
LAYER = get_convolution_index(open_teaching_case(), 0)
KEY = f"op{LAYER:03d}"


def create_probe_client(change, skipped=(), lost_request_count=0):
    """Return a client of probe.c running the simulator, with `change` applied to layer `KEY`."""
    parser, buffer, healthy = ProbeParser(), INPUT.copy(), simulate(GRAPH, INPUT)
    lost = iter(range(lost_request_count))

    def send(request):
        if next(lost, None) is None and probe.feed(request) == RERUN:
            probe.frame_begin(GRAPH.crc32)
            for key, values in resume(GRAPH, healthy, {KEY: change(healthy[KEY].copy())}).items():
                if key not in skipped:
                    probe.offer(1 if key == "input" else 2, make_probe_tensor(key, values))
            probe.frame_end()

    client = ProbeClient(send, parser.counters)
    probe = HostProbe(write=lambda line: [client.put_event(event) for event in parser.feed(line)])
    probe.listen(buffer, FrameContent.NOTHING)
    return client


def make_bit_flipper(*indices, bit=64):
    def flip_bits(values):
        values.ravel()[list(indices)] ^= bit
        return values

    return flip_bits


def test_a_wrong_last_byte_is_found_by_its_block_checksum():
    result = find_faulty_layer(
        GRAPH, create_probe_client(make_bit_flipper(-1), lost_request_count=1), "double"
    )
    assert (result.verdict, result.layer) == ("faulty", LAYER)
    fetched = result.frame.tensors[KEY].values
    assert np.array_equal(fetched, make_bit_flipper(-1)(simulate(GRAPH, INPUT)[KEY].copy()))
    assert result.received_bytes < fetched.nbytes / 5


def test_an_unknown_rounding_within_1_lsb_is_healthy():
    result = find_faulty_layer(
        GRAPH, create_probe_client(make_bit_flipper(*range(0, 30_000, 7), bit=1)), "double"
    )
    assert result.verdict == "healthy" and "1 within rounding" in result.message


def test_a_fault_after_a_window_of_rounding_errors_is_found():
    def flip_bits(values):
        return make_bit_flipper(-1)(make_bit_flipper(*range(0, 30_000, 7), bit=1)(values))

    assert find_faulty_layer(GRAPH, create_probe_client(flip_bits), "double").layer == LAYER


def test_a_nondeterministic_layer_is_reported():
    indices = iter(range(100))
    result = find_faulty_layer(
        GRAPH, create_probe_client(lambda v: make_bit_flipper(next(indices))(v)), "double"
    )
    assert result.layer == LAYER and "from one run to the next" in result.message


def test_a_fault_in_a_layer_without_a_checksum_is_not_attributed_to_the_next():
    run = resume(GRAPH, simulate(GRAPH, INPUT), {KEY: simulate(GRAPH, INPUT)[KEY] // 2})
    checksums = {key: zlib.crc32(values) for key, values in run.items() if key != KEY}
    result = compare_checksums(GRAPH, Frame(checksums=checksums), INPUT, "double")
    assert result.verdict == "undecided" and f"from layer {LAYER} on" in result.message


def test_an_ignored_test_image_and_a_timeout_are_reported(monkeypatch):
    with pytest.raises(InspectorError, match="did not run on the test image"):
        find_faulty_layer(GRAPH, create_probe_client(make_bit_flipper()), "double", INPUT // 2)
    monkeypatch.setattr("inspector.live.client.RESPONSE_TIMEOUT_S", 0.1)
    with pytest.raises(InspectorError, match="does not answer"):
        find_faulty_layer(
            GRAPH, create_probe_client(make_bit_flipper(), lost_request_count=1000), "double"
        )


def test_checksums_that_stop_before_the_output_are_undecided():
    checksums = {key: zlib.crc32(v) for key, v in simulate(GRAPH, INPUT).items() if key <= "op000"}
    result = compare_checksums(GRAPH, Frame(checksums=checksums), INPUT, "double")
    assert result.verdict == "undecided" and "not verified (1 to 50)" in result.message


@pytest.mark.parametrize(
    ("change", "expected_verdict"), [(make_bit_flipper(), "healthy"), (np.zeros_like, "undecided")]
)
def test_a_missing_layer_hook_is_reported(change, expected_verdict):
    client = create_probe_client(change, skipped={f"op{index:03d}" for index in range(50)})
    result = find_faulty_layer(GRAPH, client, "double")
    assert result.verdict == expected_verdict
    assert "TF_LITE_STRIP_ERROR_STRINGS" in result.message and "wiring" not in result.message
