"""The output alone, from boards whose resize filter matches none that can be replayed."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from inspector.case.case import Case
from inspector.case.diagnosis import diagnose_case
from inspector.core.frame import SourceImage
from inspector.sim import simulate
from inspector.sim.run import kernel_of
from tests.diagnose.test_verdicts import (
    BOARD,
    GRAPH,
    HEALTHY,
    INPUT,
    MODEL_ONLY_CASE,
    OUTPUT,
    create_archive,
    create_frame,
    diagnose_frames,
    get_outcome,
)

PIXELS = np.ascontiguousarray(BOARD.source.pixels[96:416, :500])


def resize_aligning_corners(pixels, size=(128, 128)):
    axes = (np.linspace(0, pixels.shape[1 - i] - 1, size[i], dtype="f4") for i in (0, 1))
    return cv2.remap(pixels, *np.meshgrid(*axes), cv2.INTER_LINEAR)


def diagnose_output(resized, source_pixels=PIXELS):
    values = (np.ascontiguousarray(resized, np.uint8)[None] ^ 0x80).view(np.int8)
    source = SourceImage("scene", source_pixels)
    return diagnose_frames(
        create_frame(simulate(GRAPH, values), source=source), case=MODEL_ONLY_CASE
    )


def test_unknown_resize_filter_with_a_jpeg_of_the_frame_is_statistically_healthy():
    jpeg = cv2.imdecode(cv2.imencode(".jpg", PIXELS, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], 1)
    diagnosis = diagnose_output(resize_aligning_corners(PIXELS), jpeg)
    assert (diagnosis.verdict, diagnosis.is_exact) == ("healthy", False)


def test_inferred_letterbox_is_a_profile_edit():
    canvas = np.full((128, 128, 3), 114, np.uint8)
    canvas[23:105] = resize_aligning_corners(PIXELS, (128, 82))
    diagnosis = diagnose_output(canvas)
    assert (diagnosis.verdict, diagnosis.profile_edits["input.fit"]) == ("healthy", "letterbox")


@pytest.mark.parametrize(
    ("change", "cause", "text"),
    [
        (lambda pixels: pixels[..., ::-1], "input-bgr", "Red and blue"),
        (np.invert, "input-color", "inverted"),
        (lambda pixels: pixels // 4, "input-color", "gain of about 0.25"),
        (lambda pixels: np.roll(pixels, 8, 1), "input-geometry", "+6% of its width"),
    ],
)
def test_input_fault_is_named_by_direction(change, cause, text):
    (finding,) = diagnose_output(change(resize_aligning_corners(PIXELS))).findings
    assert (finding.cause, finding.proven) == (cause, False) and text in finding.message


def test_kernel_fault_in_the_first_layer_is_proven_from_the_input_and_the_output():
    kernel = kernel_of(GRAPH, 1)
    run = simulate(GRAPH, HEALTHY[INPUT], overrides={1: replace(kernel, bias=0 * kernel.bias)})
    (finding,) = diagnose_frames(create_frame(run, (INPUT, OUTPUT))).findings
    assert (finding.cause, finding.layer, finding.proven) == ("bias-missing", 1, True)


def test_vanished_detection_is_stated():
    diagnosis = diagnose_output(np.random.default_rng(0).integers(100, 140, (128, 128, 3)))
    assert diagnosis.verdict == "faulty" and "has vanished" in diagnosis.headline


@pytest.mark.parametrize(("value", "expected"), [(0x55, ["output-unwritten"]), (-107, "undecided")])
def test_fill_byte_in_twelve_values(corpus, value, expected):
    case = Case.open([corpus / "models" / "kws.tflite"])
    dump = create_archive(output=np.full((1, 12), value, np.int8))
    assert get_outcome(diagnose_case(case.with_files([dump]))) == expected


def test_scores_at_the_zero_point_are_stated_without_the_image():
    values = HEALTHY[OUTPUT].copy()
    values[0, 4:] = GRAPH.signature.outputs[0].quantization.zero_point
    diagnosis = diagnose_frames(create_frame({OUTPUT: values}), case=MODEL_ONLY_CASE)
    assert not diagnosis.findings and "at the zero point" in " ".join(diagnosis.notes)
