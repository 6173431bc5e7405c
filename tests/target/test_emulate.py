import subprocess
import tempfile
import zlib
from contextlib import contextmanager

import numpy as np
import pytest

from inspector import InspectorError, load_model, simulate
from inspector.captures.probe.assembler import ProbeFrame
from inspector.captures.probe.protocol import FrameContent, encode_line
from inspector.captures.probe.reader import read_probe
from inspector.captures.probe.stream import ProbeParser
from inspector.core.pipeline import Pipeline
from inspector.core.profile import load_profile
from inspector.core.progress import JobCancelledError
from inspector.target import emulate as emulate_module
from inspector.target.build import get_bundled_image_path
from inspector.target.elf.file import load_elf
from inspector.target.emulate import emulate, live_board
from inspector.target.job import Boot
from inspector.target.qemu import build_qemu_command, run_until_exit
from tests.firmware.boards import get_text_lines
from tests.firmware.random_graphs import RandomGraph

GENERATOR = RandomGraph(3)
GRAPH, INPUT = GENERATOR.build(rounds=1), GENERATOR.input
LAYERS = simulate(GRAPH, INPUT)
CONVOLUTION_INDEX = next(
    operator.index for operator in GRAPH.operators if operator.kind == "CONV_2D"
)


@pytest.fixture(autouse=True)
def assert_no_leaked_files_or_processes(tmp_path, monkeypatch):
    """Use a temporary directory with a non-ASCII name; assert that no file or QEMU remains."""
    directory, started, popen = tmp_path / "temp, файлы", [], subprocess.Popen
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))

    def record_popen(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record_popen)
    yield
    assert all(process.returncode is not None for process in started)
    assert list(directory.iterdir()) == []


def override_boot(monkeypatch, **changes):
    monkeypatch.setattr(emulate_module, "Boot", lambda **defaults: Boot(**defaults | changes))


@contextmanager
def start_board(boot, inputs=(INPUT,)):
    """Start a live board, and yield an iterator over its frames and its stdin."""

    def read_frames(stream):
        parser = ProbeParser(GRAPH.signature)
        while data := stream.read1():
            yield from (event for event in parser.feed(data) if isinstance(event, ProbeFrame))

    with (
        live_board(GRAPH, inputs, Pipeline(), boot) as command,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        try:
            yield read_frames(process.stdout), process.stdin
        finally:
            process.kill()


def test_the_log_holds_the_input_every_layer_and_their_instructions():
    result = emulate(GRAPH, INPUT, Pipeline())
    (frame,) = read_probe(result.log, "log", GRAPH.signature)
    assert frame.tensors.keys() == LAYERS.keys()
    spans = dict(frame.timings.spans)
    assert frame.timings.unit == "instructions"
    assert spans.pop("frame") == sum(spans.values()) == result.instructions
    assert list(spans) == [f"op{operator.index:03d}" for operator in GRAPH.operators]


def test_sending_layers_is_not_counted():
    full, minimal = (emulate(GRAPH, INPUT, Pipeline(), layers=layers) for layers in (True, False))
    assert minimal.frame.tensors.keys() == {
        "input",
        *(spec.key for spec in GRAPH.signature.outputs),
    }
    # Each layer is timed to one tick of the clock, which is 31.25 instructions.
    assert abs(full.instructions - minimal.instructions) <= 40 * len(GRAPH.operators)


def test_yolov8n_finds_the_person_within_its_budgets(corpus):
    graph = load_model(corpus / "models" / "yolov8n_192.tflite")
    case = corpus / "postprocess" / "person"
    pipeline = Pipeline().edit(load_profile(case / "profile.toml").settings)
    values = np.load(corpus / "layers" / "yolov8n_192.npz")["input"]
    steps = []
    result = emulate(
        graph, values, pipeline, layers=False, name="person", progress=lambda *s: steps.append(s[0])
    )
    assert get_text_lines(result.log) == (case / "expected.log").read_text().splitlines()
    assert [(box.xywh, box.code) for box in result.frame.boxes.boxes] == [((0, 0, 190, 190), 63)]
    # 364 M MACs need at least one instruction per 16 MACs.
    assert 364e6 / 16 < result.instructions <= 65e6
    assert result.arena_bytes <= 520_272
    assert steps == sorted(steps)
    assert 0 < steps[-1] <= len(graph.operators)


def test_corruption_first_shows_in_the_chosen_layer():
    frame = emulate(GRAPH, INPUT, Pipeline(), corrupt_layer=CONVOLUTION_INDEX).frame
    errors = {
        key: abs(frame.tensors[key].values.astype(float) - LAYERS[key]).max() for key in LAYERS
    }
    first = next(key for key, error in errors.items() if error)
    assert first == f"op{CONVOLUTION_INDEX:03d}"
    assert errors[first] > 2


def test_a_layer_without_weights_cannot_be_corrupted():
    with pytest.raises(InspectorError, match=r"Layer 999 .* no weights to corrupt; try layer \d+"):
        emulate(GRAPH, INPUT, Pipeline(), corrupt_layer=999)


def test_an_input_of_the_wrong_shape_is_refused():
    with pytest.raises(InspectorError, match="give a tensor of that type and shape"):
        emulate(GRAPH, INPUT[:, 1:], Pipeline())


def test_missing_qemu_error_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("INSPECTOR_QEMU", str(tmp_path / "qemu"))
    with pytest.raises(InspectorError, match=r"install it with `.*qemu.*`"):
        emulate(GRAPH, INPUT, Pipeline())


def test_qemu_error_output_is_reported(tmp_path):
    with pytest.raises(InspectorError, match=r"stopped with status 1 .*absent\.elf"):
        emulate(GRAPH, INPUT, Pipeline(), image=tmp_path / "absent.elf")


def test_qemu_is_stopped_after_the_output_timeout(monkeypatch):
    override_boot(monkeypatch, frames=2, pause_ms=10**8)
    with pytest.raises(InspectorError, match=r"no firmware output for timeout=0\.3 s"):
        emulate(GRAPH, INPUT, Pipeline(), timeout=0.3)


def test_cancelling_stops_qemu(monkeypatch):
    def cancel(done, total, description):
        if done:
            raise JobCancelledError

    override_boot(monkeypatch, frames=0)
    with pytest.raises(JobCancelledError):
        emulate(GRAPH, INPUT, Pipeline(), progress=cancel)


def test_a_crash_is_explained(monkeypatch):
    override_boot(monkeypatch, provoke="bus")
    with pytest.raises(InspectorError, match=r"crashed in write_past_dtcm.*0x20080000"):
        emulate(GRAPH, INPUT, Pipeline())


def test_image_without_a_job_reports_the_missing_job():
    result = run_until_exit(build_qemu_command(get_bundled_image_path()), 60, lambda chunk: None)
    assert (result.returncode, result.stderr) == (2, b"")
    assert result.stdout.startswith(b"Cannot start: no job has been loaded")


@pytest.mark.parametrize(
    ("fault", "registers", "function"),
    [
        ("nocp", {"cfsr": 0x00080000}, "use_helium_while_disabled"),
        ("bus", {"cfsr": 0x00008200, "bfar": 0x20080000}, "write_past_dtcm"),
        ("stack", {"cfsr": 0x00100000}, "overflow_stack"),
    ],
)
def test_injected_cpu_fault_is_reported_with_its_stacked_frame(fault, registers, function):
    with start_board(Boot(pause_ms=0, provoke=fault, provoke_after=1)) as (frames, _):
        healthy, crashed = frames
    assert healthy.fault_registers is None
    assert registers.items() <= crashed.fault_registers.items()
    assert function in str(load_elf(get_bundled_image_path()).locate(crashed.fault_registers["pc"]))


@pytest.mark.parametrize("semihosting", [False, True])
def test_live_board_cycles_through_inputs_and_answers_requests(semihosting):
    inputs, key = [INPUT, ~INPUT], f"op{CONVOLUTION_INDEX:03d}"
    with start_board(Boot(pause_ms=20, semihosting=semihosting), inputs) as (frames, requests):
        running = [next(frames) for _ in range(3)]
        requests.write(encode_line(7, 0, "r", FrameContent.INPUT, key, 0, 1 << 20, 0))
        requests.flush()
        answer = next(frame for frame in frames if frame.request_id == 7)
    checksums = [zlib.crc32(values.tobytes()) for values in (*inputs, INPUT)]
    assert [frame.checksums["input"] for frame in running] == checksums
    assert ["input" in frame.tensors for frame in running] == [True, False, False]
    assert running[0].checksums == {k: zlib.crc32(v.tobytes()) for k, v in LAYERS.items()}
    expected = simulate(GRAPH, answer.tensors["input"].values)[key]
    assert np.array_equal(answer.tensors[key].values, expected)
