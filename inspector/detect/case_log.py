"""Formatting of detections as the firmware's log lines."""

from inspector.detect.detections import Detections


def format_case_log(detections: Detections, name: str) -> list[str]:
    """Return the CASE, BOX and DONE lines of a YOLOv8 or YOLOv2 frame under the `m55` preset."""
    settings = detections.pipeline.postprocess
    kind = 2 if detections.anchors.score_rule == "objectness" else 8
    heading = (
        f"CASE {name} kind={kind} conf={round(settings.conf * 100)} agn={settings.agnostic:d} "
        f"thr={detections.threshold_code} above={detections.above_threshold_count} "
        f"cand={detections.candidate_count} kept={len(detections.boxes)}"
    )
    boxes = [
        "  BOX cls={} q={} x={:.0f} y={:.0f} w={:.0f} h={:.0f}".format(
            box.class_index, box.code, *box.xywh
        )
        for box in detections.boxes
    ]
    return [heading, *boxes, "DONE"]
