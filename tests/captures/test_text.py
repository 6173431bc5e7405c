"""Dumps that a program printed, as a terminal saved them."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.signature import Signature
from tests.captures.samples import (
    PRINTERS,
    WRAPPERS,
    dequantize_codes,
    format_rows,
    get_flat_values,
    make_codes,
    make_signature,
    make_spec,
    read_capture,
)

VALUES = make_codes(500)
SIGNATURE = make_signature(1, 5, 100)


@pytest.mark.parametrize("printer", PRINTERS)
def test_each_way_of_printing_gives_the_tensor_in_every_terminal(printer):
    for wrapper, wrap in WRAPPERS.items():
        if (printer, wrapper) != ("base64", "double spaced"):
            [frame] = read_capture(wrap(PRINTERS[printer](VALUES, 16)), SIGNATURE)
            assert get_flat_values(frame) == VALUES.tolist(), wrapper


@settings(max_examples=400)
@given(
    st.sampled_from(list(PRINTERS)), st.integers(60, 700), st.integers(4, 40), st.integers(0, 999)
)
def test_any_tensor_size_and_line_width_round_trips(printer, size, width, seed):
    values = make_codes(size, seed)
    [frame] = read_capture(PRINTERS[printer](values, width), make_signature(size))
    assert get_flat_values(frame) == values.tolist()


@settings(max_examples=400)
@given(st.sampled_from(list(PRINTERS)), st.integers(4, 40), st.integers(0, 999), st.booleans())
@example("c array", 4, 1, True)
def test_a_lost_or_doubled_line_never_gives_a_wrong_tensor(printer, width, index, doubled):
    lines = PRINTERS[printer](VALUES, width).splitlines(keepends=True)
    index %= len(lines)
    lines[index : index + 1] = [lines[index]] * 2 * doubled
    try:
        frames = read_capture("".join(lines), SIGNATURE)
    except InspectorError:
        return
    assert all(get_flat_values(frame) == VALUES.tolist() for frame in frames if frame.tensors)


@pytest.mark.parametrize("between", ["", "\n", "frame done\n", "took 31 ms\n"])
@pytest.mark.parametrize("printer", ["commas", "hex", "indexed", "openocd", "one line", "floats"])
def test_several_frames_are_listed_and_a_damaged_one_keeps_its_index(printer, between):
    tensors = [make_codes(500, seed) for seed in range(3)]
    texts = [PRINTERS[printer](values, 16) for values in tensors]
    complete = read_capture(between.join(texts), SIGNATURE)
    assert [get_flat_values(frame) for frame in complete] == [values.tolist() for values in tensors]

    lines = texts[1].splitlines(keepends=True)
    texts[1] = "".join(lines[:5] + lines[6:]) if lines[1:] else texts[1][:1200].rstrip("-") + "\n"
    first, lost, last = read_capture(between.join(texts), SIGNATURE)
    assert (get_flat_values(first), get_flat_values(last)) == (
        tensors[0].tolist(),
        tensors[2].tolist(),
    )
    assert not lost.tensors
    assert "dump binary memory" in lost.losses[0]


@pytest.mark.parametrize("printer", ["commas", "hex", "openocd", "indexed", "tagged lines"])
def test_interleaved_log_message_is_skipped(printer):
    lines = PRINTERS[printer](VALUES, 16).splitlines(keepends=True)
    lines.insert(20, "wifi: connected to channel 6\n")
    [frame] = read_capture("".join(lines), SIGNATURE)
    assert get_flat_values(frame) == VALUES.tolist()


@pytest.mark.parametrize(("before", "after"), [("1 5 100\n", ""), ("", "31\n"), ("7\n", "8\n")])
def test_numbers_adjacent_to_a_dump_are_excluded(before, after):
    [frame] = read_capture(before + format_rows(VALUES, 20) + after, SIGNATURE)
    assert get_flat_values(frame) == VALUES.tolist()


def test_table_row_and_column_indices_are_ignored():
    table = (
        ","
        + format_rows(np.arange(100), 100, separator=",")
        + format_rows(VALUES, 100, "{}", ",", "{number},")
    )
    [frame] = read_capture(table, SIGNATURE)
    assert get_flat_values(frame) == VALUES.tolist()
    assert "ignored" in frame.notes[0].message


def test_values_printed_in_another_order_than_their_indices_are_refused():
    text = "".join(f"y[{c}][{i}] = {VALUES[c * 100 + i]}\n" for i in range(100) for c in range(5))
    with pytest.raises(InspectorError, match="out of order"):
        read_capture(text, SIGNATURE)


def test_dropped_messages_are_named_as_the_cause():
    lines = format_rows(VALUES, 16).splitlines(keepends=True)
    lines[9:12] = ["--- 3 messages dropped ---\n"]
    with pytest.raises(InspectorError, match="dropped 3 messages"):
        read_capture("".join(lines), SIGNATURE)


def test_digits_that_are_both_hex_and_decimal_need_the_radix():
    text = "80 35 " * 250
    with pytest.raises(InspectorError, match="both hex and decimal"):
        read_capture(text, SIGNATURE)
    assert get_flat_values(read_capture(text, SIGNATURE, radix=16)[0]) == [-128, 53] * 250
    assert get_flat_values(read_capture(text, SIGNATURE, radix=10)[0]) == [80, 35] * 250


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_rows(dequantize_codes(VALUES), 16, "{:.1f}"), "too few decimals"),
        (format_rows(dequantize_codes(VALUES) * 3, 16, "{:f}"), "beyond what"),
        (format_rows(VALUES.astype(int) * 3, 16), "cannot hold"),
        ("nan, " + format_rows(dequantize_codes(VALUES[1:]), 16, "{:f}"), "NaN"),
        (format_rows(VALUES, 16).replace("-128", "-1-8", 1), "'-1-8'"),
        (repr(np.arange(2000).astype(np.int8)), "numpy"),
        (format_rows(np.repeat(VALUES, 2), 2), "2 columns"),
        ("hello\nworld\n", "no tensor and no boxes"),
        ("", "empty"),
    ],
    ids=lambda value: value[:12],
)
def test_error_message_names_its_cause(text, cause):
    with pytest.raises(InspectorError, match=cause):
        read_capture(text, SIGNATURE)


def test_floats_of_another_scale_are_rounded_with_a_note():
    [frame] = read_capture(format_rows(dequantize_codes(VALUES) * 0.9, 16, "{:f}"), SIGNATURE)
    assert "not made with its scale" in frame.notes[0].message


def test_a_float_tensor_reads_from_decimals_and_from_words():
    values, signature = (
        dequantize_codes(VALUES),
        Signature(outputs=(make_spec([500], dtype="float32"),)),
    )
    for text in (
        format_rows(values, 8, "{:.9g}"),
        format_rows(values.view(np.uint32), 8, "{:08x}", " "),
    ):
        assert get_flat_values(read_capture(text, signature)[0]) == values.tolist()


def test_a_dump_and_the_boxes_after_it_are_one_frame():
    text = "".join(
        f"{format_rows(make_codes(500, n), 16)}  BOX cls=0 q={n} x=1 y=2 w=3 h=4\nDONE\n"
        for n in range(3)
    )
    frames = read_capture(text, SIGNATURE)
    assert [(get_flat_values(frame), frame.boxes.boxes[0].code) for frame in frames] == [
        (make_codes(500, n).tolist(), n) for n in range(3)
    ]


def test_repeats_past_the_limit_are_refused_before_they_are_written_out():
    for text in ("$1 = {0 <repeats 4000000000 times>}", "$1 = 'a' <repeats 4000000000 times>"):
        with pytest.raises(InspectorError, match="over the limit"):
            read_capture(text, SIGNATURE)
    with pytest.raises(InspectorError, match="over the limit"):
        read_capture("00000000  80 80 80 80\n*\nf0000000\n", SIGNATURE)


def test_line_over_the_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "LINE_LENGTH", limits.Limit(1000, "characters"))
    assert read_capture(format_rows(VALUES, 100), SIGNATURE)
    with pytest.raises(InspectorError, match="A line of capture"):
        read_capture(format_rows(VALUES, 500), SIGNATURE)
