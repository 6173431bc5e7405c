"""Binding of a self-describing probe frame to the open model's signature."""

from dataclasses import replace
from typing import TypeVar

from inspector.core.binding import bind_tensor
from inspector.core.frame import Frame
from inspector.core.notes import Note, NoteKind
from inspector.core.signature import Signature
from inspector.core.tensor import Tensor, TensorSpec

F = TypeVar("F", bound=Frame)


def bind_probe_frame(frame: F, signature: Signature) -> F:
    """Give the tensors the model's keys and shapes, and keep the board's quantization.

    A tensor of another size or dtype is ignored, with a note.
    """
    tensors, notes, converted = {}, [], set()
    for key, tensor in frame.tensors.items():
        expected = signature.find(key)
        expected = expected and signature.resolve_spec(expected, tensor.values)
        if expected is None:
            tensors[key] = tensor
        elif (bound := _bind_to_spec(expected, tensor)) is not None:
            tensors[expected.key] = bound
        else:
            note = (
                f"The board's {key} is {tensor.spec.describe()}, but {expected.describe()} was "
                "expected, so it is ignored; open the model that the board runs."
            )
            is_io_tensor = expected in (*signature.inputs, *signature.outputs)
            kind = NoteKind.TENSOR_MISMATCH if is_io_tensor else NoteKind.LAYER_MISMATCH
            notes.append(Note(kind, note))
        if expected and expected.dtype != tensor.spec.dtype:
            converted.add(key)
    checksums: dict[str, int] = {}
    for key, crc in frame.checksums.items():
        if key not in converted:
            # A layer's own checksum comes first: `output` may be that of the floats after it.
            checksums.setdefault(spec.key if (spec := signature.find(key)) else key, crc)
    return replace(frame, tensors=tensors, checksums=checksums, notes=(*frame.notes, *notes[:5]))


def _bind_to_spec(expected: TensorSpec, tensor: Tensor) -> Tensor | None:
    is_dequantized = tensor.spec.dtype.kind == "f" and expected.quantization is not None
    if tensor.spec.size != expected.size or not (
        is_dequantized or tensor.spec.dtype == expected.dtype
    ):
        return None
    return bind_tensor(
        replace(expected, quantization=tensor.spec.quantization or expected.quantization),
        tensor.values.ravel(),
        None if tensor.valid is None else tensor.valid.ravel(),
        source_spec=tensor.spec if is_dequantized else None,
    )
