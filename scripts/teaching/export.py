"""Exporting trained weights as a float graph with YOLOv8's output, and as a .tflite file."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.model.builder import GraphBuilder
from inspector.model.graph import Graph
from inspector.model.tflite.writer import write_tflite
from scripts.teaching.layers import INPUT_SIZE, LAYERS, STRIDES, LayerDefinition, compute_anchors
from testkit.scenes.generator import CLASS_NAMES


class _FloatBuilder(GraphBuilder):
    def get_shape(self, tensor: int) -> tuple[int, ...]:
        return self.tensors[tensor].shape

    def add_indices(self, values: Sequence[Any]) -> int:
        return self.add_constant(np.array(values, np.int32))

    def add(
        self, name: str, kind: str, inputs: Sequence[int], shape: Sequence[int], **options: Any
    ) -> int:
        output = self.add_tensor(shape, np.float32, name=name)
        self.add_operator(kind, inputs, [output], **options)
        return output

    def add_elementwise(self, name: str, kind: str, *inputs: int) -> int:
        options = {} if kind == "LOGISTIC" else {"fused_activation_function": "NONE"}
        return self.add(name, kind, inputs, self.get_shape(inputs[0]), **options)

    def concatenate(self, name: str, parts: Sequence[int], axis: int) -> int:
        shape = list(self.get_shape(parts[0]))
        shape[axis] = sum(self.get_shape(part)[axis] for part in parts)
        return self.add(name, "CONCATENATION", parts, shape, axis=axis)


def build_float_graph(weights: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Graph:
    builder = _FloatBuilder()
    feature_maps = {
        "image": builder.add_tensor((1, INPUT_SIZE, INPUT_SIZE, 3), np.float32, name="image")
    }
    for layer in LAYERS:
        sources = [feature_maps[source] for source in layer.sources]
        if layer.name in weights:
            feature_maps[layer.name] = _add_convolution(
                builder, layer, sources[0], *weights[layer.name]
            )
        else:
            feature_maps[layer.name] = _add_weightless_layer(builder, layer, sources)
    distances = _add_head_branch(builder, feature_maps, "distances", "sides")
    scores = _add_head_branch(builder, feature_maps, "logits", "scores")
    output = builder.concatenate("detections", [*_add_box_decoding(builder, distances), scores], 1)
    return builder.build_graph([feature_maps["image"]], [output])


def serialize_with_class_names(graph: Graph) -> bytes:
    """Return the .tflite bytes, followed by a zip of class names as in Ultralytics' exports."""
    file = io.BytesIO(write_tflite(graph))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(
            zipfile.ZipInfo("metadata.json"), json.dumps({"names": dict(enumerate(CLASS_NAMES))})
        )
    return file.getvalue()


def _add_convolution(
    builder: _FloatBuilder,
    layer: LayerDefinition,
    source: int,
    weights: np.ndarray,
    bias: np.ndarray,
) -> int:
    _, size, _, channels = builder.get_shape(source)
    options: dict[str, Any] = {
        "padding": "SAME",
        "stride_w": layer.stride,
        "stride_h": layer.stride,
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
        "fused_activation_function": "NONE" if layer.kind == "head" else "RELU",
    }
    if layer.stride > 1:
        # SAME would pad only the bottom and the right, whereas PyTorch pads symmetrically.
        paddings = builder.add_indices([[0, 0], [1, 1], [1, 1], [0, 0]])
        shape = 1, size + 2, size + 2, channels
        source = builder.add(f"{layer.name}/pad", "PAD", [source, paddings], shape)
        options["padding"] = "VALID"
    kind = "CONV_2D"
    if layer.kind == "depthwise":
        kind, weights, options["depth_multiplier"] = "DEPTHWISE_CONV_2D", weights.swapaxes(0, 3), 1
    inputs = [
        source,
        builder.add_constant(np.ascontiguousarray(weights), name=f"{layer.name}/weights"),
        builder.add_constant(bias, name=f"{layer.name}/bias"),
    ]
    size //= layer.stride
    return builder.add(layer.name, kind, inputs, (1, size, size, len(bias)), **options)


def _add_weightless_layer(
    builder: _FloatBuilder, layer: LayerDefinition, sources: list[int]
) -> int:
    shape = _, size, _, channels = builder.get_shape(sources[0])
    match layer.kind:
        case "add":
            return builder.add_elementwise(layer.name, "ADD", *sources)
        case "concat":
            return builder.concatenate(layer.name, sources, 3)
        case "pool":
            window = {"filter_width": 3, "filter_height": 3, "stride_w": 1, "stride_h": 1}
            return builder.add(layer.name, "MAX_POOL_2D", sources, shape, padding="SAME", **window)
    inputs = [*sources, builder.add_indices([2 * size, 2 * size])]
    shape = 1, 2 * size, 2 * size, channels
    return builder.add(layer.name, "RESIZE_NEAREST_NEIGHBOR", inputs, shape, align_corners=False)


def _add_head_branch(
    builder: _FloatBuilder, feature_maps: Mapping[str, int], branch: str, name: str
) -> int:
    """Add one branch of the head over all three grids: [1, rows, anchors] after the sigmoid."""
    grids = []
    for stride in STRIDES:
        grid = feature_maps[f"{branch}{stride}"]
        _, size, _, row_count = builder.get_shape(grid)
        shape = 1, size * size, row_count
        grids.append(
            builder.add(
                f"{branch}{stride}/flat", "RESHAPE", [grid, builder.add_indices(shape)], shape
            )
        )
    joined = builder.concatenate(branch, grids, 1)
    _, anchor_count, row_count = builder.get_shape(joined)
    inputs = [joined, builder.add_indices([0, 2, 1])]
    transposed = builder.add(f"{branch}/rows", "TRANSPOSE", inputs, (1, row_count, anchor_count))
    return builder.add_elementwise(name, "LOGISTIC", transposed)


def _add_box_decoding(builder: _FloatBuilder, distances: int) -> tuple[int, int]:
    """Add centres and sizes, computed from distances to the left, top, right and bottom."""
    anchor_count = builder.get_shape(distances)[2]
    left_top, right_bottom = (
        builder.add(
            name,
            "STRIDED_SLICE",
            [
                distances,
                *map(builder.add_indices, ([0, row, 0], [1, row + 2, anchor_count], [1, 1, 1])),
            ],
            (1, 2, anchor_count),
            begin_mask=0,
        )
        for name, row in (("left_top", 0), ("right_bottom", 2))
    )
    difference = builder.add_elementwise("lean", "SUB", right_bottom, left_top)
    half = builder.add_constant(np.full((1, 1, 1), 0.5, np.float32), name="half")
    offsets = builder.add_elementwise("offsets", "MUL", difference, half)
    cells = builder.add_constant(
        np.ascontiguousarray(compute_anchors().T[None, :2]), name="anchors"
    )
    return (
        builder.add_elementwise("centres", "ADD", offsets, cells),
        builder.add_elementwise("sizes", "ADD", left_top, right_bottom),
    )
