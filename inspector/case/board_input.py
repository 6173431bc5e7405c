"""The type and layout that a compiler gave the model's input on the board."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from inspector.case.model_pairing import TensorMapping
from inspector.core.errors import InspectorError
from inspector.core.tensor import Quantization, Tensor
from inspector.model import Graph
from inspector.preprocess.image import get_image_shape, is_planar

InputType = Literal["int8", "uint8", "float32"]
ChannelPosition = Literal["first", "last"]


@dataclass(frozen=True)
class BoardInput:
    """How the compiler changed the model's input. A field that is None is unchanged.

    Its field names are part of the stored bisection state.
    """

    dtype: InputType | None = None
    channels: ChannelPosition | None = None


@dataclass(frozen=True)
class BoardInputSettings:
    """The profile's [board_input] table."""

    type: Literal["model", "int8", "uint8", "float32"] = "model"
    layout: Literal["model", "nhwc", "nchw"] = "model"

    def to_board_input(self) -> BoardInput:
        channels: dict[str, ChannelPosition] = {"nhwc": "last", "nchw": "first"}
        return BoardInput(None if self.type == "model" else self.type, channels.get(self.layout))


def create_input_mapping(model: Graph, board_input: BoardInput) -> TensorMapping:
    """Return the mapping from the input of `model` to the format that the board takes."""
    if len(model.inputs) != 1:
        raise InspectorError(
            f"{model.name} has {len(model.inputs)} inputs, and only one can be exported; save "
            "them all with `inspector simulate --out`."
        )
    source = target = model.signature.inputs[0]
    if board_input.dtype == "float32":
        target = replace(source, dtype=np.dtype(np.float32), quantization=None)
    elif board_input.dtype:
        from inspector.sim.inputs import find_quantized_input

        quantized_spec = (
            source if source.quantization else find_quantized_input(model, model.inputs[0])
        )
        if (
            quantized_spec is None
            or quantized_spec.quantization is None
            or quantized_spec.dtype.itemsize != 1
        ):
            raise InspectorError(f"{model.name} has no 8-bit input; remove board_input.type.")
        zero_point_shift = np.iinfo(board_input.dtype).min - np.iinfo(quantized_spec.dtype).min
        scale = quantized_spec.quantization.scale
        zero_point = quantized_spec.quantization.zero_point + zero_point_shift
        quantization = Quantization.per_tensor(scale, zero_point)
        target = replace(source, dtype=np.dtype(board_input.dtype), quantization=quantization)
    axis_order = list(range(len(source.shape)))
    if board_input.channels and not get_image_shape(source):
        raise InspectorError(
            f"The input of {model.name} is not an image; remove board_input.layout."
        )
    if board_input.channels == "last" and is_planar(source):
        axis_order.append(axis_order.pop(-3))
    elif board_input.channels == "first" and not is_planar(source):
        axis_order.insert(-2, axis_order.pop())
    target = replace(target, shape=tuple(source.shape[axis] for axis in axis_order), axes="")
    return TensorMapping(source, target, tuple(np.argsort(axis_order).tolist()))


def convert_to_model_input(tensor: Tensor, mapping: TensorMapping) -> Tensor:
    """Convert `tensor` to the model's type and shape, unless it already has them."""
    if mapping.source.matches_array(tensor.values):
        return tensor
    return mapping.to_source(replace(tensor, spec=mapping.deployed))
