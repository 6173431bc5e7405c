"""Selection of the number lists in a log that may be tensors."""

from collections.abc import Sequence

from inspector.captures.binding.matching import is_io_label, is_layer_label
from inspector.captures.binding.tensors import is_round_number
from inspector.captures.images.image_files import is_image_file
from inspector.captures.text.fragments import DumpFragment
from inspector.captures.text.joining import TensorSizes
from inspector.core.signature import Signature

MIN_VALUE_COUNT = 8
"""A shorter list that matches no tensor is dropped without a note."""


class FragmentSelector:
    """`address` is the profile's capture.address: a dump that contains it overrides the others."""

    def __init__(self, signature: Signature, address: int | None) -> None:
        self.signature, self._address = signature, address
        self.io_sizes = TensorSizes.from_specs((*signature.outputs, *signature.inputs))
        self._layer_sizes = TensorSizes.from_specs(signature.layers)
        self._size_threshold = min(self.io_sizes.value_counts, default=1 << 30) / 8

    def is_tensor(self, fragment: DumpFragment) -> bool:
        """Return whether `fragment` has an input's or output's size, a layer's name or an image."""
        # Many unrelated lines start with "output".
        labels = [fragment.label, fragment.heading]
        labels = [label for label in labels if not label.lower().startswith("output")]
        return (
            self.io_sizes.matches_size(fragment)
            or is_layer_label(fragment.label or fragment.heading)
            or self._is_io_prefix(fragment)
            or any(
                spec in self.signature.layers for spec in map(self.signature.find, labels) if spec
            )
            or (fragment.kind == "memory" and is_image_file(fragment.values[:64].tobytes()))
        )

    def _is_io_prefix(self, fragment: DumpFragment) -> bool:
        return (
            fragment.size >= MIN_VALUE_COUNT
            and is_round_number(fragment.size)
            and fragment.values.dtype.kind != "f"
            and is_io_label(fragment.label or fragment.heading)
        )

    def is_plausible(self, fragment: DumpFragment) -> bool:
        """Return whether `fragment` is long enough to be a damaged tensor or an unnamed layer."""
        return fragment.size >= MIN_VALUE_COUNT and (
            fragment.size > self._size_threshold
            or (self._layer_sizes.matches_size(fragment) and fragment.size > 64)
        )

    def select_dumps(
        self, fragments: Sequence[DumpFragment], has_results: bool
    ) -> tuple[list[DumpFragment], list[str]]:
        """Return the joined `fragments` that may be tensors, and a note on the ignored ones."""
        fragments = list(filter(self._contains_address, fragments)) or fragments
        fragments = [f for f in fragments if f.size >= MIN_VALUE_COUNT or self.is_tensor(f)]
        if not (has_results or any(map(self.is_tensor, fragments))):
            return fragments, []
        kept, ignored_lines = [], []
        for fragment in fragments:
            if self.is_tensor(fragment) or self.is_plausible(fragment):
                kept.append(fragment)
            else:
                ignored_lines.append(str(fragment.line))
        if not ignored_lines:
            return kept, []
        more = f" and {len(ignored_lines) - 5:,} more" if ignored_lines[5:] else ""
        lines = ", ".join(ignored_lines[:5]) + more
        return kept, [f"Numbers that fit no tensor were ignored, at line {lines}."]

    def _contains_address(self, fragment: DumpFragment) -> bool:
        if self._address is None or fragment.address is None:
            return False
        return 0 <= self._address - fragment.address < fragment.size
