"""The functions that `import inspector` exposes. docs/python.md has further tested examples."""

import logging
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import inspector
from testkit.host_probe import HostProbe
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE, run_cli

PIXELS = np.asarray(Image.open(SCENE).resize((128, 128), Image.Resampling.BILINEAR))
INPUT = (PIXELS.astype(int) - 128).astype(np.int8)[None]  # the teaching model takes pixel - 128
LIVE_LOG = DEMO_DIRECTORY / "live-board.log"


@pytest.fixture(scope="module")
def model():
    return inspector.load_model(MODEL)


def write_log(path, *frames):
    probe = HostProbe()
    for tensors in frames:
        probe.send_frame(**tensors)
    path.write_bytes(probe.log)
    return path


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_string_paths_give_boxes_layers_a_cause_and_an_input(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "model.tflite")
    shutil.copy(SCENE, "frame.jpg")
    (tmp_path / "p.toml").write_text("[postprocess]\nconf = 0.3\n")
    bgr_input = INPUT[..., ::-1].copy()
    output = inspector.simulate(model, bgr_input)["op050"]
    write_log(tmp_path / "uart.log", {"input": bgr_input, "output": output})

    case = inspector.open_case(
        "uart.log", model="model.tflite", image="frame.jpg", profile="p.toml"
    )
    arguments = "uart.log", "model.tflite", "frame.jpg", "p.toml", "--json"
    expected_boxes = run_cli("decode", *arguments).json["frames"][0]["boxes"]
    assert expected_boxes
    assert [(box.label, list(box.image_xywh)) for box in inspector.decode_frame(case).boxes] == [
        (box["label"], box["image_xywh"]) for box in expected_boxes
    ]
    assert inspector.compare_layers(case).first_faulty_layer is None
    assert inspector.diagnose_case(case).findings[0].cause == "input-bgr"
    np.testing.assert_array_equal(
        inspector.preprocess_image(model, "frame.jpg"), INPUT, strict=True
    )


def test_preprocess_image_applies_settings():
    actual = inspector.preprocess_image(MODEL, SCENE, settings={"input.channels": "bgr"})
    np.testing.assert_array_equal(actual, INPUT[..., ::-1])


def test_compare_layers_does_not_pass_a_capture_with_a_later_faulty_frame(model, tmp_path):
    layers = inspector.simulate(model, INPUT)
    healthy = {"input": INPUT, "output": layers["op050"]}
    faulty = {"input": INPUT, "op000": layers["op000"] // 2}
    case = inspector.open_case(write_log(tmp_path / "uart.log", healthy, faulty), model=model)
    comparison = inspector.compare_layers(case)
    assert (comparison.frame_index, comparison.first_faulty_layer) == (1, 0)
    assert inspector.compare_layers(case, 0).verdict == "healthy"


def test_the_source_of_a_comparison_is_read_in_the_boards_format(model, tmp_path):
    np.savez(tmp_path / "dump.npz", op050=inspector.simulate(model, INPUT)["op050"])
    PIXELS.tofile(tmp_path / "pixels.bin")
    settings = {"board_input.type": "uint8"}
    case = inspector.open_case(tmp_path / "dump.npz", model=model, settings=settings)
    assert inspector.compare_layers(case, source=tmp_path / "pixels.bin").verdict == "healthy"


@pytest.mark.parametrize("name", ["decode_frame", "compare_layers", "diagnose_case"])
@pytest.mark.parametrize("frame_index", [-1, 1])
def test_a_frame_index_out_of_range_is_rejected(model, name, frame_index):
    with pytest.raises(inspector.InspectorError, match=f"frame_index={frame_index}"):
        getattr(inspector, name)(inspector.open_case(model=model, image=SCENE), frame_index)


def test_an_undecodable_frame_raises_instead_of_giving_no_boxes():
    case = inspector.open_case(DEMO_DIRECTORY / "coffee.npz")
    with pytest.raises(inspector.InspectorError, match="scale and zero point"):
        inspector.decode_frame(case)
    assert "scale and zero point" in inspector.decode_frame(case, strict=False).error_message


def test_each_kind_of_invalid_input_has_its_exception_class(model, tmp_path):
    (junk := tmp_path / "junk.bin").write_bytes(bytes(range(200)))
    with pytest.raises(inspector.ModelError):
        inspector.open_case(model=junk)
    with pytest.raises(inspector.CaptureError):
        inspector.decode_frame(inspector.open_case(junk, model=model))
    with pytest.raises(inspector.CaptureError):
        inspector.preprocess_image(model, junk)
    (profile := tmp_path / "p.toml").write_text("[input]\nsize = 192\n")
    with pytest.raises(inspector.ProfileError, match="conflicts"):
        inspector.preprocess_image(model, SCENE, profile=profile)


def test_reprs_are_one_short_line(model):
    case = inspector.open_case(LIVE_LOG, model=model, image=SCENE)
    analysis = inspector.decode_frame(case)
    results = inspector.compare_layers(case, 0), inspector.diagnose_case(case, 0)
    for value in (case, model, analysis, analysis.frame, *analysis.outputs, *results):
        assert len(repr(value)) < 120 and "\n" not in repr(value), type(value)


def test_opened_files_and_results_are_logged(model, caplog):
    with caplog.at_level(logging.INFO, "inspector"):
        inspector.decode_frame(inspector.open_case(model=model, image=SCENE))
    assert SCENE.name in caplog.text and "boxes=2" in caplog.text


def test_the_package_imports_lazily_without_qt_and_logs_nothing_by_default():
    result = run_python("""
import logging, sys, inspector
assert "numpy" not in sys.modules
from inspector import *
assert "PySide6" not in sys.modules
logging.getLogger("inspector.case").warning("lost data")
""")
    assert (result.returncode, result.stderr) == (0, "")


def test_an_offline_diagnosis_imports_nothing_from_live():
    result = run_python(f"""
import atexit, sys
from inspector.cli import main
atexit.register(lambda: print([name for name in sys.modules if name.startswith("inspector.live")]))
main(["diagnose", r"{LIVE_LOG}", "--model", r"{MODEL}"])
""")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "[]")
    assert "layer-unexplained" in result.stdout
