"""The TensorFlow Lite Micro adapter in real QEMU, on an interpreter with similar tables."""

import enum
import struct
from contextlib import contextmanager

import numpy as np
import pytest

import inspector
from inspector import AttachOptions, attach_debugger
from inspector.core.files import get_resource_path
from inspector.core.tensor import Quantization
from inspector.debugger.emulator import serve_qemu
from inspector.model import parse_model
from inspector.model.builder import GraphBuilder
from inspector.model.tflite.writer import write_tflite
from inspector.target.qemu import DDR_ADDRESS, build_qemu_command
from testkit.firmware_builds import run_arm_tool
from testkit.gdb_proxy import ProbeProxy
from testkit.tflite_reference import run_tflite_micro
from tests.cli.runner import MODEL
from tests.debugger.test_attach import assert_tensors_equal, get_tensors

FIRMWARE = get_resource_path("firmware")
SOURCE = FIRMWARE / "tests" / "table_interpreter.c"
SHAPE = (1, 8, 8, 4)
MODEL_ADDRESS = DDR_ADDRESS + 16 + 256
INPUT, *CONSTANTS = np.random.default_rng(0).integers(-100, 100, (5, *SHAPE), np.int8)


class Flag(enum.IntFlag):
    NONE = 0
    USE_HEAP = 1
    RUN_ONCE = 2
    OVERWRITE_IN_INTERRUPT = 4
    OVERRUN_SCRATCH = 8
    SCRATCH_IN_OUTPUT = 16


@pytest.fixture(scope="module")
def model():
    """The input stays live until the last layer, past layer 2, in which the faults occur."""
    builder = GraphBuilder()
    quantization = Quantization(np.float32([0.5]), np.int64([0]))
    source = previous = builder.add_tensor(SHAPE, np.int8, quantization)
    operands = [*(builder.add_constant(values, quantization) for values in CONSTANTS), source]
    for index, operand in enumerate(operands):
        output = builder.add_tensor(SHAPE, np.int8, quantization)
        builder.add_operator(("MAXIMUM", "MINIMUM")[index % 2], [previous, operand], [output])
        previous = output
    return parse_model(write_tflite(builder.build_graph([source], [previous])), "chain.tflite")


@pytest.fixture(scope="module")
def expected_layers(model):
    return {"input": INPUT, **run_tflite_micro(model, [INPUT])}


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    path, board = tmp_path_factory.mktemp("tflm") / "firmware.elf", FIRMWARE / "boards" / "an547"
    flags = ("-mcpu=cortex-m55", "-Og", "-g", "-nostdlib", "-Wall", "-Wextra", "-Werror")
    run_arm_tool("gcc", *flags, f"-I{board}", f"-T{board / 'link.ld'}", SOURCE, "-o", path)
    run_arm_tool("strip", path, "-o", path.with_name("stripped.elf"))
    return path


@pytest.fixture
def serve_firmware(elf, model, tmp_path):
    @contextmanager
    def serve(flags=Flag.NONE, content=model.content):
        job = tmp_path / "job.bin"
        job.write_bytes(struct.pack("<I12x", flags) + INPUT.tobytes() + content)
        with serve_qemu(build_qemu_command(elf, serial="null", job=job)) as address:
            yield address

    return serve


def test_the_only_inference_is_captured_with_a_heap_arena_and_a_model_outside_the_elf(
    serve_firmware, elf, model, expected_layers
):
    proxy = ProbeProxy()
    with serve_firmware(Flag.USE_HEAP | Flag.RUN_ONCE) as server, proxy.serve(server) as address:
        result = attach_debugger(address, inspector.open_case(elf=elf))
    assert (result.runtime, result.diagnosis.findings) == ("tflm", ())
    assert result.case.inputs.model.content == model.content
    assert_tensors_equal(get_tensors(result), expected_layers)
    assert sum(packet[:1] == b"m" for packet in proxy.requests) < 45


@pytest.mark.parametrize(
    ("flags", "arena"),
    [(Flag.NONE, None), (Flag.USE_HEAP, range(DDR_ADDRESS + 0x100000, DDR_ADDRESS + 0x102000))],
)
def test_a_stripped_elf_gives_every_layer(
    serve_firmware, elf, model, expected_layers, flags, arena
):
    case = inspector.open_case(model=model, elf=elf.with_name("stripped.elf"))
    with serve_firmware(flags) as address:
        result = attach_debugger(address, case, AttachOptions(arena=arena))
    assert_tensors_equal(get_tensors(result), expected_layers)


def test_another_model_is_refused(serve_firmware, elf):
    message = f"another model than trailcam.tflite, at {MODEL_ADDRESS:#x}"
    with serve_firmware() as address, pytest.raises(inspector.ModelError, match=message):
        attach_debugger(address, inspector.open_case(model=MODEL, elf=elf))


def test_a_changed_weight_byte_is_located(serve_firmware, elf, model):
    content, offset = bytearray(model.content), model.content.index(CONSTANTS[1].tobytes()) + 9
    content[offset] = 0x80
    with serve_firmware(content=content) as address:
        result = attach_debugger(address, inspector.open_case(model=model, elf=elf))
    (finding,) = result.diagnosis.findings
    assert (finding.cause, finding.layer) == ("weights-corrupt", 1)
    assert finding.parameters["address"] == MODEL_ADDRESS + offset


@pytest.mark.parametrize("halts_after_store", [False, True])
@pytest.mark.parametrize(
    ("flags", "marker", "interrupt"),
    [
        (Flag.OVERWRITE_IN_INTERRUPT, "interrupt's store", "SysTick (systick_overwrite_handler)"),
        (Flag.OVERRUN_SCRATCH, "overrun's store", None),
    ],
)
def test_an_overwrite_is_traced_to_its_source_line(
    serve_firmware, elf, model, flags, marker, interrupt, halts_after_store
):
    proxy = ProbeProxy(halts_after_store=halts_after_store)
    case = inspector.open_case(model=model, elf=elf)
    with serve_firmware(flags) as server, proxy.serve(server) as address:
        result = attach_debugger(address, case, AttachOptions(find_writer=True))
    (finding,) = result.diagnosis.findings
    assert (finding.cause, finding.layer) == ("memory-overwrite", 4)
    lines = SOURCE.read_text("utf-8").splitlines()
    assert marker in lines[result.writer.location.line - 1]
    assert (result.writer.interrupt, result.writer.is_precise) == (interrupt, not halts_after_store)
    assert not proxy.points


def test_a_scratch_buffer_in_the_layers_own_output_is_traced(
    serve_firmware, elf, model, monkeypatch
):
    monkeypatch.setattr("inspector.debugger.writer.FILTER_KINDS", {"MAXIMUM"})
    case = inspector.open_case(model=model, elf=elf)
    with serve_firmware(Flag.SCRATCH_IN_OUTPUT) as address:
        result = attach_debugger(address, case, AttachOptions(find_writer=True))
    finding = result.diagnosis.findings[0]
    assert (finding.cause, finding.layer) == ("memory-overwrite", 2)
    lines = SOURCE.read_text("utf-8").splitlines()
    assert "overlapping store" in lines[result.writer.location.line - 1]
