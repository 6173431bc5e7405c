"""Injecting faults into output quantization, decoding, NMS and box mapping."""

from dataclasses import replace

import numpy as np

from inspector.compare.boxes import Decoding, is_replayed_exactly
from inspector.core.errors import InspectorError
from inspector.core.pipeline import PRESET_KEY
from inspector.core.tensor import Quantization
from inspector.core.verdict import Verdict
from inspector.demo.injection.board import InjectionOptions, InjectionResult, SimulatedBoard
from inspector.detect.matching import to_board_boxes
from inspector.diagnose.box_search import Agreement, BoxSearch
from inspector.diagnose.catalogue import boxes as catalogue
from inspector.diagnose.result import Cause, Stage
from inspector.preprocess.transform import compute_resize_transform

_ZERO_POINT_ERRORS = (16, 32, -16, 8)
_SELECTION_KEYS = ("postprocess.conf", "postprocess.iou", PRESET_KEY)


def inject_box_fault(
    cause: Cause, board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    reference, edits = board.decoding, {}
    if cause.stage is Stage.MAPPING and reference.image_size:
        sizes, edits = (reference.image_size, reference.anchors.head.size), dict(board.fit_edits)
        transform = compute_resize_transform(*sizes, reference.pipeline.input.fit)
        reference = reference.with_transform(transform)
    for fault in options.shuffle(f for f in _list_faults(reference) if f.cause is cause):
        try:
            faulty = fault.change(reference)
            boxes = to_board_boxes(faulty.boxes, whole_pixels=True)
        except InspectorError:
            continue
        # Boxes that stay in the input's pixels are correct too.
        is_correct = any(is_replayed_exactly(entry, boxes) for entry in (reference, board.decoding))
        if not 0 < len(boxes.boxes) <= 300 or is_correct:
            continue
        explanation = BoxSearch([reference], boxes).explain_selection()
        if cause.stage is Stage.NMS:
            is_visible = cause is catalogue.NMS_MISSING or len(boxes.boxes) < len(reference.boxes)
        else:
            is_visible = explanation.agreement is Agreement.UNPAIRED or bool(explanation.faults)
        if is_visible:
            if explanation.verdict is not Verdict.FAULTY:  # another threshold gives these boxes too
                edits |= {key: reference.pipeline.get(key) for key in _SELECTION_KEYS}
            return InjectionResult((board.get_outputs(board.healthy_run),), faulty, edits=edits)
    return None


def _list_faults(reference: Decoding) -> list[catalogue.BoxHypothesis]:
    faults = [*catalogue.iter_decode_faults(reference), *catalogue.iter_selection_faults(reference)]
    for group in catalogue.list_quantizations(reference):
        zero_point = next(iter(group.values())).zero_point
        values = (zero_point + error for error in _ZERO_POINT_ERRORS)
        faults += (catalogue.create_zero_point_fault(group, value) for value in values)
    return faults


def inject_shared_scale(board: SimulatedBoard, options: InjectionOptions) -> InjectionResult | None:
    anchors = board.decoding.anchors
    if len(anchors.outputs) > 1 or anchors.head.units or anchors.units == "pixels":
        return None
    (tensor,), box = anchors.outputs, anchors.head.groups[0].box[0]
    box_indices = box.extract(np.arange(tensor.spec.size))
    real = tensor.dequantize().ravel()
    real[box_indices] *= np.resize(anchors.head.size, box.count)
    quantization = Quantization.per_tensor(float(real.max()) / 255, -128)
    spec = replace(tensor.spec, dtype=np.dtype(np.int8), quantization=quantization)
    values = quantization.quantize(real, spec.dtype).reshape(spec.shape)
    return InjectionResult(
        ({spec.key: values},), outputs=(spec,), edits={"head.box_units": "pixels"}
    )


def inject_score_cap(board: SimulatedBoard, options: InjectionOptions) -> InjectionResult | None:
    anchors = board.decoding.anchors
    score_outputs = {c.output for p in anchors.head.groups for c in (p.objectness, p.classes) if c}
    max_score = 0 if anchors.sigmoid_count else anchors.settings.score_max / 2
    specs, tensors = [], {}
    for output_index, tensor in enumerate(anchors.outputs):
        quantization, spec = tensor.spec.quantization, tensor.spec
        if quantization is None:
            return None
        if output_index in score_outputs:
            zero_point = np.iinfo(spec.dtype).max - int(max_score / quantization.scale)
            quantization = Quantization.per_tensor(quantization.scale, zero_point)
        specs.append(replace(spec, quantization=quantization))
        tensors[spec.key] = quantization.quantize(tensor.dequantize(), spec.dtype)
    return InjectionResult((tensors,), outputs=tuple(specs))
