"""What the diagnosis concludes from a whole capture: runtime errors, recurrence and settings."""

import tomllib

import numpy as np
import pytest
from PIL import Image

import inspector
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY, run_cli

# The lines are as the runtimes' sources format them.
RUNTIME_ERRORS = {
    "Model provided is schema version 0 not equal to supported version 3.": "schema version 0",
    "[ERROR] model's schema version -1 is not equal to supported version 3": "erased flash",
    "Failed to resize buffer. Requested: 294960, available 261608, missing: 33352": "33,352 bytes",
    "ERR: failed to allocate tensor arena": "arena is too small",
    "Didn't find op for builtin opcode 'SHAPE' version '1'": "SHAPE is not registered",
    "Failed to get registration from op code CUSTOM": "CUSTOM is not registered",
    "NPU config mismatch: npu.macs_per_cc=8 optimizer.macs_per_cc=7": "128 MACs, where the NPU",
    "Node CONV_2D (number 4f) failed to prepare with status 1": "operator 4 failed to prepare",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("line", "expected"), RUNTIME_ERRORS.items())
def test_a_log_with_only_a_runtime_error_is_diagnosed(tmp_path, line, expected, encoding):
    log = tmp_path / "uart.log"
    log.write_text(f"boot, key hunter2\nI (19) main: {line}\nAllocateTensors() failed\n", encoding)
    (finding,) = inspector.diagnose_case(inspector.open_case(log, model=MODEL)).findings
    assert (finding.cause, finding.parameters["line"]) == ("model-invalid", 2)
    assert expected in finding.message and "hunter2" not in finding.message


def test_monitor_agrees_on_a_runtime_error(tmp_path):
    log = tmp_path / "uart.log"
    log.write_text("boot\nAllocateTensors() failed\n")
    for command in ("diagnose", "monitor"):
        result = run_cli(command, log, "--model", MODEL)
        assert result.status == 1 and "could not be allocated" in result.out


def write_output(path, pixels):
    model = inspector.load_model(MODEL)
    values = (np.asarray(pixels).astype(np.int16) - 128).astype(np.int8)[None]
    path.write_bytes(inspector.simulate(model, values)["op050"].tobytes())
    return path


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_logged_error_is_a_fault_unless_the_result_is_correct(tmp_path, is_filled):
    output = write_output(tmp_path / "output.bin", Image.open(SCENE).resize((128, 128), 2))
    if is_filled:
        output.write_bytes(b"\x55" * 2352)
    (tmp_path / "boot.log").write_text("ERROR - Invoke failed.\n")
    case = inspector.open_case(output, tmp_path / "boot.log", model=MODEL, image=SCENE)
    causes = [finding.cause for finding in inspector.diagnose_case(case).findings]
    assert causes == (["model-invalid", "output-unwritten"] if is_filled else [])


def test_a_frame_with_no_box_is_healthy_beside_a_healthy_frame(tmp_path):
    images = [TEACHING_DIRECTORY / "scenes" / f"{name}.jpg" for name in ("empty", "trailhead")]
    lines = []
    for image in images:
        case = inspector.open_case(model=MODEL, image=image, settings={"postprocess.preset": "m55"})
        for box in inspector.decode_frame(case).boxes:
            x, y, w, h = map(int, box.xywh)
            lines.append(f"  BOX cls={box.class_index} q={box.code} x={x} y={y} w={w} h={h}")
        lines.append("DONE")
    (tmp_path / "uart.log").write_text("\n".join(lines) + "\n")
    arguments = ("diagnose", tmp_path / "uart.log", *images, "--model", MODEL, "--json")
    assert run_cli(*arguments, "--frame", 1).status == 3
    assert run_cli(*arguments).json["frame_counts"]["healthy"] == 2


def test_an_inferred_setting_is_saved_and_then_needs_no_inference(tmp_path):
    pixels = Image.open(SCENE).resize((128, 128), Image.Resampling.NEAREST)
    arguments = ["diagnose", write_output(tmp_path / "output.bin", pixels), "--json"]
    arguments += ["--model", MODEL, "--image", SCENE]
    profile = tmp_path / "board.toml"
    result = run_cli(*arguments, "--save-profile", profile).json
    assert (result["verdict"], result["profile_edits"]) == ("healthy", {"input.resize": "nearest"})
    assert tomllib.loads(profile.read_text()) == {"input": {"resize": "nearest"}}
    result = run_cli(*arguments, "--profile", profile).json
    assert (result["verdict"], result["exact"], result["profile_edits"]) == ("healthy", True, {})
