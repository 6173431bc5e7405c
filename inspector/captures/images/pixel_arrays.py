"""Arrays of pixels with no header: the file given as the image, and C arrays of the input size."""

from dataclasses import replace

import numpy as np

from inspector.captures.binding.matching import is_tensor_label
from inspector.captures.dumps import Dump
from inspector.captures.images.format_inference import (
    MAX_IMAGE_ROUGHNESS,
    BufferFormat,
    Size,
    infer_buffer_formats,
    parse_size_from_name,
)
from inspector.core.axis_order import squeeze_shape
from inspector.core.frame import Frame
from inspector.core.notes import Note, NoteKind
from inspector.core.signature import Signature
from inspector.core.tensor import Array

_MIN_DIMENSION = 8


def read_pixel_array(dump: Dump, signature: Signature) -> Frame | None:
    """Return a frame if `dump` is an image of its own declared size or the input's; else None.

    A dump that is not `is_image` must also look like one, as uint8 rather than as int8.
    """
    pixel_bytes = _convert_to_bytes(dump.values)
    if pixel_bytes is None:
        return None
    sizes = [
        _get_image_size(dump.values.shape),
        dump.image_size,
        *map(parse_size_from_name, dump.labels),
        *(_get_image_size(spec.shape) for spec in signature.inputs),
    ]
    content = pixel_bytes.tobytes()
    may_infer_size = dump.is_image and dump.is_printed
    for size in [*dict.fromkeys(filter(None, sizes)), *([None] if may_infer_size else [])]:
        candidates = [
            candidate
            for candidate in infer_buffer_formats(content, size)
            if size is None or not candidate.is_padded
        ]
        if not candidates:
            continue
        is_smooth = candidates[0].roughness < MAX_IMAGE_ROUGHNESS
        if dump.is_image and (size or is_smooth):
            return _create_frame(dump, candidates[0])
        if is_smooth and not _looks_like_int8(dump, candidates):
            return _create_frame(dump, candidates[0])
    return None


def _convert_to_bytes(values: Array) -> Array | None:
    """Return `values` as uint8: int8 plus 128, or fractions times 255. None if out of range."""
    if values.dtype == np.uint8:
        return values
    low, high = values.min(), values.max()
    if values.dtype.kind == "f" and low >= 0 and high <= 1:
        return np.asarray(np.rint(values * 255.0), np.uint8)
    offset = 128 if low < 0 or values.dtype == np.int8 else 0
    if not (-offset <= low and high <= 255 - offset and (values == np.rint(values)).all()):
        return None
    return (values.astype(np.int16) + offset).astype(np.uint8)


def _get_image_size(shape: tuple[int, ...]) -> Size | None:
    """Return the (width, height) of a shape with its channels first, last or absent."""
    dimensions = [size for size in squeeze_shape(shape) if size > 4]
    is_image = len(dimensions) == 2 and min(dimensions) >= _MIN_DIMENSION
    return (dimensions[1], dimensions[0]) if is_image else None


def _looks_like_int8(dump: Dump, candidates: list[BufferFormat]) -> bool:
    """Return whether the bytes are an int8 tensor. If none crosses 128, only the name tells."""
    signed = [c.roughness for c in candidates if c.pixel_format.endswith("int8")]
    is_tie = bool(signed) and min(signed) < 1.001 * candidates[0].roughness
    return candidates[0].pixel_format.endswith("int8") or (
        is_tie and is_tensor_label(dump.labels[0])
    )


def _create_frame(dump: Dump, buffer_format: BufferFormat) -> Frame:
    text = f"{dump.location} was read as an image of {buffer_format.describe()}."
    if buffer_format.pixel_format not in ("rgb888", "grey"):
        text = f"{text[:-1]}, its smoothest decoding; set pixel_format under [capture] to be sure."
    note = Note(NoteKind.GUESSED_PIXEL_FORMAT, text)
    return Frame(source=replace(buffer_format.image, name=dump.location), notes=(note,))
