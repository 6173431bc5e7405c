"""Matching of dumps to tensors: by name, by operator index, by size, and last by order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inspector.captures.binding.tensors import (
    explain_surplus,
    get_expected_size,
    has_tensor_size,
    is_round_prefix,
)
from inspector.captures.dumps import Dump
from inspector.core.signature import Signature, format_layer_key
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import TensorSpec

_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}$")
_INDEX = re.compile(
    r"(?<![a-z])(?:layer|op|operator|node)[\s_#\[=:-]{0,3}(\d{1,6})(?:\.(\d{1,2})\b)?", re.I
)
_LEADING_INDEX = re.compile(r"l?(\d{1,6})(?!\d|x\d)()", re.I)
_ROLE = re.compile(
    r"(?<![a-z])(in(?! )|out)(?:puts?)?(?![a-z])(?:[\s_.\[#]{0,2}(\d{1,3})\b)?", re.I
)
_IO_LABEL = re.compile(
    r"(?:(?:first|\d+|values?|bytes|elements|of|the|raw|model|tensor|data|(in|out)put)[\W_]*+)++"
    r"(?(1)|(?!))",
    re.I,
)
TENSOR_WORDS = {"features", "feature", "mfcc", "mel", "input", "output", "op", "layer"}


@dataclass(frozen=True)
class TensorMatch:
    """The tensor that a dump holds. If `spec` is None, `note` gives the reason.

    `allow_prefix` permits a dump of only the tensor's first values.
    """

    spec: TensorSpec | None
    allow_prefix: bool = False
    note: str = ""


def get_label_stem(label: str) -> str:
    return _EXTENSION.sub("", label.rpartition("/")[2])


def is_tensor_label(label: str) -> bool:
    return bool(_INDEX.search(label) or _ROLE.search(label))


def is_io_label(label: str) -> bool:
    """Return whether `label` names just an input or output, as in "Input tensor (first 64)"."""
    return bool(_IO_LABEL.fullmatch(label))


def is_layer_label(label: str) -> bool:
    return bool(_INDEX.search(label))


def find_layer_key(labels: Iterable[str]) -> str | None:
    """Return the key for the first operator index in `labels`, such as op003 for "layer 3"."""
    match = next(filter(None, (_INDEX.search(get_label_stem(label)) for label in labels)), None)
    return format_layer_key(int(match[1]), int(match[2] or 0)) if match else None


def has_tensor_number(label: str) -> bool:
    """Return whether `label` numbers a tensor or a frame, as "layer 3" and "frame 3" do."""
    return is_layer_label(label) or bool(
        re.search(r"(?i)(put|out|frame|sample)[ _#]{0,2}\d", label)
    )


def get_natural_sort_key(text: str) -> list[str]:
    """Return a sort key that orders 2 before 10."""
    return [token.zfill(20) if token.isdigit() else token for token in re.split(r"(\d+)", text)]


def require_spec(signature: Signature, tensor: str) -> TensorSpec:
    spec = signature.find(tensor)
    if spec is None:
        io_keys = [spec.key for spec in (*signature.inputs, *signature.outputs)]
        raise create_unknown_name_error("tensor", tensor, dict.fromkeys([*io_keys, "output"]))
    return spec


def match_dumps(
    dumps: Sequence[Dump], signature: Signature, tensor: str | None = None
) -> list[TensorMatch]:
    """Return one match per dump. `tensor` is the key that the user gave for unnamed dumps."""
    by_name = {_normalize_name(spec.name): spec for spec in (*signature.layers, *signature.inputs)}
    by_name.pop("", None)
    matches = {dump: match for dump in dumps if (match := _match_by_name(dump, signature, by_name))}

    def list_unmatched() -> list[Dump]:
        return [dump for dump in dumps if dump not in matches]

    if tensor:
        spec = require_spec(signature, tensor)
        requested_match = TensorMatch(spec, allow_prefix=spec not in _get_io_specs(signature))
        others = [other for other in _get_io_specs(signature) if other.nbytes != spec.nbytes]
        for dump in list_unmatched():
            if len(dumps) == 1 or not any(has_tensor_size(dump, other) for other in others):
                matches[dump] = requested_match
    matches |= _match_by_index(list_unmatched(), signature, _INDEX)
    layer_sizes = {size for spec in signature.layers for size in (spec.size, spec.nbytes)}
    non_io_dumps = [
        dump
        for dump in list_unmatched()
        if not _find_compatible_specs(dump, _get_io_specs(signature), allow_excess=False)
    ]
    if len(list_unmatched()) > 1 and non_io_dumps:
        numbered = _match_by_index(list_unmatched(), signature, _LEADING_INDEX)
        # Outside a directory, a single mismatched file is more likely a damaged output.
        min_count = 1 if "/" in non_io_dumps[0].location and not non_io_dumps[0].is_printed else 2
        layer_sized_count = sum(dump.size in layer_sizes for dump in non_io_dumps)
        if (
            len(non_io_dumps) >= min_count
            and _are_plausible_layers(numbered)
            and (non_io_dumps[1:] or layer_sized_count)
        ):
            matches |= numbered
        elif layer_sized_count >= min_count and 2 * layer_sized_count > len(non_io_dumps):
            matches |= _match_by_order(list_unmatched(), signature)
    matches |= _match_by_size(list_unmatched(), signature)
    return [matches[dump] for dump in dumps]


def _get_io_specs(signature: Signature) -> tuple[TensorSpec, ...]:
    return (*signature.outputs, *signature.inputs)


def _normalize_name(name: str) -> str:
    """Reduce a tensor name to the characters that survive in a file name."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


def _match_by_name(
    dump: Dump, signature: Signature, by_name: dict[str, TensorSpec]
) -> TensorMatch | None:
    for label in dump.labels:
        stem = get_label_stem(label)
        spec = signature.find(label) or signature.find(stem) or by_name.get(_normalize_name(stem))
        spec = spec or by_name.get(_normalize_name(label))
        if spec is None:
            continue
        # "output" may mean any output, and a log's heading may be unrelated to the dump.
        if _ROLE.fullmatch(stem):
            if has_tensor_size(dump, spec) and (dump.kind == "array" or "." in stem):
                return TensorMatch(spec)
            if dump.kind == "array" and spec in signature.inputs and len(dump.labels) == 1:
                return TensorMatch(spec, allow_prefix=True)
            return None
        return TensorMatch(spec, allow_prefix=True)
    return None


def _match_by_index(
    dumps: Sequence[Dump], signature: Signature, pattern: re.Pattern[str]
) -> dict[Dump, TensorMatch]:
    """Match by the operator index in the label: zero-based, unless the sizes show one-based."""
    find = pattern.search if pattern is _INDEX else pattern.match
    indices = {
        dump: (int(match[1]), int(match[2] or 0))
        for dump in dumps
        if (
            match := next(
                filter(None, (find(get_label_stem(label)) for label in dump.labels)), None
            )
        )
    }
    if not signature.layers:
        return _reject_inner_layers(indices, signature) if pattern is _INDEX else {}

    def match_from(first: int) -> dict[Dump, TensorMatch]:
        note = "The layer indices were read as counting from 1." if first else ""
        return {
            dump: TensorMatch(spec, True, note)
            for dump, (index, output) in indices.items()
            if (spec := signature.find(format_layer_key(index - first, output)))
        }

    from_zero, from_one = match_from(0), match_from(1)
    only_outputs = all(_find_compatible_specs(dump, signature.outputs, False) for dump in dumps)
    if only_outputs and not (from_zero or from_one):
        return {}  # a compiled model's outputs, named after the layers of its source
    is_one_based = _count_complete(from_one) == len(indices) > _count_complete(from_zero)
    absent = {
        dump: TensorMatch(None, note=f"{dump.location} names a layer that the model does not have.")
        for dump in (indices if pattern is _INDEX else ())
    }
    return absent | (from_one if is_one_based else from_zero)


def _reject_inner_layers(
    indices: dict[Dump, tuple[int, int]], signature: Signature
) -> dict[Dump, TensorMatch]:
    """Without a model, reject every layer dump but the last one of each output's size."""
    outputs: set[tuple[int, int]] = set()
    for spec in signature.outputs:
        compatible_indices = {
            index for dump, index in indices.items() if has_tensor_size(dump, spec)
        }
        outputs.update(sorted(compatible_indices - outputs)[-1:])
    unmatched = TensorMatch(None, note="the layers before the outputs, since they need the model.")
    return {dump: unmatched for dump, index in indices.items() if outputs and index not in outputs}


def _count_complete(matches: dict[Dump, TensorMatch]) -> int:
    return sum(
        bool(match.spec and has_tensor_size(dump, match.spec)) for dump, match in matches.items()
    )


def _are_plausible_layers(matches: dict[Dump, TensorMatch]) -> bool:
    """Return whether most dumps have their layer's size, or all are equally short prefixes."""
    are_equal_prefixes = len({dump.size for dump in matches}) == 1 and all(
        dump.size <= 1024 for dump in matches
    )
    return are_equal_prefixes or _count_complete(matches) > len(matches) / 2


def _match_by_order(dumps: Sequence[Dump], signature: Signature) -> dict[Dump, TensorMatch]:
    """Match a dump only if the earliest and the latest alignment of the sizes agree on it."""
    matches = {
        dump: TensorMatch(signature.inputs[0])
        for dump in dumps
        if signature.inputs
        and _parse_role(dump)[0] == "in"
        and has_tensor_size(dump, signature.inputs[0])
    }
    specs = signature.layers if matches else (*signature.inputs, *signature.layers)
    sizes = {size for spec in specs for size in (spec.size, spec.nbytes, 4 * spec.size)}
    ordered = [dump for dump in dumps if dump not in matches and dump.size in sizes]
    ordered.sort(key=lambda dump: get_natural_sort_key(dump.location))
    if len(ordered) == len(signature.layers):
        specs = signature.layers
    earliest, latest = _align_specs(ordered, specs), _align_specs(ordered[::-1], specs[::-1])[::-1]
    if len(earliest) < len(ordered):
        return matches
    for dump, first, last in zip(ordered, earliest, latest, strict=True):
        if first is last:
            matches[dump] = TensorMatch(
                first, note="Layers were matched to operators by size and order."
            )
        else:
            matches[dump] = TensorMatch(None, note=_format_ambiguity(dump, first, last))
    return matches


def _format_ambiguity(dump: Dump, first: TensorSpec, last: TensorSpec) -> str:
    return (
        f"{dump.location} fits several tensors, from {first.key} to {last.key}; name it after the "
        f"one that it is, such as {first.key}.bin, or set tensor under [capture] in the profile."
    )


def _align_specs(dumps: Sequence[Dump], specs: Iterable[TensorSpec]) -> list[TensorSpec]:
    remaining = iter(specs)
    aligned = (
        next((spec for spec in remaining if has_tensor_size(dump, spec)), None) for dump in dumps
    )
    return [spec for spec in aligned if spec]


def _parse_role(dump: Dump) -> tuple[str, int | None]:
    """Return ("in" or "out", index) from a label such as `output_1`; else ("", None)."""
    for label in dump.labels:
        if match := _ROLE.search(get_label_stem(label)):
            return match[1].lower(), int(match[2]) if match[2] else None
    return "", None


def _find_compatible_specs(
    dump: Dump, specs: Sequence[TensorSpec], allow_excess: bool = True
) -> list[TensorSpec]:
    """Return the specs that match exactly, else with a known surplus, else as a multiple."""
    complete = [spec for spec in specs if has_tensor_size(dump, spec)]
    if complete or not allow_excess:
        # Valid widened values are stronger evidence than an equal byte count.
        widened_specs = [spec for spec in complete if dump.size > get_expected_size(dump, spec)]
        same_shape = [spec for spec in complete if spec.shape == dump.values.shape]
        return widened_specs or same_shape or complete
    with_surplus = [spec for spec in specs if explain_surplus(dump, spec)]
    return with_surplus or [
        spec for spec in specs if dump.size and dump.size % get_expected_size(dump, spec) == 0
    ]


def _match_by_size(dumps: Sequence[Dump], signature: Signature) -> dict[Dump, TensorMatch]:
    matches: dict[Dump, TensorMatch] = {}
    use_counts = Counter[tuple[str, ...]]()
    numbers = [number for dump in dumps if (number := _parse_role(dump)[1]) is not None]
    first = min(min(numbers, default=0), 1) if len(numbers) > 1 else 0
    for dump in dumps:
        role, number = _parse_role(dump)
        candidates = (signature.inputs if role == "in" else signature.outputs) or _get_io_specs(
            signature
        )
        specs = _find_compatible_specs(
            dump, candidates, allow_excess=False
        ) or _find_compatible_specs(dump, _get_io_specs(signature), False)
        specs = specs or _find_compatible_specs(dump, candidates)
        named_spec = _get_spec_at(candidates, 0 if number is None else number - first)
        is_named = role and (number is not None or len(candidates) == 1)
        if not specs and is_named and named_spec and is_round_prefix(dump, named_spec):
            matches[dump] = TensorMatch(named_spec, allow_prefix=True)
        elif not specs:
            nearest = min(
                candidates,
                key=lambda spec: abs(get_expected_size(dump, spec) - dump.size),
                default=None,
            )
            matches[dump] = TensorMatch(nearest)
        elif len(specs) == 1:
            matches[dump] = TensorMatch(specs[0])
        elif number is not None and (spec := _get_spec_at(candidates, number - first)) in specs:
            matches[dump] = TensorMatch(spec)
        else:
            keys = tuple(spec.key for spec in specs)
            spec = specs[use_counts[keys] % len(specs)]
            use_counts[keys] += 1
            note = f"{dump.location} fits {' and '.join(keys)}; by its order it is {spec.key}."
            matches[dump] = TensorMatch(spec, note=note)
    return matches


def _get_spec_at(specs: Sequence[TensorSpec], index: int) -> TensorSpec | None:
    return specs[index] if 0 <= index < len(specs) else None
