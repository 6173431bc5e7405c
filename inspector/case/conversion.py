"""Selecting one frame of a capture, and saving it as an array, raw bytes or an image."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.files import open_atomic, write_bytes
from inspector.core.formatting import format_count
from inspector.core.frame import Frame
from inspector.core.tensor import Array, TensorSpec


def select_frame(inputs: CaseInputs, frame_number: int | None) -> Frame:
    return inputs.get_frame(select_frame_index(inputs, frame_number))


def select_frame_index(inputs: CaseInputs, frame_number: int | None) -> int:
    """Return the index of the 1-based `frame_number`, which may be None for a single frame."""
    frame_count = inputs.frame_count
    if not frame_count:
        raise InspectorError("There is no frame; give a capture.")
    if frame_number and frame_number > frame_count:
        raise InspectorError(
            f"There is no frame {frame_number}; choose one from 1 to {frame_count} with --frame."
        )
    if frame_number is None and frame_count > 1:
        raise InspectorError(
            f"The capture holds {format_count(frame_count, 'frame')}; choose one with --frame."
        )
    return (frame_number or 1) - 1


def save_layers(layers: Mapping[str, Array], path: Path) -> None:
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, **layers)


def save_frame(frame: Frame, path: Path) -> list[TensorSpec]:
    """Write `frame` in the format that the suffix of `path` names; return the written specs."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", ".png", ".bin", ".raw", ".dat", ""):
        raise InspectorError(f"A {suffix} file cannot be written; choose .npy, .npz, .bin or .png.")
    if suffix == ".png":
        _save_image(frame, path)
        return []
    tensors = list(frame.tensors.values())
    if not tensors:
        raise InspectorError(next(iter(frame.losses), f"{frame.name} holds no tensor to save."))
    for tensor in tensors:
        if tensor.valid is not None:
            raise InspectorError(
                f"{frame.name} holds only {tensor.valid.sum():,} of the {tensor.spec.size:,} "
                f"values of {tensor.spec.key}, and an array cannot mark the missing ones; capture "
                "the complete tensor."
            )
    if suffix == ".npz":
        save_layers({key: tensor.values for key, tensor in frame.tensors.items()}, path)
        return [tensor.spec for tensor in tensors]
    # A float output comes with its quantized source tensor, which is the one to save.
    tensors = [tensor for tensor in tensors if tensor.spec.dtype.kind != "f"] or tensors
    if len(tensors) > 1:
        raise InspectorError(
            f"{frame.name} holds {len(tensors)} tensors and a {suffix} file takes one; "
            "write a .npz, or choose one with --tensor."
        )
    if suffix == ".npy":
        with open_atomic(path) as file:
            np.save(file, tensors[0].values)
    else:
        write_bytes(path, tensors[0].to_bytes())
    return [tensors[0].spec]


def _save_image(frame: Frame, path: Path) -> None:
    from PIL import Image

    if frame.image is None:
        raise InspectorError(
            f"{frame.name} holds no image; for a raw camera buffer, set capture.frame_size and "
            "capture.pixel_format."
        )
    with open_atomic(path) as file:
        Image.fromarray(frame.image.pixels).save(file, "PNG")
