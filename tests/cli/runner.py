import contextlib
import io
import json
from dataclasses import dataclass

from inspector.cli import main
from inspector.core.files import get_resource_path

DEMO_DIRECTORY, TEACHING_DIRECTORY = (
    get_resource_path("assets") / "demo",
    get_resource_path("assets") / "teaching",
)
MODEL, SCENE = (
    TEACHING_DIRECTORY / "trailcam.tflite",
    TEACHING_DIRECTORY / "scenes" / "person-by-car.jpg",
)


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_cli(*args):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(arg) for arg in args])
        except SystemExit as system_exit:
            return CommandResult(system_exit.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")
