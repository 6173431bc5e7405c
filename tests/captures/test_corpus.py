import json

import numpy as np
import pytest
from PIL import Image

from inspector.captures import read_captures
from inspector.captures.images.format_inference import infer_buffer_formats
from inspector.core.errors import InspectorError
from inspector.core.signature import Signature
from inspector.model import load_model

CAUSES = {
    "refuse-gdb-cut-at-200.txt": "set print elements unlimited",
    "refuse-network_val_c_outputs_1.csv": "network_val_io.npz",
    "refuse-numpy-ellipsis.txt": "numpy.save",
    "refuse-openocd-line-lost.txt": "32 bytes were lost.*0x34200000",
    "refuse-printf-line-lost.log": "3,764 values.*3,780.*line was lost",
    "refuse-raw-short.bin": "3,680 bytes.*3,780",
}


def read_file(path, signature):
    return read_captures([("capture", path.read_bytes())], signature)


def test_every_format_gives_the_raw_tensor_or_a_specific_error(corpus):
    signature = load_model(corpus / "models/yolov8n_192.tflite").signature
    raw = (corpus / "postprocess/person/output.bin").read_bytes()
    for path in (corpus / "forms").iterdir():
        if path.name.startswith("refuse-"):
            with pytest.raises(InspectorError, match=CAUSES[path.name]):
                read_file(path, signature)
        else:
            [frame] = read_file(path, signature)
            assert frame.tensors["op256"].to_bytes() == raw, path.name


def test_every_box_log_gives_its_boxes(corpus):
    for name, expected in json.loads((corpus / "logs/expected.json").read_text()).items():
        frames = read_file(corpus / "logs" / name, Signature())
        assert [
            [
                {"class": box.label or box.class_index, "score": box.score, "xywh": list(box.xywh)}
                for box in frame.boxes.boxes
            ]
            for frame in frames
        ] == expected
    image = read_file(corpus / "logs/himax.log", Signature())[0].image
    assert (image.size, image.lossy) == ((192, 192), True)


@pytest.mark.parametrize("size", [(160, 120), None])
def test_top_ranked_format_decodes_every_camera_frame(corpus, size):
    image = Image.open(corpus / "frames/expected.png")
    for path in (corpus / "frames").glob("*.bin"):
        expected = np.asarray((image.convert("L") if "grey" in path.name else image).convert("RGB"))
        candidate = infer_buffer_formats(path.read_bytes(), size)[int("bgr" in path.name)]
        assert np.abs(candidate.image.pixels.astype(int) - expected).mean() < 3, path.name


@pytest.mark.parametrize("model", ["micro_speech", "kws", "blazeface", "yolov8n_192"])
def test_directory_of_unnamed_layers_is_matched_by_size_and_order(corpus, model):
    signature = load_model(corpus / f"models/{model}.tflite").signature
    with np.load(corpus / f"layers/{model}.npz") as archive:
        layers = {key: archive[key].tobytes() for key in archive}
    files = [(f"run/dump{n}.bin", content) for n, content in enumerate(layers.values())]
    [frame] = read_captures(files, signature)
    assert {key: tensor.to_bytes() for key, tensor in frame.tensors.items()} == layers
