"""Causes between the output tensor and the boxes on the image, and the benign variants."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from inspector.compare.boxes import Decoding
from inspector.core.pipeline import PRESET_KEY, Edits
from inspector.core.presets import PRESETS
from inspector.core.settings import Fit
from inspector.core.tensor import Quantization, Tensor
from inspector.diagnose.result import Cause, Stage
from inspector.diagnose.search import Hypothesis
from inspector.preprocess.transform import compute_resize_transform

BoxChange = Callable[[Decoding], Decoding]
BoxHypothesis = Hypothesis[BoxChange]

FAULT_COST_BITS = 6.0
USUAL_THRESHOLDS = tuple(percent / 100 for percent in range(5, 85, 5))
_OLD_SSCMA_EDITS = {"postprocess.overlap": "centre-as-corner"}
_CANDIDATE_CAPS = (64, 32, 16, 100, 128, 50, 30, 25, 20, 10, 8, 200, 256, 300)

# fmt: off
CORNER = Cause("decode-corner", Stage.DECODE, "Centre taken for a corner",
    "The model gives a box's centre: x0 = cx − w / 2, y0 = cy − h / 2.")
XY_SWAP = Cause("decode-xy-swap", Stage.DECODE, "x and y exchanged",
    "Read the box's fields in the model's order: x first for YOLO, y first for SSD.")
TRANSPOSED = Cause("decode-transposed", Stage.DECODE, "Output read transposed",
    "Index the output by its shape: in [4+nc, N], field f of anchor a is at f × N + a.")
UNSIGNED = Cause("decode-unsigned", Stage.DECODE, "int8 read as uint8",
    "Read the output through a pointer of its own type; plain char is unsigned on Arm.")
SIGMOID = Cause("decode-sigmoid", Stage.DECODE, "Sigmoid missing or twice",
    "Apply a sigmoid exactly once: only if the model's output holds logits.")
ANCHORS = Cause("decode-anchors", Stage.DECODE, "Anchors in the wrong unit",
    "Use the anchors from training, in the head's unit: cells for YOLOv2, pixels for YOLOv3.")
OUTPUT_ORDER = Cause("output-order", Stage.OUTPUT, "Outputs taken for one another",
    "Pick each output by its shape or name, with its own scale and zero point; converters "
    "reorder them.")
ZERO_POINT = Cause("decode-zero-point", Stage.DECODE, "Wrong output zero point",
    "Read the zero point from the output tensor at run time instead of typing it in.")
SCALE = Cause("decode-scale", Stage.DECODE, "Wrong output scale",
    "Read the scale from the output tensor at run time instead of typing it in.")
MAPPING = Cause("mapping", Stage.MAPPING, "Boxes mapped back wrongly",
    "Undo the fit that made the input: subtract its padding, scale, then add the crop's offset.")
NMS_MISSING = Cause("nms-missing", Stage.NMS, "No NMS",
    "Sort the candidates by score, and drop each that overlaps a kept one by more than the IoU "
    "threshold.")
NMS_AGNOSTIC = Cause("nms-agnostic", Stage.NMS, "NMS across classes",
    "Let a box suppress only boxes of its own class.")
CANDIDATE_CAP = Cause("candidate-cap", Stage.NMS, "Candidate list too short",
    "Enlarge the candidate list or raise the threshold, and keep the best rather than the first.",
    is_secondary=True)
TRANSFORM = Cause("decode-transform", Stage.DECODE, "Wrong coordinates or scores",
    "Check the lines that compute these fields: the width or height that scales each, the "
    "conversion from centre to corner, and the padding offset.")
CLASS = Cause("decode-class", Stage.DECODE, "Wrong class index",
    "Check the first index of the loop over the class scores, and whether the label table has a "
    "background entry.")
UNEXPLAINED = Cause("decode-unexplained", Stage.DECODE, "Boxes do not follow from the output",
    "Compare the firmware's formula for one anchor with `inspector decode`, and check that the "
    "boxes are decoded from this frame's output buffer.")
NMS_THRESHOLD = Cause("nms-threshold", Stage.NMS, "Other thresholds than stated",
    "Correct the thresholds in the firmware, or in the profile if the firmware's are intended.")
NMS_UNEXPLAINED = Cause("nms-unexplained", Stage.NMS, "Wrong boxes kept",
    "Check that the loop reads every anchor, that candidates are sorted by descending score, and "
    "the IoU formula.")
# fmt: on


def _create_fault(
    cause: Cause, text: str, change: BoxChange | Edits, extra_bits: float = 0
) -> BoxHypothesis:
    function = change if callable(change) else partial(Decoding.edit, edits=change)
    return Hypothesis(text, function, cause, cost_bits=FAULT_COST_BITS + extra_bits)


def _create_variant(group: str, text: str, cost_bits: float, edits: Edits) -> BoxHypothesis:
    return Hypothesis(text, partial(Decoding.edit, edits=edits), None, group, cost_bits, edits)


def iter_benign_variants(reference: Decoding) -> Iterator[BoxHypothesis]:
    """Yield the settings that the profile leaves open. Greedy NMS's thresholds are fitted."""
    pipeline, group = reference.pipeline, reference.anchors.head.groups[0]
    settings = pipeline.postprocess
    for name in PRESETS if pipeline.get_origin(PRESET_KEY) == "default" else ():
        is_agnostic = PRESETS[name].get("postprocess.agnostic", settings.agnostic)
        if reference.is_stated("postprocess.agnostic") and is_agnostic != settings.agnostic:
            continue  # its overlap convention alone could hide a fault in the NMS
        if not PRESETS[name].get("postprocess.max_candidates"):
            change = partial(
                Decoding.edit, edits={PRESET_KEY: name, "input.fit": pipeline.input.fit}
            )
            yield Hypothesis(f"the {name} preset", change, None, "preset", 4.5, {PRESET_KEY: name})
    if settings.preset == "sscma" and not reference.is_stated("postprocess.overlap"):
        yield _create_variant("overlap", "older SSCMA firmware", 2, _OLD_SSCMA_EDITS)
    elif pipeline.get_origin(PRESET_KEY) == "default" and not any(
        map(reference.is_stated, ("postprocess.overlap", "postprocess.agnostic"))
    ):
        edits = {PRESET_KEY: "sscma", **_OLD_SSCMA_EDITS}
        yield _create_variant("preset", "older SSCMA firmware", 5, edits)
    if group.objectness and group.classes and not reference.is_stated("head.score"):
        formulas = {"objectness": "objectness", "product": "objectness × class", "class": "class"}
        for name, text in formulas.items():
            if name != reference.anchors.score_rule:
                yield _create_variant("score", f"score = {text}", 2.5, {"head.score": name})
    if settings.agnostic and not reference.is_stated("postprocess.agnostic"):
        yield _create_variant("agnostic", "NMS for each class", 3, {"postprocess.agnostic": False})
    if settings.max_candidates:
        yield _create_variant(
            "cap", "a longer candidate list", 3, {"postprocess.max_candidates": 0}
        )
    if reference.nms == "merge":
        yield _create_variant("nms", "cells that are not merged", 2, {"postprocess.nms": "none"})
    if reference.nms in ("merge", "soft") and not reference.is_stated("postprocess.conf"):
        for conf in USUAL_THRESHOLDS:
            yield _create_variant("conf", f"a threshold of {conf}", 2, {"postprocess.conf": conf})


def _replace_outputs(changes: Mapping[int, Callable[[Tensor], Tensor]]) -> BoxChange:
    def apply_changes(decoding: Decoding) -> Decoding:
        outputs = (changes[i](t) if i in changes else t for i, t in enumerate(decoding.outputs))
        return replace(decoding, outputs=tuple(outputs))

    return apply_changes


def _replace_quantization(changes: Mapping[int, Quantization]) -> BoxChange:
    def requantize_tensor(quantization: Quantization, tensor: Tensor) -> Tensor:
        return replace(tensor, spec=replace(tensor.spec, quantization=quantization))

    return _replace_outputs({i: partial(requantize_tensor, q) for i, q in changes.items()})


def _list_output_groups(reference: Decoding) -> list[list[int]]:
    """Return the outputs that one fault may affect: all of them or, of up to three, any one."""
    indices = list(range(len(reference.outputs)))
    return [indices, *([index] for index in indices if 1 < len(indices) <= 3)]


def list_quantizations(reference: Decoding) -> list[dict[int, Quantization]]:
    """Return the per-tensor quantization, by output index, of each group of outputs."""
    known = {i: t.spec.quantization for i, t in enumerate(reference.outputs)}
    usable = {i: q for i, q in known.items() if q and not q.is_per_channel}
    groups = _list_output_groups(reference)
    return [{i: usable[i] for i in group} for group in groups if usable.keys() >= set(group)]


def create_zero_point_fault(group: Mapping[int, Quantization], value: int) -> BoxHypothesis:
    expected = next(iter(group.values())).zero_point
    text = f"the firmware decodes with a zero point of {value}, not the model's {expected}"
    changes = {i: replace(q, zero_points=(value,)) for i, q in group.items()}
    return _create_fault(ZERO_POINT, text, _replace_quantization(changes))


def create_scale_fault(group: Mapping[int, Quantization], ratio: float) -> BoxHypothesis:
    scale = next(iter(group.values())).scale
    text = f"the firmware decodes with a scale of about {scale * ratio:.3g}"
    text += f", not the model's {scale:.6g}"
    changes = {i: Quantization.per_tensor(q.scale * ratio, q.zero_point) for i, q in group.items()}
    return _create_fault(SCALE, text, _replace_quantization(changes))


def _transpose_tensor(is_reversed: bool, tensor: Tensor) -> Tensor:
    shape = [size for size in tensor.values.shape if size != 1]
    if len(shape) < 2:
        return tensor
    table = tensor.values.reshape((-1, shape[-1]) if is_reversed else (shape[-1], -1))
    return replace(tensor, values=table.T.reshape(tensor.values.shape))


def _reinterpret_tensor(dtype: np.dtype[np.generic], tensor: Tensor) -> Tensor:
    return Tensor(replace(tensor.spec, dtype=dtype), tensor.values.view(dtype), tensor.valid)


def _swap_outputs(first: int, second: int, decoding: Decoding) -> Decoding:
    outputs = list(decoding.outputs)
    for target, source in ((first, second), (second, first)):
        outputs[target] = replace(decoding.outputs[source], spec=decoding.outputs[target].spec)
    return replace(decoding, outputs=tuple(outputs))


def _iter_tensor_faults(reference: Decoding) -> Iterator[BoxHypothesis]:
    outputs = reference.outputs
    text = "the firmware reads the output with its axes exchanged, as [N, 4+nc] for [4+nc, N]"
    for is_reversed, group in itertools.product((False, True), _list_output_groups(reference)):
        changes = dict.fromkeys(group, partial(_transpose_tensor, is_reversed))
        yield _create_fault(TRANSPOSED, text, _replace_outputs(changes))
    if {tensor.spec.dtype.itemsize for tensor in outputs} == {1}:
        dtype = np.dtype(np.uint8 if outputs[0].spec.dtype == np.int8 else np.int8)
        changes = dict.fromkeys(range(len(outputs)), partial(_reinterpret_tensor, dtype))
        text = f"the firmware reads the {outputs[0].spec.dtype} output as {dtype}"
        yield _create_fault(UNSIGNED, text, _replace_outputs(changes))
    for (i, one), (j, other) in itertools.combinations(enumerate(t.spec for t in outputs), 2):
        first, second = one.quantization, other.quantization
        if first and second and first != second:
            text = f"the firmware exchanges the scales and zero points of outputs {i} and {j}"
            yield _create_fault(OUTPUT_ORDER, text, _replace_quantization({i: second, j: first}))
            for source, target, used in ((i, j, first), (j, i, second)):
                text = f"the firmware decodes output {target} with the scale of output {source}"
                yield _create_fault(OUTPUT_ORDER, text, _replace_quantization({target: used}))
        if (one.shape, one.dtype) == (other.shape, other.dtype):
            text = f"the firmware takes outputs {i} and {j} for one another"
            yield _create_fault(OUTPUT_ORDER, text, partial(_swap_outputs, i, j))
    for quantizations in list_quantizations(reference):
        first = next(iter(quantizations.values()))
        faults = [
            create_zero_point_fault(quantizations, value)
            for value in dict.fromkeys((0, -first.zero_point, -128, 128))
            if value != first.zero_point
        ]
        ratios = 1 / 255 / first.scale, 1 / 256 / first.scale, 0.75, 1.25, 0.5, 2, 1 / first.scale
        faults += (create_scale_fault(quantizations, r) for r in ratios if abs(r - 1) > 0.02)
        yield from (replace(fault, cost_bits=FAULT_COST_BITS + 1) for fault in faults)


def _iter_head_faults(reference: Decoding) -> Iterator[BoxHypothesis]:
    head, settings = reference.anchors.head, reference.pipeline.head
    origin = "corner" if settings.box_origin == "centre" else "centre"
    text = f"the firmware takes each box's {settings.box_origin} for its {origin}"
    yield _create_fault(CORNER, text, {"head.box_origin": origin})
    text = "the firmware exchanges x and y in each box"
    yield _create_fault(XY_SWAP, text, {"head.box_axes": settings.box_axes[::-1]})
    if not (anchors := settings.anchors):
        return
    cells, side = head.grids[0].columns, head.size[0]
    for factor in dict.fromkeys((cells, side / cells, side, 13, 32, 416 / side, 2)):
        for ratio, word in ((factor, "large"), (1 / factor, "small")):
            scaled = [(np.array(group) * ratio).tolist() for group in anchors]
            text = f"the firmware's anchors are {factor:.3g}× too {word}"
            yield _create_fault(ANCHORS, text, {"head.anchors": scaled})
    if len(anchors) > 1:
        text = "the firmware gives each grid the anchors of another"
        yield _create_fault(ANCHORS, text, {"head.anchors": anchors[::-1]})
        for power, word in ((1, "pixels as cells"), (-1, "cells as pixels")):
            pairs = zip(anchors, head.grids, strict=False)
            scaled = [(np.array(a) * (side / grid.columns) ** power).tolist() for a, grid in pairs]
            text = f"the firmware takes anchors in {word}"
            yield _create_fault(ANCHORS, text, {"head.anchors": scaled})


def _iter_mapping_faults(reference: Decoding, space: str | None) -> Iterator[BoxHypothesis]:
    if reference.image_size is None:
        return
    size, fit = reference.anchors.head.size, reference.pipeline.input.fit
    create_transform = partial(compute_resize_transform, reference.image_size, size)
    correct = create_transform(fit)
    source, target = correct.source[2:], correct.target[2:]
    transforms = {
        f"as for a {other}, but the input was a {fit}": create_transform(other)
        for other in get_args(Fit)
    }
    transforms[f"without the offset of the {fit}"] = replace(
        correct, source=(0, 0, *source), target=(0, 0, *target)
    )
    transforms["with width and height exchanged"] = replace(correct, source=(0, 0, *source[::-1]))
    if space == "image":  # otherwise input pixels are a valid space
        transforms["without scaling them"] = replace(
            correct, source=(0, 0, *size), target=(0, 0, *size)
        )
    for text, transform in transforms.items():
        if transform != correct:
            change = partial(Decoding.with_transform, transform=transform)
            yield _create_fault(MAPPING, f"the firmware maps its boxes to the image {text}", change)


def iter_decode_faults(reference: Decoding, space: str | None = "image") -> Iterator[BoxHypothesis]:
    """Yield the faults that change an anchor's coordinates or score. `space` is the log's."""
    yield from _iter_head_faults(reference)
    yield from _iter_tensor_faults(reference)
    yield from _iter_mapping_faults(reference, space)


def iter_selection_faults(reference: Decoding) -> Iterator[BoxHypothesis]:
    """Yield the faults that change which anchors are kept."""
    if reference.anchors.head.nms != "merge":
        text = "duplicates survive, because the firmware runs no NMS"
        yield _create_fault(NMS_MISSING, text, {"postprocess.nms": "none"})
    if not reference.pipeline.postprocess.agnostic:
        text = "the firmware's NMS works across classes"
        if not reference.is_stated("postprocess.agnostic"):
            text += " (a fault if objects of different classes may overlap)"
        yield _create_fault(NMS_AGNOSTIC, text, {"postprocess.agnostic": True})
    caps = [cap for cap in _CANDIDATE_CAPS if cap < reference.detections.above_threshold_count]
    for cap in caps:
        text = f"the firmware keeps only {cap} candidates"
        yield _create_fault(CANDIDATE_CAP, text, {"postprocess.max_candidates": cap}, 0.7)
    for cap in caps:
        text = f"the firmware stops after its first {cap} candidates"
        yield _create_fault(CANDIDATE_CAP, text, partial(replace, scan_limit=cap), 0.7)
    # In a log of quantized scores, a wrong sigmoid only moves the threshold.
    count = reference.anchors.sigmoid_count
    for other_count, text in (
        (count - 1, "the firmware omits the sigmoid of its scores"),
        (count + 1, "the firmware applies a sigmoid to scores that already had one"),
    ):
        if 0 <= other_count <= 2:
            yield _create_fault(SIGMOID, text, {"head.sigmoids": other_count}, 1.4)


REPLAYABLE_CAUSES = (
    *(CORNER, XY_SWAP, TRANSPOSED, UNSIGNED, SIGMOID, ANCHORS, OUTPUT_ORDER, ZERO_POINT, SCALE),
    *(MAPPING, NMS_MISSING, NMS_AGNOSTIC, CANDIDATE_CAP),
)
