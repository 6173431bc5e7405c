"""The profile keys that describe a tensor's memory layout, and their validation."""

from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from inspector.core import limits
from inspector.core.errors import ProfileError
from inspector.core.layout import Layout
from inspector.core.tensor import TensorSpec


@dataclass(frozen=True, kw_only=True)
class Storage:
    """The `order`, `strides` and `planes` keys of a tensor's table.

    `order` gives the axis letters in memory order, outermost first, such as "NHWC". `strides` gives
    the byte stride of each axis of the shape. `planes` splits BF16 into low and high bytes along
    the innermost axis.
    """

    order: str | None = None
    strides: tuple[Annotated[int, Meta(ge=1)], ...] | None = None
    planes: bool | None = None

    def apply_to(self, spec: TensorSpec, table_name: str) -> TensorSpec:
        """Return `spec` with this layout, validated. `table_name` is used in error messages."""
        layout = spec.layout or Layout()
        if self.planes and not layout.bfloat16:
            raise ProfileError(
                f"{table_name}.planes splits BF16 values, but these are {spec.type_name}; remove "
                "it, "
                'or set dtype = "bfloat16".'
            )
        layout = replace(layout, planes=layout.planes if self.planes is None else self.planes)
        spec = replace(spec, order=self._resolve_order(spec, table_name), layout=layout)
        return self._apply_strides(spec, layout, table_name) if self.strides else spec

    def _resolve_order(self, spec: TensorSpec, table_name: str) -> tuple[int, ...] | None:
        if self.order is None:
            return spec.order
        letters = self.order.upper()
        if not spec.axes:
            raise ProfileError(
                f"{table_name}.order needs the names of the axes; give them as axes."
            )
        if sorted(letters) != sorted(spec.axes):
            raise ProfileError(
                f"{table_name}.order cannot be {self.order!r:.20}: use each letter of {spec.axes} "
                "once."
            )
        return tuple(map(spec.axes.index, letters))

    def _apply_strides(self, spec: TensorSpec, layout: Layout, table_name: str) -> TensorSpec:
        strides, shape = self.strides or (), spec.shape
        if len(strides) != len(shape):
            raise ProfileError(
                f"{table_name}.strides has {len(strides)} values for {spec.describe()}; "
                "give one for each axis, in bytes."
            )
        if self.order is None:
            order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] > 1))
            spec = replace(spec, order=tuple(order))
        stored_strides = tuple(strides[axis] for axis in spec.order or ())
        layout = replace(layout, strides=stored_strides)
        spans = layout.compute_axis_spans(spec.stored_shape, spec.dtype)
        inner_span = layout.compute_dense_strides(spec.stored_shape, spec.dtype)[-1]
        for size, stride, span in reversed(
            [*zip(spec.stored_shape, stored_strides, spans, strict=True)]
        ):
            if size > 1 and stride < inner_span:
                order_suffix = f" in the order {self.order}" if self.order else ""
                raise ProfileError(
                    f"{table_name}.strides {list(strides)} make the values of {spec.describe()} "
                    f"overlap{order_suffix}: {stride:,} must be at least {inner_span:,}; give them "
                    "in bytes."
                )
            inner_span = max(inner_span, span)
        limits.FILE_BYTES.check(max(spans), f"With those strides, {table_name}")
        return replace(spec, layout=layout)
