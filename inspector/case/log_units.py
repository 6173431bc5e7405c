"""A pair's coordinates as the board's log prints them: its space, its fields and its unit."""

from dataclasses import dataclass

from inspector.captures.boxes.template import FIELD, compile_template
from inspector.case.analysis import Analysis
from inspector.case.box_pairing import BoxPair, BoxPairing
from inspector.preprocess.transform import Xywh

_ORIGIN_FIELDS = ("x", "y", "w", "h")
_CORNER_FIELDS = ("x1", "y1", "x2", "y2")
_CENTRE_FIELDS = ("cx", "cy", "w", "h")
_DIALECT_FIELDS = {"esp-dl": _CORNER_FIELDS, "sscma": _CENTRE_FIELDS}  # by implied preset


@dataclass(frozen=True)
class LogUnits:
    """`description` names the unit. With `fraction_size`, values are fractions of that size."""

    description: str
    field_names: tuple[str, str, str, str]
    fraction_size: tuple[int, int] | None = None

    def convert_box(self, xywh: Xywh) -> tuple[float, ...]:
        """Return the values of `field_names` for `xywh`, which is in the log's pixels."""
        x, y, w, h = xywh
        values = {
            _ORIGIN_FIELDS: xywh,
            _CORNER_FIELDS: (x, y, x + w, y + h),
            _CENTRE_FIELDS: (x + w / 2, y + h / 2, w, h),
        }[self.field_names]
        divisors = (self.fraction_size or (1, 1)) * 2
        return tuple(value / divisor for value, divisor in zip(values, divisors, strict=True))

    def format_value(self, value: float, with_sign: bool = False) -> str:
        rounded = round(value, 4 if self.fraction_size else 1) + 0.0  # adding 0.0 removes -0.0
        return f"{rounded:+g}" if with_sign and rounded else f"{rounded:g}"


def get_log_units(analysis: Analysis, pairing: BoxPairing) -> LogUnits:
    boxes, transform = analysis.frame.boxes, pairing.transform
    size = transform.image_size if transform else pairing.reference.anchors.head.size
    space = "input" if transform is None else "image"
    if transform and analysis.frame.image and analysis.frame.image.size != size:
        space = "display"
    field_names, is_fraction = _ORIGIN_FIELDS, False
    if boxes and boxes.preset:
        field_names = _DIALECT_FIELDS.get(boxes.preset, field_names)
    elif boxes and not boxes.is_traced:
        box_line = boxes.inferred_box_line or analysis.case.inputs.capture_options.box_line
        if box_line:
            names = {name for name, _ in FIELD.findall(box_line)}
            conventions = _ORIGIN_FIELDS, _CORNER_FIELDS, _CENTRE_FIELDS
            field_names = next(fields for fields in conventions if names >= set(fields))
            is_fraction = compile_template(box_line).is_normalized
    description = f"{'fractions' if is_fraction else 'pixels'} of the {size[0]}×{size[1]} {space}"
    return LogUnits(description, field_names, size if is_fraction else None)


def convert_pair(
    pair: BoxPair, pairing: BoxPairing, units: LogUnits
) -> tuple[tuple[float, ...] | None, tuple[float, ...] | None]:
    """Return the reference's and the board's values in `units`; None for a box that is absent."""
    expected = actual = None
    if pair.reference:
        xywh, transform = pair.reference.xywh, pairing.transform
        expected = units.convert_box(transform.map_to_image(xywh) if transform else xywh)
    if pair.board_index is not None:
        actual = units.convert_box(pairing.reported.boxes[pair.board_index].xywh)
    return expected, actual
