"""Exports the exact input tensor for loading on a board, with the expected outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inspector.bisection import sidecars
from inspector.captures.debugger_commands import PointerVariable, build_restore_commands
from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.board_input import BoardInput, create_input_mapping
from inspector.case.input_paths import create_write_guard
from inspector.case.tensor_location import resolve_symbol
from inspector.core.errors import InspectorError
from inspector.core.files import has_content, open_atomic, write_bytes
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Array, Tensor
from inspector.sim import why_not_simulated
from inspector.sim.inputs import find_quantized_input

_InputLocation = int | str | PointerVariable | None


@dataclass(frozen=True, eq=False)
class InputExport:
    """The files written. `expected` is the reference result, or None without a simulation."""

    tensor: Tensor
    files: tuple[Path, ...]
    expected: Analysis | None
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        spec, names = self.tensor.spec, ", ".join(path.name for path in self.files)
        return f"Wrote {names}. The input is {spec.describe()}, {spec.nbytes:,} bytes."


def require_input_array(analysis: Analysis) -> Array:
    array = analysis.compute_input()
    if array is None:
        raise InspectorError("There is no input; add an image, or a complete input tensor.")
    return array


def export_input(
    analysis: Analysis,
    path: Path,
    board_input: BoardInput,
    address_or_symbol: int | str | None = None,
    progress: Progress = ignore_progress,
) -> InputExport:
    """Write the frame's input tensor in the format that the suffix of `path` selects.

    `address_or_symbol` locates the input buffer, for a GDB script.
    """
    inputs, array = analysis.case.inputs, require_input_array(analysis)
    model, write = inputs.require_model(), _WRITERS_BY_SUFFIX.get(path.suffix.lower())
    if write is None:
        raise InspectorError(
            f"{path.name} has an unknown suffix; use one of {', '.join(_WRITERS_BY_SUFFIX)}."
        )
    link = create_input_mapping(model, board_input)
    if inputs.pairing and board_input == BoardInput():
        link = inputs.pairing.inputs[0]
    tensor = Tensor(link.deployed, link.to_deployed(array))

    data, guard = tensor.to_bytes(), create_write_guard(inputs.files)
    guard.check_output(path)
    location: _InputLocation = address_or_symbol
    if location is None and inputs.deployment:
        location = inputs.deployment.addresses.get(link.deployed.name)
    if write is _write_gdb_script:
        sidecars.check_data_path(guard, path, data)
        if isinstance(address_or_symbol, str) and inputs.elf:
            location = resolve_symbol(inputs.elf, address_or_symbol, len(data))
    if not why_not_simulated(model):
        sidecars.check_expected_path(guard, path, data)

    notes, expected, outputs = [inputs.model_advice], None, list[Tensor]()
    if reason := why_not_simulated(model):
        notes = [f"The expected output cannot be computed: {reason}"]
    else:
        reference_tensors = analysis.simulate_layers(progress)
        outputs = [Tensor(spec, reference_tensors[spec.key]) for spec in model.signature.outputs]
        tensors = {output.spec.key: output for output in outputs}
        frame = replace(analysis.frame, tensors=tensors, boxes=None, notes=(), losses=())
        expected = replace(analyse_frame(analysis.case, frame), from_board=False)
    if inputs.pairing and outputs:
        output_links = inputs.pairing.outputs
        outputs = [
            Tensor(
                output_link.deployed,
                output_link.to_deployed(reference_tensors[output_link.source.key]),
            )
            for output_link in output_links
        ]
    if (
        board_input.dtype is None
        and tensor.spec.dtype.kind == "f"
        and find_quantized_input(model, model.inputs[0])
    ):
        notes.append(
            "The model takes floats, but a compiler for an NPU often drops its first QUANTIZE; "
            "if yours did, choose the type and the channel order that its report gives."
        )

    files = write(path, tensor, outputs, location)
    if outputs:
        files.append(sidecars.get_expected_path(path))
        arrays = {"input": array} | {
            key: output_tensor.values for key, output_tensor in tensors.items()
        }
        sidecars.save_expected(arrays, files[-1], data)
    return InputExport(tensor, tuple(files), expected, tuple(filter(None, notes)))


def parse_location(text: str) -> int | str | None:
    """Parse a hexadecimal address or a symbol name. Blank text gives None."""
    text = text.strip()
    if not text[:1].isdigit():
        return text or None
    try:
        return int(text, 16)
    except ValueError:
        raise InspectorError(f"{text!r:.40} is not an address; type one like 0x34200000.") from None


def _write_raw(path: Path, tensor: Tensor, *_: object) -> list[Path]:
    write_bytes(path, tensor.to_bytes())
    return [path]


def _write_npy(path: Path, tensor: Tensor, *_: object) -> list[Path]:
    with open_atomic(path) as file:
        np.save(file, tensor.values)
    return [path]


def _write_c_source(path: Path, tensor: Tensor, outputs: list[Tensor], _: object) -> list[Path]:
    names = ["input", *(f"expected_{index}" for index in range(len(outputs)))]
    lines = ["/* A test input, and the outputs that the reference computes from it. */"]
    lines.append("#include <stdint.h>")
    for name, array in zip(names, (tensor, *outputs), strict=True):
        values, is_float = array.values.ravel(), array.spec.dtype.kind == "f"
        literals = [f"{v:.8e}f" if is_float else str(v) for v in np.nan_to_num(values).tolist()]
        c_type = "float" if is_float else f"{array.spec.dtype.name}_t"
        linkage = "static " if path.suffix.lower() == ".h" else ""
        lines += ["", f"/* {array.spec.describe()} */"]
        lines.append(f"{linkage}const {c_type} test_{name}[{values.size}] = {{")
        values_per_line = 6 if is_float else 16
        lines += (
            f"    {', '.join(literals[start : start + values_per_line])},"
            for start in range(0, len(literals), values_per_line)
        )
        lines.append("};")
    write_bytes(path, "\n".join([*lines, ""]).encode())
    return [path]


def _write_gdb_script(
    path: Path, tensor: Tensor, outputs: list[Tensor], location: _InputLocation
) -> list[Path]:
    if location is None:
        raise InspectorError(
            "A GDB script needs the input buffer's location; give its address or its symbol."
        )
    data_path, content = sidecars.get_data_path(path), tensor.to_bytes()
    lines = [
        "# Start GDB in this directory, stop just before inference, and `source` this file.",
        "# Stop before the firmware cleans the data cache, so that the NPU sees these bytes.",
        f"# {sidecars.compute_signature(content)}",
        *build_restore_commands(data_path.name, len(content), location),
    ]
    if not has_content(data_path, content):
        write_bytes(data_path, content)
    write_bytes(path, "\n".join([*lines, ""]).encode())
    return [path, data_path]


_WRITERS_BY_SUFFIX: Mapping[
    str, Callable[[Path, Tensor, list[Tensor], _InputLocation], list[Path]]
] = {
    ".bin": _write_raw,
    ".raw": _write_raw,
    ".npy": _write_npy,
    ".c": _write_c_source,
    ".h": _write_c_source,
    ".gdb": _write_gdb_script,
}
