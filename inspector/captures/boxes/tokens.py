"""Tokens of a printed box, and the field names that firmware commonly uses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

_NAMES_BY_FIELD = {
    "x": "x x0 xmin minx left xleft startx",
    "y": "y y0 ymin miny top ytop starty",
    "x1": "x1",
    "y1": "y1",
    "x2": "x2 xmax maxx right endx",
    "y2": "y2 ymax maxy bottom endy",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "w": "w width bw",
    "h": "h height bh",
    "score": "score conf confidence prob probability p",
    "code": "q",
    "class": "class cls classid clsid classidx classindex category categoryid target labelid "
    "label classname name",
    "frame": "frame frameid frameno frameidx seq img",
    "time": "time ts timestamp tick",
    "index": "idx index",
    "cx cy": "center centre centroid",
    "w h": "size wh dim",
    "x y": "tl topleft",
    "x2 y2": "br bottomright",
    "x y x2 y2": "xyxy ltrb xyxyn",
    "y x y2 x2": "yxyx tlbr",
    "x y w h": "ltwh tlwh",
    "cx cy w h": "cxcywh",
}
FIELDS_BY_NAME: Mapping[str, str] = {
    name: field for field, names in _NAMES_BY_FIELD.items() for name in names.split()
}
"""The template field, or the fields in order, that each lower-case name states."""
BOX_WORDS = frozenset(
    """
    bbox bboxes box boxes det dets detect detected detection detections obj object objects pred
    prediction predictions rect result results xywh
    """.split()  # noqa: SIM905
)
UNIT_WORDS = frozenset("ms us fps kb mb bytes hz mhz khz cycles mv ma dbm".split())  # noqa: SIM905
_CONNECTIVES = frozenset("at to with found px id pos position np".split())  # noqa: SIM905
_TOKEN = re.compile(
    r"(\s*)(?:(?P<word>[xyXY][012](?=[\"']?\s*[=:,)]|\s+-?\d)|(?:float|u?int)\d\d?\b|[^\W\d]+)"
    r"|(?P<number>(?:(?<![\d)])[-+])?[0-9]{1,20}(?:\.(?! [^\W\d])[0-9]*)?(?:[eE][-+]?[0-9][0-9]?)?)"
    r"|(\S))"
)


class TokenKind(Enum):
    NUMBER = auto()
    KEYWORD = auto()
    TEXT = auto()
    """Consecutive unknown words, which may be a class name."""
    SYMBOL = auto()


@dataclass(frozen=True, slots=True)
class Token:
    kind: TokenKind
    text: str
    has_leading_space: bool = False

    @property
    def name(self) -> str:
        return self.text.lower().replace("_", "")


LINE_BREAK = Token(TokenKind.SYMBOL, "\n")


def tokenize_line(line: str) -> list[Token]:
    tokens: list[Token] = []
    for space, word, number, symbol in _TOKEN.findall(line):
        kind = TokenKind.NUMBER if number else TokenKind.SYMBOL
        if word:
            name = word.lower().replace("_", "")
            is_keyword = any(
                name in words for words in (FIELDS_BY_NAME, BOX_WORDS, UNIT_WORDS, _CONNECTIVES)
            )
            kind = TokenKind.KEYWORD if is_keyword else TokenKind.TEXT
        if kind is TokenKind.TEXT and tokens and tokens[-1].kind is kind:
            text = tokens[-1].text + " " * bool(space) + word
            tokens[-1] = Token(kind, text, tokens[-1].has_leading_space)
        else:
            tokens.append(Token(kind, word or number or symbol, bool(space)))
    return tokens


def get_shape(tokens: Sequence[Token]) -> tuple[str, ...]:
    """Return the text of `tokens` with "0" for each number and "?" for each unknown text."""
    placeholders = {TokenKind.NUMBER: "0", TokenKind.TEXT: "?"}
    return tuple(placeholders.get(token.kind, token.text) for token in tokens)


def count_numbers(tokens: Sequence[Token]) -> int:
    return sum(token.kind is TokenKind.NUMBER for token in tokens)
