"""The options that set the profile's [board_input] keys."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_LAYOUTS = {"first": "nchw", "last": "nhwc"}


def add_board_input_options(function: F) -> F:
    """Add `board_type` and `board_layout`, which `open_case_from_flags` takes as keywords."""
    type_option = click.option(
        "--input-type",
        "board_type",
        type=click.Choice(["int8", "uint8", "float32"], case_sensitive=False),
        help="The input type that the board takes, if not the model's.",
    )
    layout_option = click.option(
        "--channels",
        "board_layout",
        type=click.Choice(list(_LAYOUTS), case_sensitive=False),
        callback=lambda _context, _parameter, value: _LAYOUTS.get(value),
        help="The board's input layout, NCHW or NHWC, if not the model's.",
    )
    return type_option(layout_option(function))
