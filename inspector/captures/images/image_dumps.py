"""Dumps that hold an image rather than a tensor."""

from inspector.captures.binding.matching import is_layer_label
from inspector.captures.binding.tensors import has_tensor_size
from inspector.captures.dumps import Dump
from inspector.captures.images.format_inference import (
    MAX_IMAGE_ROUGHNESS,
    infer_buffer_formats,
    parse_size_from_name,
)
from inspector.captures.images.image_files import is_image_file, read_image
from inspector.captures.images.pixel_arrays import read_pixel_array
from inspector.captures.images.pixel_formats import read_pixels, unpack_pixels
from inspector.captures.options import CaptureOptions
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.notes import Note, NoteKind, create_assumptions
from inspector.core.signature import Signature

_CAMERA_SIZES = ((160, 120), (240, 240), (320, 240), (640, 480), (800, 600), (1280, 720))


def read_image_dump(dump: Dump, signature: Signature, options: CaptureOptions) -> Frame | None:
    """Return a frame if `dump` is an image file, packed pixels or a camera buffer; else None."""
    if dump.damage or not dump.size:
        return None
    if dump.kind == "array":
        return read_pixel_array(dump, signature) if _may_be_pixels(dump, signature) else None
    if dump.kind == "memory" and is_image_file(dump.values[:1024].tobytes()):
        try:
            return Frame(source=read_image(dump.values.tobytes(), dump.location, lossy=True))
        except InspectorError as error:
            return Frame(losses=(str(error),))
    if packed := _read_packed_pixels(dump, signature, options):
        return packed
    # An input tensor has an image's size too, so only an explicit pixel_format overrides it.
    tensors = (*signature.outputs, *(() if options.pixel_format else signature.inputs))
    is_tensor = not dump.is_image and any(has_tensor_size(dump, spec) for spec in tensors)
    frame = None if is_tensor else _read_camera_buffer(dump, options)
    if frame is None and _may_be_pixels(dump, signature) and not options.frame_size:
        return read_pixel_array(dump, signature)
    return frame


def _may_be_pixels(dump: Dump, signature: Signature) -> bool:
    """Return whether `dump` is the image, or an unsigned C array that need not be a tensor."""
    if dump.is_image or not dump.is_declared_unsigned or any(map(is_layer_label, dump.labels)):
        return dump.is_image
    tensors = (*signature.outputs, *(spec for spec in signature.inputs if spec.dtype != "int8"))
    return not any(dump.size == spec.nbytes for spec in tensors)


def format_camera_hint(dump: Dump) -> str:
    """Return an error message if the raw `dump` looks like a camera buffer; else ""."""
    sizes = [(w, h) for w, h in _CAMERA_SIZES if dump.size / (w * h) in (1, 2, 3, 4)]
    if dump.kind != "memory" or not sizes:
        return ""
    candidates = [
        candidate
        for size in sizes
        for candidate in infer_buffer_formats(dump.values.tobytes(), size)
    ]
    best = min(candidates, key=lambda candidate: candidate.roughness, default=None)
    if best is None or best.roughness >= MAX_IMAGE_ROUGHNESS:
        return ""
    return (
        f"{dump.location} fits no tensor, but looks like a camera frame of {best.describe()}; put "
        "its width and height in its name (cam_160x120.bin), or set frame_size under [capture]."
    )


def _read_packed_pixels(dump: Dump, signature: Signature, options: CaptureOptions) -> Frame | None:
    if dump.kind != "numbers":
        return None
    pairs = [pair for spec in signature.inputs for pair in (spec.shape[1:3], spec.shape[2:4])]
    dimension = round(dump.size**0.5)
    sizes = [options.frame_size, *(pair[::-1] for pair in pairs), (dimension, dimension)]
    size = next(
        (size for size in sizes if size and len(size) == 2 and size[0] * size[1] == dump.size), None
    )
    values = dump.values
    if size is None or min(size) < 8 or not (values.min() >= 0 and 0xFFFF < values.max() < 1 << 24):
        return None
    note = f"{dump.location} was read as {size[0]}×{size[1]} pixels, packed as 0xRRGGBB."
    return Frame(
        source=unpack_pixels(values, dump.location, (size[0], size[1])),
        notes=create_assumptions(note),
    )


def _read_camera_buffer(dump: Dump, options: CaptureOptions) -> Frame | None:
    size = options.frame_size or parse_size_from_name(dump.labels[-1])
    is_specified = bool(options.frame_size or options.pixel_format)
    if not (size or is_specified) or dump.values.dtype.kind == "f":
        return None
    if size and dump.size < size[0] * size[1] // 2:  # far too small for that size
        return None
    content = dump.values.astype("u1").tobytes()
    if size and options.pixel_format:
        image = read_pixels(content, dump.location, options.pixel_format, size, options.pitch)
        return Frame(source=image, notes=create_assumptions(*dump.notes))
    for candidate in infer_buffer_formats(content, size):
        matches_options = options.pixel_format in (None, candidate.pixel_format) and (
            options.pitch in (None, candidate.pitch)
        )
        if matches_options and (is_specified or candidate.roughness < MAX_IMAGE_ROUGHNESS):
            image = read_pixels(
                content, dump.location, candidate.pixel_format, candidate.size, candidate.pitch
            )
            note = (
                f"{dump.location} was read as {candidate.describe()}, its smoothest decoding, "
                "which cannot tell RGB from BGR; set pixel_format under [capture] to be sure."
            )
            guess = Note(NoteKind.GUESSED_PIXEL_FORMAT, note)
            return Frame(source=image, notes=(*create_assumptions(*dump.notes), guess))
    return None
