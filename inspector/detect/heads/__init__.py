"""The table of heads, and head inference. A bind function returns None if outputs do not fit."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from inspector.core.errors import InspectorError
from inspector.core.pipeline import Edits, Pipeline
from inspector.core.settings import AnchorUnits, HeadSettings
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import TensorSpec
from inspector.detect.head import Head, HeadRequest
from inspector.detect.heads import (
    anchored,
    blazeface,
    dfl,
    end_to_end,
    fastestdet,
    flat,
    fomo,
    ssd,
    yolox,
)

HEADS: Mapping[str, Callable[[HeadRequest], Head | None]] = {
    "yolov8": flat.bind_yolov8,
    "yolov8-dfl": dfl.bind_dfl,
    "yolo-e2e": end_to_end.bind_end_to_end,
    "yolov5": flat.bind_yolov5,
    "yolov2": anchored.bind_yolov2,
    "yolov3": anchored.bind_yolov3,
    "yolox": yolox.bind_yolox,
    "fomo": fomo.bind_fomo,
    "blazeface": blazeface.bind_blazeface,
    "ssd": ssd.bind_ssd,
    "ssd-st": ssd.bind_st_ssd,
    "yolo-pro": flat.bind_yolo_pro,
    "fastestdet": fastestdet.bind_fastestdet,
}
CLASSIFIER = "classes"
HEAT_MAPS = "heat-maps"
HEAD_KINDS = (*HEADS, CLASSIFIER, HEAT_MAPS)
_TENSOR_HINT = "can still be viewed and compared (simulate --out, compare, the Output tab)"


@dataclass(frozen=True)
class HeadReading:
    """One possible reading of the outputs, and the `edits` that select it."""

    description: str
    edits: Edits

    @classmethod
    def from_kind(cls, kind: str) -> "HeadReading":
        return cls(kind, {"head.kind": kind})

    def format_edits(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.edits.items())


class AmbiguousHeadError(InspectorError):
    """The outputs fit each of `readings`."""

    def __init__(self, outputs: Sequence[TensorSpec], readings: Sequence[HeadReading]) -> None:
        names = " or ".join(reading.description for reading in readings)
        choices = " or ".join(reading.format_edits() for reading in readings)
        super().__init__(
            f"The outputs ({_format_shapes(outputs)}) could be {names}; choose the head with "
            f"--set {choices}."
        )
        self.readings = tuple(readings)


def resolve_head_kind(outputs: Sequence[TensorSpec], pipeline: Pipeline) -> str:
    """Return `pipeline.head.kind` or, if it is unset, the only kind that fits `outputs`."""
    if pipeline.head.kind is not None:
        kind = pipeline.head.kind.lower()
        kind = re.sub(r"^yolo_?v?(?:9|11|12|26)\b", "yolov8", kind)
        if kind not in HEAD_KINDS:
            raise create_unknown_name_error("head", kind, HEAD_KINDS)
        return kind
    if len(outputs) == 1 and max(outputs[0].shape, default=1) == outputs[0].size:
        return CLASSIFIER
    matching_kinds = find_matching_kinds(outputs, pipeline)
    if len(matching_kinds) == 1:
        return matching_kinds[0]
    if matching_kinds:
        raise AmbiguousHeadError(outputs, [*map(HeadReading.from_kind, matching_kinds)])
    raise InspectorError(
        f"The outputs ({_format_shapes(outputs)}) identify no known head; choose the head "
        f"(head.kind). If the model is not a detector, its tensors {_TENSOR_HINT}."
    )


def find_matching_kinds(outputs: Sequence[TensorSpec], pipeline: Pipeline) -> list[str]:
    """Return the kinds of detection head that the shapes and ranges of `outputs` admit."""
    return [kind for kind in HEADS if try_bind_head(kind, outputs, pipeline)]


def bind_head(outputs: Sequence[TensorSpec], pipeline: Pipeline) -> Head:
    """Return the detection head for `outputs`; raise if none fits or a setting is missing."""
    kind = resolve_head_kind(outputs, pipeline)
    if kind == CLASSIFIER:
        raise InspectorError("A classifier has no boxes; choose a detector's head (head.kind).")
    if kind == HEAT_MAPS:
        raise InspectorError(
            f"This model is not a detector: its output ({_format_shapes(outputs)}) holds heat "
            f"maps, such as one per keypoint, and no boxes. Its tensors {_TENSOR_HINT}. "
            "To decode it regardless, set head.kind."
        )
    head = try_bind_head(kind, outputs, pipeline)
    if head is None:
        width, height = resolve_input_size(outputs, pipeline)
        raise InspectorError(
            f"The outputs ({_format_shapes(outputs)}) do not fit a {kind} head on a "
            f"{width}×{height} input; check the head, its anchors and the input size."
        )
    if head.missing_setting_message:
        raise InspectorError(head.missing_setting_message)
    return head


def resolve_input_size(outputs: Sequence[TensorSpec], pipeline: Pipeline) -> tuple[int, int]:
    """Return `input.size`, or else the square size that fits an output at strides 8, 16 and 32."""
    if pipeline.input.size:
        return pipeline.input.size
    for spec in outputs:
        count = max(spec.shape, default=0)
        cells = math.isqrt(count // 21)
        if len(spec.shape) == 3 and count == 21 * cells * cells:
            return 32 * cells, 32 * cells
    raise InspectorError("The network's input size is unknown; add the model, or set input.size.")


def resolve_anchor_units(outputs: Sequence[TensorSpec], pipeline: Pipeline) -> AnchorUnits | None:
    """Return `head.anchor_units`, or else the unit that the sizes of `head.anchors` imply."""
    settings, size = pipeline.head, pipeline.input.size
    if settings.anchor_units or not (settings.anchors and size):
        return settings.anchor_units
    request = HeadRequest(tuple(outputs), size, settings, len(pipeline.labels))
    return anchored.infer_anchor_units(request)


def _format_shapes(outputs: Sequence[TensorSpec]) -> str:
    return ", ".join(str(list(spec.shape)) for spec in outputs)


def try_bind_head(kind: str, outputs: Sequence[TensorSpec], pipeline: Pipeline) -> Head | None:
    size = resolve_input_size(outputs, pipeline)
    return _bind_cached(kind, tuple(outputs), size, pipeline.head, len(pipeline.labels))


@lru_cache(maxsize=256)
def _bind_cached(
    kind: str,
    outputs: tuple[TensorSpec, ...],
    size: tuple[int, int],
    settings: HeadSettings,
    label_count: int,
) -> Head | None:
    return HEADS[kind](HeadRequest(outputs, size, settings, label_count)) if outputs else None
