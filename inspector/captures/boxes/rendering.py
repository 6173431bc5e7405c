"""The `box_line` template for a box layout whose fields are assigned."""

from collections.abc import Mapping, Sequence

from inspector.captures.boxes.columns import LabelPosition
from inspector.captures.boxes.layouts import MATRIX_HEADING, BoxLayout
from inspector.captures.boxes.tokens import LINE_BREAK, Token, TokenKind


def render_template(
    layout: BoxLayout,
    fields: Mapping[int, str],
    label: LabelPosition | None,
    frame_heading: str | None,
    max_time_gap: float | None,
) -> str:
    """Return the template. `fields` maps the index of a token to its field."""
    record = layout.records[0]
    lines: list[list[tuple[Token, str]]] = [[]]
    skipped_text_count = 0
    for index, token in enumerate(record.tokens):
        text = token.text
        if token.kind is TokenKind.NUMBER:
            text = "{" + fields.get(index, "number") + "}"
        elif label and index == label.token_index:
            text = f"{label.prefix} {{label}}".lstrip()
        elif any(other.tokens[index].text != text for other in layout.records):
            skipped_text_count += 1
            text = "{_}" if skipped_text_count <= 3 else text
        if token is LINE_BREAK:
            lines.append([])
        else:
            lines[-1].append((token, text))
    if record.list_heading is not None:
        return _render_list_heading(record.list_heading) + "{each}" + _join_tokens(lines[0])
    if frame_heading == MATRIX_HEADING:
        return f"{frame_heading}\n{{each}}{_join_tokens(lines[0])}"
    template = "\n".join(map(_render_line, lines))
    if max_time_gap is not None:
        template = f"{{time:{max_time_gap:g}}} {template}"
    return f"{{start}}{frame_heading}\n{{each}}{template}" if frame_heading else template


def _join_tokens(pairs: Sequence[tuple[Token, str]]) -> str:
    return "".join(" " * token.has_leading_space + text for token, text in pairs).strip()


def _render_line(pairs: Sequence[tuple[Token, str]]) -> str:
    """Omit the text before the first field's key, and anchor a line that has few keys."""
    field_indices = [index for index, (token, text) in enumerate(pairs) if text != token.text]
    word_indices = [
        index
        for index, (token, text) in enumerate(pairs)
        if token.kind in (TokenKind.KEYWORD, TokenKind.TEXT) and text == token.text
    ]
    first_field = next((i for i in field_indices if pairs[i][1] != "{number}"), len(pairs))
    if len(word_indices) < 2 and not (word_indices and len(field_indices) < 4):
        start = "" if word_indices and word_indices[0] < first_field else "{start}"
        return start + _join_tokens(pairs) + "{end}"
    start_index = max((index for index in word_indices if index < first_field), default=0)
    if len(field_indices) == 4:
        start_index = 0  # without a score, the keys alone also match a crop or a window
    elif start_index and pairs[start_index - 1][1] in "\"'":
        start_index -= 1
    # The text after the last field may vary, as a checksum does. Only its punctuation is kept.
    end_index = max((i + 1 for i in field_indices if pairs[i][1] != "{number}"), default=len(pairs))
    if "{label}" in pairs[end_index - 1][1]:
        end_index = len(pairs)
    while end_index < len(pairs) and pairs[end_index][0].kind is TokenKind.SYMBOL:
        end_index += 1
    end_index -= end_index == len(pairs) and pairs[-1][1] == ","
    return _join_tokens(pairs[start_index:end_index])


def _render_list_heading(tokens: Sequence[Token]) -> str:
    pairs = [(t, "{number}" if t.kind is TokenKind.NUMBER else t.text) for t in tokens]
    word_indices = [
        index
        for index, token in enumerate(tokens)
        if token.kind in (TokenKind.KEYWORD, TokenKind.TEXT)
    ]
    if not word_indices:
        return "{start}" + _join_tokens(pairs)
    start_index = word_indices[-1]
    if start_index and tokens[start_index - 1].text in "\"'":
        start_index -= 1
    return _join_tokens(pairs[start_index:])
