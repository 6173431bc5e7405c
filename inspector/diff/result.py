"""The result of comparing two captures, and its JSON form."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from inspector.case.analysis import Analysis
from inspector.compare.result import Comparison, LayerStatus, serialize_difference
from inspector.core.formatting import format_count
from inspector.diff.boxes import BoxDiff, BoxSource, DiffBox
from inspector.diff.tensors import TensorDiff, TensorStatus


class DiffVerdict(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    INCOMPARABLE = "incomparable"


def format_status(status: str) -> str:
    """Return the status of a `TensorDiff` or a `BoxDiff` for display."""
    return {"only_a": "only in A", "only_b": "only in B"}.get(status, status)


@dataclass(frozen=True, eq=False)
class CaptureDiff:
    """The differences between one frame of capture A and one of capture B.

    `box_sources` is None if boxes could not be compared. `comparisons` hold the layers of A and of
    B against the simulator, where a model allows that. `frame_pair_count` is the number of frame
    pairs that this result stands for.
    """

    a: Analysis
    b: Analysis
    layers: tuple[TensorDiff, ...]
    boxes: tuple[BoxDiff, ...]
    box_sources: tuple[BoxSource, BoxSource] | None
    notes: tuple[str, ...] = ()
    comparisons: tuple[Comparison | None, Comparison | None] = (None, None)
    frame_pair_count: int = 1

    def __repr__(self) -> str:
        return (
            f"<CaptureDiff verdict='{self.verdict}' "
            f"first_different_layer={self.first_different_layer}>"
        )

    @property
    def different_layers(self) -> list[TensorDiff]:
        return [layer for layer in self.layers if layer.status is TensorStatus.DIFFERENT]

    @property
    def first_different_layer(self) -> int | None:
        return next((item.index for item in self.different_layers if item.index is not None), None)

    @property
    def verdict(self) -> DiffVerdict:
        if self.different_layers or self._crashed_side or self._count_box_changes():
            return DiffVerdict.DIFFERENT
        has_evidence = self.box_sources or self._count_same_layers()
        return DiffVerdict.SAME if has_evidence else DiffVerdict.INCOMPARABLE

    @property
    def summary(self) -> str:
        if self.verdict is DiffVerdict.INCOMPARABLE:
            return (
                "Nothing is comparable: the captures have no tensor, checksum or box list in "
                "common. Capture the same data in both, or add the model."
            )
        crash = f"Only {self._crashed_side} holds a fault report." if self._crashed_side else ""
        return " ".join(filter(None, (crash, self._describe_layers(), self._describe_boxes())))

    def get_reference_statuses(self, layer: TensorDiff) -> list[LayerStatus | None]:
        """Return the status of `layer` against the simulator, for A and for B."""
        return [
            comparison.layers[layer.index].status
            if comparison and layer.index is not None and layer.index < len(comparison.layers)
            else None
            for comparison in self.comparisons
        ]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `inspector diff --json` prints."""
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "frame_index_a": self.a.index,
            "frame_index_b": self.b.index,
            "first_different_layer": self.first_different_layer,
            "first_different_tensor": next((item.key for item in self.different_layers), None),
            "layers": [
                {
                    "index": layer.index,
                    "op": layer.op,
                    "key": layer.key,
                    "status": layer.status,
                    "difference": serialize_difference(layer.difference),
                    "status_a": status_a,
                    "status_b": status_b,
                    "note": layer.note,
                }
                for layer in self.layers
                for status_a, status_b in [self.get_reference_statuses(layer)]
            ],
            "boxes": [
                {
                    "status": pair.status,
                    "a": _serialize_box(pair.a),
                    "b": _serialize_box(pair.b),
                    "iou": pair.iou,
                }
                for pair in self.boxes
            ],
            "notes": list(self.notes),
        }

    @property
    def _crashed_side(self) -> str:
        has_crashed = bool(self.a.frame.fault_registers), bool(self.b.frame.fault_registers)
        return {(True, False): "A", (False, True): "B"}.get(has_crashed, "")

    def _count_same_layers(self) -> int:
        return sum(layer.status is TensorStatus.SAME for layer in self.layers)

    def _count_box_changes(self) -> Counter[str]:
        return Counter(pair.status for pair in self.boxes if pair.status != "same")

    def _describe_layers(self) -> str:
        same_count, different = self._count_same_layers(), self.different_layers
        if not different:
            return f"No difference in {format_count(same_count, 'tensor')}." if same_count else ""
        first, detail = different[0], "the checksums differ"
        if error := first.difference:
            detail = (
                f"{error.differing_count:,} of {error.count:,} values differ, by up to "
                f"{error.max_error:,.4g} LSB"
            )
        total = same_count + len(different)
        suffix = f" Tensors that differ: {len(different):,} of {total:,}." if total > 1 else ""
        return f"The first difference is in {first.title}: {detail}.{suffix}"

    def _describe_boxes(self) -> str:
        if not self.box_sources:
            return ""
        if not self.boxes:
            return "Neither capture has a box."
        if not self._count_box_changes():
            return f"No difference in {format_count(len(self.boxes), 'box')}."
        counts = Counter(pair.status for pair in self.boxes)
        return f"Boxes: {', '.join(f'{n} {format_status(key)}' for key, n in counts.items())}."


def _serialize_box(item: DiffBox | None) -> dict[str, Any] | None:
    if item is None:
        return None
    box = item.box
    return {"class": box.class_index, "label": item.label, "score": box.score, "xywh": box.xywh}
