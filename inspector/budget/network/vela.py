"""Running Arm's Vela compiler to find the operators that an Ethos-U leaves to the CPU."""

import csv
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from inspector.core.errors import InspectorError
from inspector.core.files import write_bytes
from inspector.core.progress import Progress, ignore_progress
from inspector.model import Graph, load_model
from inspector.model.formats import is_tflite

DEFAULT_TARGET = "ethos-u55-128"
TIMEOUT_S = 600.0

_CPU_FALLBACK_PATTERN = re.compile(r"operator: \w+, ofm: '(.*)'\s+Reason: (.*)")


@dataclass(frozen=True)
class CpuOperator:
    """`index` is the layer in the source model, or None if its output name is ambiguous."""

    index: int | None
    kind: str
    reason: str


@dataclass(frozen=True)
class VelaCompilation:
    """Vela's results for `target`. Field names other than `cpu_operators` are JSON keys.

    `memory` (bytes by area) and `seconds` (NPU time only) are Vela's estimates for its default
    system, whose clock is `clock_hz`.
    """

    target: str
    cpu_operators: Sequence[CpuOperator]
    memory: Mapping[str, int]
    seconds: float = 0.0
    clock_hz: float = 0.0


def describe_compiled_model(graph: Graph) -> VelaCompilation:
    """List the CPU operators of an already compiled `graph`, which does not store the reasons."""
    cpu_operators = [
        CpuOperator(op.index, op.kind, "") for op in graph.operators if op.kind != "ethos-u"
    ]
    return VelaCompilation("Ethos-U", cpu_operators, {})


def compile_model(
    graph: Graph, target: str, progress: Progress = ignore_progress
) -> VelaCompilation:
    """Run Vela on `graph` for the accelerator `target`, such as "ethos-u55-128"."""
    if find_spec("ethosu") is None:
        raise InspectorError(
            "Arm's Vela compiler is not installed; add it with: pip install ethos-u-vela"
        )
    if not is_tflite(graph.content):
        raise InspectorError(f"Vela compiles only .tflite files; export {graph.name} as one.")
    with tempfile.TemporaryDirectory(prefix="m55-") as name:
        directory = Path(name)
        write_bytes(directory / "model.tflite", graph.content)
        log = _run_vela(directory, target, progress)
        compiled = directory / "model_vela.tflite"
        if not compiled.is_file():
            last_line = next(filter(str.strip, reversed(log.splitlines())), "it gave no reason")
            raise InspectorError(
                f"Vela could not compile {graph.name} ({last_line.strip():.200}); try a model with "
                "full int8 quantization, or another version of Vela."
            )
        cpu_operators = _find_cpu_operators(
            graph, load_model(compiled), dict(_CPU_FALLBACK_PATTERN.findall(log))
        )
        summaries = (path.read_text("utf-8") for path in directory.glob("model_summary_*.csv"))
        summary = next(csv.DictReader(next(summaries, "").splitlines()), {})
    areas = {"SRAM": "sram", "DRAM": "dram", "flash": "off_chip_flash"}
    used_kib = {title: float(summary.get(f"{key}_memory_used", 0)) for title, key in areas.items()}
    return VelaCompilation(
        target,
        cpu_operators,
        {title: round(1024 * kib) for title, kib in used_kib.items() if kib},
        float(summary.get("inference_time", 0)),
        float(summary.get("core_clock", 0)),
    )


def _run_vela(directory: Path, target: str, progress: Progress) -> str:
    command = [sys.executable, "-X", "utf8", "-m", "ethosu.vela", "model.tflite"]
    command += ["--accelerator-config", target, "--output-dir", "."]
    deadline = time.monotonic() + TIMEOUT_S
    with subprocess.Popen(
        command,
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            while time.monotonic() < deadline:
                progress(0, 0, "Running Vela")
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=0.1)[0]
        finally:
            process.kill()
    raise InspectorError(f"Vela timed out after {TIMEOUT_S:g} s; try a smaller model.")


def _find_cpu_operators(
    source: Graph, compiled: Graph, reasons: Mapping[str, str]
) -> list[CpuOperator]:
    layers: dict[tuple[str, str], list[int]] = {}
    for operator in source.operators:
        name = source.tensors[operator.outputs[0]].name
        layers.setdefault((operator.kind, name), []).append(operator.index)
    cpu_operators = []
    for operator in compiled.operators:
        if operator.kind != "ethos-u":
            name = compiled.tensors[operator.outputs[0]].name
            source_layers = layers.get((operator.kind, name), [])
            reason = reasons.get(name, "").partition(" (")[0].strip()
            cpu_operators.append(
                CpuOperator(
                    source_layers[0] if len(source_layers) == 1 else None, operator.kind, reason
                )
            )
    return cpu_operators
