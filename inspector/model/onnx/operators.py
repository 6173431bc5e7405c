"""Translating each ONNX operator to one layer with a TensorFlow Lite operator name.

Activations keep their ONNX shapes, and `channel_axis` gives the axis that a kernel moves last.
Weights are transposed to TensorFlow Lite's layout.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.model.onnx.nodes import OnnxNode, Operand, TranslatedLayer, UnsupportedNodeError


def _require(condition: object) -> None:
    if not condition:
        raise UnsupportedNodeError


def _compute_window_options(
    node: OnnxNode, size: Sequence[int], input_shape: Sequence[int], output_shape: Sequence[int]
) -> Any:
    """Return the stride, dilation and padding options of a sliding window of `size`."""
    _require(len(input_shape) == 4)
    strides, dilations = node.get("strides", (1, 1)), node.get("dilations", (1, 1))
    padding_before = node.get("pads", (0, 0))[:2]
    if (mode := node.get("auto_pad", "NOTSET")).startswith("SAME"):
        spans = zip(output_shape[2:], strides, size, dilations, input_shape[2:], strict=True)
        totals = [
            max((n - 1) * s + (k - 1) * d + 1 - dimension, 0) for n, s, k, d, dimension in spans
        ]
        padding_before = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
    return {
        "channel_axis": 1,
        "padding": "EXPLICIT",
        "padding_before": tuple(padding_before),
        "stride_h": strides[0],
        "stride_w": strides[1],
        "dilation_h_factor": dilations[0],
        "dilation_w_factor": dilations[1],
    }


def _get_bias(node: OnnxNode) -> list[Operand]:
    bias = node.get_operand(2)
    _require(bias is None or bias.values is not None)
    return [bias] if bias else []


def _translate_convolution(node: OnnxNode) -> TranslatedLayer:
    options = _compute_window_options(node, node[1].shape[2:], node[0].shape, node.shapes[0])
    kind, order = "CONV_2D", (0, 2, 3, 1)
    if 1 < node.get("group", 1) == node[0].shape[1]:
        kind, order = "DEPTHWISE_CONV_2D", (1, 2, 3, 0)
    operands = [node[0], node[1].transpose_axes(*order), *_get_bias(node)]
    return TranslatedLayer(kind, operands, options, has_weights=True)


def _translate_transposed_convolution(node: OnnxNode) -> TranslatedLayer:
    _require(node.get("group", 1) == 1 and not node.get("output_shape"))
    options = _compute_window_options(node, node[1].shape[2:], node.shapes[0], node[0].shape)
    operands = [
        Operand.from_values(node.shapes[0]),
        node[1].transpose_axes(1, 2, 3, 0),
        node[0],
        *_get_bias(node),
    ]
    return TranslatedLayer("TRANSPOSE_CONV", operands, options, (2,), has_weights=True)


def _translate_gemm(node: OnnxNode) -> TranslatedLayer:
    _require(node.get("alpha", 1) == node.get("beta", 1) == 1 and not node.get("transA"))
    weights = node[1].transpose_axes(*((0, 1) if node.get("transB") else (1, 0)))
    _require(all(np.prod(bias.shape) == weights.shape[0] for bias in _get_bias(node)))
    return TranslatedLayer(
        "FULLY_CONNECTED", [node[0], weights, *_get_bias(node)], has_weights=True
    )


def _translate_matmul(node: OnnxNode) -> TranslatedLayer:
    if node[1].values is not None and len(node[1].shape) == 2:
        return _translate_gemm(node)
    _require(min(len(node[0].shape), len(node[1].shape)) > 1)
    return TranslatedLayer("BATCH_MATMUL", [node[0], node[1]], data_indices=(0, 1))


def _make_pool_translator(kind: str) -> Callable[[OnnxNode], TranslatedLayer]:
    def translate(node: OnnxNode) -> TranslatedLayer:
        size = node.get("kernel_shape", node[0].shape[2:])
        options = _compute_window_options(node, size, node[0].shape, node.shapes[0])
        options |= {"filter_height": size[0], "filter_width": size[1]}
        _require(len(node.shapes) == 1)
        is_padded = any(node.get("pads", ())) or node.get("auto_pad", "").startswith("SAME")
        if not (is_padded and node.get("count_include_pad")):
            return TranslatedLayer(kind, [node[0]], options, codes="keeps")
        _require(not node.get("ceil_mode"))
        return TranslatedLayer(kind, [node[0]], options | {"counts_padding": True}, codes="inexact")

    return translate


def _make_reduction_translator(
    kind: str, codes: str = "rescales"
) -> Callable[[OnnxNode], TranslatedLayer]:
    def translate(node: OnnxNode) -> TranslatedLayer:
        axes = node.get("axes", None, 1)
        _require(axes or not node.get("noop_with_empty_axes"))
        operands = [node[0], Operand.from_values(axes or range(len(node[0].shape)))]
        return TranslatedLayer(
            kind, operands, {"keep_dims": bool(node.get("keepdims", 1))}, (0,), codes
        )

    return translate


def _translate_global_mean(node: OnnxNode) -> TranslatedLayer:
    axes = Operand.from_values(range(2, len(node[0].shape)))
    return TranslatedLayer("MEAN", [node[0], axes], {"keep_dims": True})


def _make_unary_translator(
    kind: str, codes: str = "rescales", **defaults: float
) -> Callable[[OnnxNode], TranslatedLayer]:
    return lambda node: TranslatedLayer(
        kind,
        [node[0]],
        {name: node.get(name, value) for name, value in defaults.items()},
        (0,),
        codes,
    )


def _make_binary_translator(
    kind: str, codes: str = "rescales"
) -> Callable[[OnnxNode], TranslatedLayer]:
    def translate(node: OnnxNode) -> TranslatedLayer:
        _require(len(node.operands) == 2)
        return TranslatedLayer(kind, [node[0], node[1]], {}, (0, 1), codes)

    return translate


def _translate_clip(node: OnnxNode) -> TranslatedLayer:
    low, high = np.ravel(node.get("min", -np.inf, 1))[0], np.ravel(node.get("max", np.inf, 2))[0]
    if (low, high) == (0, 6):
        return TranslatedLayer("RELU6", [node[0]], codes="keeps")
    return TranslatedLayer("CLIP", [node[0]], {"min": float(low), "max": float(high)})


def _translate_softmax(node: OnnxNode) -> TranslatedLayer:
    # Before opset 13, Softmax normalizes over `axis` and all following axes together.
    axis = node.get_axis(-1 if node.opset >= 13 else 1)
    _require(node.opset >= 13 or np.prod(node[0].shape[axis + 1 :]) == 1)
    axis_options = {} if axis == len(node[0].shape) - 1 else {"channel_axis": axis}
    return TranslatedLayer("SOFTMAX", [node[0]], {"beta": 1.0, **axis_options}, codes="inexact")


def _translate_resize(node: OnnxNode) -> TranslatedLayer:
    source, result = node[0].shape, node.shapes[0]
    _require(len(source) == 4 and not node.get("antialias") and not node.get("axes"))
    axis = 1 if source[1] == result[1] else 3
    _require((source[0], source[axis]) == (result[0], result[axis]))
    if scales := node.get("scales", None, 2 if node.opset > 10 else 1):
        _require(np.allclose(np.multiply(source, scales), result))
    grid = node.get("coordinate_transformation_mode", "half_pixel")
    grid = grid if node.opset > 10 else "asymmetric"
    if grid == "pytorch_half_pixel" and 1 not in np.delete(result, (0, axis)):
        grid = "half_pixel"
    _require(grid in ("asymmetric", "half_pixel", "align_corners"))
    operands = [node[0], Operand.from_values(np.delete(result, (0, axis)))]
    options = {"align_corners": grid == "align_corners", "half_pixel_centers": grid == "half_pixel"}
    axis_options = {"channel_axis": 1} if axis == 1 else {}
    if node.get("mode", "nearest") == "linear":
        return TranslatedLayer("RESIZE_BILINEAR", operands, options | axis_options, codes="inexact")
    rule = node.get("nearest_mode", "round_prefer_floor") if node.opset > 10 else "floor"
    is_integer_scale = not np.mod(
        result, source
    ).any()  # then no position lies halfway between two pixels
    rounds_half_up = rule == "round_prefer_ceil" or (
        rule == "round_prefer_floor" and is_integer_scale
    )
    is_at_most_doubled = (
        rule == "round_prefer_floor" and is_integer_scale and np.divide(result, source).max() <= 2
    )
    matches_tflite = (
        (rule == "floor" or is_at_most_doubled) if grid == "asymmetric" else rounds_half_up
    )
    _require(node.get("mode", "nearest") == "nearest" and matches_tflite)
    return TranslatedLayer(
        "RESIZE_NEAREST_NEIGHBOR", operands, options | axis_options, codes="keeps"
    )


def _translate_data_movement(
    kind: str, node: OnnxNode, *constants: Any, **options: Any
) -> TranslatedLayer:
    return TranslatedLayer(
        kind, [node[0], *map(Operand.from_values, constants)], options, codes="keeps"
    )


def _translate_reshape(node: OnnxNode) -> TranslatedLayer:
    return _translate_data_movement("RESHAPE", node, node.shapes[0])


def _translate_concatenation(node: OnnxNode) -> TranslatedLayer:
    parts = [node[index] for index in range(len(node.operands))]
    return TranslatedLayer("CONCATENATION", parts, {"axis": node.get_axis(0)}, range(len(parts)))


def _translate_split(node: OnnxNode) -> TranslatedLayer:
    axis = node.get_axis(0)
    sizes = [shape[axis] for shape in node.shapes]
    return _translate_data_movement("SPLIT_V", node, sizes, axis, num_splits=len(sizes))


def _translate_slice(node: OnnxNode) -> TranslatedLayer:
    shape, starts = node[0].shape, node.get("starts", None, 1)
    axes, steps = node.get("axes", range(len(starts)), 3), node.get("steps", [1] * len(starts), 4)
    spans = [(0, size, 1) for size in shape]
    for axis, *bounds in zip(axes, starts, node.get("ends", None, 2), steps, strict=True):
        start, stop, step = slice(*bounds).indices(shape[axis])
        spans[axis] = start, (stop if stop >= 0 else -shape[axis] - 1), step
    return _translate_data_movement("STRIDED_SLICE", node, *zip(*spans, strict=True))


def _translate_pad(node: OnnxNode) -> TranslatedLayer:
    pairs = np.reshape(node.get("pads", None, 1), (2, -1)).T
    _require(node.get_operand(3) is None and pairs.min() >= 0)
    if node.get("mode") == "reflect":
        return _translate_data_movement("MIRROR_PAD", node, pairs, mode="REFLECT")
    _require(node.get("mode", "constant") == "constant")
    fill = np.ravel(node.get("value", 0, 2))[0]
    if not fill:
        return _translate_data_movement("PAD", node, pairs)
    operands = [node[0], Operand.from_values(pairs), Operand.from_values(fill, np.float32)]
    return TranslatedLayer("PADV2", operands, data_indices=(0, 2), codes="inexact")


def _make_block_translator(kind: str) -> Callable[[OnnxNode], TranslatedLayer]:
    def translate(node: OnnxNode) -> TranslatedLayer:
        _require(node.get("mode", "DCR") == "DCR")
        return _translate_data_movement(
            kind, node, block_size=node.get("blocksize"), channel_axis=1
        )

    return translate


TRANSLATORS: Mapping[str, Callable[[OnnxNode], TranslatedLayer]] = {
    "Conv": _translate_convolution,
    "ConvTranspose": _translate_transposed_convolution,
    "Gemm": _translate_gemm,
    "MatMul": _translate_matmul,
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), _make_pool_translator("MAX_POOL_2D")),
    "AveragePool": _make_pool_translator("AVERAGE_POOL_2D"),
    "GlobalAveragePool": _translate_global_mean,
    "ReduceMean": _make_reduction_translator("MEAN"),
    "ReduceSum": _make_reduction_translator("SUM"),
    "ReduceMax": _make_reduction_translator("REDUCE_MAX", "keeps"),
    "ReduceMin": _make_reduction_translator("REDUCE_MIN", "keeps"),
    "Add": _make_binary_translator("ADD"),
    "Sub": _make_binary_translator("SUB"),
    "Mul": _make_binary_translator("MUL"),
    "Div": _make_binary_translator("DIV", "inexact"),
    "PRelu": _make_binary_translator("PRELU"),
    "Min": _make_binary_translator("MINIMUM", "keeps"),
    "Max": _make_binary_translator("MAXIMUM", "keeps"),
    "Relu": _make_unary_translator("RELU"),
    "Clip": _translate_clip,
    "Sigmoid": _make_unary_translator("LOGISTIC", exact=True),
    "Tanh": _make_unary_translator("TANH", exact=True),
    "Exp": _make_unary_translator("EXP"),
    "HardSwish": _make_unary_translator("HARD_SWISH", "inexact"),
    "HardSigmoid": _make_unary_translator("HARD_SIGMOID", alpha=0.2, beta=0.5),
    "LeakyRelu": _make_unary_translator("LEAKY_RELU", alpha=0.01),
    "Softmax": _translate_softmax,
    **dict.fromkeys(("Resize", "Upsample"), _translate_resize),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"), _translate_reshape),
    "Transpose": lambda n: _translate_data_movement(
        "TRANSPOSE", n, n.get("perm", range(len(n[0].shape))[::-1])
    ),
    "Concat": _translate_concatenation,
    "Split": _translate_split,
    "Slice": _translate_slice,
    "Pad": _translate_pad,
    "Gather": lambda n: TranslatedLayer(
        "GATHER", [n[0], n[1]], {"axis": n.get_axis(0)}, codes="keeps"
    ),
    "Tile": lambda n: _translate_data_movement("TILE", n, n[1].dequantize()),
    "Expand": lambda n: _translate_data_movement("BROADCAST_TO", n, n.shapes[0]),
    "SpaceToDepth": _make_block_translator("SPACE_TO_DEPTH"),
    "DepthToSpace": _make_block_translator("DEPTH_TO_SPACE"),
}
