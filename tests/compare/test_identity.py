import zlib

from inspector import load_model
from inspector.compare.identity import describe_firmware_mismatch, describe_model_mismatch
from inspector.core.files import get_resource_path
from inspector.core.frame import Frame
from inspector.target.build import compute_firmware_id, get_bundled_image_path
from inspector.target.elf.file import load_elf


def test_model_mismatch_needs_a_crc_that_matches_no_open_model():
    directory = get_resource_path("assets") / "teaching"
    paths = [directory / "trailcam.tflite", directory / "trailcam_float.tflite"]
    models = [load_model(path) for path in paths]
    frame = Frame(model_crc=zlib.crc32(paths[1].read_bytes()))
    assert "is not trailcam.tflite" in describe_model_mismatch(frame, models[:1])
    assert describe_model_mismatch(frame, models) is None
    assert describe_model_mismatch(frame, []) is None
    assert describe_model_mismatch(Frame(), models) is None


def test_firmware_mismatch_needs_an_id_that_is_not_in_the_open_elf():
    elf = load_elf(get_bundled_image_path())
    assert "(other-build) is not m55.elf" in describe_firmware_mismatch("other-build", elf)
    assert describe_firmware_mismatch(compute_firmware_id(), elf) is None
    assert describe_firmware_mismatch(None, elf) is None
    assert describe_firmware_mismatch("other-build", None) is None
