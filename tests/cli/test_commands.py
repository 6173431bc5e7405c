import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE, run_cli

PROFILE = DEMO_DIRECTORY / "yolov8n.toml"


@pytest.fixture
def coffee_dump(tmp_path):
    """The demo's output as a raw dump, in a directory that a Windows user might have."""
    path = tmp_path / "мои дампы" / "out put.bin"
    path.parent.mkdir()
    np.load(DEMO_DIRECTORY / "coffee.npz")["output"].tofile(path)
    return path


def test_the_person_capture_decodes_to_its_known_box(corpus):
    directory = corpus / "postprocess" / "person"
    result = run_cli(
        "decode", directory / "output.bin", "--profile", directory / "profile.toml", "--json"
    )
    (frame,) = result.json["frames"]
    (box,) = frame["boxes"]
    assert (frame["threshold_code"], frame["above"], frame["candidates"]) == (-49, 10, 10)
    assert (box["code"], round(box["score"], 4), box["input_xywh"]) == (
        63,
        0.9693,
        [0, 0, 190, 190],
    )


def test_a_flag_overrides_the_profile_and_the_profile_the_preset(coffee_dump, tmp_path):
    profile = tmp_path / "p.toml"
    profile.write_text(PROFILE.read_text() + "\n[postprocess]\nconf = 0.75\n")

    def decode_labels(*flags):
        result = run_cli("decode", coffee_dump, "--profile", profile, "--json", *flags)
        return [box["label"] for box in result.json["frames"][0]["boxes"]]

    assert decode_labels() == decode_labels("--preset", "ultralytics") == ["cup"]
    assert decode_labels("--conf", "0.5") == ["cup", "dining table"]
    assert decode_labels("--conf", "0.5", "--agnostic", "--iou", "0.1") == ["cup"]


def test_boxes_are_mapped_to_the_image_and_drawn(coffee_dump, tmp_path):
    args = (
        "--profile",
        PROFILE,
        "--image",
        DEMO_DIRECTORY / "coffee.jpg",
        "--png",
        tmp_path / "b.png",
    )
    cup = run_cli("decode", coffee_dump, *args, "--json").json["frames"][0]["boxes"][0]
    x, y, w, h = cup["input_xywh"]
    assert cup["image_xywh"] == pytest.approx(np.array([x, y - 32, w, h]) * 600 / 192)
    left, top, _, height = (round(2 * coordinate) for coordinate in cup["image_xywh"])
    assert Image.open(tmp_path / "b.png").getpixel((left + 1, top + height // 2)) == (140, 156, 255)


@pytest.mark.parametrize("form", ["uint8", "float32"])
def test_other_raw_forms_give_the_same_codes(coffee_dump, tmp_path, form):
    codes = np.fromfile(coffee_dump, np.int8)
    real = (codes.astype(np.float32) + 110) * np.float32(0.00608569989)
    (codes.view(np.uint8) if form == "uint8" else real).tofile(tmp_path / "dump")
    assert (
        run_cli(
            "convert", tmp_path / "dump", "--profile", PROFILE, "--out", tmp_path / "x.npy"
        ).status
        == 0
    )
    assert np.array_equal(np.load(tmp_path / "x.npy"), codes.reshape(1, 84, 756))


def test_every_form_in_the_corpus_converts_or_is_refused(corpus, tmp_path):
    person_directory = corpus / "postprocess" / "person"
    for form in sorted((corpus / "forms").iterdir()):
        out = tmp_path / f"{form.name}.npy"
        result = run_cli(
            "convert", form, "--profile", person_directory / "profile.toml", "--out", out
        )
        if form.name.startswith("refuse-"):
            assert (result.status, out.exists()) == (2, False), form.name
        else:
            assert result.status == 0, result.err
            assert np.load(out).tobytes() == (person_directory / "output.bin").read_bytes(), (
                form.name
            )


def test_a_dump_may_come_on_standard_input(coffee_dump):
    text = ", ".join(map(str, np.fromfile(coffee_dump, np.int8))).encode()
    command = [sys.executable, "-m", "inspector", "decode", "-", "--profile", PROFILE, "--json"]
    result = json.loads(subprocess.run(command, input=text, capture_output=True, check=True).stdout)
    assert result["frames"][0]["boxes"][0]["label"] == "cup"


def test_unusable_input_is_one_sentence_and_status_2(coffee_dump, tmp_path):
    (tmp_path / "short.bin").write_bytes(coffee_dump.read_bytes()[:-100])
    shutil.copy(DEMO_DIRECTORY / "coffee.jpg", tmp_path / "m.tflite")
    for args, expected_texts in [
        (("decode", tmp_path / "short.bin", "--profile", PROFILE), ["63,404", "63,504"]),
        (("decode", tmp_path / "absent.bin"), ["absent.bin"]),
        (("decode", coffee_dump), ["model"]),
        (("decode", DEMO_DIRECTORY / "coffee.npz"), ["scale and zero point"]),
        (("decode", coffee_dump, "--profile", PROFILE, "--conf", "40"), ["conf"]),
        (("decode", coffee_dump, "--model", tmp_path / "m.tflite"), ["not a model"]),
        (("decoed",), ["did you mean decode"]),
    ]:
        result = run_cli(*args)
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1), args
        assert all(text in result.err for text in expected_texts), result.err


def test_a_label_cannot_emit_terminal_escape_sequences(coffee_dump, tmp_path):
    profile = tmp_path / "p.toml"
    profile.write_text(PROFILE.read_text().replace('"cup"', '"\\u001b]0;cup\\u0007"'))
    out = run_cli("decode", coffee_dump, "--profile", profile).out
    assert "]0;cup" in out
    assert "\x1b" not in out


def test_simulate_equals_litert_and_accepts_an_input_tensor(tmp_path):
    result = run_cli("simulate", MODEL, SCENE, "--out", tmp_path / "l.npz", "--json")
    assert {box["label"] for box in result.json["frames"][0]["boxes"]} == {"person", "vehicle"}
    layers = np.load(tmp_path / "l.npz")
    pixels = np.asarray(Image.open(SCENE).resize((128, 128), Image.Resampling.BILINEAR))
    assert np.array_equal(layers["input"][0], pixels.astype(int) - 128)

    interpreter = Interpreter(str(MODEL), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], layers["input"])
    interpreter.invoke()
    assert np.array_equal(
        layers[layers.files[-1]],
        interpreter.get_tensor(interpreter.get_output_details()[0]["index"]),
    )

    layers["input"].tofile(tmp_path / "ready.bin")
    tensor_boxes = run_cli("simulate", MODEL, tmp_path / "ready.bin", "--json").json["frames"][0][
        "boxes"
    ]
    assert [box["input_xywh"] for box in tensor_boxes] == [
        b["input_xywh"] for b in result.json["frames"][0]["boxes"]
    ]


def test_simulate_ranks_classes(corpus):
    models, image = corpus / "models", corpus / "images" / "person.bmp"
    result = run_cli(
        "simulate",
        models / "person_detect.tflite",
        image,
        "--profile",
        models / "person_detect.toml",
        "--json",
    )
    assert [entry["label"] for entry in result.json["classes"]] == ["person", "no person"]


def test_compare_names_the_changed_layer(tmp_path):
    run_cli("simulate", MODEL, SCENE, "--out", tmp_path / "good.npz")
    assert run_cli("compare", MODEL, tmp_path / "good.npz").status == 0
    layers = {key: array for key, array in np.load(tmp_path / "good.npz").items() if key <= "op007"}
    layers["op007"] = layers["op007"] // 2
    directory = tmp_path / "layers"
    directory.mkdir()
    for key in layers.keys() - {"input"}:
        layers[key].tofile(directory / f"{key}.bin")
    result = run_cli("compare", MODEL, directory, "--input", SCENE, "--json")
    assert (result.status, result.json["first_faulty_layer"]) == (1, 7)
    assert [layer["status"] for layer in result.json["layers"][6:9]] == [
        "exact",
        "faulty",
        "missing",
    ]


def test_the_emulators_log_is_a_capture_like_any_other(tmp_path):
    log = tmp_path / "board.log"
    emulated = run_cli(
        "emulate", MODEL, SCENE, "--log", log, "--out", tmp_path / "l.npz", "--json"
    ).json
    assert emulated["instructions"] > 100_000
    assert emulated["frames"][0]["differences"] == []
    decoded = run_cli("decode", log, "--model", MODEL, "--image", SCENE, "--json").json
    assert decoded["frames"][0]["boxes"] == emulated["frames"][0]["boxes"] != []
    for dump in (log, tmp_path / "l.npz"):
        assert {
            layer["status"] for layer in run_cli("compare", MODEL, dump, "--json").json["layers"]
        } == {"exact"}


def test_commands_and_the_library_import_only_what_they_use():
    program = f"""
import sys, inspector
from inspector.cli import main
try:
    main(["decode", r"{DEMO_DIRECTORY / "coffee.npz"}", "--profile", r"{PROFILE}"])
except SystemExit:
    pass
unused = {{"PySide6", "pyqtgraph", "tflite", "onnx", "serial", "elftools", "PIL", "inspector.sim"}}
assert not unused & sys.modules.keys(), unused & sys.modules.keys()
import numpy
inspector.simulate(inspector.load_model(r"{MODEL}"), numpy.zeros((1, 128, 128, 3), "int8"))
assert "PySide6" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
