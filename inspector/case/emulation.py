"""Running a frame's input on the emulated board."""

import re
from pathlib import PurePath

from inspector.case.analysis import Analysis
from inspector.case.input_file import InputFile
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.target.emulate import Emulation, emulate

LOG_NAME = "emulated Cortex-M55"


def emulate_frame(
    analysis: Analysis, progress: Progress = ignore_progress, layers: bool = True
) -> Emulation:
    model, input_values = analysis.case.inputs.require_model(), analysis.compute_input()
    if input_values is None:
        raise InspectorError("The emulated board needs an input; add an image or an input tensor.")
    name = re.sub(r"[^\w-]", "_", PurePath(analysis.frame.name).stem, flags=re.ASCII)[:24]
    return emulate(
        model,
        input_values,
        analysis.pipeline,
        layers=layers,
        progress=progress,
        name=name or "frame",
    )


def to_capture_file(emulation: Emulation) -> InputFile:
    return InputFile(LOG_NAME, "capture", emulation.log)
