"""The candidate readings of a box layout, from the names and the ranges of its fields.

Only reference boxes tell the candidates apart, so the caller, which can decode them, chooses one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import median

from inspector.captures.boxes.columns import Column, find_label, list_columns
from inspector.captures.boxes.layouts import BoxLayout
from inspector.captures.boxes.rendering import render_template
from inspector.captures.boxes.template import parse_boxes
from inspector.core.frame import BoardBoxes

_MAX_SAMPLE_COUNT = 24
_MAX_SEARCHED_COLUMNS = 8
_MAX_READING_COUNT = 200
_ORDER_PENALTIES = {
    ("x", "y", "x2", "y2"): 0.0,
    ("x", "y", "w", "h"): 0.1,
    ("cx", "cy", "w", "h"): 0.2,
    ("y", "x", "y2", "x2"): 0.5,
    ("y", "x", "h", "w"): 1.1,
    ("cy", "cx", "h", "w"): 1.2,
    ("x", "x2", "y", "y2"): 1.3,
    ("y", "x", "w", "h"): 1.4,
    ("cy", "cx", "w", "h"): 1.4,
    ("w", "h", "x", "y"): 1.5,
    ("w", "h", "cx", "cy"): 1.6,
}
_COORDINATES = frozenset(name for order in _ORDER_PENALTIES for name in order)
_CENTRE_NAMES = {"x": "cx", "y": "cy"}
_MIN_FRAME_GAP_MS, _MIN_UNIFORM_FRAME_GAP_MS = 20, 80

_Fields = Mapping[int, str]
"""The template field, with any argument, for the index of each token that has one."""


@dataclass(frozen=True)
class BoxReading:
    """A template with the `samples` that it gives. A higher `penalty` is less plausible.

    `has_named_coordinates` if the log names all four. A reading that `contradicts_names` is never
    chosen, since that would hide a firmware fault.
    """

    box_line: str
    samples: BoardBoxes
    penalty: float
    has_named_coordinates: bool
    contradicts_names: bool = False


def list_readings(layout: BoxLayout, labels: Sequence[str] = ()) -> list[BoxReading]:
    """Return the readings of `layout`, most plausible first. `labels` are the class names."""
    columns = list_columns(layout)
    label = find_label(layout, labels)
    framing = _find_framing_fields(layout, columns)
    has_delimiter = bool(framing) or layout.records[0].list_heading is not None
    heading = None if layout.records[0].list_heading is not None else layout.find_frame_heading()
    time_gap = None if has_delimiter or heading else _find_prefix_time_gap(layout)
    columns = [column for column in columns if column.token_index not in framing]
    is_named = sum(column.field in _COORDINATES for column in columns) >= 4
    candidates = []
    for geometry, penalty, contradicts_names in _list_geometries(layout, columns):
        others = [column for column in columns if column.token_index not in geometry]
        for (score, score_penalty), (class_field, class_penalty) in product(
            _list_scores(others), _list_classes(others, label is not None)
        ):
            if score.keys().isdisjoint(class_field):
                fields = {**geometry, **score, **class_field}
                # An unnamed value is not dropped merely because it differs from the reference.
                unused = [c for c in others if c.token_index not in fields and c.is_anonymous]
                if (not score and any(map(_list_score_fields, unused))) or (
                    not (class_field or label) and any(column.is_class_like for column in unused)
                ):
                    continue
                total = penalty + score_penalty + class_penalty
                candidates.append((total, fields, contradicts_names))
    candidates.sort(key=lambda candidate: candidate[0])
    return [
        BoxReading(
            render_template(layout, {**fields, **framing}, label, heading, time_gap),
            _parse_samples(layout, fields),
            penalty,
            is_named,
            contradicts_names,
        )
        for penalty, fields, contradicts_names in candidates[:_MAX_READING_COUNT]
    ]


def _parse_samples(layout: BoxLayout, fields: _Fields) -> BoardBoxes:
    arguments = dict(field.partition(":")[::2] for field in fields.values())
    rows = [
        {field.partition(":")[0]: record.tokens[index].text for index, field in fields.items()}
        for record in layout.records[:_MAX_SAMPLE_COUNT]
    ]
    is_normalized = "fraction" in arguments.values()
    return parse_boxes(rows, None, float(arguments.get("score") or 1), is_normalized)


def _list_geometries(
    layout: BoxLayout, columns: Sequence[Column]
) -> Iterator[tuple[_Fields, float, bool]]:
    """Yield the coordinate fields, their penalty, and whether they contradict the names."""
    named = {c.field: c for c in reversed(columns) if c.field in _COORDINATES}
    for order in _ORDER_PENALTIES:
        if named.keys() >= set(order):
            group = [named[name] for name in order]
            # Seeed's SSCMA library calls the class "target", and its x and y are the centre.
            is_sscma = any(token.name == "target" for token in layout.records[0].tokens)
            yield _create_geometry(group, order), 0.1 * is_sscma, False
            if order == ("x", "y", "w", "h"):
                centred = [_CENTRE_NAMES.get(name, name) for name in order]
                yield _create_geometry(group, centred), 0.1 * (not is_sscma), not is_sscma
            return
    eligible = [c for c in columns if c.field is None or c.field in _COORDINATES]
    for start in range(min(len(eligible), _MAX_SEARCHED_COLUMNS) - 3):
        group = eligible[start : start + 4]
        if not all(column in group for column in named.values()):
            continue
        gaps = [second.token_index - first.token_index for first, second in pairwise(group)]
        penalty = (
            3.0 * (len({column.is_fraction for column in group}) > 1)
            + 1.0 * (len({column.has_decimals for column in group}) > 1)
            + 2.0 * (len({column.depth for column in group}) > 1)
            + 1.0 * (gaps[0] != gaps[2])
            + 2.0 * any(max(column.values) == 0 for column in group[2:])
            + 0.3 * (max(group[0].values) < 4 and not group[0].is_fraction)
        )
        for order, order_penalty in _ORDER_PENALTIES.items():
            if all(c.field in (None, name) for c, name in zip(group, order, strict=True)):
                geometry = _create_geometry(group, order)
                sizes = [min(box.xywh[2:]) for box in _parse_samples(layout, geometry).boxes]
                yield geometry, penalty + order_penalty + 3.0 * (min(sizes) < 0), False


def _create_geometry(group: Sequence[Column], order: Sequence[str]) -> _Fields:
    is_normalized = any(column.has_decimals for column in group) and all(
        max(map(abs, column.values)) <= 2 for column in group
    )
    return {
        column.token_index: (name + "1" if name in ("x", "y") and "x2" in order else name)
        + ":fraction" * is_normalized
        for column, name in zip(group, order, strict=True)
    }


def _list_score_fields(column: Column) -> list[str]:
    """Return the score fields that fit the range of `column`, most common first."""
    low, high = min(column.values), max(column.values)
    if column.field in ("percent", "code"):
        return [column.field] if column.field == "percent" or column.is_integer else ["score"]
    if column.has_decimals and (column.field or not column.is_class_like or high == 1):
        if low >= 0 and high <= 1:
            return ["score"]
        if low >= 0 and high <= 100 and median(column.values) > 10:
            return ["percent"]
    elif column.is_integer and (column.field or high > 10):
        ranges = {"percent": (0, 100), "code": (-128, 127), "score:255": (0, 255)}
        ranges["score:1000"] = 0, 1000
        if fields := [name for name, (lo, hi) in ranges.items() if lo <= low and high <= hi]:
            return fields
    return ["score"] if column.field else []


def _list_scores(columns: Sequence[Column]) -> list[tuple[_Fields, float]]:
    named = [column for column in columns if column.field in ("score", "percent", "code")]
    unnamed = [column for column in columns if column.field is None][:3]
    options: list[tuple[_Fields, float]] = [
        ({column.token_index: field}, 1.1 * rank + 0.3 * column.is_integer)
        for column in named[:1] or unnamed
        for rank, field in enumerate(_list_score_fields(column))
    ]
    return options if named else [*options, ({}, 1.5)]


def _list_classes(columns: Sequence[Column], has_label: bool) -> list[tuple[_Fields, float]]:
    plausible = [column for column in columns if column.is_class_like]
    if named := [column for column in plausible if column.field == "class"]:
        return [({named[0].token_index: "class"}, 0.0)]
    options: list[tuple[_Fields, float]] = [
        ({column.token_index: "class"}, min(max(column.values) / 200, 0.4))
        for column in plausible[:3]
        if column.field is None and not has_label
    ]
    return [*options, ({}, 0.5)]


def _find_framing_fields(layout: BoxLayout, columns: Sequence[Column]) -> _Fields:
    """Return the fields that divide the records into frames: a counter, an index or a time."""
    fields: dict[str, int] = {}
    unnamed_count = sum(column.field is None for column in columns)
    missing_count = 6 - sum(
        column.field in (*_COORDINATES, "score", "percent", "code", "class") for column in columns
    )
    for position, column in enumerate(columns):
        field, steps = column.field, [b - a for a, b in pairwise(column.values)]
        is_leading = position == len(fields) and column.is_integer
        if field is None and is_leading and unnamed_count - len(fields) > missing_count - 1:
            # Without a spare column, the values might be classes, so more evidence is needed.
            is_spare = unnamed_count - len(fields) > missing_count
            restart_count = sum(step < 0 for step in steps)
            if column.is_index_like and 1 in steps and (is_spare or restart_count > 1):
                field = "index"
            elif is_spare and not restart_count and any(steps):
                field = "frame" if min(filter(None, steps)) == 1 == max(steps) else "time"
        if field == "index" and not column.is_index_like:
            is_counter = all(step >= 0 for step in steps) and 0 in steps
            field = "frame" if is_counter else "number"
        if field in ("frame", "index") and not column.is_integer:
            field = "number"
        if field == "time":
            gap = _find_time_gap(column.values)
            field = "number" if gap is None else f"time:{gap:g}"
        if field and field.startswith(("frame", "index", "time")):
            fields.setdefault(field.partition(":")[0], column.token_index)
            if ":" in field and fields["time"] == column.token_index:
                fields[field] = fields.pop("time")
    if layout.records[0].list_heading is not None:
        return dict.fromkeys(fields.values(), "number")
    return {index: field for field, index in fields.items()}


def _find_prefix_time_gap(layout: BoxLayout) -> float | None:
    times = [layout.lines[record.line_index].timestamp for record in layout.records]
    return None if None in times else _find_time_gap([time or 0.0 for time in times])


def _find_time_gap(times: Sequence[float]) -> float | None:
    """Return a gap between those within a frame and those between frames; None if unclear."""
    gaps = sorted(abs(second - first) for first, second in pairwise(times))
    if not gaps or not gaps[-1]:
        return None
    if times[0] < 100 and gaps[-1] < _MIN_FRAME_GAP_MS and all(map(float.is_integer, times)):
        return 0.0  # a frame counter
    # Fractional timestamps with small gaps are in seconds.
    scale = 1000 if gaps[-1] < _MIN_FRAME_GAP_MS and not gaps[-1].is_integer() else 1
    gaps = [gap * scale for gap in gaps]
    if gaps[0] >= _MIN_UNIFORM_FRAME_GAP_MS:
        return round(gaps[0] / 2) / scale
    for low, high in pairwise(gaps):
        if (
            high >= max(_MIN_FRAME_GAP_MS, 4 * low)
            and high >= median(gap for gap in gaps if gap >= high) / 4
        ):
            return round(min((low + high) / 2, 4 * low + _MIN_FRAME_GAP_MS)) / scale
    return None
