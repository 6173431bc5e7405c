"""decode, convert and simulate, on realistic user files."""

import shutil

import numpy as np
import pytest
from PIL import Image

from inspector import load_model
from tests.cli.runner import MODEL, SCENE, run_cli


@pytest.fixture(scope="module")
def output_dump(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    assert run_cli("simulate", MODEL, SCENE, "--out", directory / "layers.npz").status == 0
    key = load_model(MODEL).signature.outputs[0].key
    np.load(directory / "layers.npz")[key].tofile(directory / "output.bin")
    return directory / "output.bin"


def decode_first_frame(*args):
    return run_cli("decode", *args, "--model", MODEL, "--json").json["frames"][0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "???\na\nb\nc\n"),
        ("labels.txt", "1 a\n2 b\n3 c\n"),
        ("data.yaml", "nc: 3\nnames: ['a', 'b', 'c']\n"),
    ],
)
def test_a_leading_background_shifts_no_name(output_dump, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    boxes = decode_first_frame(output_dump, tmp_path / name)["boxes"]
    assert boxes
    assert [box["label"] for box in boxes] == ["abc"[box["class"]] for box in boxes]


def test_a_label_count_mismatch_gets_a_note(output_dump, tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\n")
    assert (
        "3 classes but the list 2"
        in decode_first_frame(output_dump, tmp_path / "labels.txt")["notes"][0]
    )


def test_a_log_that_starts_with_a_bracket_is_no_list_of_labels(output_dump, tmp_path):
    (tmp_path / "uart.txt").write_text(f"[boot] ok\n{np.fromfile(output_dump, np.int8).tolist()}\n")
    assert (
        decode_first_frame(tmp_path / "uart.txt")["boxes"]
        == decode_first_frame(output_dump)["boxes"]
    )


def test_an_output_file_never_overwrites_an_input(output_dump, tmp_path):
    model, image = shutil.copy(MODEL, tmp_path), shutil.copy(SCENE, tmp_path)
    for args in (
        ("simulate", model, image, "--out", model),
        ("decode", output_dump, "--model", model, "--image", image, "--png", image),
    ):
        assert "would overwrite" in run_cli(*args).err
    assert (tmp_path / MODEL.name).read_bytes() == MODEL.read_bytes()
    assert (tmp_path / SCENE.name).read_bytes() == SCENE.read_bytes()


@pytest.mark.parametrize("name", ["-", "out.csv"])
def test_raw_bytes_are_not_written_under_a_misleading_name(
    output_dump, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    assert run_cli("convert", output_dump, "--model", MODEL, "--out", name).status == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_pixels_are_not_wrapped_into_an_int8_input(tmp_path, dtype):
    _, height, width, _ = load_model(MODEL).signature.inputs[0].shape
    pixels = np.asarray(Image.open(SCENE).resize((width, height)))
    np.save(tmp_path / "pixels.npy", pixels.astype(dtype))
    assert "if they are pixels" in run_cli("simulate", MODEL, tmp_path / "pixels.npy").err


def test_an_output_of_another_shape_is_not_read_as_truncated(tmp_path):
    spec = load_model(MODEL).signature.outputs[0]
    np.savez(tmp_path / "l.npz", **{spec.key: np.zeros(spec.shape, np.int8)[:, :5]})
    assert "another model" in run_cli("decode", tmp_path / "l.npz", "--model", MODEL).err


def test_notes_on_ignored_files_are_limited(output_dump, tmp_path):
    shutil.copy(output_dump, tmp_path)
    for name in "abcdef":
        (tmp_path / f"{name}.dat").write_bytes(bytes(777))
    notes = run_cli("decode", tmp_path, "--model", MODEL).out.split("Note: ")[1:]
    assert len(notes) == 4
    assert "a.dat has 777 bytes" in notes[0]
    assert "GDB" not in notes[0]


def test_scores_in_percent_need_no_profile(corpus):
    model = corpus / "models" / "swift_yolo_person.tflite"
    boxes = run_cli("simulate", model, corpus / "images" / "faces.bmp", "--json").json["frames"][0]
    assert 0.5 < boxes["boxes"][0]["score"] <= 1


def test_an_audio_model_rejects_an_image(corpus):
    model = corpus / "models" / "kws.tflite"
    assert (
        "supply an audio clip"
        in run_cli("simulate", model, SCENE, "--profile", model.with_suffix(".toml")).err
    )


def test_yolo11_is_a_name_for_the_yolov8_head(output_dump):
    assert decode_first_frame(output_dump, "--set", "head.kind=YOLO11") == decode_first_frame(
        output_dump
    )


def test_a_camera_buffer_without_a_frame_size_is_identified(output_dump, tmp_path):
    (tmp_path / "cam.bin").write_bytes(Image.open(SCENE).resize((320, 240)).tobytes())
    result = run_cli("decode", output_dump, "--model", MODEL, "--image", tmp_path / "cam.bin")
    assert "camera frame of 320×240" in result.err


def test_a_heic_image_is_identified_for_any_major_brand(tmp_path):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(99))
    assert "HEIC" in run_cli("simulate", MODEL, tmp_path / "a.heic").err


def test_a_prefix_of_the_output_is_not_an_empty_scene(output_dump, tmp_path):
    (tmp_path / "output.bin").write_bytes(output_dump.read_bytes()[:1024])
    result = run_cli("decode", tmp_path / "output.bin", "--model", MODEL)
    assert result.status == 2 and "only 1,024 of the 2,352 values" in result.err
