"""Compiling a model with Arm's Vela."""

import contextlib
import io
import tempfile
from pathlib import Path

from ethosu.vela.vela import main as run_vela

from inspector.model import parse_model


def compile_with_vela(graph, accelerator="ethos-u55-128", goal="Performance", *flags):
    """Return the compiled graph. Vela runs in this process, which saves its start-up time."""
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        source = Path(name, "model.tflite")
        source.write_bytes(graph.content)
        options = ["--accelerator-config", accelerator, "--optimise", goal, "--output-dir", name]
        run_vela([str(source), *options, *flags])
        return parse_model(Path(name, "model_vela.tflite").read_bytes(), "model_vela.tflite")
