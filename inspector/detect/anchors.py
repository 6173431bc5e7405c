"""The score, class and box of every anchor in one frame's outputs, before thresholding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from inspector.core.pipeline import Pipeline
from inspector.core.settings import HeadSettings
from inspector.core.tensor import Array, Quantization, Tensor, TensorSpec
from inspector.detect.arithmetic import ARITHMETICS, Arithmetic
from inspector.detect.head import AnchorGroup, BoxGeometry, FieldColumns, Head, compute_real_range
from inspector.detect.heads import bind_head

# Normalized coordinates stay near 1 and pixel coordinates reach the input size, so any value
# between them separates the two.
MAX_NORMALIZED_COORDINATE = 8.0


@dataclass(frozen=True)
class ScoreScale:
    """A lookup table for one-byte scores: `scores[i]` is the score of the value `min_code + i`."""

    min_code: int
    scores: Array


@dataclass(frozen=True, eq=False)
class Anchors:
    """A head applied to one frame's outputs.

    It depends on no threshold or NMS setting, so its cached values stay valid when those change.
    """

    head: Head
    outputs: tuple[Tensor, ...]
    settings: HeadSettings
    arithmetic: Arithmetic

    @classmethod
    def read(cls, outputs: Sequence[Tensor], pipeline: Pipeline) -> "Anchors":
        tensors = tuple(map(_dequantize_if_per_channel, outputs))
        head = bind_head([tensor.spec for tensor in tensors], pipeline)
        return cls(head, tensors, pipeline.head, ARITHMETICS[pipeline.postprocess.arithmetic])

    @cached_property
    def score_rule(self) -> str:
        """The score definition. The setting applies only to a head with objectness and classes."""
        group = self.head.groups[0]
        if group.objectness and group.classes:
            return self.settings.score or self.head.score
        return self.head.score

    @cached_property
    def sigmoid_count(self) -> int:
        return self.head.sigmoid_count if self.settings.sigmoids is None else self.settings.sigmoids

    @property
    def class_count(self) -> int:
        """The number of classes that have their own score field."""
        classes = self.head.groups[0].classes
        return classes.count if classes else 0

    @cached_property
    def codes(self) -> Array | None:
        """The quantized score of each anchor, or None unless a score is one stored byte."""
        columns = [self.get_score_columns(group) for group in self.head.groups]
        byte_columns = [
            field_columns
            for field_columns in columns
            if field_columns and _is_quantized_byte(self._get_spec(field_columns))
        ]
        if len(byte_columns) < len(columns):
            return None
        return _concatenate(
            [self._get_raw_values(field_columns).max(axis=1) for field_columns in byte_columns]
        )

    @cached_property
    def score_scale(self) -> ScoreScale | None:
        """The lookup table for `codes`, or None unless all grids share one quantization."""
        specs = [
            self._get_spec(columns)
            for group in self.head.groups
            if (columns := self.get_score_columns(group))
        ]
        if self.codes is None or len({(spec.dtype, spec.quantization) for spec in specs}) > 1:
            return None
        return _build_score_scale(
            specs[0].dtype,
            specs[0].quantization,
            self.arithmetic,
            self.sigmoid_count,
            self.settings.score_max,
        )

    @cached_property
    def scores(self) -> Array:
        """Each anchor's score for its best class; NaN where its bytes were not captured."""
        return self.compute_class_scores(None)

    def compute_class_scores(self, class_index: int | None) -> Array:
        """Return each anchor's score for `class_index`, or for its best class if that is None."""
        with np.errstate(all="ignore"):
            scores = _concatenate(
                [self._compute_group_scores(group, class_index) for group in self.head.groups]
            )
        if self.head.count_output is not None:
            valid_count = self.outputs[self.head.count_output].dequantize().item()
            scores = np.where(np.arange(len(scores)) < valid_count, scores, 0)
        return (
            scores if self.captured_mask is None else np.where(self.captured_mask, scores, np.nan)
        )

    @cached_property
    def gate_scores(self) -> Array | None:
        """Each anchor's objectness, if it must pass the threshold in addition to the score."""
        if not (self.head.objectness_gate and self.score_rule == "class"):
            return None
        objectness = [group.objectness for group in self.head.groups if group.objectness]
        return _concatenate([self._compute_probability(columns, 0) for columns in objectness])

    def read_extras(self, anchors: Array) -> Array:
        """Return the real keypoint fields or mask coefficients of `anchors`; NaN if missing."""

        def read_rows(group: AnchorGroup, rows: Array) -> Array:
            assert group.extras
            real = self._dequantize(group.extras, rows).astype(np.float64)
            valid = self.outputs[group.extras.output].valid
            if valid is not None:
                real[~group.extras.extract(valid)[rows]] = np.nan
            return real

        return self._gather(anchors, read_rows)

    @cached_property
    def captured_mask(self) -> Array | None:
        """A mask of the anchors whose bytes are all valid, or None if the outputs are complete."""
        if all(tensor.is_complete for tensor in self.outputs):
            return None
        masks = [np.ones(group.count, bool) for group in self.head.groups]
        for group, mask in zip(self.head.groups, masks, strict=True):
            for columns in group.columns:
                if (valid := self.outputs[columns.output].valid) is not None:
                    mask &= columns.extract(valid).all(axis=1)
        return _concatenate(masks)

    def find_best_classes(self, anchors: Array) -> Array:
        """Return the best class of each of `anchors`. A tie goes to the lower class index."""

        def read_best_classes(group: AnchorGroup, rows: Array) -> Array:
            if group.class_index:
                class_indices = np.nan_to_num(self._dequantize(group.class_index, rows)[:, 0])
                return np.asarray(np.rint(class_indices.clip(0, 65535)), np.intp)
            assert group.classes
            return np.asarray(
                self._select_rows(group.classes, rows).argmax(axis=1) + self.head.first_class
            )

        return self._gather(anchors, read_best_classes)

    def compute_corners(self, anchors: Array) -> Array:
        """Return the unclipped (x0, y0, x1, y1) of `anchors` as [n, 4], in input pixels."""

        def read_box_fields(group: AnchorGroup, rows: Array) -> Array:
            blocks = [self._dequantize(columns, rows) for columns in group.box]
            return _concatenate(blocks, axis=1) if blocks else np.empty((len(rows), 0))

        with np.errstate(all="ignore"):
            return self.head.compute_corners(
                self._gather(anchors, read_box_fields), anchors, self._geometry
            )

    @cached_property
    def all_corners(self) -> Array:
        return self.compute_corners(np.arange(self.head.anchor_count))

    @cached_property
    def units(self) -> str:
        explicit_units = self.head.units or self.settings.box_units
        if explicit_units:
            return explicit_units
        box = self.head.groups[0].box[0]
        value_range = compute_real_range(self._get_spec(box))
        max_value = (
            value_range[1] if value_range else np.fmax.reduce(self._get_raw_values(box), axis=None)
        )
        return "pixels" if max_value > MAX_NORMALIZED_COORDINATE else "normalized"

    def get_score_columns(self, group: AnchorGroup) -> FieldColumns | None:
        """Return the fields whose maximum is the score, or None if the score is computed."""
        if self.score_rule == "objectness":
            return group.objectness
        return group.classes if self.score_rule == "class" and not self.head.class_softmax else None

    @cached_property
    def _geometry(self) -> BoxGeometry:
        extent = self.head.size if self.units == "normalized" else (1, 1)
        return BoxGeometry(self.arithmetic, self.settings, self.head.size, extent)

    def _get_spec(self, columns: FieldColumns) -> TensorSpec:
        return self.outputs[columns.output].spec

    def _get_raw_values(self, columns: FieldColumns) -> Array:
        return columns.extract(self.outputs[columns.output].values)

    def _select_rows(self, columns: FieldColumns, rows: Array) -> Array:
        """Return [rows, fields]. A planar output is indexed per field, which is faster in numpy."""
        raw = self._get_raw_values(columns)
        return np.asarray(raw.T.take(rows, axis=1).T if raw.flags.f_contiguous else raw[rows])

    def _dequantize(self, columns: FieldColumns, rows: Array | None = None) -> Array:
        raw = self._get_raw_values(columns) if rows is None else self._select_rows(columns, rows)
        return self.arithmetic.dequantize(raw, self._get_spec(columns).quantization)

    def _gather(self, anchors: Array, read_rows: Callable[[AnchorGroup, Array], Array]) -> Array:
        groups, starts = self.head.groups, self.head.starts
        if len(groups) == 1:
            return read_rows(groups[0], anchors)
        order = anchors.argsort()
        ascending = anchors[order]
        runs = np.split(ascending, ascending.searchsorted(starts[1:-1]))
        results = [
            read_rows(group, run - start)
            for group, run, start in zip(groups, runs, starts, strict=False)
        ]
        return np.asarray(np.concatenate(results)[order.argsort()])

    def _compute_probability(self, columns: FieldColumns, column: int | None) -> Array:
        raw = self._get_raw_values(columns)
        stored = raw.max(axis=1) if column is None else raw[:, column]
        real = self.arithmetic.dequantize(stored, self._get_spec(columns).quantization)
        return _apply_score_activation(
            real, self.arithmetic, self.sigmoid_count, self.settings.score_max
        )

    def _compute_group_scores(self, group: AnchorGroup, class_index: int | None) -> Array:
        column = None if class_index is None else class_index - self.head.first_class
        objectness = (
            self._compute_probability(group.objectness, 0) if group.objectness else np.ones(1)
        )
        if group.classes is None or self.score_rule == "objectness":
            if class_index is None or group.classes is None:
                return objectness
            return np.where(
                self._get_raw_values(group.classes).argmax(axis=1) == column, objectness, 0
            )
        if self.head.class_softmax:
            # The fields before the first class belong to the softmax if they are the background.
            start = 0 if group.objectness is None else group.classes.start
            logits = self._dequantize(group.classes.slice_fields(start, group.classes.stop))
            probabilities = self.arithmetic.softmax(logits)[:, -group.classes.count :]
            class_scores = probabilities.max(axis=1) if column is None else probabilities[:, column]
        elif group.best_class and column is None:
            class_scores = self._compute_probability(group.best_class, 0)
        else:
            class_scores = self._compute_probability(group.classes, column)
        if self.score_rule == "product" and (exponents := self.head.score_exponents):
            objectness = objectness.clip(0) ** exponents[0]
            class_scores = class_scores.clip(0) ** exponents[1]
        return np.asarray(
            objectness * class_scores if self.score_rule == "product" else class_scores
        )


def _concatenate(blocks: Sequence[Array], axis: int = 0) -> Array:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis)


def _is_quantized_byte(spec: TensorSpec) -> bool:
    return spec.dtype.itemsize == 1 and spec.quantization is not None


def _dequantize_if_per_channel(tensor: Tensor) -> Tensor:
    """Dequantize a per-channel output, since values with different scales are not comparable."""
    if not (tensor.spec.quantization and tensor.spec.quantization.is_per_channel):
        return tensor
    spec = replace(tensor.spec, dtype=np.dtype(np.float64), quantization=None)
    return Tensor(spec, tensor.dequantize(), tensor.valid)


def _apply_score_activation(
    real: Array, arithmetic: Arithmetic, sigmoid_count: int, score_max: float
) -> Array:
    for _ in range(sigmoid_count):
        real = arithmetic.sigmoid(real)
    return real if score_max == 1 else real / score_max


@lru_cache(maxsize=64)
def _build_score_scale(
    dtype: np.dtype[Any],
    quantization: Quantization,
    arithmetic: Arithmetic,
    sigmoid_count: int,
    score_max: float,
) -> ScoreScale:
    min_code = int(np.iinfo(dtype).min)
    real = arithmetic.dequantize(np.arange(min_code, min_code + 256), quantization)
    with np.errstate(all="ignore"):
        return ScoreScale(
            min_code, _apply_score_activation(real, arithmetic, sigmoid_count, score_max)
        )
