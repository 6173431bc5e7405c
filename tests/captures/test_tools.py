"""Dumps made by the real GDB, xxd, hexdump, od and objcopy."""

import numpy as np
import pytest

from inspector.captures import build_capture_command
from inspector.core.errors import InspectorError
from tests.captures.samples import (
    get_flat_values,
    make_codes,
    make_signature,
    make_spec,
    read_capture,
    run_tool,
)

DUMPERS = [
    "xxd",
    "xxd -a",
    "xxd -u -c 7",
    "xxd -g 1 -c 32",
    "xxd -g 4",
    "xxd -g 8",
    "xxd -e",
    "xxd -d",
    "xxd -o 0x20001000",
    "xxd -p",
    "xxd -p -c 0",
    "xxd -i",
    "hexdump",
    "hexdump -v",
    "hexdump -C",
    "hexdump -x",
    "od -A x -t x1",
    "od -A x -t x4",
    "od -A d -t d1",
    "od -A n -v -t u1",
]
TENSORS = {
    "noise": make_codes(1000),
    "odd length": make_codes(333, 1),
    "text that looks like hex": np.frombuffer(b"ab cd 12 3456 ef" * 9 + b"12 34", np.int8),
    "ends in a run": np.concatenate([make_codes(70, 2), np.zeros(250, np.int8)]),
}


@pytest.mark.parametrize("tensor", TENSORS)
@pytest.mark.parametrize("command", DUMPERS)
def test_a_hex_dumper_gives_back_the_bytes(command, tensor):
    values = TENSORS[tensor]
    [frame] = read_capture(
        run_tool(*command.split(), stdin=values.tobytes()), make_signature(1, values.size)
    )
    assert get_flat_values(frame) == values.tolist()


def run_objcopy(directory, content, form, address):
    (directory / "in.bin").write_bytes(content)
    options = ["-I", "binary", "-O", form, f"--change-addresses={address}"]
    run_tool("objcopy", *options, "in.bin", "out", cwd=directory)
    return (directory / "out").read_bytes()


@pytest.mark.parametrize("address", [0, 0x2000_FF03, 0x8000_0000])
@pytest.mark.parametrize("form", ["ihex", "srec"])
def test_records_give_back_the_bytes(tmp_path, form, address):
    values = make_codes(1000)
    [frame] = read_capture(
        run_objcopy(tmp_path, values.tobytes(), form, address), make_signature(1000)
    )
    assert get_flat_values(frame) == values.tolist()


@pytest.mark.parametrize("form", ["ihex", "srec"])
def test_a_tensor_is_taken_by_address_from_records_of_all_ram(tmp_path, form):
    ram = make_codes(20_000)
    content = run_objcopy(tmp_path, ram.tobytes(), form, 0x2000_0000)
    [frame] = read_capture(content, make_signature(100), address=0x2000_0123)
    assert get_flat_values(frame) == ram[0x123 : 0x123 + 100].tolist()


def test_a_record_with_a_changed_digit_is_refused(tmp_path):
    content = run_objcopy(tmp_path, make_codes(1000).tobytes(), "ihex", 0)
    with pytest.raises(InspectorError, match="checksum"):
        read_capture(content.replace(b"8080", b"8081", 1), make_signature(1000))


SIZE = 600
IN_GDB = np.concatenate(
    [
        np.arange(256).astype(np.int8),
        np.frombuffer("é€\"\\'... <repeats 9 times>".encode(), np.int8),
        make_codes(SIZE),
    ]
)[:SIZE]
LAST_BYTES = {"plain": b"ab", "zero": b"a\0", "zeros": b"\0" * 40, "incomplete": b"\x80\xe2\x82"}
LAST_BYTES["eaten"] = b"a\xe2\x82"


def make_values_with_ending(name):
    return np.frombuffer(IN_GDB.tobytes()[: -len(LAST_BYTES[name])] + LAST_BYTES[name], np.int8)


@pytest.fixture(scope="module")
def gdb(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gdb")
    source = "".join(
        f"signed char {name}[] = {{{','.join(map(str, make_values_with_ending(name)))}}};\n"
        for name in LAST_BYTES
    )
    (directory / "data.c").write_text(source + "int main(void) { return 0; }\n")
    run_tool("cc", "-g", "data.c", "-o", "data", cwd=directory)

    def run_gdb(*commands):
        arguments = [part for command in commands for part in ("-ex", command)]
        return run_tool("gdb", "-nx", "-batch", *arguments, "data", cwd=directory)

    run_gdb.directory = directory
    return run_gdb


@pytest.mark.parametrize(
    "command",
    [
        "x/600xb plain",
        "x/600db plain",
        "x/600ub plain",
        "x/300xh plain",
        "x/150xw plain",
        "x/150dw plain",
        "x/75xg plain",
        "p/d plain",
        "p/x plain",
        "p/x *(unsigned (*)[150]) plain",
        "p/d *(signed char (*)[60][10]) plain",
    ],
)
def test_gdb_print_output_round_trips(gdb, command):
    [frame] = read_capture(gdb("set print elements unlimited", command), make_signature(SIZE))
    assert get_flat_values(frame) == make_values_with_ending("plain").tolist()


@pytest.mark.parametrize("charset", ["UTF-8", "ASCII"])
@pytest.mark.parametrize("name", ["plain", "zero", "zeros", "incomplete"])
def test_gdb_string_round_trips_with_any_ending(gdb, name, charset):
    printed = gdb("set print elements unlimited", f"set charset {charset}", f"p {name}")
    [frame] = read_capture(printed, make_signature(SIZE))
    assert get_flat_values(frame) == make_values_with_ending(name).tolist()


def test_trailing_zero_is_restored_in_each_row_of_a_gdb_string_array(gdb):
    printed = gdb("set charset ASCII", "set print elements 0", "p *(signed char (*)[100][6]) zeros")
    assert (
        get_flat_values(read_capture(printed, make_signature(SIZE))[0])
        == make_values_with_ending("zeros").tolist()
    )


def test_character_that_gdb_drops_is_not_restored_as_zero(gdb):
    printed = gdb("set print elements unlimited", "set charset UTF-8", "p eaten")
    if b'"a", <incomplete' in printed:  # a GDB without the fault
        assert (
            get_flat_values(read_capture(printed, make_signature(SIZE))[0])
            == make_values_with_ending("eaten").tolist()
        )
    else:
        with pytest.raises(InspectorError, match="incomplete sequence"):
            read_capture(printed, make_signature(SIZE))


@pytest.mark.parametrize("command", ["p plain", "p/d plain"])
def test_gdb_limit_of_200_elements_is_named(gdb, command):
    with pytest.raises(InspectorError, match="set print elements unlimited"):
        read_capture(gdb(command), make_signature(SIZE))


def test_capture_command_makes_gdb_save_the_complete_tensor(gdb):
    gdb(build_capture_command("gdb", make_spec([1, SIZE]), "zero"))
    assert (gdb.directory / "output.bin").read_bytes() == make_values_with_ending("zero").tobytes()


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("GDB", "dump binary memory op007.bin 0x20000000 0x20000000+3780"),
        ("openocd", "dump_image op007.bin 0x20000000 3780"),
        ("pyocd", "savemem 0x20000000 3780 op007.bin"),
        ("J-Link", "savebin op007.bin, 0x20000000, 0xec4"),
    ],
)
def test_each_debugger_has_its_command(tool, command):
    assert build_capture_command(tool, make_spec([1, 5, 756], "op007"), 0x2000_0000) == command


@pytest.mark.parametrize("symbol", ["a\nquit", "a; b", "$(a)", "a b", ""])
def test_a_name_cannot_add_to_the_command(symbol):
    with pytest.raises(InspectorError, match="not the name of a variable"):
        build_capture_command("gdb", make_spec([4]), symbol)


@pytest.mark.parametrize("width", [2, 4])
def test_one_unprefixed_word_per_line_is_rejected_as_ambiguous(width):
    printed = run_tool("xxd", "-p", "-c", str(width), stdin=make_codes(96).tobytes())
    with pytest.raises(InspectorError, match="bytes in memory order"):
        read_capture(printed, make_signature(1, 96))[0]
