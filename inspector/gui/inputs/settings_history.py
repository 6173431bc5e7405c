"""The undo and redo stacks of a case's settings."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from inspector.case.case import Case
from inspector.core.pipeline import Edits
from inspector.core.profile import Output

_MAX_UNDO_COUNT = 200
_MERGE_INTERVAL_S = 0.7  # the steps of a dragged or scrolled control are one edit


@dataclass(frozen=True)
class _UserSettings:
    edits: Edits
    outputs: tuple[Output, ...]
    tables: Mapping[str, Mapping[str, Any]]
    trial_keys: frozenset[str]

    @classmethod
    def from_case(cls, case: Case) -> "_UserSettings":
        return cls(case.edits, case.inputs.outputs, case.inputs.tables, case.trial_keys)

    def apply_to(self, case: Case) -> Case:
        inputs = case.inputs
        if (inputs.outputs, inputs.tables) != (self.outputs, self.tables):  # rereads the captures
            inputs = replace(inputs, outputs=self.outputs, tables=self.tables)
        return replace(case, inputs=inputs, edits=self.edits, trial_keys=self.trial_keys)


class SettingsHistory:
    def __init__(self) -> None:
        self._undo_stack: deque[_UserSettings] = deque(maxlen=_MAX_UNDO_COUNT)
        self._redo_stack: deque[_UserSettings] = deque()
        self._merge_key: str | None = None
        self._merge_deadline = 0.0

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def clear(self) -> None:
        self._undo_stack.clear()
        self._redo_stack.clear()
        self._merge_key = None

    def record_change(self, previous: Case, case: Case) -> None:
        """Record the edit from `previous` to `case`, if their settings differ.

        A new model or profile that resets settings clears the history, which applied to the old.
        """
        before, after = _UserSettings.from_case(previous), _UserSettings.from_case(case)
        if before == after:
            return
        if previous.inputs.files != case.inputs.files:
            self.clear()
            return
        keys = [key for key, value in after.edits.items() if before.edits.get(key) != value]
        is_numeric = len(keys) == 1 and type(after.edits[keys[0]]) in (int, float)
        key, now = keys[0] if is_numeric else None, time.monotonic()
        if key is None or key != self._merge_key or now > self._merge_deadline:
            self._undo_stack.append(before)
        self._merge_key, self._merge_deadline = key, now + _MERGE_INTERVAL_S
        self._redo_stack.clear()

    def undo(self, case: Case) -> Case:
        """Return `case` with the settings from before the last edit. Requires `can_undo`."""
        self._merge_key = None
        self._redo_stack.append(_UserSettings.from_case(case))
        return self._undo_stack.pop().apply_to(case)

    def redo(self, case: Case) -> Case:
        """Return `case` with the last undone edit applied again. Requires `can_redo`."""
        self._undo_stack.append(_UserSettings.from_case(case))
        return self._redo_stack.pop().apply_to(case)
