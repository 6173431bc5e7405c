"""The `box_line` template language, and the conversion of its fields to boxes."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from inspector.captures.text.terminal import CLOCK_PATTERN, DATE_PATTERN, PREFIX_PATTERN
from inspector.core.errors import CaptureError
from inspector.core.frame import BoardBox, BoardBoxes
from inspector.core.tables import create_unknown_name_error

BoxSpace = Literal["input", "image"]

FIELD = re.compile(r"\{(\w+)(?::(fraction|\d{1,9}(?:\.\d{1,9})?))?\}")
"""A field's name and its optional argument."""
UPTIME_PATTERN = r"\[ *\d{1,12}(?:\.\d{1,9})?\]"
"""A tick count or frame counter at the start of a line, which `normalize_log` keeps."""
_NUMBER = r"[-+]?\d{1,20}(?:\.\d{0,20})?(?:[eE][-+]?\d{1,2})?"
TIMESTAMP_PATTERN = rf"\D{{0,4}}?(?:{DATE_PATTERN}[ T])?(?P<time>{CLOCK_PATTERN}|{_NUMBER})"
_GEOMETRIES = (("x", "y", "w", "h"), ("x1", "y1", "x2", "y2"), ("cx", "cy", "w", "h"))
_COORDINATES = frozenset(name for names in _GEOMETRIES for name in names)
_FIELD_PATTERNS: Mapping[str, str] = {
    **dict.fromkeys((*sorted(_COORDINATES), "score", "percent", "time", "number"), _NUMBER),
    "class": r"\d{1,9}(?:\.0*+(?!\d))?",
    "code": r"-?\d{1,9}",
    "frame": r"\d{1,12}",
    "index": r"\d{1,9}",
    "label": r"\S.{0,79}?",
    "_": r".{0,80}?",
    "start": rf"^(?:{UPTIME_PATTERN})?\s*+",
    "end": r"\s*+$",
    "each": "",
}
# Where few literals bound a label, it must not extend over the numbers next to it.
_WORD_LABEL = r"(?<!\w)(?!(?i:acc|accel|gyro?|imu|mag|heap)\b)[^\W\d]\w*+(?:[ /-][^\W\d]\w*+){0,5}"
_MAX_ANONYMOUS_COUNTS = {"_": 3, "number": 64, "start": 64, "end": 64}


@dataclass(frozen=True)
class BoxTemplate:
    """`line_patterns` match the consecutive lines of one box, and each such line has a keyword.

    `heading` starts a frame. If `is_list`, all the frame's boxes follow it on the same line.
    `first_key` is the text before the first value, which identifies a truncated line.
    """

    line_patterns: tuple[re.Pattern[str], ...]
    keywords: tuple[str, ...]
    heading: re.Pattern[str] | None
    is_list: bool
    first_key: str
    is_normalized: bool
    score_scale: float
    max_time_gap: float

    @property
    def timed_pattern(self) -> re.Pattern[str] | None:
        """The pattern of the lines whose timestamp prefix is needed, if there are any."""
        first = self.line_patterns[0]
        return first if TIMESTAMP_PATTERN in first.pattern else None


@lru_cache(maxsize=64)
def compile_template(template: str) -> BoxTemplate:
    """Compile a `box_line`: fields in braces, literal text and flexible whitespace."""
    arguments = _validate_fields(FIELD.findall(template))
    heading, _, body = template.strip().rpartition("{each}")
    is_list = "each" in arguments and not heading.rstrip(" ").endswith("\n")
    lines = [line.strip() for line in body.split("\n") if line.strip()]
    if "\n" in heading.strip() or (is_list and len(lines) > 1):
        raise CaptureError(
            "capture.box_line has a line break in its heading or its list; give the heading one "
            "line, and start the box with {each} on the next."
        )
    if not any(set(names) <= {name for name, _ in FIELD.findall(body)} for names in _GEOMETRIES):
        raise CaptureError(
            "capture.box_line has no box coordinates; give it {x} {y} {w} {h}, "
            "{x1} {y1} {x2} {y2} or {cx} {cy} {w} {h}."
        )
    first_key = re.search(r"[A-Za-z]\w+[\"']?[=:]$", FIELD.split(lines[0])[0].rstrip())
    return BoxTemplate(
        tuple(compile_line(line, is_list) for line in lines),
        tuple(map(_select_keyword, [heading] if is_list else filter(None, [heading, *lines]))),
        compile_line(heading.strip()) if "each" in arguments else None,
        is_list,
        first_key[0] if first_key else "",
        "fraction" in arguments.values(),
        float(arguments.get("score") or 1),
        float(arguments.get("time") or 0),
    )


def _validate_fields(fields: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return the argument of each field by name, or raise `CaptureError`."""
    names = [name for name, _ in fields]
    for name, argument in fields:
        if name not in _FIELD_PATTERNS:
            raise create_unknown_name_error("box_line field", name, _FIELD_PATTERNS)
        if names.count(name) > _MAX_ANONYMOUS_COUNTS.get(name, 1):
            raise CaptureError(f"capture.box_line has {{{name}}} too often; remove one.")
        if argument == "fraction":
            is_valid = name in _COORDINATES
        else:
            is_valid = not argument or name == "time" or (name == "score" and float(argument) > 0)
        if not is_valid:
            raise CaptureError(
                f"capture.box_line has {{{name}:{argument}}}; only a coordinate takes :fraction, "
                "{score} a positive full-scale value, and {time} the longest gap within a frame."
            )
    if len({argument for name, argument in fields if name in _COORDINATES}) > 1:
        raise CaptureError("capture.box_line needs :fraction on all coordinates or on none.")
    return dict(fields)


def _select_keyword(line: str) -> str:
    literal = FIELD.sub(" ", line)
    return max(re.findall(r"\w+", literal) or re.findall(r"\S", literal), key=len, default="")


def compile_line(line: str, is_list: bool = False) -> re.Pattern[str]:
    """Compile one line of a template whose fields are valid."""
    tokens = FIELD.split(line)
    literals, names = tokens[::3], tokens[1::3]
    pattern = "" if literals[0] else r"(?<![\w.-])"
    if names[:1] == ["time"] and not literals[0]:
        pattern = rf"^(?={TIMESTAMP_PATTERN})(?:{PREFIX_PATTERN}){{0,4}}+(?:{UPTIME_PATTERN})?\s*+"
        literals, names = [literals[1].lstrip(), *literals[2:]], names[1:]
        if names[:1] == ["start"] and not literals[0]:
            literals, names = literals[1:], names[1:]
        else:
            pattern += ".{0,200}?" + r"(?<![\w.-])" * (not literals[0])
    for index, literal in enumerate(literals):
        if literal.isspace():
            pattern += r"\s++"
        elif literal:
            words = re.findall(r"\w+|\S", literal)
            pattern += r"\s*+" * bool(index) + r"\s*+".join(map(re.escape, words)) + r"\s*+"
        if index < len(names):
            name = names[index]
            is_word = name == "label" and (is_list or "end" in names)
            field = _WORD_LABEL if is_word else _FIELD_PATTERNS[name]
            pattern += f"(?:{field})" if name in _MAX_ANONYMOUS_COUNTS else f"(?P<{name}>{field})"
    if names and not literals[-1] and names[-1] in ("label", "_"):
        pattern += r"(?=\s*(?:[,;|\])]|$))" if is_list else r"\s*$"
    return re.compile(pattern)


def get_timed_pattern(box_line: str | None) -> re.Pattern[str] | None:
    """Return the `keep_prefix` argument of `normalize_log` for a log in the format `box_line`."""
    return compile_template(box_line).timed_pattern if box_line else None


def quote_template(box_line: str) -> str:
    """Return `box_line` as a TOML string on one line."""
    if '"' in box_line and "'" not in box_line and box_line.isprintable():
        return f"'{box_line}'"
    return json.dumps(box_line, ensure_ascii=False)


def parse_timestamp(text: str) -> float:
    """Return a clock time in milliseconds, and a plain number unchanged."""
    if ":" not in text:
        return float(text)
    hours, minutes, seconds, *fraction = re.findall(r"\d+", text)
    whole_seconds = (int(hours) * 60 + int(minutes)) * 60 + int(seconds)
    return 1000 * (whole_seconds + float("0." + "".join(fraction)))


def parse_boxes(
    rows: Sequence[Mapping[str, str]],
    space: BoxSpace | None,
    score_scale: float = 1,
    is_normalized: bool = False,
) -> BoardBoxes:
    """Build a frame's boxes from the fields of each box. `score_scale` is a score of 1."""
    fractions = [row.get(name, "") for row in rows for name in _COORDINATES if is_normalized]
    digit_count = max((len(text.partition(".")[2]) for text in fractions), default=0)
    return BoardBoxes(
        tuple(_parse_box(row, score_scale) for row in rows),
        space,
        whole_pixels=not any("." in row.get(name, "") for row in rows for name in _COORDINATES),
        score_step=min((_get_score_step(row, score_scale) for row in rows), default=0.0),
        is_normalized=is_normalized,
        coordinate_step=10.0**-digit_count if digit_count else 0.0,
    )


def _parse_box(row: Mapping[str, str], score_scale: float) -> BoardBox:
    names = next(names for names in _GEOMETRIES if all(name in row for name in names))
    x, y, w, h = (float(row[name]) for name in names)
    if names[0] == "x1":
        w, h = w - x, h - y
    elif names[0] == "cx":
        x, y = x - w / 2, y - h / 2
    score = float(row["score"]) / score_scale if "score" in row else None
    return BoardBox(
        (x, y, w, h),
        int(float(row["class"])) if row.get("class") else None,
        row["label"].strip() if row.get("label") else None,
        float(row["percent"]) / 100 if "percent" in row else score,
        int(row["code"]) if "code" in row else None,
    )


def _get_score_step(row: Mapping[str, str], score_scale: float) -> float:
    printed = row.get("score") or row.get("percent")
    if printed is None:
        return 0.0
    return 10.0 ** -(len(printed.partition(".")[2]) + 2 * ("score" not in row)) / score_scale
