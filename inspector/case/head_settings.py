"""Inferring head settings from the metadata and the last operators of a model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from inspector.detect.heads import HEAT_MAPS
from inspector.model import Graph
from inspector.model.graph import Operator

_LAYOUT_OPERATORS = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "TRANSPOSE")


@dataclass(frozen=True)
class _FieldBlock:
    """One input of an output's last concatenation: `width` fields computed by `operator_kind`."""

    width: int
    operator_kind: str
    tensor_index: int


def infer_head_settings(graph: Graph) -> dict[str, object]:
    """Return the settings that the model decides and the output shapes do not."""
    if graph.ssd_postprocess:
        return _read_ssd_operator(graph, graph.ssd_postprocess)
    specs = graph.signature.outputs
    indices = [graph.index_by_key[spec.key] for spec in specs if spec.key in graph.index_by_key]
    ranks = sorted(len(graph.tensors[index].shape) for index in indices)
    if ranks == [4]:
        return _infer_grid_kind(graph, indices[0])
    if ranks == [4, 4, 4]:
        return _infer_st_yolox(graph, indices)
    if ranks in ([3], [3, 4]):
        matrix_index = min(indices, key=lambda index: len(graph.tensors[index].shape))
        return _read_task_settings(graph) | _infer_extra_fields(graph, matrix_index)
    return {}


def _read_task_settings(graph: Graph) -> dict[str, object]:
    settings: dict[str, object] = {}
    if graph.labels and graph.task.name in ("pose", "segment", "obb"):
        settings["head.class_count"] = len(graph.labels)
    if graph.task.name == "pose" and graph.task.keypoint_shape:
        settings["head.keypoint_shape"] = graph.task.keypoint_shape
    return settings


def _iter_producers(graph: Graph, index: int) -> Iterator[Operator]:
    """Yield the producers of tensor `index`, up to the first that is not a layout operator."""
    for _ in graph.operators:  # bounds the walk in a corrupt, cyclic graph
        operator = graph.producers.get(index)
        if operator is None or not operator.inputs:
            return
        yield operator
        if operator.kind not in _LAYOUT_OPERATORS:
            return
        index = operator.inputs[0]


def _get_operator_kind(graph: Graph, index: int) -> str:
    return next((op.kind for op in reversed([*_iter_producers(graph, index)])), "")


def _split_concatenation(graph: Graph, index: int) -> list[_FieldBlock]:
    """Return the inputs of the concatenation that computes tensor `index`, or []."""
    operators = [*_iter_producers(graph, index)]
    if not operators or operators[-1].kind != "CONCATENATION":
        return []
    operator = operators[-1]
    axis, shapes = (
        operator.options.get("axis", 0),
        [graph.tensors[i].shape for i in operator.inputs],
    )
    if not all(-len(shape) <= axis < len(shape) for shape in shapes):
        return []
    return [
        _FieldBlock(shape[axis], _get_operator_kind(graph, i), i)
        for shape, i in zip(shapes, operator.inputs, strict=True)
    ]


def _infer_grid_kind(graph: Graph, index: int) -> dict[str, object]:
    blocks = _split_concatenation(graph, index)
    if [block.width for block in blocks[:2]] == [1, 4] and len(blocks) == 3:
        is_fastestdet = blocks[0].operator_kind == "LOGISTIC"
        return {"head.kind": "fastestdet"} if is_fastestdet else {}
    # FOMO ends in a softmax over its classes; independent sigmoids are heat maps.
    is_grid = sum(size > 1 for size in graph.tensors[index].shape) >= 2
    ends_in_sigmoid = _get_operator_kind(graph, index) == "LOGISTIC"
    return {"head.kind": HEAT_MAPS} if is_grid and ends_in_sigmoid else {}


def _infer_st_yolox(graph: Graph, indices: list[int]) -> dict[str, object]:
    """Recognize three grids of separate box, objectness and class convolutions."""
    layouts = {
        tuple((block.width, block.operator_kind) for block in _split_concatenation(graph, index))
        for index in indices
    }
    match list(layouts):
        case [((box_width, "CONV_2D"), (anchor_count, "CONV_2D"), (class_width, "CONV_2D"))] if (
            0 < box_width == 4 * anchor_count and class_width >= anchor_count
        ):
            return {"head.kind": "yolov2", "head.class_count": class_width // anchor_count}
    return {}


def _infer_extra_fields(graph: Graph, index: int) -> dict[str, object]:
    """Recognize Ultralytics' order: four box fields, sigmoid scores, then one more block."""
    blocks = _split_concatenation(graph, index)
    if len(blocks) < 3:
        return {}
    *boxes, scores, extras = blocks
    if sum(block.width for block in boxes) != 4 or scores.operator_kind != "LOGISTIC":
        return {}
    if extras.operator_kind == "LOGISTIC" or not scores.width:  # objectness, then classes
        return {}
    settings: dict[str, object] = {"head.class_count": scores.width}
    parts = _split_concatenation(graph, extras.tensor_index)
    if [part.width for part in parts] == [2, 1] and 0 < extras.width // 3 <= 8192:
        settings["head.keypoint_shape"] = extras.width // 3, 3
    return settings


def _read_ssd_operator(graph: Graph, operator: Operator) -> dict[str, object]:
    """Return the priors, scales, thresholds and limits of TFLite_Detection_PostProcess."""
    from flatbuffers import flexbuffers

    index = operator.inputs[2]
    if producer := graph.producers.get(index):  # a DEQUANTIZE of the stored priors
        index = producer.inputs[0]
    priors, quantization = graph.constants.get(index), graph.tensors[index].quantization
    settings: dict[str, object] = {"head.kind": "ssd"}
    if priors is not None and priors.shape[-1:] == (4,):
        real = quantization.dequantize(priors) if quantization else priors
        settings["head.priors"] = real.reshape(-1, 4).tolist()
    # For a missing option the default applies, and its origin shows as "default".
    with suppress(KeyError, IndexError, TypeError, ValueError):
        options = flexbuffers.Loads(operator.options["custom"])
        settings["head.prior_scales"] = [options[f"{axis}_scale"] for axis in "yxhw"]
        settings["head.class_count"] = options["num_classes"]
        settings["postprocess.conf"] = min(max(options["nms_score_threshold"], 0), 1)
        settings["postprocess.iou"] = options["nms_iou_threshold"]
        settings["postprocess.max_boxes"] = options["max_detections"]
        settings["postprocess.agnostic"] = not options.get("use_regular_nms")
        if options.get("use_regular_nms"):
            settings["postprocess.max_per_class"] = options.get("detections_per_class", 100)
    return settings
