"""Code sizes of the firmware, and the corpus's post-processing cases."""

import csv
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from inspector.core.files import get_resource_path
from inspector.core.pipeline import Pipeline
from inspector.core.profile import load_profile
from inspector.core.tensor import Array, TensorSpec
from inspector.model.builder import GraphBuilder
from inspector.model.graph import Graph
from inspector.target.build import get_bundled_image_path
from inspector.target.elf.file import load_elf


def build_passthrough_graph(output: TensorSpec) -> Graph:
    """Return a model with no layers, whose input goes directly to post-processing."""
    builder = GraphBuilder()
    tensor = builder.add_tensor(output.shape, output.dtype, output.quantization)
    return builder.build_graph([tensor], [tensor])


def load_postprocess_case(directory: Path) -> tuple[Graph, Array, Pipeline]:
    profile = load_profile(directory / "profile.toml")
    spec = profile.outputs[0].to_spec(0)
    values = np.fromfile(directory / "output.bin", spec.dtype).reshape(spec.shape)
    return build_passthrough_graph(spec), values, Pipeline().edit(profile.settings)


def read_baseline(directory: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((directory / "baseline.csv").read_text().splitlines()))


def measure_code_bytes(component: str) -> int:
    """Return the bytes of code and constants of `runtime` or `postprocess` in the bundled image."""
    with get_bundled_image_path().open("rb") as file:
        return int(ELFFile(file).get_section_by_name(f".text.{component}").data_size)


SEND_FUNCTIONS = (
    *("init", "frame_begin", "frame_end", "key", "tensor", "window", "checksum", "image"),
    *("boxes", "box", "setting", "count", "time", "register", "crc32"),
)


def measure_probe_send_bytes(core: str) -> int:
    """Return the linked size of all sending functions, with constants and library calls."""
    with tempfile.TemporaryDirectory() as directory:
        image = Path(directory, "probe.elf")
        command = ["arm-none-eabi-gcc", f"-mcpu={core}", "-Os", "-ffunction-sections"]
        command += ["-fdata-sections", "-nostartfiles", "--specs=nano.specs"]
        command += [
            "-Wl,--gc-sections,-eprobe_init",
            *(f"-uprobe_{name}" for name in SEND_FUNCTIONS),
        ]
        source = get_resource_path("firmware") / "probe" / "probe.c"
        subprocess.run([*command, source, "-o", image], check=True)
        sections = load_elf(image).file.iter_sections("SHT_PROGBITS")
        return sum(section["sh_size"] for section in sections if section["sh_flags"] & 2)
