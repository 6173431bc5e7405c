"""Detection of the blocks of log lines that contain values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from inspector.captures.binding.matching import is_tensor_label
from inspector.captures.text import lists, memory, strings
from inspector.captures.text.fragments import DumpFragment, ParseContext
from inspector.captures.text.numbers import NumberStyle, detect_style, normalize_separators
from inspector.captures.text.spreadsheets import describe_ambiguous_table, restore_minus_signs
from inspector.captures.text.terminal import DROPPED_MESSAGES, iterate_line_chunks

BlockReader = Callable[[bytes, ParseContext], list[DumpFragment]]

# Every repeat is possessive, so that a search takes time in proportion to the text.
_HEX = rb"[0-9a-fA-F]"
_LINE_END = rb"(?=\n)"
_NEXT_LINE = rb"(?:\n[ \t]*+(?=\n)){0,2}+\n"  # some terminals double every line ending
_VALUES = (
    rb"[-+0-9a-fA-FxX.,;| \t\[\]{}()\"']*+"
    rb"(?:(?:nan|inf|np\.\w++|<repeats \d++ times>|(?:(?<=d)type|shape|(?<=de)vice)=.*+)"
    rb"[-+0-9a-fA-FxX.,;| \t\[\]{}()\"']*+)*+" + _LINE_END
)
_STARTS_WITH_NUMBER = rb"(?=[ \t\[{(\"',;|]*+(?:[-+]?\.?\d|\.\.\.|-?nan|-?inf|np\.|%b))" % (
    rb"(?![A-Za-z]{3,7}[ \t]*+\n)%b++\b" % _HEX  # a lone word such as "face" is not hex
)
_LIST = rb"(?:(?:array|tensor)(?=\())?" + _STARTS_WITH_NUMBER + _VALUES
_PLAIN = rb"-?+\d[-\d, ]*+" + _LINE_END  # the commonest line of a list, tried first for speed
_LABELLED = (
    rb"(?:[^\n:=]{0,160}+[:=]){1,6}(?<!dtype=)(?<!shape=)(?:[ ]?(?:array|tensor)(?=\())?"
    + _STARTS_WITH_NUMBER
    + _VALUES
)
_ADDRESS = (
    rb"[ \t]*+(?:(?:0[xX]%(h)b{1,16}+|(?=[a-fA-F]{0,7}\d)%(h)b{4,16}+)(?: <[^\n]{1,300}?>(?=:))?"
    rb"[ \t]*+[:=][ \t]*+(?=[-\da-fA-F])"
    # With no colon, only its width tells an address from a value.
    rb"|(?!(?:0x)?[fF]{4})(?:(?:0x)?%(h)b{6,8}+ ++(?=-?%(h)b{1,4}+[ \n])"
    rb"|%(h)b{6,7}+ (?=%(h)b{8}[ \n])))"
) % {b"h": _HEX}
_OFFSET = rb"[ \t]*+(?:%(h)b{1,5}+:|%(h)b{4,5}+) ++(?=%(h)b{2}\b)" % {b"h": _HEX}
# "0: 43" is an index and a value, and "0: 43 -5" a row of them.
_FIRST_OFFSET = rb"(?=[ \t]*+(?:0{4,5} |0++: ++%(h)b{2}(?: %(h)b{2}\b)++(?! ?[-\d])))" % {
    b"h": _HEX
}
_FIRST_ADDRESS = rb"(?:%b|%b%b)" % (_ADDRESS, _FIRST_OFFSET, _OFFSET)
_TAGGED = (
    rb"[ \t]*+(?:\[ *+[\w.-]{1,30}+ *+\]|\d++ ->) ++(?=[-+]?\w)" + _STARTS_WITH_NUMBER + _VALUES
)
_PAIRS = rb"[ \t]*+(?:%b{2} {1,2}+){%%d,}+ *+\|.*+" % _HEX
_INTEL = rb"[ \t]*+:%b{10,}+[ \t]*+" % _HEX + _LINE_END
_MOTOROLA = rb"[ \t]*+S\d%b{8,}+[ \t]*+" % _HEX + _LINE_END
_BYTES = (
    rb"[^\n'\"]{1,80}+(?<=\bb)(?:'(?:[^'\\\n]++|\\.)*+'|\"(?:[^\"\\\n]++|\\.)*+\")\)?" + _LINE_END
)
_BASE64 = rb"(?=[\w+/]{0,60}[g-wG-W/])[A-Za-z\d+/]{60,}+"


def _build_lines_pattern(first: bytes, later: bytes | None = None) -> bytes:
    return rb"%b(?:%b(?:%b))*+" % (first, _NEXT_LINE, later or first)


_BLOCK_READERS: Sequence[tuple[bytes, BlockReader]] = (
    (_build_lines_pattern(_INTEL, rb"(?<!:00000001FF\n)" + _INTEL), memory.read_records),
    (_build_lines_pattern(_MOTOROLA, rb"(?!S0)" + _MOTOROLA), memory.read_records),
    (rb"\$\d++ = \{*+[\"'].*+(?:\n[ ]++[\"'<].*+)*+", strings.read_gdb_string),
    (
        _build_lines_pattern(
            rb"(?:-?\w{1,8}+[:/]){7}[-\w:/]*+" + _LINE_END, rb"[-\da-fA-F:/]++" + _LINE_END
        ),
        lists.read_list,
    ),
    (
        _build_lines_pattern(
            _FIRST_ADDRESS + rb".*+", rb"(?:%b|%b).*+|\*%b" % (_ADDRESS, _OFFSET, _LINE_END)
        )
        + rb"(?:%b%b{6,8}+ *+%b)?" % (_NEXT_LINE, _HEX, _LINE_END),
        memory.read_rows,
    ),
    (_build_lines_pattern(_PAIRS % 4, _PAIRS % 1), lists.read_with_text_column),
    (_build_lines_pattern(_TAGGED), lists.read_tagged),
    (rb"%b(?:\n%b|(?:\n[ \t,;\]})]*+(?=\n))*+\n%b)*+" % (_LIST, _PLAIN, _LIST), lists.read_list),
    (
        _build_lines_pattern(
            _LABELLED, rb"(?![ \t]*+(?:0[xX]%b|%b{7}))" % (_HEX, _HEX) + _LABELLED
        ),
        lists.read_labelled,
    ),
    (_build_lines_pattern(_BYTES), strings.read_bytes_literals),
    (
        rb"(?:[^\n:=,]{0,80}+[:=,][ \"']{0,2}+){0,6}%b(?:\n%b)*+(?:\n[A-Za-z\d+/]{2,59}+(?==)|"
        rb"\n(?:[A-Za-z\d+/]{4})++(?<![a-z]{4})(?<![A-Z]{4})(?=\n))?=*+[\"' \t,}]*+%b"
        % (_BASE64, rb"[A-Za-z\d+/]{60,}+", _LINE_END),
        strings.read_base64,
    ),
)
_BLOCK = re.compile(rb"\n(?:%b)" % b"|".join(rb"(%b)" % pattern for pattern, _ in _BLOCK_READERS))

_NUMBER = rb"[-+]?(?:0x%b++|\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?|%b{2}\b)(?!\w)" % (_HEX, _HEX)
_NEXT_NUMBER = rb"(?:[,; \t\[\]\"]++%b)" % _NUMBER
_INLINE_LIST = re.compile(rb"[ \t\n\[({,=:\"](%b%b{7,}+)" % (_NUMBER, _NEXT_NUMBER))
_TRAILING_VALUES = re.compile(rb"\n[ \t]*+(%b%b++)" % (_NUMBER, _NEXT_NUMBER))
_NUMERIC = bytes(code in b'0123456789abcdefABCDEFx+-.,; \t[]"' for code in range(256))
_BOUNDARY = re.compile(rb"(?i)(?<![a-z])(?:frame|done|end|begin|start|boot\w*|invoke|inference)\b")
_NON_BLANK_LINE = re.compile(rb"\n[ \t]*+[^\n]")
_HEADING_SEARCH_BYTES = 400
_MAX_LABELLED_BYTES = 1 << 16
_LABEL = re.compile(rb"\n(.*(?=[:=])|[ \t]*+\[[^\]\n]*+)")
_LOOKAHEAD_LINES = 64
_STYLE_SAMPLE_BLOCKS = 2000


def scan_fragments(
    text: bytes, spans: Iterable[tuple[int, int]], context: ParseContext
) -> Iterator[DumpFragment]:
    """Yield the dump fragments in `spans` of `text`. A span runs from newline to newline."""
    blocks = (block for span in spans for block in _iterate_blocks(text, *span, context))
    first_blocks = list(islice(blocks, _STYLE_SAMPLE_BLOCKS))
    styled_context = replace(context, style=_infer_log_style(text, first_blocks))
    previous: list[DumpFragment] = []
    line, counted_offset, last_end = 0, 0, 0
    for start, end, read, span_start in chain(first_blocks, blocks):
        block = text[start:end] if text[start] == 10 else b"\n" + text[start:end]
        block_fragments = read(restore_minus_signs(block), styled_context)
        if not block_fragments:
            continue
        line += text.count(b"\n", counted_offset, start + 1)
        counted_offset = start + 1
        _assign_heading(
            block_fragments[0],
            text[max(last_end, start - _HEADING_SEARCH_BYTES) : start],
            previous,
        )
        first = block_fragments[0]
        first.starts_dump |= span_start >= last_end
        if first.kind == "numbers" and not first.damage:
            first.damage = describe_ambiguous_table(first.heading, first.size)
        for fragment in block_fragments:
            fragment.span = start, end
        if read in (lists.read_labelled, lists.read_tagged):
            _set_labelled_spans(block_fragments, text, start, end)
        for fragment in block_fragments:
            fragment.line, fragment.offset = fragment.line + line, fragment.span[0]
        yield from block_fragments
        previous, last_end = block_fragments[-1:], end


def _set_labelled_spans(
    fragments: Sequence[DumpFragment], text: bytes, start: int, end: int
) -> None:
    """Narrow each `span` to the fragment's own lines: a labelled block may hold others."""
    offsets = [*(line.start() for line in _NON_BLANK_LINE.finditer(text, start, end)), end]
    last_index = len(offsets) - 1
    stops = [*(fragment.line for fragment in fragments[1:]), last_index]
    for fragment, stop in zip(fragments, stops, strict=True):
        stop = min(stop, fragment.end_line, last_index)
        fragment.span = offsets[min(fragment.line, stop)], offsets[stop]


def _iterate_blocks(
    text: bytes, start: int, end: int, context: ParseContext
) -> Iterator[tuple[int, int, BlockReader, int]]:
    """Yield each block's start, end and reader, and the start of its span."""
    cursor = start
    for block in _BLOCK.finditer(text, start, end + 1):
        read = _BLOCK_READERS[(block.lastindex or 0) - 1][1]
        is_labelled = read is lists.read_labelled
        is_long = block.end() - block.start() > _MAX_LABELLED_BYTES
        if is_labelled and not is_long and lists.is_status_block(block[0], context.min_value_count):
            continue
        for run in _find_inline_lists(text, cursor, block.start()):
            yield *run.span(1), lists.read_list, start
        if is_long and (is_labelled or read is lists.read_tagged):
            yield from ((*span, read, start) for span in _split_labelled(text, *block.span()))
        else:
            yield *block.span(), read, start
        cursor = block.end()
    for run in _find_inline_lists(text, cursor, end):
        yield *run.span(1), lists.read_list, start


def _split_labelled(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a long run of status lines where the label changes, to bound the reader's memory."""
    for offset in range(start + _MAX_LABELLED_BYTES, end, _MAX_LABELLED_BYTES):
        lines = islice(_LABEL.finditer(text, offset, end), _LOOKAHEAD_LINES)
        labels = [(line.start(), line[1].translate(None, b"0123456789 ")) for line in lines]
        split_offset = next((position for position, label in labels if label != labels[0][1]), 0)
        if split_offset > start:
            yield start, split_offset
            start = split_offset
    yield start, end


def _find_inline_lists(text: bytes, start: int, end: int) -> Iterator[re.Match[bytes]]:
    """Yield lists of eight or more numbers within text, and a dump's tail before a message."""
    if trailing := _TRAILING_VALUES.match(text, start, end):
        yield trailing
        start = trailing.end()
    for chunk_start, chunk_end in iterate_line_chunks(text, start, end):
        numeric = text[chunk_start:chunk_end].translate(_NUMERIC)
        offset = 0
        while (offset := numeric.find(b"\1" * 15, offset)) >= 0:
            stop = numeric.find(0, offset) % (len(numeric) + 1)
            first = max(chunk_start + offset - 1, start)
            yield from _INLINE_LIST.finditer(text, first, min(chunk_start + stop + 1, end))
            offset = stop


def _infer_log_style(
    text: bytes, blocks: Sequence[tuple[int, int, BlockReader, int]]
) -> NumberStyle:
    """Return the number style of most of the log's unambiguous lists."""
    weights = Counter[NumberStyle]()
    for start, end, read, _ in blocks:
        if read in (lists.read_list, lists.read_labelled) and end - start > 30:
            sample = re.sub(rb"\n.*[:=]", b"\n", text[start : min(end, start + 2000)])
            weights[detect_style(normalize_separators(sample.replace(b"<repeats", b"")))] += (
                end - start
            )
    return max(("unsure", "hex", "decimal"), key=lambda style: weights[style] * (style != "unsure"))


def _assign_heading(
    fragment: DumpFragment, preceding_text: bytes, previous: Sequence[DumpFragment]
) -> None:
    """Set the heading of `fragment`, and whether it can continue the `previous` fragment."""
    lines = [
        line.strip(" \t:=\"'[{") for line in preceding_text.decode(errors="replace").split("\n")
    ]
    lines = [line for line in lines if line][-3:]
    tensor_heading = next((line for line in reversed(lines) if is_tensor_label(line)), "")
    has_new_label = bool(fragment.label) and any(
        re.sub(r"[\d ]", "", fragment.label) != re.sub(r"[\d ]", "", other.label)
        for other in previous
    )
    fragment.starts_dump |= bool(
        tensor_heading or _BOUNDARY.search(preceding_text) or has_new_label
    )
    if dropped := DROPPED_MESSAGES.search(" ".join(lines)):
        fragment.suspected_cause = (
            f"the logger dropped {dropped[1]} messages, as its buffer was full"
        )
    if not is_tensor_label(fragment.label):
        fragment.heading = tensor_heading or (lines[-1] if lines else "")
