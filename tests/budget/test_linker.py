"""Regions parsed from linker scripts, with the linker's map file as the reference."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.budget.firmware.linker import read_regions
from inspector.core.errors import InspectorError
from inspector.core.setting_text import parse_size
from testkit.firmware_builds import HARD_FLOAT_FLAGS, N6_SCRIPT, link_program

# The CMSIS layout: addresses and sizes are symbols at the top of the script.
SYMBOLIC_SCRIPT = """
__ROM_BASE = 0x10000000;  __ROM_SIZE = 512 * 1024; /* __ROM_SIZE = 1; */
__HEADER = (1 << 10) | 010;
MEMORY
{
  FLASH (rx!w) : ORIGIN = __ROM_BASE + __HEADER,
                 LENGTH = __ROM_SIZE - __HEADER
  RAM : org = 0x30000000, len = 1M / 4  NEXT_1 (rw) : o = ORIGIN(RAM) + LENGTH(RAM), l = 0x10k
}
SECTIONS { .text : { *(.text*) } > FLASH }
"""


def read_region_tuples(content):
    regions = read_regions(content, "app.ld")
    return [
        (region["name"], int(region["start"], 16), int(region["size"], 16)) for region in regions
    ]


@pytest.mark.parametrize("script", [N6_SCRIPT % "1M", SYMBOLIC_SCRIPT], ids=["plain", "symbolic"])
def test_a_script_and_its_map_give_the_linkers_regions(tmp_path, script):
    link_program(
        tmp_path, "app", "void _start(void) {}", *HARD_FLOAT_FLAGS, "-nostdlib", script=script
    )
    map_text = (tmp_path / "app.map").read_text()
    table = map_text.split("Attributes\n")[1].split("*default*")[0]
    rows = map(str.split, table.splitlines())
    expected = [(name, int(start, 16), int(size, 16)) for name, start, size, *_ in rows]
    assert len(expected) == 3
    for text in (script, map_text):
        assert read_region_tuples(text.encode()) == expected
        for encoding in ("utf-8-sig", "utf-16"):
            assert read_region_tuples(text.replace("\n", "\r\n").encode(encoding)) == expected


@pytest.mark.parametrize(
    "script",
    [
        "MEMORY { RAM : ORIGIN = ELSEWHERE, LENGTH = 1K }",
        "A = 1; A += 1; MEMORY { RAM : ORIGIN = A, LENGTH = 1K }",
        "A = B; B = A; MEMORY { RAM : ORIGIN = A, LENGTH = 1K }",
        "MEMORY { RAM : ORIGIN = 0, LENGTH = DEFINED(X) ? X : 1K }",
        "MEMORY { RAM : ORIGIN = 0, LENGTH = 1K - 2K }",
        "MEMORY { RAM : ORIGIN = 0, LENGTH = 1K / 0 }",
        "MEMORY { INCLUDE more.ld RAM : ORIGIN = 0, LENGTH = 1K }",
        "#ifdef BIG\nMEMORY { A : ORIGIN = 0, LENGTH = 2K }\n#else\n"
        "MEMORY { B : ORIGIN = 0, LENGTH = 1K }\n#endif",
    ],
)
def test_a_script_that_cannot_be_evaluated_statically_is_rejected(script):
    with pytest.raises(InspectorError, match=r"open the \.map file"):
        read_region_tuples(script.encode())


@settings(max_examples=150)
@given(st.data())
def test_a_corrupted_script_gives_an_error_or_regions(data):
    tokens = re.findall(r"\s+|\w+|.", SYMBOLIC_SCRIPT)
    for _ in range(3):
        tokens[data.draw(st.integers(0, len(tokens) - 1))] = data.draw(st.sampled_from(tokens))
    try:
        assert all(size >= 0 for _, _, size in read_region_tuples("".join(tokens).encode()))
    except InspectorError as error:
        assert "app.ld" in str(error)


def test_sizes_are_read_as_a_linker_reads_them():
    sizes = [4096, "0x1000", "4K", "4 kB", "4KiB", "4,096 bytes", "32.5 KB", "2m"]
    assert [parse_size(size, "it") for size in sizes] == [*[4096] * 6, 33_280, 2_097_152]
    for invalid in ("32.5", "32,5 KB", "-1", "much"):
        with pytest.raises(InspectorError, match="512 KB"):
            parse_size(invalid, "it")
