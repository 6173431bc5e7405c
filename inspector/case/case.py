"""A case: input files, and the settings under which they are analysed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from inspector.case.input_file import InputFile, load_input_files
from inspector.case.inputs import CaseInputs
from inspector.case.model_settings import get_scored_labels, infer_settings
from inspector.case.profile_conflicts import describe_conflicts, describe_remedy, find_conflicts
from inspector.core.errors import ProfileError
from inspector.core.formatting import format_names
from inspector.core.frame import BoardBoxes, Frame
from inspector.core.labels import is_background
from inspector.core.pipeline import PRESET_KEY, Edits, Pipeline
from inspector.core.presets import PRESETS
from inspector.core.profile import FEATURE_TABLES, Output, Profile
from inspector.detect.heads import resolve_anchor_units


@dataclass(frozen=True, eq=False)
class Case:
    """Input files with the user's settings and notes.

    `edits` are the settings from flags or the window's controls; changing them rereads no file.
    `frame_index` is the frame that a saved case opens on. `read_paths` are all files that
    `open_case` read, including any that a later one replaced; no output may overwrite them.
    `trial_keys` are the edits that the user is only trying, which say nothing about the firmware.
    """

    inputs: CaseInputs = field(default_factory=CaseInputs)
    edits: Edits = field(default_factory=dict)
    notes: str = ""
    frame_index: int = 0
    read_paths: tuple[Path, ...] = ()
    trial_keys: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return f"<Case files={format_names(file.name for file in self.inputs.files)}>"

    @classmethod
    def open(cls, paths: Iterable[Path], edits: Edits | None = None) -> "Case":
        return cls().with_files(load_input_files(paths)).edit(edits or {})

    def with_files(self, files: Iterable[InputFile]) -> "Case":
        """Return a case with `files` added.

        A new profile discards the edits of its keys, and a new model the model-specific edits.
        """
        files = tuple(files)
        stale_keys = {
            key for file in files if file.kind == "profile" for key in file.profile.settings
        }
        if self.inputs.model and any(file.kind == "model" for file in files):
            stale_keys |= {key for key in self.edits if key.startswith(("head.", "input.size"))}
        edits = {key: value for key, value in self.edits.items() if key not in stale_keys}
        return replace(self, inputs=self.inputs.with_files(files), edits=edits)

    def edit(self, edits: Edits) -> "Case":
        """Return a case with `edits` applied. A preset discards earlier edits of preset keys."""
        validated = Pipeline().edit(edits)
        previous_edits = dict(self.edits)
        if PRESET_KEY in edits:
            preset_keys = {key for preset in PRESETS.values() for key in preset} - _USER_TUNED_KEYS
            preset_keys |= PRESETS[validated.postprocess.preset].keys()
            previous_edits = {
                key: value for key, value in previous_edits.items() if key not in preset_keys
            }
        return replace(self, edits=previous_edits | {key: validated.get(key) for key in edits})

    def with_settings(self, settings: Edits) -> "Case":
        """As `edit`, for any dotted profile key, including those of the features' tables."""
        inputs, edits = self.inputs, {}
        for key, value in settings.items():
            table_name, _, name = key.partition(".")
            if table_name in FEATURE_TABLES:
                inputs = inputs.with_table_values(table_name, **{name: value})
            else:
                edits[key] = value
        _ = inputs.conflict_settings  # rejects an invalid conflicts.prefer
        return replace(self, inputs=inputs).edit(edits)

    def discard_trial_edits(self) -> "Case":
        return replace(self.reset_edits(self.trial_keys), trial_keys=frozenset())

    def reset_edits(self, keys: Iterable[str]) -> "Case":
        dropped_keys = set(keys)
        return replace(self, edits={k: v for k, v in self.edits.items() if k not in dropped_keys})

    @cached_property
    def pipeline(self) -> Pipeline:
        """The effective settings: `edits` override the profile, which overrides the model."""
        model, profile = self.inputs.model, self.inputs.profile
        pipeline = Pipeline(labels=profile.labels or (model.labels if model else ()))
        if model:
            pipeline = pipeline.edit(infer_settings(model), "model")
        pipeline = pipeline.edit(profile.settings).edit(self.edits)
        if pipeline.head.anchors and pipeline.head.anchor_units is None:
            # Fixed here, so that a fault that rescales the anchors keeps their unit.
            units = resolve_anchor_units(self.inputs.signature.outputs, pipeline)
            pipeline = pipeline.edit({"head.anchor_units": units}, "default")
        if pipeline.labels and is_background(pipeline.labels[0]):
            return replace(pipeline, labels=get_scored_labels(self.inputs.signature, pipeline))
        return pipeline

    def get_frame_pipeline(self, frame: Frame) -> Pipeline:
        """Return `pipeline` with the settings that `frame` logged, for keys the user left unset."""
        if frame.boxes is None:
            return self.pipeline
        key = frame.boxes.preset, repr(frame.boxes.settings)
        if self._last_frame_pipeline.keys() != {key}:
            self._last_frame_pipeline.clear()
        return self._last_frame_pipeline.get(key) or self._last_frame_pipeline.setdefault(
            key, self._apply_logged_settings(frame.boxes)
        )

    @cached_property
    def _last_frame_pipeline(self) -> dict[tuple[str | None, str], Pipeline]:
        """A cache of one entry, since the frames of a log share their settings."""
        return {}

    def _apply_logged_settings(self, boxes: BoardBoxes) -> Pipeline:
        logged_settings = dict(boxes.settings)
        if boxes.preset:
            logged_settings.setdefault(PRESET_KEY, boxes.preset)
        unset_keys = [key for key in logged_settings if self.pipeline.get_origin(key) != "user"]
        return self.pipeline.edit({key: logged_settings[key] for key in unset_keys}, "log")

    def check_conflicts(self) -> None:
        """Raise `ProfileError` if the profile contradicts the model and neither is preferred.

        A key that an edit replaces has no effect, and so cannot conflict.
        """
        inputs = self.inputs
        conflicts = [
            conflict for conflict in inputs.conflicts if not self.edits.keys() >= set(conflict.keys)
        ]
        if conflicts and inputs.conflict_settings.prefer == "neither":
            raise ProfileError(
                f"The profile conflicts with the model: {describe_conflicts(conflicts)}. "
                f"{describe_remedy(conflicts)}"
            )

    def to_profile(self) -> Profile:
        """Return the user's settings. Nothing is copied from the model, so none can go stale."""
        inputs, pipeline = self.inputs, self.pipeline
        keys = [key for key, origin in pipeline.origins.items() if origin == "user"]
        tables = dict(inputs.profile.tables)
        if inferred_keys := inputs.inferred_capture_keys:
            tables["capture"] = {**tables.get("capture", {}), **inferred_keys}
        if inputs.conflict_settings.prefer == "model":
            del tables["conflicts"]  # the conflicting keys are already removed
        if (model := inputs.model) and not inputs.stage_graph:
            edited = Profile({key: pipeline.get(key) for key in keys})
            conflicts = find_conflicts(edited, model.signature, model)
            is_deliberate = [
                not self.edits.keys().isdisjoint(conflict.keys) for conflict in conflicts
            ]
            if inputs.get_files("labels") and pipeline.labels:
                labelled = Profile(labels=pipeline.labels)
                is_deliberate.append(bool(find_conflicts(labelled, model.signature, model)))
            if any(is_deliberate):
                tables["conflicts"] = {"prefer": "profile"}
        settings = {key: pipeline.get(key) for key in keys}
        return replace(inputs.profile, settings=settings, tables=tables)

    def to_standalone_profile(self) -> Profile:
        """Return `to_profile()` plus the model's values, for decoding without the model."""
        profile, pipeline = self.to_profile(), self.pipeline
        keys = [key for key, origin in pipeline.origins.items() if origin in ("model", "user")]
        outputs = profile.outputs or tuple(map(Output.from_spec, self.inputs.signature.outputs))
        settings = {key: pipeline.get(key) for key in keys}
        return replace(profile, settings=settings, labels=pipeline.labels, outputs=outputs)


# Scene-specific keys. Their edits survive a change of preset, unless that preset sets them.
_USER_TUNED_KEYS = {"postprocess.conf", "postprocess.iou", "input.fit"}
