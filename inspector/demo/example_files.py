"""The files of the getting-started guide: what a user would have from a few faulty boards."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np

from inspector.case.analysis import decode_frame
from inspector.core.files import create_directory, has_content, write_bytes
from inspector.core.write_guard import WriteGuard
from inspector.demo.examples import load_teaching_case
from inspector.sim.run import kernel_of, simulate

FAULTY_LAYER = 13
_HEIGHT_FACTOR = 0.75


def create_example_files() -> dict[str, bytes]:
    """Return the contents by file name. The boards are simulated, each with one fault."""
    case = load_teaching_case("person-by-car")
    analysis, model = decode_frame(case), case.inputs.require_model()
    values, output_key = analysis.compute_input(), model.signature.outputs[0].key
    assert values is not None

    def format_log(height_factor: float) -> bytes:
        lines = ["I (312) cam: 512x512 RGB888", "I (398) nn: inference 41 ms"]
        for box in analysis.boxes:
            x, y, width, height = box.image_xywh or box.xywh
            lines.append(
                f"I (399) app: {box.label} {box.score:.0%} x={x:.0f} y={y * height_factor:.0f} "
                f"w={width:.0f} h={height * height_factor:.0f}"
            )
        return "".join(f"{line}\n" for line in lines).encode()

    layers = io.BytesIO()
    kernel = replace(kernel_of(model, FAULTY_LAYER), input_zero_point=0)  # type: ignore[type-var]
    run = simulate(model, values, overrides={FAULTY_LAYER: kernel})
    np.savez_compressed(layers, allow_pickle=False, **run)
    return {
        "model.tflite": model.content,
        "photo.jpg": case.inputs.get_files("source")[0].content,
        "uart.log": format_log(_HEIGHT_FACTOR),
        "fixed.log": format_log(1),
        "output.bin": simulate(model, values[..., ::-1])[output_key].tobytes(),
        "layers.npz": layers.getvalue(),
    }


def write_example_files(directory: Path) -> list[Path]:
    """An existing file is replaced only if it has the same content."""
    contents = {directory / name: content for name, content in create_example_files().items()}
    create_directory(directory)
    for path in contents:
        WriteGuard().check_derived_output(path, lambda old: has_content(old, contents[old]))
    for path, content in contents.items():
        write_bytes(path, content)
    return list(contents)
