"""Recognition of results that indicate a wrong reading of the outputs, and the alternatives."""

from collections.abc import Sequence

from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Tensor
from inspector.detect.decoding import decode
from inspector.detect.detections import Detections
from inspector.detect.heads import HEADS, HeadReading

_MAX_BOX_COUNT = 199
_MIN_CONFIDENT_SCORE = 0.25


def describe_implausible_result(detections: Detections) -> str:
    """Return the symptom of a wrong reading in `detections`, or "" if it has none."""
    max_score = detections.score.max(initial=0)
    if max_score > 1.02:
        anchors = detections.anchors
        # A probability of 1 may be rounded up by one quantization step.
        scales = [q.scale for tensor in anchors.outputs if (q := tensor.spec.quantization)]
        if max_score > 1.02 + 2 * max(scales, default=0) / anchors.settings.score_max:
            return f"a score is {max_score:.3g}, which is above 1"
    box_count = int((detections.score[detections.kept_rows] >= _MIN_CONFIDENT_SCORE).sum())
    if box_count > _MAX_BOX_COUNT and detections.nms in ("greedy", "soft"):
        return f"{box_count:,} boxes score {_MIN_CONFIDENT_SCORE} or more"
    return ""


def find_plausible_readings(
    outputs: Sequence[Tensor], pipeline: Pipeline
) -> tuple[HeadReading, ...]:
    """Return the single changes to `pipeline` under which `outputs` give plausible boxes."""
    candidates = [
        *map(HeadReading.from_kind, HEADS),
        HeadReading("scores as logits", {"head.sigmoids": 1}),
        HeadReading("scores in percent", {"head.score_max": 100}),
    ]
    if pipeline.labels:
        description = "one score per label, then other fields"
        candidates.append(HeadReading(description, {"head.class_count": len(pipeline.labels)}))
    readings = []
    for reading in candidates:
        try:
            detections = decode(outputs, pipeline.edit(reading.edits))
        except InspectorError:
            continue
        if len(detections.kept_rows) and not describe_implausible_result(detections):
            readings.append(reading)
    return tuple(readings)
