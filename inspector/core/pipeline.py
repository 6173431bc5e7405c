"""The pipeline: all pre- and postprocessing settings, each with its origin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from inspector.core.presets import PRESETS
from inspector.core.settings import (
    AudioSettings,
    HeadSettings,
    InputSettings,
    NetworkSettings,
    PostprocessSettings,
)
from inspector.core.tables import convert_value, create_unknown_name_error

Origin = Literal["default", "model", "preset", "log", "user"]
Edits = Mapping[str, object]
"""Values by dotted key, such as {"input.fit": "crop"}."""

PRESET_KEY = "postprocess.preset"
TABLES: Mapping[str, type] = {
    "input": InputSettings,
    "audio": AudioSettings,
    "network": NetworkSettings,
    "head": HeadSettings,
    "postprocess": PostprocessSettings,
}
_BROADCAST_LENGTHS = {"input.size": 2, "input.mean": 3, "input.std": 3}
"""The tuple length that a scalar is broadcast to, by key."""


@dataclass(frozen=True)
class Pipeline:
    """The expected processing of a frame. A vendor preset or a fault is an edit of it.

    It is hashable, and equality ignores `origins`.
    """

    input: InputSettings = field(default_factory=InputSettings)
    audio: AudioSettings = field(default_factory=AudioSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    head: HeadSettings = field(default_factory=HeadSettings)
    postprocess: PostprocessSettings = field(default_factory=PostprocessSettings)
    labels: tuple[str, ...] = ()
    origins: Mapping[str, Origin] = field(default_factory=dict, compare=False)

    def get(self, key: str) -> Any:
        """Return the value of a dotted `key`, such as "input.fit"."""
        table_name, name = key.split(".")
        return getattr(getattr(self, table_name), name)

    def get_origin(self, key: str) -> Origin:
        return self.origins.get(key, "default")

    @property
    def has_audio(self) -> bool:
        """Whether any audio setting was given. A model implies none, so none are assumed."""
        return any(key.startswith("audio.") for key in self.origins)

    @property
    def inference_settings(self) -> tuple[InputSettings, AudioSettings, NetworkSettings]:
        """The settings that determine the network's output for a given source."""
        return self.input, self.audio, self.network

    def get_label(self, class_index: int) -> str:
        has_label = 0 <= class_index < len(self.labels)
        return self.labels[class_index] if has_label else f"class {class_index}"

    def edit(self, edits: Edits, origin: Origin = "user") -> "Pipeline":
        """Return a copy with `edits` validated and applied.

        A new preset replaces the previous preset's values, except those set by the user or a log.
        """
        edited = self._apply_edits(edits, origin)
        if PRESET_KEY not in edits:
            return edited
        name = edited.postprocess.preset.lower()
        if name not in PRESETS:
            raise create_unknown_name_error("preset", name, PRESETS)
        default_values = {
            key: _DEFAULT_PIPELINE.get(key)
            for key, previous_origin in edited.origins.items()
            if previous_origin == "preset"
        }
        preset_values = {
            key: value
            for key, value in PRESETS[name].items()
            if edited.get_origin(key) not in ("user", "log")
        }
        return (
            edited._apply_edits({PRESET_KEY: name}, origin)
            ._apply_edits(default_values, "default")
            ._apply_edits(preset_values, "preset")
        )

    def _apply_edits(self, edits: Edits, origin: Origin) -> "Pipeline":
        changes: dict[str, dict[str, Any]] = {}
        for key, value in edits.items():
            table_name, _, name = key.partition(".")
            if table_name not in TABLES:
                raise create_unknown_name_error("table", table_name, TABLES)
            match value:
                case (int() | float() as scalar) | [int() | float() as scalar] if (
                    key in _BROADCAST_LENGTHS
                ):
                    value = [scalar] * _BROADCAST_LENGTHS[key]
            changes.setdefault(table_name, {})[name] = convert_value(
                TABLES[table_name], table_name, name, value
            )
        tables = {
            table_name: replace(getattr(self, table_name), **table_changes)
            for table_name, table_changes in changes.items()
        }
        return replace(self, **tables, origins={**self.origins, **dict.fromkeys(edits, origin)})


_DEFAULT_PIPELINE = Pipeline()
