"""Detecting the values on which a profile and a model disagree."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector.case.model_settings import infer_settings
from inspector.core.labels import is_background
from inspector.core.pipeline import Edits, Pipeline
from inspector.core.profile import Output, Profile
from inspector.core.settings import InputSettings
from inspector.core.signature import Signature
from inspector.core.tensor import TensorSpec
from inspector.model import Graph

_RELATIVE_TOLERANCE = 1e-3  # admits a value that was rounded to four significant digits
_SPAN_TOLERANCE = 0.05  # as a fraction of the model's normalized input span
_NORMALIZATION_KEYS = ("input.range", "input.mean", "input.std")
_EXACT_KEYS = ("input.size", "head.kind", "head.score_max", "head.priors", "head.prior_scales")
_MAX_LISTED_CONFLICTS = 4


@dataclass(frozen=True)
class ProfileConflict:
    """One contradiction. `keys` are its profile entries: dotted keys, `outputs` or `labels`."""

    keys: tuple[str, ...]
    subject: str
    profile_value: object
    model_value: object

    def describe(self) -> str:
        return (
            f"{self.subject} is {_format_value(self.profile_value)} in the profile and "
            f"{_format_value(self.model_value)} in the model"
        )


def find_conflicts(
    profile: Profile, signature: Signature, model: Graph | None
) -> tuple[ProfileConflict, ...]:
    """Compare `profile` with a model. `model` is None if a case stores only its `signature`."""
    conflicts = list(_compare_outputs(profile.outputs, signature.outputs, model))
    if model and profile.settings:
        inferred = infer_settings(model)
        if not model.ssd_postprocess:  # other operators only suggest a head
            inferred.pop("head.kind", None)
        conflicts += _compare_settings(profile.settings, inferred)
    if model:
        conflicts += _compare_labels(profile.labels, model.labels)
    return tuple(conflicts)


def remove_conflicting_keys(profile: Profile, conflicts: Sequence[ProfileConflict]) -> Profile:
    keys = {key for conflict in conflicts for key in conflict.keys}
    return replace(
        profile,
        settings={key: value for key, value in profile.settings.items() if key not in keys},
        labels=() if "labels" in keys else profile.labels,
        outputs=() if "outputs" in keys else profile.outputs,
    )


def describe_conflicts(conflicts: Sequence[ProfileConflict]) -> str:
    text = "; ".join(conflict.describe() for conflict in conflicts[:_MAX_LISTED_CONFLICTS])
    omitted_count = len(conflicts) - _MAX_LISTED_CONFLICTS
    return f"{text}; and {omitted_count} more" if omitted_count > 0 else text


def describe_remedy(conflicts: Sequence[ProfileConflict]) -> str:
    keys = dict.fromkeys(key for conflict in conflicts for key in conflict.keys)
    entries = ", ".join("[[outputs]]" if key == "outputs" else key for key in keys)
    return (
        f"Delete {entries} from the profile, or choose a side with --set conflicts.prefer=model "
        "or conflicts.prefer=profile (in the window: Settings → On conflict)."
    )


def _compare_outputs(
    outputs: Sequence[Output], specs: Sequence[TensorSpec], model: Graph | None
) -> Iterator[ProfileConflict]:
    if outputs and len(outputs) != len(specs):
        yield ProfileConflict(("outputs",), "the number of outputs", len(outputs), len(specs))
        return
    # `specs` precede a final DEQUANTIZE, whereas a profile may declare its float result.
    has_float_output = bool(
        model and any(model.tensors[i].dtype.kind == "f" for i in model.outputs)
    )
    for index, (output, spec) in enumerate(zip(outputs, specs, strict=False)):
        declared = output.to_spec(index)
        differences: dict[str, tuple[object, object]] = {}
        if [n for n in declared.shape if n != 1] != [n for n in spec.shape if n != 1]:
            differences["shape"] = declared.shape, spec.shape
        declares_dtype = bool(output.dtype or output.scale)
        is_dequantized = has_float_output and declared.dtype.kind == "f"
        if declares_dtype and declared.dtype != spec.dtype and not is_dequantized:
            differences["dtype"] = declared.type_name, spec.type_name
        if (profile_quantization := declared.quantization) and (
            model_quantization := spec.quantization
        ):
            if not math.isclose(
                profile_quantization.scale, model_quantization.scale, rel_tol=_RELATIVE_TOLERANCE
            ):
                differences["scale"] = profile_quantization.scale, model_quantization.scale
            if profile_quantization.zero_point != model_quantization.zero_point:
                differences["zero_point"] = (
                    profile_quantization.zero_point,
                    model_quantization.zero_point,
                )
        for name, values in differences.items():
            yield ProfileConflict(("outputs",), f"outputs[{index}].{name}", *values)


def _compare_settings(declared: Edits, inferred: Edits) -> Iterator[ProfileConflict]:
    """Yield conflicting settings. `network.rounding` is exempt: it describes the runtime."""
    model_pipeline = Pipeline().edit(inferred)
    profile_pipeline = model_pipeline.edit(declared)
    for key in _EXACT_KEYS:
        values = profile_pipeline.get(key), model_pipeline.get(key)
        if key in inferred and not _are_close(*values):
            yield ProfileConflict((key,), key, *values)
    if "input.range" in inferred:
        profile_span = _compute_input_span(profile_pipeline.input)
        model_span = _compute_input_span(model_pipeline.input)
        if math.dist(profile_span, model_span) > _SPAN_TOLERANCE * (model_span[1] - model_span[0]):
            keys = tuple(key for key in _NORMALIZATION_KEYS if key in declared)
            yield ProfileConflict(keys, "the normalized input range", profile_span, model_span)


def _compare_labels(
    profile_labels: Sequence[str], model_labels: Sequence[str]
) -> Iterator[ProfileConflict]:
    """Yield a conflict if a class name is at another index. A renamed class is not one."""
    profile_names, model_names = (
        list(names[1:] if names and is_background(names[0]) else names)
        for names in (profile_labels, model_labels)
    )
    model_indices = {name: index for index, name in enumerate(model_names)}
    for index, name in enumerate(profile_names):
        if name in model_indices and model_names[index : index + 1] != [name]:
            subject = f"the class index of {name!r:.40}"
            yield ProfileConflict(("labels",), subject, index, model_indices[name])
            return


def _compute_input_span(settings: InputSettings) -> tuple[float, float]:
    """Return the minimum and maximum real value that a pixel is normalized to."""
    bounds = (np.array(settings.range)[:, None] - settings.mean) / settings.std
    return float(bounds.min()), float(bounds.max())


def _are_close(first: object, second: object) -> bool:
    arrays = np.asarray(first), np.asarray(second)
    if all(array.dtype.kind == "f" for array in arrays) and arrays[0].shape == arrays[1].shape:
        return np.allclose(*arrays, rtol=_RELATIVE_TOLERANCE, atol=1e-4)
    return first == second


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        items = [*map(_format_value, value[:4]), *(["…"] if value[4:] else [])]
        return f"[{', '.join(items)}]"
    return f"{value:.9g}" if isinstance(value, float) else str(value)
