"""A classifier's output as ranked classes."""

from dataclasses import dataclass

import numpy as np

from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Tensor


@dataclass(frozen=True)
class ClassScore:
    class_index: int
    label: str
    score: float
    code: int | None


def rank_classes(output: Tensor, pipeline: Pipeline) -> tuple[ClassScore, ...]:
    """Return the captured classes by descending score. A tie goes to the lower class index."""
    scores, raw = output.dequantize().ravel() / pipeline.head.score_max, output.values.ravel()
    order = np.argsort(-scores, kind="stable")
    if output.valid is not None:
        order = order[output.valid.ravel()[order]]
    is_quantized = output.spec.quantization is not None
    return tuple(
        ClassScore(
            i, pipeline.get_label(i), float(scores[i]), int(raw[i]) if is_quantized else None
        )
        for i in order.tolist()
    )
