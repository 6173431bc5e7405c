import numpy as np

from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Quantization, Tensor, TensorSpec


def make_tensor(values, scale=None, zero_point=0, key="output"):
    values = np.ascontiguousarray(values, np.int8 if scale else np.float32)
    quantization = Quantization.per_tensor(scale, zero_point) if scale else None
    return Tensor(TensorSpec(key, values.shape, values.dtype, quantization), values)


def make_pipeline(size, labels=(), **settings):
    """Return a pipeline. Each key of `settings` is a pipeline key without its table name."""
    head = ("kind", "anchors", "box_units", "score", "priors", "box_origin", "box_axes", "sigmoids")
    edits = {f"{'head' if k in head else 'postprocess'}.{k}": v for k, v in settings.items()}
    return Pipeline(labels=labels).edit({"input.size": size, **edits})


def encode_boxes(boxes, size=(100, 100), classes=2, **settings):
    """Encode (x, y, w, h, score, class) in pixels as a float YOLOv8 output, with its pipeline."""
    values = np.zeros((1, 4 + classes, max(len(boxes), 50)), np.float32)
    for anchor, (x, y, w, h, score, class_index) in enumerate(boxes):
        values[0, :4, anchor] = x + w / 2, y + h / 2, w, h
        values[0, 4 + class_index, anchor] = score
    return [make_tensor(values)], make_pipeline(size, kind="yolov8", box_units="pixels", **settings)
