"""C's lexical layer: comments, conditionals, macros, constant expressions and string literals."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

Macros = Mapping[bytes, float | None]
"""The values of object-like macros and integer constants; None if not a known number."""

STRING_LITERAL = rb'"(?:[^"\\\n]++|\\.)*+"'

_MAX_EXPRESSION_BYTES = 400
_COMMENT = re.compile(
    rb"(%b|'(?:[^'\\\n]|\\.){1,4}')|//.*|/\*(?s:.*?)(?:\*/|\Z)|(\".*)" % STRING_LITERAL
)
_DIRECTIVE = re.compile(rb"\n[ \t]*+#[ \t]*+(\w++)(.*)")
_DEFINITION = re.compile(rb"\s*+(\w++)(.*)")
_CONSTANT = re.compile(rb"const(?:expr)?\s[\w\s:]{0,60}?\b(\w++)\s*+=([^;{\"]{1,200}+);")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|[0-7]{1,2}|x[\da-fA-F]{1,2}|u[\da-fA-F]{4}|.)")
_ESCAPE_LETTERS = dict(zip(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))
_NUMBER = re.compile(
    rb"(?i)(?<![\w.])(?:(0x[\da-f]++|0b[01]++|\d++)[ul]*+"
    rb"|((?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?)[fl]?)(?![\w.])"
)
_CAST = re.compile(rb"\(\s*+(?:(?:(?:un)?signed|char|short|int|long|float|double|\w+_t)\b\s*+)++\)")
_BUILTIN_VALUES = {b"NAN": math.nan, b"INFINITY": math.inf, b"nan": math.nan, b"inf": math.inf}
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b) if isinstance(a + b, int) else a / b,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.LShift: lambda value, shift: value << min(shift, 64),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def preprocess_source(content: bytes) -> tuple[bytes, Macros]:
    """Return `content` without comments and disabled branches, and its macros.

    A condition that depends on another file keeps all its branches and its directives.
    """
    text = b"\n" + content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    text = text.replace(b"\r", b"\n").replace(b"\\\n", b"")
    text = _COMMENT.sub(lambda match: match[1] or match[2] or b" ", text)
    macros: dict[bytes, float | None] = {}
    parts, offset = [], 0
    # For each open #if: whether its current branch is enabled (None if unknown), and any earlier.
    branches: list[tuple[bool | None, bool | None]] = []
    for directive in [*_DIRECTIVE.finditer(text), None]:
        is_enabled = not branches or branches[-1][0] is not False
        if is_enabled:
            parts.append(text[offset : directive.start() if directive else None])
            for name, expression in _CONSTANT.findall(parts[-1]):
                _define_macro(macros, name, expression)
        if directive is None:
            break
        keyword, argument, offset = directive[1], directive[2], directive.end()
        is_resolved = not is_enabled
        if keyword.startswith(b"if"):
            state = _evaluate_condition(keyword, argument, macros) if is_enabled else False
            branches.append((state, state if is_enabled else True))
            is_resolved = state is not None
        elif keyword in (b"elif", b"else", b"endif") and branches:
            previous, was_taken = branches.pop()
            is_resolved = previous is not None
            if keyword != b"endif":
                state = keyword == b"else" or _evaluate_condition(b"if", argument, macros)
                state = False if was_taken else None if was_taken is None else state
                branches.append((state, was_taken or state))
                is_resolved = state is not None
        elif keyword == b"define" and is_enabled and (definition := _DEFINITION.match(argument)):
            _define_macro(macros, definition[1], definition[2])
        if not is_resolved:
            parts.append(directive[0])
    return b"".join(parts), macros


def _define_macro(macros: dict[bytes, float | None], name: bytes, expression: bytes) -> None:
    value = evaluate_constant(expression, macros)
    macros[name] = value if macros.get(name, value) == value else None


def _evaluate_condition(keyword: bytes, argument: bytes, macros: Macros) -> bool | None:
    if keyword != b"if":
        return keyword == b"ifdef" if macros.get(argument.strip()) is not None else None
    value = evaluate_constant(argument, macros)
    return None if value is None else bool(value)


def evaluate_constant(expression: bytes, macros: Macros) -> float | None:
    """Return the value of an arithmetic constant expression, or None if it is not one."""
    expression = b" ".join(expression.split())
    if len(expression) > _MAX_EXPRESSION_BYTES or b"#" in expression:
        return None
    with suppress(ValueError, SyntaxError, LookupError, TypeError, ArithmeticError, MemoryError):
        if number := _NUMBER.fullmatch(expression.removeprefix(b"-")):
            return _check_range(_parse_number(number) * (-1 if expression[0] == 45 else 1))
        if character := re.fullmatch(rb"'(.+)'", expression):
            return ord(unescape_bytes(character[1]))
        source = _NUMBER.sub(lambda m: b"%r" % _parse_number(m), _CAST.sub(b"", expression))
        with warnings.catch_warnings(action="ignore"):  # of invalid Python literals
            tree = ast.parse(source.strip(), mode="eval")
        return _evaluate_node(tree.body, macros)
    return None


def _parse_number(number: re.Match[bytes]) -> float:
    if number[2]:
        return float(number[2])
    return int(number[1], 8 if number[1].isdigit() and number[1].startswith(b"0") else 0)


def _check_range(value: object) -> float:
    if not (isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**64)):
        raise ValueError("not a number of a C type")
    return value


def _evaluate_node(node: ast.expr, macros: Macros) -> float:
    value: object = None
    match node:
        case ast.Constant(constant):
            value = constant
        case ast.Name(name):
            value = macros.get(name.encode(), _BUILTIN_VALUES.get(name.encode()))
        case ast.UnaryOp(operation, operand):
            value = _OPERATORS[type(operation)](_evaluate_node(operand, macros))
        case ast.BinOp(left, binary_operation, right):
            operands = _evaluate_node(left, macros), _evaluate_node(right, macros)
            value = _OPERATORS[type(binary_operation)](*operands)
    return _check_range(value)


def decode_string_literals(text: bytes) -> bytes:
    """Return the concatenation of the string literals in `text`, without the terminator."""
    return b"".join(unescape_bytes(literal[1:-1]) for literal in re.findall(STRING_LITERAL, text))


def unescape_bytes(text: bytes) -> bytes:
    """Decode the escape sequences in the body of a string literal."""
    return _ESCAPE.sub(_decode_escape, text)


def _decode_escape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    if code[0] in b"01234567":
        return bytes([int(code, 8)])
    if len(code) == 1:
        return bytes([_ESCAPE_LETTERS.get(code[0], code[0])])
    value = int(code[1:], 16)
    return bytes([value]) if code.startswith(b"x") else chr(value).encode(errors="replace")
