"""The `pp_settings` struct for the detection heads that the firmware decodes itself."""

import struct
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Tensor
from inspector.detect import resolve_head_kind
from inspector.detect.anchors import Anchors
from inspector.detect.decoding import get_iou_threshold
from inspector.model.graph import Graph

_SETTINGS = struct.Struct("<7ifif4i")
_MAX_ANCHOR_COUNT = 1 << 17
_MAX_CLASS_COUNT = 1 << 15


@dataclass(frozen=True)
class BoardHead:
    """The encoded `pp_settings` and YOLOv2 anchor sizes. The default disables on-board decoding."""

    settings: bytes = bytes(_SETTINGS.size)
    anchor_sizes: bytes = b""


def encode_board_head(graph: Graph, pipeline: Pipeline) -> BoardHead:
    """Encode the head settings: the `m55` preset with the pipeline's conf, iou and agnostic.

    Return the default `BoardHead` if the firmware does not support the model's head.
    """
    outputs = graph.signature.outputs
    if len(outputs) != 1 or outputs[0].dtype != np.int8:
        return BoardHead()
    (spec,) = outputs
    try:
        kind = resolve_head_kind(outputs, pipeline)
        anchors = Anchors.read([Tensor(spec, np.zeros(spec.shape, spec.dtype))], pipeline)
    except InspectorError:  # the layers can still run; decoding on the host reports this error
        return BoardHead()
    quantization = spec.quantization
    if not quantization or quantization.is_per_channel or not _is_supported_head(kind, anchors):
        return BoardHead()
    grid, anchor_sizes = anchors.head.grids[0], np.array(anchors.settings.anchors or (), "<f4")
    postprocess = pipeline.edit({"postprocess.arithmetic": "m55"}).postprocess
    settings = _SETTINGS.pack(
        8 if kind == "yolov8" else 2,
        *anchors.head.size,
        anchors.class_count,
        anchors.head.anchor_count if kind == "yolov8" else grid.per_cell,
        grid.rows,
        grid.columns,
        quantization.scale,
        quantization.zero_point,
        postprocess.conf,
        round(postprocess.conf * 100),
        *Fraction(get_iou_threshold(postprocess)).limit_denominator(10_000).as_integer_ratio(),
        postprocess.agnostic,
    )
    return BoardHead(settings, anchor_sizes.tobytes())


def _is_supported_head(kind: str, anchors: Anchors) -> bool:
    """Return whether the head is YOLOv8 or YOLOv2 in the exact layout that the firmware decodes."""
    head, settings = anchors.head, anchors.settings
    score_rule = "class" if kind == "yolov8" else "objectness"
    return (
        kind in ("yolov8", "yolov2")
        and head.groups[0].box[0].planar == (kind == "yolov8")
        and head.anchor_count <= _MAX_ANCHOR_COUNT
        and anchors.class_count <= _MAX_CLASS_COUNT
        and (anchors.score_rule, anchors.sigmoid_count) == (score_rule, head.sigmoid_count)
        and settings.anchor_units in (None, "cells")
        and (settings.box_origin, settings.box_axes, settings.score_max) == ("centre", "xy", 1)
        and anchors.units == "normalized"
    )
