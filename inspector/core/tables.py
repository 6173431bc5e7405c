"""Validating a TOML table against a dataclass."""

import dataclasses
import typing
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec

from inspector.core.errors import ProfileError

T = TypeVar("T")


def create_unknown_name_error(
    description: str, name: str, known_names: Iterable[str]
) -> ProfileError:
    """Return an error for `name` that suggests the closest of `known_names`, or lists them all."""
    import difflib

    known_names = list(known_names)
    close_matches = difflib.get_close_matches(name, known_names, 1)
    remedy = (
        f"did you mean {close_matches[0]}?"
        if close_matches
        else f"use one of {', '.join(known_names)}."
    )
    return ProfileError(f"There is no {description} called {name!r}; {remedy}")


@cache
def _get_field_types(table: type) -> dict[str, Any]:
    return typing.get_type_hints(table, include_extras=True)


def get_choices(table: type, name: str) -> tuple[Any, ...]:
    """Return the `Literal` values of the field `name`, or () if it is not a `Literal`."""
    annotation = _get_field_types(table)[name]
    return next(
        (
            typing.get_args(option)
            for option in (annotation, *typing.get_args(annotation))
            if typing.get_origin(option) is typing.Literal
        ),
        (),
    )


def is_numeric_field(table: type, name: str, as_tuple: bool = False) -> bool:
    """Return whether the field `name` is a number or, with `as_tuple`, a tuple of numbers."""
    from msgspec import inspect

    field_type = inspect.type_info(_get_field_types(table).get(name, str))
    options = field_type.types if isinstance(field_type, inspect.UnionType) else (field_type,)
    types = [option for option in options if not isinstance(option, inspect.NoneType)]
    if as_tuple:
        if not isinstance(types[0], inspect.TupleType):
            return False
        types = list(types[0].item_types)
    return all(isinstance(option, inspect.IntType | inspect.FloatType) for option in types)


def convert_value(table: type, table_name: str, name: str, value: object) -> Any:
    """Return `value` converted to the type of field `name`. Errors refer to `table_name`."""
    types = _get_field_types(table)
    if name not in types:
        raise create_unknown_name_error(f"[{table_name}] key", name, types)
    options = get_choices(table, name)
    if options and isinstance(value, str):
        value = value.lower()
    try:
        return msgspec.convert(value, types[name], strict=False)
    except msgspec.ValidationError as error:
        remedy = f"use one of {', '.join(map(str, options))}" if options else str(error)
        remedy = remedy[0].lower() + remedy[1:].replace("`", "")
        raise ProfileError(f"{table_name}.{name} cannot be {value!r:.60}: {remedy}.") from error


def read_table(table: type[T], table_name: str, values: Mapping[str, object]) -> T:
    """Return an instance of the dataclass `table`, with every key and value validated."""
    fields = {name: convert_value(table, table_name, name, value) for name, value in values.items()}
    for field in dataclasses.fields(table):  # type: ignore[arg-type]
        is_required = field.default is field.default_factory is dataclasses.MISSING
        if is_required and field.name not in fields:
            raise ProfileError(f"[{table_name}] has no {field.name}; add it to the profile.")
    return table(**fields)
