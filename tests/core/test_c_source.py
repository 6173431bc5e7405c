"""The C reader, with the host's compiler as the reference."""

import subprocess
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.core.c_source import CSource, is_c_source
from inspector.core.errors import InspectorError

SOURCE = r"""/* Licence: int decoy[] = {1, 2}; */
#include <stdint.h>
#define ROWS (2U)
#define COLUMNS (ROWS + 1) // three
#define ALIGNED __attribute__((aligned(16)))
static const uint8_t plain[] = {0x00, 0xFFu, 010, 'a', '\n', 0b11, /* 9, */ 7,};
const int8_t table[ROWS][COLUMNS] ALIGNED = {{-1, (int8_t)0x80, +3,}, // }, 99
    {4, 5, -COLUMNS}};
const unsigned char __attribute__((section(".rodata.a[0]"), aligned(4))) text[7] =
    "\x1c\000;}" \
    "//\"";
const float reals[ROWS * 2] = {1.5f, -2e-3F, .25, 0x10};
const unsigned short words[] =
{
#if 0
    1,
#elif ROWS
    0xf800,
#else
    3,
#endif
    1 << 4
};
"""
NAMES = ["plain", "table", "text", "reals", "words"]


def test_arrays_equal_the_compiled_ones(tmp_path):
    writes = "".join(f"fwrite({name}, sizeof {name}, 1, stdout);" for name in NAMES)
    (tmp_path / "a.c").write_text(f"{SOURCE}#include <stdio.h>\nint main(void) {{{writes}}}")
    subprocess.run(["cc", "-w", tmp_path / "a.c", "-o", tmp_path / "a"], check=True)
    expected = subprocess.run([tmp_path / "a"], check=True, capture_output=True).stdout
    for newline in ("\n", "\r\n"):
        content = SOURCE.replace("\n", newline).encode()
        arrays = CSource(content, "a.c").arrays
        assert is_c_source(content) and [array.name for array in arrays] == NAMES
        assert b"".join(array.read_values().tobytes() for array in arrays) == expected
        assert arrays[1].read_values().shape == (2, 3)


@pytest.mark.parametrize(
    "declaration",
    [
        "alignas(16) inline constexpr unsigned char a[] =",
        "[[gnu::aligned(16)]] const uint8_t a[SIZE_FROM_HEADER] MODEL_ATTRIBUTE =",
        'namespace app { extern "C" const uint8_t a[3] @ ".flash" =',
        "const std::array<uint8_t, 3> a =",
        "const uint8_t a[]",
        "#ifndef A_H\n#define A_H\nconst size_t n = 3;\nAI_ALIGNED(32)\nconst ai_u8 a[n] PROGMEM =",
    ],
)
def test_declaration_styles(declaration):
    content = f"{declaration} {{1, 2, 255}};".encode()
    (array,) = CSource(content, "a.cc").arrays
    assert is_c_source(content) and (array.name, array.dtype) == ("a", np.uint8)
    assert array.read_values().tolist() == [1, 2, 255]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("int8_t a[4] = {1, 2, 3};", r"declared as \[4\] but has 3"),
        ("int8_t a[] = {1, 2, 0x1", "truncated"),
        ("int8_t a[] = {1, 2 3};", "'2 3'"),
        ("int8_t a[] = {1, 300};", "'300'"),
        ("int8_t a[] = {1, OTHER};", "'OTHER'"),
        ("int8_t a[] = {1,\n#ifdef OTHER\n2,\n#endif\n3};", "#ifdef"),
    ],
)
def test_incomplete_data_is_rejected(source, expected_message):
    with pytest.raises(InspectorError, match=expected_message):
        CSource(source.encode(), "a.c").arrays[0].read_values()


@settings(max_examples=100)
@given(st.integers(0, len(SOURCE)), st.integers(0, 9), st.text('{}[]"\\#/*=,;x0-\n', max_size=4))
def test_mutated_source_gives_values_or_our_error(offset, length, insertion):
    content = (SOURCE[:offset] + insertion + SOURCE[offset + length :]).encode()
    for array in CSource(content, "a.c").arrays:
        with suppress(InspectorError):
            assert array.read_values().size <= len(content)
