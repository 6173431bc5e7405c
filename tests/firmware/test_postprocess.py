import statistics

import numpy as np
import pytest

from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Quantization, Tensor, TensorSpec
from inspector.detect import decode
from inspector.detect.case_log import format_case_log
from inspector.target.emulate import emulate
from testkit.firmware_measurements import (
    build_passthrough_graph,
    load_postprocess_case,
    measure_code_bytes,
    read_baseline,
)
from tests.firmware.boards import BUILDS, get_text_lines, run_firmware

CASES = (
    *("coco", "crowd", "empty_boxes", "flood", "lc", "overlap", "overlap_agnostic", "person"),
    *("person_25", "three", "unreachable", "v2_wide"),
)


def format_reference_lines(graph, values, pipeline, name):
    return format_case_log(decode([Tensor(graph.signature.outputs[0], values)], pipeline), name)


@pytest.mark.parametrize("case", CASES)
def test_every_build_and_python_print_the_reference_log(corpus, case):
    directory = corpus / "postprocess" / case
    graph, values, pipeline = load_postprocess_case(directory)
    expected = (directory / "expected.log").read_text().splitlines()
    assert format_reference_lines(graph, values, pipeline, case) == expected
    for variant in BUILDS:
        assert (
            get_text_lines(run_firmware(variant, graph, values, pipeline, case)[0]) == expected
        ), variant


def generate_case(seed):
    rng = np.random.default_rng(seed)
    class_count = int(rng.choice([1, 2, 7]))
    settings = {
        "input.size": rng.choice([97, 192, 640, 8192], 2).tolist(),
        "postprocess.preset": "m55",
        "postprocess.conf": float(rng.choice([0, 0.125, 0.345, 0.5, 0.9, 1])),
        "postprocess.iou": float(rng.choice([0, 0.1, 0.4567, 0.5, 1])),
        "postprocess.agnostic": bool(rng.integers(2)),
    }
    if seed % 2:
        # Fewer anchors than one scan, exactly one, and one more.
        shape = (1, 4 + class_count, [17, 63, 64, 65, 127, 1001][seed // 2 % 6])
        quantization = Quantization.per_tensor(rng.uniform(0.003, 0.006), -110)
        settings["head.kind"] = "yolov8"
    else:
        count = int(rng.integers(1, 5))
        shape = (1, *rng.integers(2, 12, 2).tolist(), count * (5 + class_count))
        quantization = Quantization.per_tensor([0.02, 0.18, 1.5, 1e-8][seed // 2 % 4], 9)
        anchors = rng.uniform(0.2, 4, (1, count, 2)).tolist()
        settings |= {"head.kind": "yolov2", "head.anchors": anchors}
    # Few distinct quantized values, so that scores and classes tie.
    values = rng.choice(rng.integers(-128, 128, 24, np.int8), shape)
    spec = TensorSpec("output", shape, np.dtype(np.int8), quantization)
    return build_passthrough_graph(spec), values, Pipeline().edit(settings)


@pytest.mark.parametrize("seed", range(24))
def test_every_build_matches_python_on_random_outputs(seed):
    graph, values, pipeline = generate_case(seed)
    expected = format_reference_lines(graph, values, pipeline, "frame")
    for variant in BUILDS:
        assert get_text_lines(run_firmware(variant, graph, values, pipeline)[0]) == expected, (
            variant
        )


def test_postprocessing_meets_instruction_and_size_budgets(corpus):
    ratios = [
        emulate(*load_postprocess_case(corpus / "postprocess" / row["case"])).instructions
        / int(row["instructions_helium"])
        for row in read_baseline(corpus / "postprocess")
    ]
    assert len(ratios) == 5
    assert max(ratios) <= 1
    assert statistics.geometric_mean(ratios) <= 0.5
    assert measure_code_bytes("postprocess") <= 4096


@pytest.mark.parametrize(
    ("shape", "scale", "settings"),
    [
        ((1, 756, 5), 0.005, {}),
        ((1, 5, 756), 0.9, {}),
        ((1, 5, 756), 0.005, {"head.box_origin": "corner"}),
        ((1, 6, 6, 18), 0.1, {"head.kind": "yolov2"}),
    ],
    ids=["transposed", "pixel boxes", "corner boxes", "no anchors"],
)
def test_unsupported_head_layout_is_not_decoded_by_the_firmware(shape, scale, settings):
    spec = TensorSpec("output", shape, np.dtype(np.int8), Quantization.per_tensor(scale, -128))
    pipeline = Pipeline().edit({"input.size": (192, 192), **settings})
    log, frame = run_firmware(
        "pc", build_passthrough_graph(spec), np.zeros(shape, np.int8), pipeline
    )
    assert (get_text_lines(log), frame.boxes) == ([], None)
