"""Detection of raw dumps that an NPU stored channels last for a channels-first model.

Raw bytes have no shape, but adjacent values in one channel are correlated, and adjacent channels
are not.
"""

from dataclasses import replace

import numpy as np

from inspector.core.axis_order import get_channels_last_order
from inspector.core.binding import bind_tensor
from inspector.core.frame import Frame
from inspector.core.notes import Note, NoteKind
from inspector.core.tensor import Tensor
from inspector.model import Graph

_MAX_ROUGHNESS_RATIO = 0.8  # relative to the roughness in the model's order


def restore_channel_order(frame: Frame, model: Graph) -> Frame:
    """Transpose the tensors of `frame` that were stored channels last, and add a note.

    Layers are transposed all together or not at all, and each output separately, as a compiler lays
    them out. An input is transposed only along with layers, since its order may be the fault.
    """
    if not any(operator.options.get("channel_axis") == 1 for operator in model.operators):
        return frame
    output_keys = {model.tensors[index].key for index in model.outputs}
    output_keys |= {spec.key for spec in model.signature.outputs}
    planar_tensors = {key: tensor for key, tensor in frame.tensors.items() if _has_planes(tensor)}
    layers = [
        key
        for key, tensor in planar_tensors.items()
        if tensor.spec.axes == "NCHW" and key not in output_keys
    ]
    groups = [[key] for key in planar_tensors if key in output_keys]
    if not set(layers) <= {"input", "op000"}:
        groups.append(layers)
    reordered_keys = [
        key
        for group in groups
        if np.median([_compute_roughness_ratio(planar_tensors[key]) for key in group])
        < _MAX_ROUGHNESS_RATIO
        for key in group
    ]
    if not reordered_keys:
        return frame
    key_list = ", ".join(reordered_keys[:3]) + (
        f" and {len(reordered_keys) - 3} more" if reordered_keys[3:] else ""
    )
    note = (
        f"The values of {key_list} are channels last (NHWC), and were transposed to model order; "
        "check that the firmware also reads them channels last."
    )
    tensors = {
        **frame.tensors,
        **{key: _read_channels_last(planar_tensors[key]) for key in reordered_keys},
    }
    return replace(frame, tensors=tensors, notes=(*frame.notes, Note(NoteKind.ASSUMPTION, note)))


def _read_channels_last(tensor: Tensor) -> Tensor:
    order = get_channels_last_order(len(tensor.spec.shape))
    return bind_tensor(tensor.spec, tensor.values, tensor.valid, order=order)


def _has_planes(tensor: Tensor) -> bool:
    shape = tensor.spec.shape
    is_planar = tensor.spec.axes == "NCHW" or (len(shape) == 3 and shape[1] < shape[2])
    return is_planar and min(shape[1:]) > 1


def _compute_roughness_ratio(tensor: Tensor) -> float:
    """Return the roughness when read channels last, divided by that in the model's order."""
    model_order, channels_last = (
        _measure_roughness(tensor),
        _measure_roughness(_read_channels_last(tensor)),
    )
    return channels_last / model_order if channels_last > 0 and model_order > 0 else 1.0


def _measure_roughness(tensor: Tensor) -> float:
    """Return the mean absolute difference along the last axis; 0 below 32 valid pairs."""
    with np.errstate(all="ignore"):
        differences = np.abs(np.diff(tensor.values.astype(np.float32)))
        if tensor.valid is not None:
            differences = differences[tensor.valid[..., 1:] & tensor.valid[..., :-1]]
        return float(differences.mean()) if differences.size >= 32 else 0.0
