"""The parts of the TensorFlow Lite schema (version 3) that reading and writing share."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import tflite

IDENTIFIER = b"TFL3"


def get_enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


OPERATORS = get_enum_names(tflite.BuiltinOperator)
OPTION_TABLES = get_enum_names(tflite.BuiltinOptions)
TYPES = get_enum_names(tflite.TensorType)
DTYPES = {
    code: np.dtype(name.lower()) for code, name in TYPES.items() if name.lower() in np.sctypeDict
}

ENUM_OPTIONS: Mapping[str, Mapping[int, str]] = {
    "padding": get_enum_names(tflite.Padding),
    "fused_activation_function": get_enum_names(tflite.ActivationFunctionType),
    "weights_format": get_enum_names(tflite.FullyConnectedOptionsWeightsFormat),
    "mode": get_enum_names(tflite.MirrorPadMode),
    "output_type": TYPES,
    "out_type": TYPES,
    "in_data_type": TYPES,
    "out_data_type": TYPES,
}
"""Enum names by value, for the options that a graph stores by name."""


@cache
def import_table_module(table: str) -> Any:
    """Import the generated module that reads and builds `table`."""
    return import_module(f"tflite.{table}")


@cache
def get_option_fields(table: str) -> Mapping[str, str]:
    """Return the accessor names of an options table by option: {"stride_w": "StrideW"}."""
    prefix = f"{table}Add"
    fields = [
        name.removeprefix(prefix) for name in vars(import_table_module(table)) if prefix in name
    ]
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name for name in fields}
