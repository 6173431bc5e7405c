"""Updating a spin box without disturbing a user who is typing in it."""

from typing import Any

from PySide6.QtWidgets import QDoubleSpinBox, QSpinBox


def show_spin_value(spin_box: QSpinBox | QDoubleSpinBox, value: Any) -> None:
    """Set `value`, unless it is already displayed or `spin_box` holds uncommitted text."""
    committed_text = spin_box.textFromValue(spin_box.value())  # type: ignore[arg-type]
    is_typing = spin_box.hasFocus() and spin_box.text() not in (
        committed_text,
        spin_box.specialValueText() or committed_text,
    )
    if not is_typing and spin_box.textFromValue(value) != committed_text:
        spin_box.setValue(value)
