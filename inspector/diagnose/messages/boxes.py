"""Sentences about boxes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from inspector.compare.boxes import Decoding
from inspector.core.formatting import format_count
from inspector.detect import Box
from inspector.detect.matching import BoxMatch
from inspector.diagnose.fits.boxes import AxisMap, BoxMap, Term

_TERM_TEMPLATES = {
    Term.SCALE: "{position} and {size} are {ratio}",
    Term.OFFSET: "{position} is {direction} by {magnitude:.0f} pixels",
    Term.SHIFT_BY_SIZE: "{position} is {direction} by {magnitude:.2g} × {size}",
    Term.SIZE_ABOUT_CENTRE: "{size} is {ratio} about the correct centre",
    Term.SIZE_ABOUT_CORNER: "{size} is {ratio} from the correct {position}",
    Term.CENTRE_SCALE: "the centre's {position} is {ratio}",
    Term.POSITION_IN_SIZE: "{size} is {direction} by {magnitude:.2g} × {position}",
    Term.OTHER_SIZE: "{size} is the box's {other_size}",
    Term.OTHER_AXIS: "{position} and {size} are those of the other axis",
    Term.MIRROR: "{position} is mirrored",
}
_SETTING_TEMPLATES = {
    "postprocess.conf": "a score threshold near {}",
    "postprocess.iou": "an IoU threshold near {}",
    "postprocess.max_boxes": "a result list of {}",
}


def describe_board_boxes(count: int) -> str:
    if not count:
        return "no box, as on the board"
    return "the board's box" if count == 1 else f"the board's {count:,} boxes"


def describe_settings(edits: Mapping[str, object]) -> list[str]:
    return [_SETTING_TEMPLATES[key].format(value) for key, value in edits.items()]


def describe_differences(matches: Iterable[BoxMatch]) -> str:
    counts = Counter(match.difference for match in matches if match.difference != "same")
    return ", ".join(f"{count} {difference}" for difference, count in counts.items())


def describe_boxes(boxes: Sequence[Box], decoding: Decoding) -> str:
    first = f"the {decoding.pipeline.get_label(boxes[0].class_index)} box at {boxes[0].score:.2f}"
    return first + (f" and {len(boxes) - 1} more" if len(boxes) > 1 else "")


def describe_box_map(box_map: BoxMap, decoding: Decoding, has_equal_scores: bool) -> str:
    """Return a sentence such as "x and w agree; y and h are 1.333 times too large (640/480)"."""
    sizes = {*box_map.size, *decoding.anchors.head.size}
    agreeing: list[str] = []
    parts = []
    for axis, names in enumerate(("xw", "yh")):
        if not any(axes[axis] for axes in box_map.axes.values()):
            agreeing += names
    for grid_index, axes in box_map.axes.items():
        prefix = ""
        if grid_index is not None:
            grid = decoding.anchors.head.grids[grid_index]
            prefix = f"on the {grid.columns}×{grid.rows} grid "
        clauses = [text for axis in (0, 1) for text in _describe_axis(axes[axis], axis, sizes)]
        parts += [prefix + ", and ".join(clauses)] * bool(clauses)
    offsets = box_map.class_offsets
    if offsets != {0}:
        rows = zip(box_map.actual.classes.tolist(), box_map.reference.classes.tolist(), strict=True)
        actual, expected = next(row for row in rows if row[0] != row[1])
        label, offset = decoding.pipeline.get_label, actual - expected
        summary = (
            f"every class index is off by {offset:+}" if len(offsets) == 1 else "classes differ"
        )
        parts.append(f"{summary} ({label(actual)} for {label(expected)})")
    if not has_equal_scores:
        gain, constant = box_map.fit_scores()
        parts.append(f"scores are about {gain:.3g} × the reference's {constant:+.2f}")
    elif (box_map.actual.scores >= 0).any():
        agreeing.append("scores")
    if agreeing:
        listed = " and ".join(filter(None, (", ".join(agreeing[:-1]), agreeing[-1])))
        parts.insert(0, f"{listed} agree")
    return f"in {format_count(len(box_map.actual), 'box')}, {'; '.join(parts)}"


def _describe_axis(terms: AxisMap, axis: int, sizes: set[int]) -> list[str]:
    return [
        _TERM_TEMPLATES[term].format(
            position="xy"[axis],
            size="wh"[axis],
            other_size="hw"[axis],
            direction="higher" if value > 0 else "lower",
            magnitude=abs(value),
            ratio=_describe_ratio(1 + value, sizes),
        )
        for term, value in terms.items()
    ]


def _describe_ratio(ratio: float, sizes: set[int]) -> str:
    """Describe `ratio`, as the quotient of two of `sizes` if it is within 1 % of one."""
    _, high, low = min((abs(a / b - ratio), a, b) for a in sizes for b in sizes)
    suffix = ""
    if high != low and abs(high / low - ratio) < 0.01 * ratio:
        ratio, suffix = high / low, f" ({high}/{low})"
    elif high != low and abs(high / low - ratio) < 0.025 * ratio:
        suffix = f" (about {high}/{low})"
    return f"{ratio:.4g} times {'too large' if ratio > 1 else 'the correct value'}{suffix}"
