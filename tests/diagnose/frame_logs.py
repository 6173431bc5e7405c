"""Logs of several frames, each a printed output tensor of the teaching model."""

from inspector.case.analysis import analyse
from inspector.case.case import Case
from tests.cli.runner import MODEL, SCENE


def format_output(edits):
    values = analyse(Case.open([MODEL, SCENE], edits)).outputs[0].values
    return ", ".join(map(str, values.ravel()))


HEALTHY = format_output({})
SWAPPED_CHANNELS = format_output({"input.channels": "bgr"})
TRUNCATED = HEALTHY.rsplit(",", 16)[0]


def write_log(directory, outputs):
    path = directory / "uart.log"
    path.write_text("".join(f"frame begin\noutput: {output}\n" for output in outputs))
    return path
