"""Encoding results as strict JSON (RFC 8259)."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass

import numpy as np


def encode_json(value: object) -> str:
    """NumPy values and dataclasses become plain values; NaN and infinity become null."""
    return json.dumps(_normalize_value(value), allow_nan=False)


def _normalize_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_normalize_value(key): _normalize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalize_value(item) for item in value]
    return value
