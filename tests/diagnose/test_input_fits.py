"""Captured inputs against the image. OpenCV and NumPy make the inputs, and no network runs."""

import re

import cv2
import numpy as np
import pytest
from PIL import Image

from inspector.case.case import Case
from inspector.core.binding import bind_tensor
from inspector.core.frame import Frame, SourceImage
from inspector.demo.injection.captures import create_simulated_board
from inspector.diagnose.context import BoardRun, DiagnosisContext
from inspector.diagnose.result import Finding, Remark, StageResult, StageStatus
from inspector.diagnose.segments.input_tensor import check_input
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY

BOARD = create_simulated_board(Case.open([MODEL, SCENE]), 0)
SIZE = 128
IMAGE = np.ascontiguousarray(BOARD.source.pixels[64:448])  # 512 × 384
OTHER_SCENE = np.asarray(Image.open(TEACHING_DIRECTORY / "scenes" / "fox.jpg"))


def resize(pixels, size=(SIZE, SIZE)):
    """Bilinear with aligned corners, which none of the built-in filters reproduces."""
    ranges = (np.linspace(0, pixels.shape[1 - i] - 1, size[i], dtype="f4") for i in (0, 1))
    return cv2.remap(np.ascontiguousarray(pixels), *np.meshgrid(*ranges), cv2.INTER_LINEAR)


def compress(pixels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def fill_buffer(content):
    buffer = np.zeros(SIZE * SIZE * 3, np.uint8)
    buffer[: content.size] = content.ravel()[: buffer.size]
    return buffer


def replace_part(pixels, index, value):
    pixels = pixels.copy()
    pixels[index] = value
    return pixels


def check_pixels(pixels, image=IMAGE, value_count=None, previous=()):
    previous_frames = tuple(create_frame(entry, image) for entry in previous)
    frame = create_frame(pixels, image, value_count)
    context = DiagnosisContext(frame, BOARD.pipeline, BOARD.graph, previous_frames=previous_frames)
    return list(check_input(context))


def create_frame(pixels, image, value_count=None):
    codes = (np.clip(pixels, 0, 255).round().astype(np.uint8).ravel() ^ 0x80).view(np.int8)
    tensor = bind_tensor(BOARD.graph.signature.inputs[0], codes[:value_count], allow_prefix=True)
    return Frame(source=SourceImage("frame", image), tensors={"input": tensor})


def select(results, result_type):
    return [result for result in results if isinstance(result, result_type)]


def get_outcome(results):
    causes = [finding.cause for finding in select(results, Finding)]
    return causes or select(results, StageResult)[0].status


INPUT = resize(IMAGE)
RGB565 = cv2.cvtColor(INPUT, cv2.COLOR_RGB2BGR565)
LETTERBOX = cv2.copyMakeBorder(resize(IMAGE, (SIZE, 96)), 16, 16, 0, 0, 0, value=(60, 60, 60))
FAULTS = {
    "gains": (INPUT * (0.3, 0.55, 0.8), "color", "gains of 0.3, 0.55 and 0.8"),
    "green-wraps": (INPUT << np.uint8((0, 1, 0)), "color", "green is shifted left by 1"),
    "gamma": (255 * (INPUT / 255) ** 2.2, "color", "gamma of 2.20"),
    "rotated-channels": (INPUT[..., [1, 2, 0]], "color", r"R = \S+ G.*G = \S+ B.*B = \S+ R"),
    "yuv": (cv2.cvtColor(INPUT, cv2.COLOR_RGB2YCrCb), "color", "mixes"),
    "contrast": (INPUT * 0.8 + 40, "range", r"0.80 × the image's \+40"),
    "rgb565": (fill_buffer(RGB565[..., ::-1]), "color", "Big-endian RGB565 data"),
    "rgba": (fill_buffer(cv2.cvtColor(INPUT, cv2.COLOR_RGB2RGBA)), "color", "RGBA8888 data"),
    "grey": (fill_buffer(cv2.cvtColor(INPUT, cv2.COLOR_RGB2GRAY)), "color", "grey data"),
    "corner": (resize(IMAGE[:, :384]), "geometry", "x 0–383, y 0–383"),
    "zoom": (resize(IMAGE[150:350, 200:400]), "geometry", r"x (199|20\d)–(39\d|40\d), y 1[45]\d–3"),
    "shift": (np.roll(INPUT, 6, axis=1), "geometry", ""),
    "header": (fill_buffer(np.r_[np.zeros(1078), INPUT.ravel()]), "geometry", "1,078 byte"),
    "pitch": (fill_buffer(np.pad(INPUT, ((0, 0), (0, 5), (0, 0)))), "pitch", "15 bytes of padding"),
    "half-written": (replace_part(INPUT, np.s_[80:], 128), "partial", "x 0–127, y 80–127"),
    "columns": (replace_part(INPUT, np.s_[:, 112:], 0), "partial", "x 112–127, y 0–127"),
    "torn": (replace_part(INPUT, np.s_[90:], resize(OTHER_SCENE)[90:]), "partial", "Rows 90–127"),
    "tiles": (INPUT.reshape(16, 8, 16, 8, 3).swapaxes(1, 2), "unexplained", ""),
    "swap": (cv2.cvtColor(RGB565[..., ::-1].copy(), cv2.COLOR_BGR5652RGB), "rgb565-swap", ""),
    "letterbox-bgr": (LETTERBOX[..., ::-1], "bgr", ""),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_described_with_its_parameters(name):
    pixels, cause, pattern = FAULTS[name]
    (finding,) = select(check_pixels(pixels), Finding)
    assert finding.cause == f"input-{cause}" and re.search(pattern, finding.message)
    assert not finding.proven


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (resize(IMAGE[40:300, 100:400])[:, ::-1], {"input-geometry", "input-flip"}),
        (resize(IMAGE[40:300, 100:400]) * (1, 0.5, 1), {"input-geometry", "input-color"}),
        (replace_part(INPUT[..., ::-1], np.s_[64:], 128), {"input-bgr", "input-partial"}),
    ],
    ids=["crop-flip", "crop-gain", "bgr-partial"],
)
def test_two_faults_are_found_together(pixels, expected):
    assert set(get_outcome(check_pixels(pixels))) == expected


def test_a_fitted_region_is_proven_and_passed_on():
    results = check_pixels(cv2.resize(IMAGE[:300, :300], (SIZE, SIZE)))
    (finding,) = select(results, Finding)
    assert (finding.cause, finding.proven) == ("input-geometry", True)
    assert select(results, BoardRun)[-1].input_transform.source == (0, 0, 300, 300)


@pytest.mark.parametrize("value_count", [None, 9000])
@pytest.mark.parametrize("pixels", [INPUT, INPUT & np.uint8((248, 252, 248)), LETTERBOX])
def test_benign_variation_passes(pixels, value_count):
    outcome = get_outcome(check_pixels(pixels, compress(IMAGE, 60), value_count))
    assert outcome is StageStatus.OK


def test_inferred_settings_become_profile_edits():
    resized = cv2.resize(IMAGE, (SIZE, 96), interpolation=cv2.INTER_NEAREST)
    remarks = select(check_pixels(replace_part(LETTERBOX, np.s_[16:112], resized)), Remark)
    assert {key: value for remark in remarks for key, value in remark.edits.items()} == {
        "input.fit": "letterbox",
        "input.padding": 60,
        "input.resize": "opencv-nearest",
    }


@pytest.mark.parametrize("value_count", [None, 3000])
def test_another_scene_is_undecided(value_count):
    results = check_pixels(resize(OTHER_SCENE), value_count=value_count)
    assert get_outcome(results) is StageStatus.UNCHECKED


def test_a_prefix_shows_a_sign_fault():
    assert get_outcome(check_pixels(INPUT ^ 0x80, value_count=1000)) == ["input-sign"]


def test_stale_cache_lines_are_found_with_an_unknown_resize_filter():
    previous = resize(OTHER_SCENE)
    lines = np.random.default_rng(0).random(INPUT.size // 32) < 0.1
    pixels = np.where(lines.repeat(32), previous.ravel(), INPUT.ravel())
    (finding,) = select(check_pixels(pixels, previous=[previous]), Finding)
    assert (finding.cause, finding.proven) == ("input-not-cleaned", True)


def test_a_static_scene_is_not_a_stale_cache():
    assert get_outcome(check_pixels(INPUT, previous=[INPUT])) is StageStatus.OK


def test_noise_is_faulty_but_has_no_named_cause():
    noise = np.random.default_rng(0).integers(0, 256, INPUT.shape)
    assert get_outcome(check_pixels(noise)) == ["input-unexplained"]


def test_a_constant_region_is_found_in_a_detailed_image():
    image = (IMAGE + np.random.default_rng(0).normal(0, 40, IMAGE.shape)).clip(0, 255).astype("u1")
    pixels = replace_part(resize(image), np.s_[70:], 0)
    assert get_outcome(check_pixels(pixels, image)) == ["input-partial"]
