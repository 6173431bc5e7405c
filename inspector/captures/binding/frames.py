"""Conversion of dumps into frame parts that are bound to the signature's tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from inspector.captures.binding.matching import (
    TensorMatch,
    get_label_stem,
    is_tensor_label,
    match_dumps,
    require_spec,
)
from inspector.captures.binding.tensors import (
    create_tensor_parts,
    get_expected_size,
    has_tensor_size,
    slice_at_address,
)
from inspector.captures.dumps import Dump, FramePart
from inspector.captures.images.image_dumps import format_camera_hint, read_image_dump
from inspector.captures.options import CaptureOptions
from inspector.core.binding import recover_quantized_tensor
from inspector.core.errors import CaptureError, InspectorError
from inspector.core.frame import Frame
from inspector.core.notes import create_assumptions
from inspector.core.signature import Signature, format_indexed_key
from inspector.core.tensor import Tensor, TensorSpec

SourceDumpReader = Callable[[Dump, Signature, CaptureOptions], Frame | None]
"""Returns a frame with the source that a dump holds, such as PCM samples, or None."""


@dataclass(frozen=True)
class DumpBinding:
    """The frame parts of a dump, or the error that prevented binding it.

    `slot` is the key of the matched tensor, and `summary` is `error_message` without its remedy.
    `is_tensor` is set if the dump's name or format shows that it is a tensor, not an unrelated
    file.
    """

    parts: list[FramePart] = field(default_factory=list)
    error_message: str = ""
    slot: str = ""
    summary: str = ""
    is_tensor: bool = False


def bind_dumps(
    dumps: Sequence[Dump],
    signature: Signature,
    options: CaptureOptions,
    read_source: SourceDumpReader | None = None,
) -> dict[Dump, DumpBinding]:
    """Bind each dump to an image, another source or a tensor. Failures are returned per dump."""
    bindings = {}
    for dump in dumps:
        frame = read_source(dump, signature, options) if read_source else None
        if frame := frame or read_image_dump(dump, signature, options):
            bindings[dump] = DumpBinding([FramePart.from_frame(frame)])
        elif dump.is_image:
            summary = f"{dump.location} {dump.damage or 'is not an image in a known format'}"
            remedy = "give an image file, or set frame_size and pixel_format under [capture]"
            bindings[dump] = DumpBinding(
                error_message=format_camera_hint(dump) or f"{summary}; {remedy}.", summary=summary
            )
    dumps = [dump for dump in dumps if dump not in bindings]
    if not signature.outputs:
        return bindings | _bind_without_signature(dumps)
    if options.symbol and options.address is None:
        raise CaptureError(f"The symbol {options.symbol} needs the ELF; add that, or an address.")
    for dump, match in zip(dumps, match_dumps(dumps, signature, options.tensor), strict=True):
        try:
            bindings[dump] = DumpBinding(_bind_dump(dump, match, signature, options))
        except InspectorError as error:
            if match.spec and match.spec.layout and match.allow_prefix and not dump.is_printed:
                raise  # a file named after a declared tensor must not be ignored
            error_message = _format_error_message(error, dump, match, signature)
            bindings[dump] = DumpBinding(
                error_message=error_message,
                slot=match.spec.key if match.spec else "",
                summary=error.summary,
                is_tensor=dump.kind == "array" or _is_named(dump, match),
            )
    return bindings


def _is_named(dump: Dump, match: TensorMatch) -> bool:
    return match.allow_prefix or any(map(is_tensor_label, map(get_label_stem, dump.labels)))


def _format_error_message(
    error: InspectorError, dump: Dump, match: TensorMatch, signature: Signature
) -> str:
    """Return the error's text, with a hint if the dump has a layer's size or is image-like."""
    if match.spec is None or dump.damage or dump.is_elided or has_tensor_size(dump, match.spec):
        return str(error)
    layer = next(
        (spec for spec in signature.layers if get_expected_size(dump, spec) == dump.size), None
    )
    if not (_is_named(dump, match) or dump.is_printed) and (hint := format_camera_hint(dump)):
        return hint
    return (
        f"{error} If it is a layer such as {layer.key}, name the file after it."
        if layer
        else str(error)
    )


def _bind_dump(
    dump: Dump, match: TensorMatch, signature: Signature, options: CaptureOptions
) -> list[FramePart]:
    if options.address is not None and dump.kind == "memory":
        io_specs = (*signature.inputs, *signature.outputs)
        if dump.address or not any(has_tensor_size(dump, spec) for spec in io_specs):
            spec = _get_addressed_spec(signature, options)
            return create_tensor_parts(
                slice_at_address(dump, spec, options.address, options.base), spec
            )
    if match.spec is None:
        raise CaptureError(match.note)
    if (
        dump.kind == "array"
        and (resolved_spec := signature.resolve_spec(match.spec, dump.values)) != match.spec
    ):
        return create_tensor_parts(dump, resolved_spec)
    if (
        not match.allow_prefix
        and not has_tensor_size(dump, match.spec)
        and (frame := _split_concatenated_outputs(dump, signature))
    ):
        return [FramePart.from_frame(frame)]
    if match.note:
        dump = replace(dump, notes=(*dump.notes, match.note))
    # An output with another shape comes from another model, so it is not a prefix.
    has_other_shape = match.spec in signature.outputs and _get_squeezed_rank(dump) > 1
    return create_tensor_parts(dump, match.spec, match.allow_prefix and not has_other_shape)


def _get_addressed_spec(signature: Signature, options: CaptureOptions) -> TensorSpec:
    if options.tensor is None and len(signature.outputs) > 1:
        raise CaptureError(
            f"The model has {len(signature.outputs)} outputs; select the one at that address with "
            'tensor = "output.1" or the like under [capture] in the profile.'
        )
    return require_spec(signature, options.tensor or "output")


def _split_concatenated_outputs(dump: Dump, signature: Signature) -> Frame | None:
    """Return a frame with every output, if `dump` has exactly their total length; else None."""
    end_offsets = np.cumsum([get_expected_size(dump, spec) for spec in signature.outputs])
    if len(end_offsets) < 2 or dump.size != end_offsets[-1] or _get_squeezed_rank(dump) > 1:
        return None
    tensors: dict[str, Tensor] = {}
    for spec, values in zip(
        signature.outputs, np.split(dump.values.ravel(), end_offsets), strict=False
    ):
        tensors |= create_tensor_parts(replace(dump, values=values), spec)[0].load().tensors
    note = f"{dump.location} was read as all outputs concatenated: {', '.join(tensors)}."
    return Frame(tensors=tensors, notes=create_assumptions(*dump.notes, note))


def _get_squeezed_rank(dump: Dump) -> int:
    return sum(dimension > 1 for dimension in dump.values.shape)


def recover_quantized_outputs(signature: Signature, frame: Frame) -> Frame:
    """Add each missing quantized output whose floats, after a final DEQUANTIZE, are in `frame`."""
    missing = [spec for spec in signature.outputs if spec.key not in frame.tensors]
    tensors = dict(frame.tensors)
    for tensor in frame.tensors.values():
        if tensor.spec.dtype.kind != "f" or not tensor.is_complete:
            continue
        for spec in missing:
            if spec.key not in tensors and (quantized := recover_quantized_tensor(spec, tensor)):
                tensors[spec.key] = quantized
                break
    return frame if len(tensors) == len(frame.tensors) else replace(frame, tensors=tensors)


def _bind_without_signature(dumps: Sequence[Dump]) -> dict[Dump, DumpBinding]:
    """Bind each array by its own shape and dtype. Other dumps have neither, and are rejected."""
    bindings = {}
    shapes: dict[tuple[tuple[int, ...], str], int] = {}
    for dump in dumps:
        if dump.kind != "array":
            unit = "bytes" if dump.kind == "memory" else "values"
            bindings[dump] = DumpBinding(
                error_message=f"{dump.location} has {dump.size:,} {unit} but does not state their "
                "shape or scale; add the model, or a profile with [[outputs]]."
            )
            continue
        values = dump.values
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        if get_label_stem(dump.labels[0]).lower().startswith("input"):
            key = "input"
        else:
            # Files of one shape are frames of one output; an archive's members are all different.
            member = dump.labels[0] if dump.location != dump.labels[0] else ""
            key = format_indexed_key(
                "output", shapes.setdefault((values.shape, member), len(shapes))
            )
        spec = TensorSpec(key, values.shape, values.dtype)
        frame = Frame(tensors={key: Tensor(spec, values)}, notes=create_assumptions(*dump.notes))
        bindings[dump] = DumpBinding([FramePart.from_frame(frame)])
    return bindings
