"""Decoding and NMS"""

from collections.abc import Iterator

import cv2
import numpy as np

from inspector.core.formatting import format_count
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Array, Quantization, Tensor, TensorSpec
from inspector.detect import decode
from scripts.bench.measure import BenchmarkRow, compare_times, measure_interleaved

SCALE, ZERO_POINT, CONF, IOU = 1 / 255, -128, 0.25, 0.45


def generate_output(
    input_size: int,
    class_count: int,
    object_count: int,
    anchors_per_object: int,
    used_class_count: int,
) -> Tensor:
    """Return a realistic YOLOv8 output, in which several anchors detect each object."""
    rng, anchor_count = (
        np.random.default_rng(input_size + object_count),
        21 * (input_size // 32) ** 2,
    )
    real = np.vstack(
        (rng.random((4, anchor_count)), rng.random((class_count, anchor_count)) * 0.05)
    )
    for anchors in rng.choice(anchor_count, (object_count, anchors_per_object), replace=False):
        box = np.hstack((rng.uniform(0.1, 0.9, 2), rng.uniform(0.05, 0.3, 2)))
        real[:4, anchors] = box[:, None] + rng.normal(0, 0.006, (4, anchors_per_object))
        real[4 + rng.integers(used_class_count), anchors] = rng.uniform(
            0.3, 0.95, anchors_per_object
        )
    quantization = Quantization.per_tensor(SCALE, ZERO_POINT)
    spec = TensorSpec("output", (1, 4 + class_count, anchor_count), np.dtype(np.int8), quantization)
    return Tensor(spec, quantization.quantize(real[None], spec.dtype))


def decode_with_inspector(tensor: Tensor, pipeline: Pipeline) -> Array:
    detections = decode([tensor], pipeline)
    return detections.corners[detections.kept_rows]


def decode_with_opencv(codes: Array, input_size: int) -> Array:
    """Decode with numpy and OpenCV, computing boxes only for anchors above the threshold."""
    real = (codes[0].astype(np.float32) - ZERO_POINT) * np.float32(SCALE)
    scores = real[4:].max(axis=0)
    passing = np.flatnonzero(scores >= CONF)
    boxes = real[:4, passing].T * input_size
    boxes[:, :2] -= boxes[:, 2:] / 2
    classes = real[4:, passing].argmax(axis=0).astype(np.int32)
    return boxes[cv2.dnn.NMSBoxesBatched(boxes, scores[passing], classes, CONF, IOU)]


def measure_figures() -> Iterator[BenchmarkRow]:
    cv2.setNumThreads(1)
    for input_size, class_count, object_count, anchors_per_object, used_class_count in (
        (640, 80, 30, 10, 8),
        (640, 80, 30, 10, 1),
        (640, 80, 500, 10, 8),
        (1280, 80, 30, 10, 8),
        (192, 1, 1, 10, 1),
    ):
        tensor = generate_output(
            input_size, class_count, object_count, anchors_per_object, used_class_count
        )
        pipeline = Pipeline().edit({"head.kind": "yolov8", "input.size": (input_size, input_size)})
        seconds, peer_seconds = measure_interleaved(
            lambda t=tensor, p=pipeline: decode_with_inspector(t, p),
            lambda t=tensor, s=input_size: decode_with_opencv(t.values, s),
            rounds=300,
        )
        classes = format_count(used_class_count, "class")
        candidates = f"{object_count * anchors_per_object:,} anchors above in {classes}"
        description = f"{list(tensor.spec.shape)}, {candidates}"
        yield compare_times(description, seconds, "numpy and cv2.dnn.NMSBoxesBatched", peer_seconds)
