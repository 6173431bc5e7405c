"""The table rows of a diff, for the command line and the window."""

from inspector.diff.boxes import BoxDiff, DiffBox
from inspector.diff.result import CaptureDiff, format_status
from inspector.diff.tensors import TensorDiff, TensorStatus

LAYER_TITLES = ("Tensor", "Operator", "Status", "Max LSB", "Differ", "A vs. sim.", "B vs. sim.")
BOX_TITLES = ("Status", "A: class, score, x y w h", "B: class, score, x y w h")


def format_layer_row(result: CaptureDiff, layer: TensorDiff) -> tuple[str, ...]:
    error = layer.difference
    is_compared = layer.status in (TensorStatus.SAME, TensorStatus.DIFFERENT)
    return (
        layer.key,
        layer.op or "",
        format_status(layer.status),
        f"{error.max_error:.4g}" if error else "",
        f"{error.differing_fraction:.1%}" if error else "by CRC" * is_compared,
        *(status or "" for status in result.get_reference_statuses(layer)),
    )


def format_box_row(pair: BoxDiff) -> tuple[str, ...]:
    return format_status(pair.status), _format_box(pair.a), _format_box(pair.b)


def format_box_label(item: DiffBox) -> str:
    score = "" if item.box.score is None else f" {item.box.score:.2f}"
    return f"{item.label or 'box'}{score}"


def _format_box(item: DiffBox | None) -> str:
    if item is None:
        return ""
    return f"{format_box_label(item)}, {' '.join(f'{round(v, 1):g}' for v in item.box.xywh)}"
