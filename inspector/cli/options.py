"""The options that commands share, and the case that they describe."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from inspector.cli.board_input import add_board_input_options
from inspector.cli.output_paths import check_outputs
from inspector.core.errors import InspectorError

if TYPE_CHECKING:
    from inspector.case.case import Case
    from inspector.case.input_file import InputFile

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, allow_dash=True, readable=False)
"""An input path. click does not check it, so that a missing file raises `InspectorError`."""


_TABLE_BY_FLAG = dict.fromkeys(("preset", "conf", "iou", "agnostic"), "postprocess") | {
    "rounding": "network"
}
_NUMERIC_FLAGS = ("conf", "iou", "address", "base")
_KEY_BY_FLAG = {"board_type": "board_input.type", "board_layout": "board_input.layout"}


def _combine_options(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
model_option = click.option(
    "--model", "models", type=FILE, multiple=True, help="The model; repeat for its compiled form."
)
rounding_option = click.option("--rounding", help="double (the default), single or shift.")
image_option = click.option("--image", type=FILE, help="The image that the board processed.")


def add_setting_options(function: F) -> F:
    """Add --profile and the flags that override it, as keywords for `open_case_from_flags`."""
    return _combine_options(
        click.option("--profile", type=FILE, help="A TOML file of settings that the model lacks."),
        click.option("--deployment", type=FILE, help="ST Edge AI's network_c_info.json."),
        click.option("--preset", help="exact, m55, ultralytics, st, himax, sscma, esp-dl, openmv."),
        click.option("--conf", metavar="0..1", help="The score threshold."),
        click.option("--iou", metavar="0..1", help="The IoU threshold of NMS."),
        click.option("--agnostic/--per-class", default=None, help="NMS across classes, or not."),
        add_board_input_options,
        click.option(
            "--set",
            "assignments",
            metavar="TABLE.KEY=VALUE",
            multiple=True,
            help="Any profile key, such as input.fit=letterbox.",
        ),
    )(function)


def add_capture_options(function: F) -> F:
    """Add the flags that locate a tensor in a dump, as keywords for `open_case_from_flags`."""
    return _combine_options(
        click.option("--tensor", help="The tensor in an unnamed dump, such as input or op012."),
        click.option("--address", help="Where the tensor starts in a larger dump."),
        click.option("--base", help="The address of a raw RAM dump's first byte."),
        click.option("--symbol", help="The variable that holds the tensor; needs --elf."),
        click.option("--elf", type=FILE, help="The firmware."),
    )(function)


def open_case_from_flags(
    files: Iterable[Path] = (),
    *,
    models: Iterable[Path] = (),
    image: Path | None = None,
    profile: Path | None = None,
    elf: Path | None = None,
    deployment: Path | None = None,
    assignments: Iterable[str] = (),
    **flags: Any,
) -> "Case":
    """Call `open_case` with a command's arguments, and check its outputs against the files read."""
    from inspector import open_case
    from inspector.core.setting_text import parse_setting

    settings = dict(map(_parse_assignment, assignments))
    for name, value in flags.items():
        if value is not None:
            key = _KEY_BY_FLAG.get(name) or f"{_TABLE_BY_FLAG.get(name, 'capture')}.{name}"
            settings[key] = parse_setting(key, value) if name in _NUMERIC_FLAGS else value
    case = open_case(
        *map(resolve_standard_input, files),
        *filter(None, [deployment]),
        model=list(models),
        image=image and resolve_standard_input(image),
        profile=profile,
        elf=elf,
        settings=settings,
    )
    check_outputs(other_inputs=case.read_paths)
    return case


def resolve_standard_input(path: Path) -> "Path | InputFile":
    """Return the content of standard input for "-", and any other `path` unchanged."""
    from inspector.case.input_file import create_input_file
    from inspector.core import limits

    if str(path) != "-":
        return path
    return create_input_file("standard input", sys.stdin.buffer.read(limits.FILE_BYTES.maximum + 1))


def _parse_assignment(text: str) -> tuple[str, object]:
    from inspector.core.setting_text import parse_setting

    key, equals, value = text.partition("=")
    if not equals or "." not in key:
        raise InspectorError(f"--set takes TABLE.KEY=VALUE, such as input.fit=crop, not {text!r}.")
    key = key.strip().lower()
    return key, parse_setting(key, value)


def open_model_with_input(model: Path, source: Path, **flags: Any) -> "Case":
    """Open a model with its INPUT argument: an image, an audio clip or an input tensor."""
    from inspector.case.opening import bind_captures_to_input

    return bind_captures_to_input(open_case_from_flags([source], models=[model], **flags))
