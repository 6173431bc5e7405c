"""Boards whose pre-processing and decoding are written here, as firmware would have them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from inspector.case.case import Case
from inspector.case.diagnosis import diagnose_case
from inspector.case.input_file import create_input_file
from inspector.compare.layers import compare_tensors
from inspector.core.frame import BoardBox, BoardBoxes, Frame, SourceImage
from inspector.demo.injection.captures import create_simulated_board
from inspector.diagnose.fits.memory import count_wrong_lines
from inspector.sim import simulate
from inspector.sim.run import kernel_of
from testkit.boards import OPTIMIZED_KERNELS, XNNPACK, LiteRtBoard, generate_classifier
from tests.cli.runner import run_cli
from tests.diagnose.test_verdicts import (
    BOARD,
    CASE,
    GRAPH,
    HEALTHY,
    INPUT,
    MODEL_ONLY_CASE,
    OUTPUT,
    PARTS,
    create_archive,
    create_frame,
    diagnose_frames,
    get_outcome,
)

SIDE = 128
WIDE = SourceImage("wide", np.ascontiguousarray(BOARD.source.pixels[96:416, :500]))


def simulate_pixels(pixels):
    return simulate(GRAPH, (np.ascontiguousarray(pixels)[None] ^ 0x80).view(np.int8))


def resize_to_input(pixels):
    return cv2.resize(pixels, (SIDE, SIDE))


def decode_reference(
    values, iou_threshold=0.45, conf=0.25, clip=True, corner=False, max_box_count=40
):
    """A plain loop over the output's `values`, read with its scale and zero point."""
    quantization, kept = GRAPH.signature.outputs[0].quantization, []
    rows = (values[0].T.astype(float) - quantization.zero_point) * quantization.scale
    for row in sorted(rows, key=lambda row: -row[4:].max()):
        start = row[:2] - (0 if corner else row[2:4] / 2)
        box = np.concatenate((start, start + row[2:4])) * SIDE
        box, kind = box.clip(0, SIDE) if clip else box, int(row[4:].argmax())
        if row[4:].max() < conf or len(kept) == max_box_count or (box[2:] <= box[:2]).any():
            continue
        if all(kind != other or compute_iou(box, held) <= iou_threshold for held, other, _ in kept):
            kept.append((box, kind, float(row[4:].max())))
    boxes = (BoardBox((*b[:2], *(b[2:] - b[:2])), kind, score=score) for b, kind, score in kept)
    return BoardBoxes(tuple(boxes), whole_pixels=False)


def compute_iou(one, other):
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return shared / ((one[2:] - one[:2]).prod() + (other[2:] - other[:2]).prod() - shared)


def create_output(*anchors):
    """Each anchor is a centre, a size and a score of class 0; the rest are background."""
    spec = GRAPH.signature.outputs[0]
    real = np.zeros(spec.shape)
    real[0, :2], real[0, 2:4] = np.random.default_rng(0).random((2, spec.shape[2])), 0.1
    real[0, :5, : len(anchors)] = np.transpose(anchors)
    return {**HEALTHY, OUTPUT: spec.quantization.quantize(real, spec.dtype)}


def from_boxes(run, boxes):
    return diagnose_frames(create_frame(run, boxes=boxes), case=MODEL_ONLY_CASE)


@pytest.mark.parametrize("kernels", [OPTIMIZED_KERNELS, XNNPACK])
def test_litert_and_opencv_are_cleared_from_the_output_alone(kernels):
    values = simulate_pixels(resize_to_input(WIDE.pixels))[INPUT]
    litert = Interpreter(model_content=GRAPH.content, experimental_op_resolver_type=kernels)
    litert.allocate_tensors()
    litert.set_tensor(GRAPH.inputs[0], values)
    litert.invoke()
    run = {OUTPUT: litert.get_tensor(GRAPH.outputs[0])}
    assert (
        get_outcome(diagnose_frames(create_frame(run, source=WIDE), case=MODEL_ONLY_CASE))
        == "healthy"
    )


def test_a_gap_is_cleared_by_a_librarys_rounding():
    run = LiteRtBoard(*PARTS).healthy_run
    assert compare_tensors(GRAPH, create_frame(run, (INPUT, OUTPUT)).tensors).verdict == "healthy"


@pytest.mark.parametrize(
    ("fit", "expected"), [(None, "healthy"), ("letterbox", "healthy"), ("stretch", ["input-fit"])]
)
def test_a_letterbox_at_the_top_left(fit, expected):
    canvas = np.full((SIDE, SIDE, 3), 114, np.uint8)
    canvas[:82] = cv2.resize(WIDE.pixels, (SIDE, 82))
    run = simulate_pixels(canvas)
    found = decode_reference(run[OUTPUT]).boxes
    boxes = [replace(box, xywh=tuple(np.multiply(box.xywh, 500 / SIDE))) for box in found]
    sent = create_frame(run, source=WIDE, boxes=BoardBoxes(tuple(boxes), "image"))
    assert boxes
    assert (
        get_outcome(
            diagnose_frames(sent, case=MODEL_ONLY_CASE.edit({"input.fit": fit} if fit else {}))
        )
        == expected
    )


def test_bytes_swapped_in_the_cameras_frame_before_resizing():
    packed = cv2.cvtColor(WIDE.pixels, cv2.COLOR_RGB2BGR565)[..., ::-1].copy()
    run = simulate_pixels(resize_to_input(cv2.cvtColor(packed, cv2.COLOR_BGR5652RGB)))
    (finding,) = diagnose_frames(
        create_frame(run, (INPUT, OUTPUT), source=WIDE), case=MODEL_ONLY_CASE
    ).findings
    assert (finding.cause, finding.proven) == ("input-rgb565-swap", True)


def test_the_cameras_padded_rows_read_as_dense_before_resizing():
    memory = np.zeros((320, 512, 3), np.uint8)
    memory[:, :500] = WIDE.pixels
    run = simulate_pixels(
        resize_to_input(memory.ravel()[: WIDE.pixels.size].reshape(WIDE.pixels.shape))
    )
    (finding,) = diagnose_frames(
        create_frame(run, (INPUT, OUTPUT), source=WIDE), case=MODEL_ONLY_CASE
    ).findings
    assert (finding.cause, finding.proven) == ("input-pitch", True)


@pytest.mark.parametrize(("order", "expected"), [(1, "healthy"), (-1, ["input-bgr"])])
def test_a_hand_written_resize_neither_hides_nor_makes_a_fault(order, expected):
    grain = np.random.default_rng(0).normal(0, 30, (320, 500, 1))
    pixels = (WIDE.pixels * 0.3 + WIDE.pixels.mean(2, keepdims=True) * 0.7 + grain).clip(0, 255)
    source_image = SourceImage("dull", pixels.astype(np.uint8))
    columns, rows = np.meshgrid(*(np.linspace(0, end, SIDE, dtype="f4") for end in (499, 319)))
    run = simulate_pixels(
        cv2.remap(source_image.pixels, columns, rows, cv2.INTER_LINEAR)[..., ::order]
    )
    assert (
        get_outcome(
            diagnose_frames(
                create_frame(run, (INPUT, OUTPUT), source=source_image), case=MODEL_ONLY_CASE
            )
        )
        == expected
    )


def test_boxes_may_reach_past_the_edge():
    run = create_output(
        (0.1, 0.5, 0.4, 0.3, 0.9), (0.9, 0.9, 0.3, 0.4, 0.8), (0.5, 0.2, 0.2, 0.2, 0.7)
    )
    diagnosis = from_boxes(run, decode_reference(run[OUTPUT], clip=False))
    assert diagnosis.headline.startswith("The board decodes its output correctly")
    wrong = decode_reference(run[OUTPUT], clip=False, corner=True)
    assert get_outcome(from_boxes(run, wrong)) == ["decode-corner"]


def test_an_unsigned_read_lets_hundreds_of_equal_scores_through():
    boxes = decode_reference(HEALTHY[OUTPUT].view(np.uint8))
    assert get_outcome(from_boxes(HEALTHY, boxes))[0] == "decode-unsigned"


def test_no_nms_is_not_passed_off_as_a_high_iou_limit():
    run = create_output((0.5, 0.5, 0.4, 0.4, 0.9), (0.565, 0.5, 0.4, 0.4, 0.8))
    diagnosis = from_boxes(run, decode_reference(run[OUTPUT], iou_threshold=1))
    assert any("no NMS at all" in text for text in (diagnosis.headline, *diagnosis.notes))


def test_a_mistake_at_the_end_of_a_long_gap():
    kernel = kernel_of(GRAPH, 13)
    run = simulate(GRAPH, HEALTHY[INPUT], overrides={13: replace(kernel, input_zero_point=0)})
    (finding,) = diagnose_frames(create_frame(run, (INPUT, "op013"))).findings
    assert (finding.cause, finding.layer) == ("zero-point-ignored", 13)


def test_a_blank_layer_is_put_down_to_erased_weights_but_not_proven_across_a_gap():
    first, last = [op.index for op in GRAPH.operators if op.kind.endswith("CONV_2D")][:2]
    kernel = kernel_of(GRAPH, last)
    erased = replace(kernel, weights=0 * kernel.weights)
    run = simulate(GRAPH, HEALTHY[INPUT], overrides={last: erased})
    (finding,) = diagnose_frames(create_frame(run, (INPUT, f"op{last:03}"))).findings
    assert first < last and (finding.cause, finding.layer) == ("weights-erased", last)


def test_stray_arrays_that_are_named_like_layers_are_no_other_model():
    strays = {f"mean of op{index:03} x": np.ones(3, np.int8) for index in range(900, 908)}
    dump = create_archive(output=HEALTHY[OUTPUT], **strays)
    assert get_outcome(diagnose_case(CASE.with_files([dump]))) == "healthy"


def test_boxes_that_cannot_be_checked_keep_the_board_from_being_healthy(corpus):
    case = Case.open([corpus / "models" / "yolo_lc_192.tflite", corpus / "images" / "person.bmp"])
    board = create_simulated_board(case, 0)
    sent = Frame(boxes=BoardBoxes((BoardBox((1, 2, 30, 40), 0, score=0.9),)))
    sent = replace(
        sent,
        tensors={entry.spec.key: entry for entry in board.get_output_tensors(board.healthy_run)},
    )
    diagnosis = diagnose_frames(sent, case=case)
    assert diagnosis.verdict == "undecided" and "anchors" in diagnosis.headline


def test_a_letterbox_on_black_around_a_bright_photo():
    source_image = SourceImage("bright", WIDE.pixels // 2 + 120)
    canvas = np.zeros((SIDE, SIDE, 3), np.uint8)
    canvas[23:105] = cv2.resize(source_image.pixels, (SIDE, 82))
    sent = create_frame(simulate_pixels(canvas), (INPUT, OUTPUT), source=source_image)
    assert get_outcome(diagnose_frames(sent, case=MODEL_ONLY_CASE)) == "healthy"


def test_a_dark_frame_of_another_scene_is_no_mistake_in_the_range():
    dark = np.random.default_rng(0).integers(0, 12, (SIDE, SIDE, 3), np.uint8)
    assert (
        get_outcome(diagnose_frames(create_frame(simulate_pixels(dark), (INPUT, OUTPUT))))
        == "undecided"
    )


def test_wrong_last_channels_are_named_across_a_gap():
    graph = create_input_file("generated.tflite", generate_classifier(3)).graph
    values = np.random.default_rng(0).integers(-128, 128, graph.signature.inputs[0].shape, np.int8)
    last = [op.index for op in graph.operators if op.kind == "CONV_2D"][-1]
    layer = simulate(graph, values)[f"op{last:03}"].copy()
    layer[..., layer.shape[-1] // 4 * 4 :] ^= 64
    model = create_input_file("generated.tflite", graph.content)
    case = Case().with_files([model, create_archive(input=values, **{f"op{last:03}": layer})])
    (finding,) = diagnose_case(case).findings
    assert last and (finding.cause, finding.layer) == ("channel-tail", last)


def test_old_lines_in_a_layer_whose_channels_are_mostly_dead():
    wrong = np.zeros((64, 32), bool)
    wrong[[3, 17, 18, 40], ::7] = True
    assert count_wrong_lines(wrong, live_fraction=5 / 32) == 4


def test_one_box_that_a_resize_filter_happens_to_give_is_no_proof_of_health(corpus, tmp_path):
    """From a board whose anchors are 12 times too large, so that its box fills the input."""
    (log := tmp_path / "device.log").write_text("  BOX cls=0 q=71 x=0 y=0 w=192 h=192\nDONE\n")
    model = corpus / "models" / "yolo_lc_192.tflite"
    result = run_cli(
        "diagnose", log, model, model.with_suffix(".toml"), corpus / "images" / "person.bmp"
    )
    assert result.status == 3 and "output tensor" in result.out
