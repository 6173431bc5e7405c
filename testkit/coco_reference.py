"""pycocotools as the reference implementation of the detection metrics."""

import contextlib
import io

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def to_coco_document(labels, class_count):
    """Convert one `BoxArray` of labels per frame to a COCO document."""
    annotations = [
        {
            "image_id": frame,
            "category_id": index,
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": int(crowd),
        }
        for frame, objects in enumerate(labels)
        for index, box, crowd in zip(
            objects.class_index.tolist(), objects.xywh.tolist(), objects.crowd, strict=True
        )
    ]
    return {
        "info": {},
        "images": [{"id": frame} for frame in range(len(labels))],
        "categories": [{"id": index} for index in range(class_count)],
        "annotations": [entry | {"id": number} for number, entry in enumerate(annotations, 1)],
    }


def to_coco_results(detections, threshold=0.0):
    return [
        {"image_id": frame, "category_id": index, "bbox": box, "score": score}
        for frame, objects in enumerate(detections)
        for index, box, score in zip(
            objects.class_index.tolist(), objects.xywh.tolist(), objects.score.tolist(), strict=True
        )
        if score >= threshold
    ]


def run_coco_evaluation(document, results):
    """Return a completed `COCOeval`: `stats[0]` is AP and `stats[1]` is AP50."""
    with contextlib.redirect_stdout(io.StringIO()):
        ground_truth = COCO()
        ground_truth.dataset = document
        ground_truth.createIndex()
        evaluation = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation
