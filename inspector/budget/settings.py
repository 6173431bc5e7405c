"""Parsing [limits], [memory] and [energy] values from text fields and command-line flags."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inspector.budget.energy.parameters import LINK_TITLES, EnergyParameters
from inspector.budget.firmware.memory import MemorySettings
from inspector.budget.limits import BudgetLimits
from inspector.case.inputs import CaseInputs
from inspector.core.setting_text import parse_number
from inspector.core.tables import convert_value, get_choices, is_numeric_field, read_table

_TABLE_TYPES: Mapping[str, type] = {
    "limits": BudgetLimits,
    "memory": MemorySettings,
    "energy": EnergyParameters,
}
_LINK_BY_NAME = {name.lower(): key for key, name in LINK_TITLES.items()}


def with_settings(inputs: CaseInputs, table: str, values: Mapping[str, Any]) -> CaseInputs:
    """Return `inputs` with `values` validated and applied to `table`. None removes an edit."""
    edits = dict(inputs.tables.get(table, {}))
    for key, value in values.items():
        edits[key] = _parse_value(table, key, value.strip()) if isinstance(value, str) else value
    edits = {key: value for key, value in edits.items() if value is not None}
    read_table(_TABLE_TYPES[table], table, edits)
    return replace(inputs, tables={**inputs.tables, table: edits})


def _parse_value(table: str, key: str, text: str) -> object:
    table_type = _TABLE_TYPES[table]
    if get_choices(table_type, key):
        return convert_value(table_type, table, key, _LINK_BY_NAME.get(text.lower(), text))
    value = parse_number(text) if is_numeric_field(table_type, key) else text
    return convert_value(table_type, table, key, value)
