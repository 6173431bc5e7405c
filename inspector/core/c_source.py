"""The reader of initialised arrays in C and C++ source: models, images, tensors and labels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from inspector.core import limits
from inspector.core.c_syntax import (
    STRING_LITERAL,
    Macros,
    decode_string_literals,
    evaluate_constant,
    preprocess_source,
)
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array

_SAMPLE_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 18
_MAX_DECLARATION_BYTES = 500
_SOURCE_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:/[/*]|#\s*+(?:include|define|if|pragma)|\[\[[a-z]|std::"
    rb"|(?:const(?:expr)?|static|extern|inline|namespace|typedef|using|enum|(?:un)?signed|char|int"
    rb"|short|long|float|double|_?[aA]lignas|\w+_t|[usi]\d+|u?int\d+|ai_\w+|byte|__\w+)\b"
    rb"|[A-Z][A-Z_\d]{3,}+(?:\([^\n]{0,80}?\))?\s++(?:const|static|unsigned|\w+_t)\b)"
)
_INITIALIZER_START = re.compile(rb'=\s*+(?=[{"])|\]\s*+(?=\{)')
_ATTRIBUTE = re.compile(
    rb'\[\[[^\]]*+\]\]|(?:@\s*+)?"[^"]*+"|\b\w++\s*+\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)'
    rb"|(\[[^\[\]]*+\])"
)
_DECLARATION = re.compile(
    rb"(?P<type>[\w\s*&:]*?[\s*&])(?P<name>[A-Za-z_][\w:]*+)\s*+"
    rb"(?P<dimensions>(?:\[[^\[\]]*+\]\s*+)++)[\w\s]*+"
)
_CONTAINER_DECLARATION = re.compile(
    rb"[\w\s:]*?(?:array|vector)\s*+(?:<(?P<type>[^<>,]++)(?:,[^<>]++)?>)?\s*+"
    rb"(?P<name>\w++)(?P<dimensions>)[\w\s]*+"
)
_INITIALIZER_TOKEN = re.compile(rb"[{};]|%b|'(?:[^'\\\n]|\\.){1,4}'|\".*" % STRING_LITERAL)
_STRINGS = re.compile(rb"(?:\s*+%b)++" % STRING_LITERAL)
_STRING_ELEMENT = re.compile(
    rb"[\s{]*+(?:\[([^\]]++)\]\s*+=)?\s*+(?:((?:(?:u8)?%b\s*+)++)|NULL|nullptr|0)[\s}]*+(?:,|\Z)"
    % STRING_LITERAL
)
_ROW_END = re.compile(rb",(?=\s*+\})")
_BRACES_TO_SPACES = bytes.maketrans(b"{}", b"  ")
# The first match decides.
_DTYPE_BY_PATTERN = {
    r"\b(?:double|float64_t)\b": "<f8",
    r"\b(?:\w*float\w*|_Float16|__fp16)\b": "<f4",
    **{
        rf"\b(?:\w+_)?{prefix}{8 * size}(?:_t)?\b": f"<{kind}{size}"
        for kind, prefix in (("u", "u(?:int)?"), ("i", "(?:int|s|i)"))
        for size in (1, 2, 4, 8)
    },
    r"\b(?:signed char|q7_t)\b": "i1",
    r"\b(?:char|byte)\b": "u1",
    r"\bunsigned short\b": "<u2",
    r"\b(?:short|q15_t)\b": "<i2",
    r"\bunsigned long long\b": "<u8",
    r"\bunsigned\b": "<u4",
    r"\b(?:int|long|q31_t)\b": "<i4",
}


@dataclass(frozen=True, eq=False)
class CArray:
    """An array definition. `location` names it and its file, for messages.

    `dtype` is None for an unknown element type. A dimension is None if it is omitted, or depends
    on another file. `span` is the range of `initializer` in `CSource.code`.
    """

    name: str
    location: str
    dtype: np.dtype[np.generic] | None
    dimensions: tuple[int | None, ...]
    span: tuple[int, int]
    initializer: bytes = field(repr=False)
    macros: Macros = field(repr=False)

    @property
    def is_string_list(self) -> bool:
        return (
            re.match(rb'\{[\s{]*+(?:\[[^\]]*+\]\s*+=\s*+)?(?:u8)?"', self.initializer) is not None
        )

    def read_strings(self) -> dict[int, str]:
        """Return the strings of a string list by index. Null pointers are omitted."""
        body, strings, index, offset = self._get_body().rstrip(), {}, 0, 0
        while offset < len(body):
            element = _STRING_ELEMENT.match(body, offset)
            if element is None:
                raise self._create_element_error(body[offset:].split(b",")[0])
            if element[1]:
                if (designator := self._evaluate(element[1])) not in range(1 << 16):
                    raise self._create_element_error(element[1])
                index = int(designator)
            if element[2]:
                strings[index] = decode_string_literals(element[2]).decode(errors="replace")
            index, offset = index + 1, element.end()
        return strings

    def read_values(self) -> Array:
        """Return the elements, in the declared shape if it is known and otherwise flat.

        Raise `InspectorError` if an element is not a constant of the array's type, or if the count
        differs from the declared one: C would fill the rest with zeros, but data is missing.
        """
        if literals := _STRINGS.fullmatch(self.initializer.strip(b"{} \t\n,")):
            content = decode_string_literals(literals[0])
            return np.frombuffer(content, "i1" if self.dtype == "i1" else "u1")
        values = np.concatenate([np.zeros(0, self.dtype or "i1"), *self._iterate_chunks()])
        if values.size and not any(self.dimensions):
            return values
        try:
            return values.reshape([dimension or -1 for dimension in self.dimensions])
        except ValueError:
            if self.dimensions.count(None) > 1:
                return values
            declared = "".join(f"[{dimension or ''}]" for dimension in self.dimensions)
            cause = f"is declared as {declared} but has {values.size:,} values"
            raise self._create_error(cause) from None

    def _get_body(self) -> bytes:
        if not self.initializer.endswith(b"}"):
            raise self._create_error("has no closing brace, so it is truncated")
        return self.initializer[1:-1]

    def _iterate_chunks(self) -> Iterator[Array]:
        body = self._get_body()
        limits.TENSOR_VALUES.check(body.count(b","), self.location)
        if b"}" in body:
            body = _ROW_END.sub(b"", body).translate(_BRACES_TO_SPACES)
        body, start = body.rstrip().removesuffix(b","), 0
        while start < len(body):
            end = body.find(b",", start + _CHUNK_BYTES) % (len(body) + 1)
            # An array has few distinct elements, so each is evaluated once.
            yield self._convert(list(map(cache(self._evaluate), body[start:end].split(b","))))
            start = end + 1

    def _convert(self, numbers: list[float]) -> Array:
        if self.dtype is None or self.dtype.kind == "f":
            is_integral = self.dtype is None and all(isinstance(n, int) for n in numbers)
            with np.errstate(over="ignore"):
                values = np.array(numbers, self.dtype or np.float64)
            return values.astype(np.int64) if is_integral and abs(values).max() < 2**53 else values
        bits = 8 * self.dtype.itemsize
        for number in set(numbers):
            if not (-(1 << bits - 1) <= number < 1 << bits and number == int(number)):
                raise self._create_element_error(str(number).encode())
        if bits == 64:
            return np.array([int(n) % 2**64 for n in numbers], np.uint64).view(self.dtype)
        return np.array(numbers, np.int64).astype(self.dtype)

    def _evaluate(self, expression: bytes) -> float:
        number = evaluate_constant(expression, self.macros)
        if number is None:
            raise self._create_element_error(expression)
        return number

    def _create_element_error(self, element: bytes) -> InspectorError:
        text = " ".join(element[:200].decode(errors="replace").split())[:40]
        cause = f"has the element {text!r}, which is not a known constant of its type"
        return self._create_error(cause, "correct it, or open the output of cc -E -P")

    def _create_error(
        self, cause: str, remedy: str = "generate or copy the file again"
    ) -> InspectorError:
        return InspectorError(f"{self.location} {cause}; {remedy}.", f"{self.location} {cause}")


class CSource:
    """A source file. `code` is its text without comments and disabled `#if` branches."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.code, self.macros = preprocess_source(content)

    @cached_property
    def arrays(self) -> list[CArray]:
        """The initialised arrays, in file order."""
        arrays, offset = [], 0
        while start := _INITIALIZER_START.search(self.code, offset):
            first = max(offset, start.start() - _MAX_DECLARATION_BYTES)
            declaration = _parse_declaration(self.code[first : start.end()].rstrip(b"= \t\n"))
            offset = start.end()
            if declaration:
                span = offset, _find_initializer_end(self.code, offset)
                arrays.append(self._create_array(declaration, span))
                offset = span[1]
        return arrays

    def evaluate_macro(self, pattern: bytes) -> int | None:
        """Return the value of the macros whose name matches `pattern`, if they all agree."""
        names = (name for name in self.macros if re.search(pattern, name))
        values = {self._evaluate_size(name) for name in names}
        return values.pop() if len(values) == 1 else None

    def _evaluate_size(self, expression: bytes) -> int | None:
        size = evaluate_constant(expression, self.macros)
        return size if isinstance(size, int) and 0 < size < 2**40 else None

    def _create_array(self, declaration: re.Match[bytes], span: tuple[int, int]) -> CArray:
        name, type_name = declaration["name"].decode(), (declaration["type"] or b"").decode()
        type_name = " ".join(type_name.split())
        dtypes = (code for key, code in _DTYPE_BY_PATTERN.items() if re.search(key, type_name))
        dtype = next(map(np.dtype, dtypes), None)
        sizes = re.findall(rb"\[([^\]]*)\]", declaration["dimensions"])
        dimensions = tuple(map(self._evaluate_size, sizes))
        initializer = self.code[span[0] : span[1]]
        location = f"{name} in {self.name}"
        return CArray(name, location, dtype, dimensions, span, initializer, self.macros)


def is_c_source(content: bytes) -> bool:
    """Return whether `content` starts as C source does, and has an initializer near its start."""
    head = content[:_SAMPLE_BYTES]
    return bool(_SOURCE_START.match(head) and _INITIALIZER_START.search(head))


def _parse_declaration(text: bytes) -> re.Match[bytes] | None:
    """Match the array declaration with which `text` ends."""
    if not re.search(rb"\]|array|vector", text):
        return None
    text = re.split(rb"[;{}]|#[ \t]*+define[ \t]++\w++(?=[^\n]*+\Z)|#.*\n", text)[-1]
    text = _ATTRIBUTE.sub(lambda match: match[1] or b" ", text).lstrip(b"\xef\xbb\xbf")
    text = b" ".join(text.split())
    return _DECLARATION.fullmatch(text) or _CONTAINER_DECLARATION.fullmatch(text)


def _find_initializer_end(code: bytes, start: int) -> int:
    if strings := _STRINGS.match(code, start):
        return strings.end()
    depth = 0
    for token in _INITIALIZER_TOKEN.finditer(code, start):
        depth += (token[0] == b"{") - (token[0] == b"}")
        if depth == 0 or token[0] == b";":
            return token.end()
    return len(code)
