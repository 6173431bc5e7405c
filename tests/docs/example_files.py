"""The files that the docs' commands name, as a reader would have them."""

import json
import shutil
import subprocess
import sys

import numpy as np
from PIL import Image

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.model import load_model
from inspector.sim import simulate
from inspector.sim.run import kernel_of
from testkit.qdq_models import OnnxModelBuilder, build_detector
from tests.cli import test_lidar
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY, run_cli


def create_copier(source):
    return lambda path, _: (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


def create_corpus_copier(name):
    return lambda path, corpus: shutil.copy(corpus / name, path)


def simulate_output(case):
    return analyse(case).outputs[0].values


def write_output(path, _):
    path.write_bytes(simulate_output(Case.open([MODEL, SCENE])).tobytes())


def write_gdb_dump(path, _):
    values = simulate_output(Case.open([MODEL, SCENE])).view(np.uint8).reshape(-1, 8)
    rows = [
        f"{0x34200000 + 8 * n:#x}:" + "".join(f"\t{v:#04x}" for v in row)
        for n, row in enumerate(values)
    ]
    path.write_text("\n".join(rows))


def simulate_faulty_layers():
    """Return the layers of a network whose layer 13 halves its result."""
    graph, input_values = load_model(MODEL), analyse(Case.open([MODEL, SCENE])).compute_input()
    kernel = kernel_of(graph, 13, "double")
    return simulate(graph, input_values, overrides={13: lambda *inputs: kernel(*inputs) // 2})


def write_faulty_layer(path, _):
    path.write_bytes(simulate_faulty_layers()[path.stem].tobytes())


def finish_bisection(path, _):
    """Run the remaining builds of the bisection, as the reader would."""
    while next_build := run_cli("bisect", path.parent, "--json").json["next"]:
        dumps = [path.parent.parent / f"{output['key']}.bin" for output in next_build["outputs"]]
        for dump in dumps:
            write_faulty_layer(dump, None)
        assert run_cli("bisect", path.parent, *dumps).status in (1, 3)


def write_layers(path, _):
    assert run_cli("simulate", MODEL, SCENE, "--out", path).status == 0


def write_emulator_log(path, _):
    assert run_cli("emulate", MODEL, SCENE, "--log", path).status == 0


def write_dataset(path, _):
    path.mkdir()
    shutil.copy(SCENE, path / "7.jpg")
    write_output(path / "7.bin", None)


def write_coco_labels(path, _):
    scenes, images, boxes = sorted((TEACHING_DIRECTORY / "scenes").iterdir()), [], []
    for image_id, scene in enumerate(scenes):
        width, height = Image.open(scene).size
        images.append({"id": image_id, "file_name": scene.name, "width": width, "height": height})
        for line in (TEACHING_DIRECTORY / "labels" / f"{scene.stem}.txt").read_text().splitlines():
            class_index, x, y, w, h = map(float, line.split())
            box = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
            boxes.append(
                {
                    "id": len(boxes),
                    "image_id": image_id,
                    "category_id": int(class_index),
                    "bbox": box,
                }
            )
    names = [{"id": n, "name": name} for n, name in enumerate(("person", "animal", "vehicle"))]
    path.write_text(json.dumps({"images": images, "annotations": boxes, "categories": names}))


def write_onnx_model(path, _):
    network = OnnxModelBuilder((1, 3, 16, 16))
    path.write_bytes(network.quantize_model(build_detector(network)))


def write_vela_model(path, _):
    flags = ["--accelerator-config", "ethos-u55-128", "--output-dir", path.parent]
    shutil.copy(MODEL, path.parent / "model.tflite")
    command = [sys.executable, "-m", "ethosu.vela", path.parent / "model.tflite", *flags]
    subprocess.run(command, check=True, capture_output=True)


def write_audio_features(path, corpus):
    models = corpus / "models"
    case = Case.open([models / "kws.tflite", models / "kws.toml", corpus / "audio" / "yes.wav"])
    path.write_bytes(analyse(case).compute_input().tobytes())


def write_test_tone(path, _):
    wave = 8000 * np.sin(2 * np.pi * np.arange(16000) / 16)
    path.write_bytes((wave + np.random.default_rng(0).normal(0, 2, 16000)).astype("<i2").tobytes())


def write_lidar_files(path, _):
    test_lidar.write_dumps(path.parent, *test_lidar.simulate_board("int8")[:2])
    shutil.copy(path.parent / "dumps" / "points.bin", path.parent / "sweep.bin")


WRITER_BY_NAME = {
    "assets": create_copier(get_resource_path("assets")),
    "model.tflite": create_copier(MODEL),
    "model_float.tflite": create_copier(TEACHING_DIRECTORY / "trailcam_float.tflite"),
    "model_vela.tflite": write_vela_model,
    "model.onnx": write_onnx_model,
    "photo.jpg": create_copier(SCENE),
    "yard.jpg": create_copier(SCENE),
    "photos": create_copier(TEACHING_DIRECTORY / "scenes"),
    "labels": create_copier(TEACHING_DIRECTORY / "labels"),
    "firmware.elf": create_copier(get_resource_path("assets") / "firmware" / "m55.elf"),
    "old.elf": create_copier(get_resource_path("assets") / "firmware" / "m55.elf"),
    "output.bin": write_output,
    "op050.bin": write_faulty_layer,
    "work/proof.npz": finish_bisection,
    "gdb.txt": write_gdb_dump,
    "layers.npz": write_layers,
    "uart.log": write_emulator_log,
    "day1": write_dataset,
    "instances.json": write_coco_labels,
    "input.bin": write_audio_features,
    "mic.pcm": write_test_tone,
    "car.toml": write_lidar_files,
    "yolov8n_192.tflite": create_corpus_copier("models/yolov8n_192.tflite"),
    "person.bmp": create_corpus_copier("images/person.bmp"),
    "kws.tflite": create_corpus_copier("models/kws.tflite"),
    "kws.toml": create_corpus_copier("models/kws.toml"),
    "yes.wav": create_corpus_copier("audio/yes.wav"),
    "long.wav": create_corpus_copier("audio/yes.wav"),
}


def create_example_files(arguments, directory, corpus):
    for name in (
        argument if argument in WRITER_BY_NAME else argument.split("/")[0] for argument in arguments
    ):
        if name in WRITER_BY_NAME and not (directory / name).exists():
            WRITER_BY_NAME[name](directory / name, corpus)
