"""Assembly of fragments into dumps: split at frame ends, and joined across unrelated lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from inspector.captures.binding.matching import is_io_label, is_layer_label
from inspector.captures.text.fragments import DumpFragment
from inspector.core.signature import Signature
from inspector.core.tensor import TensorSpec


@dataclass(frozen=True)
class TensorSizes:
    """The sizes of complete tensors, in values and in bytes."""

    value_counts: frozenset[int]
    byte_counts: frozenset[int]

    @classmethod
    def from_specs(cls, specs: Sequence[TensorSpec]) -> "TensorSizes":
        return cls(
            frozenset(spec.size for spec in specs),
            frozenset(size for spec in specs for size in (spec.nbytes, 4 * spec.size)),
        )

    def get_sizes(self, fragment: DumpFragment) -> frozenset[int]:
        return self.byte_counts if fragment.kind == "memory" else self.value_counts

    def matches_size(self, fragment: DumpFragment) -> bool:
        lengths = self.get_sizes(fragment)
        return fragment.size in lengths or (fragment.is_open_ended and fragment.size + 1 in lengths)


def join_fragments(fragments: Iterable[DumpFragment], signature: Signature) -> list[DumpFragment]:
    """Return one fragment per dump, using addresses, labels and the sizes in `signature`."""
    io_sizes = TensorSizes.from_specs((*signature.outputs, *signature.inputs))
    layer_sizes = TensorSizes.from_specs(signature.layers)
    joined: list[DumpFragment] = []
    for chain in group_chains(fragments):
        if chain[0].address is not None:
            joined += _join_by_address(chain, io_sizes, layer_sizes)
        elif is_layer_label(chain[0].label or chain[0].heading):
            joined.append(_concatenate_fragments(chain))
        elif (
            len(chain) > 1
            and all(map(layer_sizes.matches_size, chain))
            and not io_sizes.matches_size(_concatenate_fragments(chain))
        ):
            joined += chain
        else:
            joined += _join_by_length(
                [part for fragment in chain for part in _split_at_row_breaks(fragment, io_sizes)],
                io_sizes,
            )
    return joined


def group_chains(fragments: Iterable[DumpFragment]) -> list[list[DumpFragment]]:
    """Group `fragments` into chains, in which each may continue the one before it."""
    chains: list[list[DumpFragment]] = []
    for fragment in fragments:
        if not chains or not _can_follow(chains[-1][-1], fragment):
            chains.append([])
        chains[-1].append(fragment)
    return chains


def _can_follow(last: DumpFragment, fragment: DumpFragment) -> bool:
    if last.address is not None or fragment.address is not None:
        return last.address is not None and fragment.address is not None
    if last.label != fragment.label and is_io_label(last.label) and fragment.label:
        return False
    return not (fragment.starts_dump or last.is_elided or last.is_open_ended) and (
        last.kind == fragment.kind or bool(last.damage or fragment.damage)
    )


def _concatenate_fragments(fragments: Sequence[DumpFragment]) -> DumpFragment:
    if len(fragments) == 1:
        return fragments[0]
    # In indented JSON, each row of a table is a fragment with one value a line.
    column_counts = {f.column_count if f.column_count > 1 else f.size for f in fragments}
    return replace(
        fragments[0],
        column_count=column_counts.pop() if len(column_counts) == 1 else 0,
        values=np.concatenate([fragment.values for fragment in fragments]),
        row_lengths=None,
        span=(fragments[0].span[0], fragments[-1].span[1]),
        damage=next((fragment.damage for fragment in fragments if fragment.damage), ""),
        suspected_cause=next(
            (fragment.suspected_cause for fragment in fragments if fragment.suspected_cause), ""
        ),
        is_elided=fragments[-1].is_elided,
        notes=tuple(dict.fromkeys(note for fragment in fragments for note in fragment.notes)),
    )


def _join_by_address(
    chain: Sequence[DumpFragment], io_sizes: TensorSizes, layer_sizes: TensorSizes
) -> Iterator[DumpFragment]:
    """Join contiguous address ranges. A short forward jump within a tensor is data loss."""
    group = [chain[0]]
    size = chain[0].size
    for last, fragment in pairwise(chain):
        assert last.address is not None and fragment.address is not None
        end = last.address + last.size
        gap = fragment.address - end
        is_complete = size in io_sizes.byte_counts or (
            gap and size in layer_sizes.byte_counts and layer_sizes.matches_size(fragment)
        )
        if (
            is_complete
            or not 0 <= gap < max(io_sizes.byte_counts, default=1)
            or (gap and io_sizes.matches_size(fragment))
        ):
            yield _concatenate_fragments(group)
            group, size = [], 0
        elif gap:
            damage = f"jumps from {end:#x} to {fragment.address:#x}, so {gap:,} bytes were lost"
            fragment = replace(fragment, damage=damage)
        group.append(fragment)
        size += fragment.size + (gap if len(group) > 1 else 0)
    yield _concatenate_fragments(group)


def _split_at_row_breaks(fragment: DumpFragment, io_sizes: TensorSizes) -> list[DumpFragment]:
    """Split a fragment that matches no tensor at irregular rows and blank lines."""
    if fragment.row_lengths is None or fragment.damage or io_sizes.matches_size(fragment):
        return [fragment]
    lines = np.flatnonzero(fragment.row_lengths)
    row_lengths = fragment.row_lengths[lines]
    if len(row_lengths) < 2:
        return [fragment]
    if table := _strip_table_indices(fragment, io_sizes):
        return [table]
    median_length = int(np.median(row_lengths))
    is_tensor_row = np.isin(row_lengths, list(io_sizes.get_sizes(fragment)))
    is_break = (row_lengths != median_length) | is_tensor_row
    is_break[:-1] |= is_tensor_row[1:]
    has_blank_line = np.diff(lines) > np.diff(lines).min()
    is_break[:-1] |= has_blank_line
    offsets = np.cumsum(row_lengths)
    last_break = offsets[:-2][is_break[:-2]].max(initial=0)
    is_break[-2] |= row_lengths[-1] < median_length and int(
        offsets[-2] - last_break
    ) in io_sizes.get_sizes(fragment)
    is_break[-1] = True
    last_rows = np.flatnonzero(is_break).tolist()
    parts = []
    for first, last in zip([0, *(row + 1 for row in last_rows)], last_rows, strict=False):
        values = fragment.values[offsets[first] - row_lengths[first] : offsets[last]]
        line = fragment.line + int(lines[first])
        is_elided = fragment.is_elided and last == last_rows[-1]
        parts.append(
            replace(fragment, values=values, row_lengths=None, line=line, is_elided=is_elided)
        )
    return parts


def _strip_table_indices(fragment: DumpFragment, io_sizes: TensorSizes) -> DumpFragment | None:
    """Return a table without its index row or column, if the rest has a tensor's size."""
    assert fragment.row_lengths is not None
    row_lengths, values = fragment.row_lengths[fragment.row_lengths > 0], fragment.values

    def is_index_sequence(numbers: np.ndarray) -> bool:
        return len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())

    if is_index_sequence(values[: row_lengths[0]]) or (
        row_lengths[0] == 1 < row_lengths[1] and values[0] == 0
    ):
        values, row_lengths = values[row_lengths[0] :], row_lengths[1:]
    if row_lengths[0] > 1 and (row_lengths == row_lengths[0]).all():
        table = values.reshape(len(row_lengths), -1)
        if is_index_sequence(table[:, 0]) or is_index_sequence(table[:, -1]):
            values = (table[:, 1:] if is_index_sequence(table[:, 0]) else table[:, :-1]).ravel()
        elif (
            len(row_lengths) in io_sizes.get_sizes(fragment)
            and row_lengths[0] <= 3
            and row_lengths[0] not in io_sizes.get_sizes(fragment)
        ):
            return replace(
                fragment, damage=f"has {row_lengths[0]} columns, and only one can be the tensor"
            )
    if values.size == fragment.size or not any(
        values.size % size == 0 for size in io_sizes.get_sizes(fragment)
    ):
        return None
    notes = (*fragment.notes, "The table's row or column numbers were ignored.")
    column_count = values.size // len(row_lengths) * bool(np.ptp(row_lengths) == 0)
    return replace(
        fragment, values=values, row_lengths=None, notes=notes, column_count=column_count
    )


def _join_by_length(chain: Sequence[DumpFragment], io_sizes: TensorSizes) -> list[DumpFragment]:
    """Join adjacent fragments whose sizes add up to a tensor's.

    If many values remain unmatched, data was lost, and a matching sum may span two frames. Only
    fragments that are complete on their own are then accepted.
    """
    if len(chain) == 1:
        return list(chain)
    lengths = sorted(io_sizes.get_sizes(chain[0]))
    offsets = list(accumulate((fragment.size for fragment in chain), initial=0))
    index_at = {offset: index for index, offset in enumerate(offsets)}
    groups: list[tuple[int, int]] = []
    first = 0
    while first < len(chain):
        reached = (index_at.get(offsets[first] + length) for length in lengths)
        last = (
            first + 1 if io_sizes.matches_size(chain[first]) else next(filter(None, reached), None)
        )
        if first and chain[first - 1].has_open_bracket:
            last = None  # a dump cannot start after the first line of its own list
        if last:
            groups.append((first, last))
        first = last or first + 1
    unmatched_count = offsets[-1] - sum(offsets[last] - offsets[first] for first, last in groups)
    if 8 * unmatched_count > min(lengths, default=0):
        groups = [(first, last) for first, last in groups if last == first + 1]
    bounds = sorted({0, len(chain), *(bound for group in groups for bound in group)})
    return [_concatenate_fragments(chain[first:last]) for first, last in pairwise(bounds)]
