"""A signature for captures without a model, inferred from the names and sizes of their dumps."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from inspector.captures.binding.matching import find_layer_key, get_label_stem, is_tensor_label
from inspector.captures.dumps import Dump
from inspector.captures.formats import CaptureFile, parse_capture_file
from inspector.case.case import Case
from inspector.case.input_file import InputFile
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.signature import Signature, format_indexed_key, parse_layer_key
from inspector.core.tensor import TensorSpec


def add_inferred_signature(case: Case) -> Case:
    """Return `case` with a signature, if it has none and its dumps are raw or named as layers.

    Raw bytes are read as int8. The signature has no scales, so it serves only for comparing.
    """
    inputs = case.inputs
    if inputs.signature.outputs or inputs.external_frames is not None:
        return case
    specs: dict[str, TensorSpec] = {}
    output_indices: dict[tuple[int, ...], int] = {}
    dumps = _list_tensor_dumps(inputs)
    for dump in dumps:
        key = find_layer_key(dump.labels)
        shape = dump.values.shape if dump.kind == "array" else (dump.size,)
        if dump.labels and get_label_stem(dump.labels[0]).lower().startswith("input"):
            key = "input"
        elif key is None:
            index = output_indices.setdefault(shape, len(output_indices))
            key = format_indexed_key("output", index)
        specs.setdefault(key, TensorSpec(key, shape, _infer_dtype(dump)))
    positions = {key: position for key in specs if (position := parse_layer_key(key))}
    if not positions and all(dump.kind == "array" for dump in dumps):
        return case
    layers = tuple(specs[key] for key in sorted(positions, key=positions.__getitem__))
    input_specs = tuple(spec for key, spec in specs.items() if key == "input")
    outputs = tuple(spec for key, spec in specs.items() if key.startswith("output"))
    signature = Signature(input_specs, outputs or layers[-1:] or input_specs, layers)
    file = InputFile("inferred shapes", "signature", signature.to_json())
    return replace(case, inputs=replace(inputs, files=(*inputs.files, file)))


def _list_tensor_dumps(inputs: CaseInputs) -> list[Dump]:
    """Return the dumps, without the unlabelled lists of numbers in a log that has other data."""
    dumps = [
        item
        for file in inputs.get_files("capture")
        if file.content
        for track in parse_capture_file(
            CaptureFile(file.name, file.content, inputs.signature, inputs.capture_options)
        )
        if isinstance(track, list | tuple)
        for item in track
        if isinstance(item, Dump)
        and item.size
        and not (item.is_image or item.damage or item.is_elided)
    ]
    named = [d for d in dumps if not d.is_printed or any(map(is_tensor_label, d.labels))]
    with suppress(InspectorError):
        if len(named) < len(dumps) and inputs.frame_count:
            return named
    return dumps


def _infer_dtype(dump: Dump) -> np.dtype[np.generic]:
    values = dump.values
    if dump.kind == "memory":
        return np.dtype(np.int8)
    if dump.kind == "array" and values.dtype.kind != "f":
        return values.dtype
    if values.dtype.kind != "f":
        for dtype in (np.int8, np.uint8, np.int16, np.int32):
            if np.array_equal(values, values.astype(dtype)):
                return np.dtype(dtype)
    return np.dtype(np.float32)
