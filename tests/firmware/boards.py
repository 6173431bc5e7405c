"""The three builds of the firmware, each run on one job."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from inspector.captures.probe.protocol import FrameContent
from inspector.captures.probe.reader import read_probe
from inspector.target.build import build_firmware, get_bundled_image_path
from inspector.target.emulate import emulate
from inspector.target.job import Boot, make_job

BUILDS = ("helium", "plain", "pc")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@cache
def _get_build_directory():
    return tempfile.TemporaryDirectory(prefix="m55 builds, ñ ")


@cache
def get_image_path(variant):
    if variant == "helium":
        return get_bundled_image_path()
    path = Path(_get_build_directory().name, variant)
    build_firmware(path, variant, flags=SANITIZERS if variant == "pc" else ())
    return path


def run_on_pc(memory):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "job")
        path.write_bytes(memory)
        return subprocess.run([get_image_path("pc"), path], capture_output=True, check=False)


def run_firmware(variant, graph, values, pipeline, name="frame"):
    """Run one frame with every layer, and return the log and the parsed frame."""
    if variant != "pc":
        result = emulate(graph, values, pipeline, name=name, image=get_image_path(variant))
        return result.log, result.frame
    parts = FrameContent.INPUT | FrameContent.LAYERS | FrameContent.OUTPUTS
    job = make_job(graph, [values], pipeline, Boot(1, parts=parts, case_lines=True, name=name))
    process = run_on_pc(job.content + b"\xa5" * job.arena_bytes)
    assert (process.returncode, process.stderr.decode()) == (0, "")
    return process.stdout, read_probe(process.stdout, name, graph.signature)[0]


def get_text_lines(log):
    """Return the lines of `log` that are not probe lines."""
    return [line for line in log.decode().splitlines() if not line.startswith("@P")]
