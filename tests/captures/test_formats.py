"""Rows with other starts and columns than the debuggers print."""

import numpy as np
import pytest

from inspector.core.errors import InspectorError
from tests.captures.samples import (
    get_flat_values,
    make_codes,
    make_signature,
    read_capture,
    run_tool,
)

VALUES = make_codes(500)
SIGNATURE = make_signature(1, 5, 100)


def format_lines(width, start, value_format="{} "):
    return "".join(
        start.format(at=offset, tick=900 + 7 * offset)
        + "".join(
            value_format.format(int(v), int(v) & 255, v / 9)
            for v in VALUES[offset : offset + width]
        )
        + "\n"
        for offset in range(0, VALUES.size, width)
    )


def wrap_text(text, width):
    return "\n".join(text[offset : offset + width] for offset in range(0, len(text), width))


FORMS = {
    "an index in brackets": format_lines(16, "[{at:4}] "),
    "a tick count": format_lines(12, "[{tick}] "),
    "a tag": format_lines(7, "[NN] "),
    "an arrow": format_lines(1, "{at} -> "),
    "an offset with no colon": format_lines(16, "{at:04x}  ", "{1:02x} "),
    "columns of four": format_lines(20, "", "{:4}"),
    "the real value beside": format_lines(1, "out[{at}] = ", "{0} ({2:f})"),
    "the hex beside": format_lines(1, "out[{at}] = ", "{0} (0x{1:02x})"),
    "signed hex": format_lines(12, "", "{:#x}, "),
    "comments": "int8_t out[] =\n{\n" + format_lines(12, "/* {at} */ ", "{}, ") + "};\n",
    "MicroPython's array": f"array('b', {VALUES.tolist()})\n",
    "broken at the terminal's edge": wrap_text(str(VALUES.tolist()), 80),
}


@pytest.mark.parametrize("form", FORMS)
def test_format_gives_the_tensor_and_a_lost_line_is_rejected(form):
    [frame] = read_capture(FORMS[form], SIGNATURE)
    assert get_flat_values(frame) == VALUES.tolist()
    lines = FORMS[form].splitlines(keepends=True)
    if len(lines) > 1:
        with pytest.raises(InspectorError):
            read_capture("".join(lines[:9] + lines[10:]), SIGNATURE)


@pytest.mark.parametrize("tool", ["hexdump -b", "od -b", "od -Ax -tx1z"])
@pytest.mark.parametrize("fill", [0, 300])
def test_octal_bytes_are_not_parsed_as_decimal(tool, fill):
    values = np.where(np.arange(500) < fill, -128, VALUES).astype(np.int8)
    [frame] = read_capture(run_tool(*tool.split(), stdin=values.tobytes()), SIGNATURE)
    assert get_flat_values(frame) == values.tolist()


def test_index_with_two_digit_value_is_not_parsed_as_hex():
    values = [43, 17, *VALUES[2:].tolist()]
    [frame] = read_capture("".join(f"{i}: {v}\n" for i, v in enumerate(values)), SIGNATURE)
    assert get_flat_values(frame) == values


def test_values_that_ran_together_outside_columns_are_refused():
    with pytest.raises(InspectorError, match="among its numbers"):
        read_capture(" ".join(map(str, VALUES[:498])) + " 7-123\n", SIGNATURE)


def test_a_short_list_is_found_before_a_last_field_and_among_status_lines():
    values = [-128, 5, 120, -121, -128, -127, 0, 3, 77, -9]
    status = "temp: 31\nheap free = 1234\nframe 3 took 31.5 ms\n" * 20
    [frame] = read_capture(
        f'{status}{{"output": {values}, "ms": 31.5}}\n{status}', make_signature(1, 10)
    )
    assert get_flat_values(frame) == values
