"""Symbols, lines and addresses, with binutils as the reference."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.core.elf_symbols import demangle_name
from inspector.core.errors import InspectorError
from inspector.target.addresses import find_code_addresses
from inspector.target.elf.file import Elf, load_elf
from inspector.target.faults import explain_fault, parse_fault_registers

SOURCE = """\
__attribute__((section(".vectors"), used)) const unsigned vectors[4] = {1};
signed char output[3780];
const char *volatile build = "Jan  2 2027";
int dropped(volatile int *p) { %s return 0; }
__attribute__((noipa)) int inner(int i)
{
    static int calls;
    output[i] = 1;
    __asm__ volatile("bkpt 0xab");
    return ++calls;
}
int main(void)
{
    int result = inner(*build);
    return result + 1;
}
""" % ("*p += 3; " * 40)
LINKER_SCRIPT = (
    "SECTIONS { .text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) } .data 0x20000000 : {*(.data*)} }"
)


def run_tool(name, *arguments):
    return subprocess.check_output([f"arm-none-eabi-{name}", *map(str, arguments)], text=True)


@pytest.fixture(scope="module", params=["-gdwarf-4", "-gdwarf-5"])
def path(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("прошивка 1")
    (directory / "app.c").write_text(SOURCE)
    (directory / "link.ld").write_text(LINKER_SCRIPT)
    flags = ["-mcpu=cortex-m55", "-O0", "-ffunction-sections", "-nostdlib", request.param]
    link = ["-Wl,--gc-sections,-emain", "-T", directory / "link.ld", "-o", directory / "app.elf"]
    run_tool("gcc", *flags, directory / "app.c", *link)
    return directory / "app.elf"


def find_instruction(path, mnemonic):
    rows = [row.split("\t") for row in run_tool("objdump", "-d", path).splitlines()]
    return next(int(row[0].strip(" :"), 16) for row in rows if row[2:3] == [mnemonic])


def test_symbol_addresses_and_sizes_match_nm(path):
    elf, rows = load_elf(path), [row.split() for row in run_tool("nm", "-S", path).splitlines()]
    for address, size, _, name in (row for row in rows if len(row) == 4):
        assert (elf.get_symbol(name).address, elf.get_symbol(name).size) == (
            int(address, 16),
            int(size, 16),
        )
    assert elf.get_symbol("output").size == 3780 and elf.get_symbol("calls").size == 4
    with pytest.raises(InspectorError, match="did you mean output"):
        elf.get_symbol("ouptut")


def test_line_rows_of_a_discarded_function_are_ignored(path):
    elf = load_elf(path)
    assert str(elf.locate(find_instruction(path, "bkpt"))) == "inner (app.c:9)"
    assert (
        str(elf.locate(find_instruction(path, "bl") + 5, is_return_address=True))
        == "main (app.c:14)"
    )
    assert elf.locate(4) is None and elf.locate(elf.get_symbol("output").address) is None


def test_location_without_debug_lines_is_function_and_offset(path, tmp_path):
    run_tool("strip", "-g", path, "-o", tmp_path / "bare.elf")
    elf = load_elf(tmp_path / "bare.elf")
    assert str(elf.locate(elf.get_symbol("main").address + 6)) == "main+0x6"


def test_code_addresses_resolve_and_ordinary_hex_does_not(path):
    elf, pc, lr = load_elf(path), find_instruction(path, "bkpt"), find_instruction(path, "bl") + 5

    def find_functions(line):
        return [location.function for _, location in find_code_addresses(line, elf)]

    assert find_functions(f"PC = {pc:#010x}, LR = {lr:08X}") == ["inner", "main"]
    assert find_functions(f"Faulting instruction address (r15/pc): {pc:#010x}") == ["inner"]
    assert find_functions(f"Backtrace: {pc:#x} {lr:#x}") == ["inner", "main"]
    assert find_functions(f"assert failed near {lr:#010x}") == ["main"]
    assert (
        find_functions(f"read {pc:#010x} bytes, crc={lr:#010x}, dump {lr:08x} {pc:#x} npc={pc:#x}")
        == []
    )


def test_a_build_is_recognised_by_its_id(path):
    elf = load_elf(path)
    assert elf.matches_firmware_id("Jan__2_2027") and not elf.matches_firmware_id("Jan__3_2027")


def test_a_semihosting_call_without_a_debugger_is_recognised_by_its_opcode(path):
    registers = {"hfsr": 1 << 30, "cfsr": 0, "pc": find_instruction(path, "bkpt")}
    message = explain_fault(registers, load_elf(path))
    assert "inner (app.c:9)" in message and "semihosting call" in message


def test_an_address_register_counts_only_if_its_valid_bit_is_set():
    registers = parse_fault_registers("SCB->CFSR = 0x00008200 BFAR: 20080000")
    assert "0x20080000" in explain_fault(registers)
    assert "0x20080000" not in explain_fault(registers | {"cfsr": 0x200})


@pytest.mark.parametrize(
    "name",
    [
        *("_ZN6tflite16MicroInterpreter6InvokeEv", "_ZL12tensor_arena", "_Z4loopv"),
        *("_ZN3FooC2Ev", "_ZN3FooD1Ev", "_ZNK3FooixEi", "_Znwj"),
        *("_Z3nmsIaEvPT_", "_ZNSt6vectorIiSaIiEE9push_backERKi"),
        *("_ZZN3app3runEvE6buffer", "_ZN12_GLOBAL__N_15arenaE", "_ZL6decodePKa.constprop.0"),
        *("main", "calls.0", "fir__1Ai", "_Z", "_Z9short"),
    ],
)
def test_demangled_name_matches_cppfilt(name):
    assert demangle_name(name) == run_tool("c++filt", "--no-params", name).strip()


def test_cpp_variable_is_found_by_source_name_and_by_mangled_name(tmp_path):
    source, image = tmp_path / "app.cpp", tmp_path / "app.elf"
    source.write_text(
        "namespace app { namespace { char arena[24]; } char *get() { return arena; } }\n"
        "int main() { static char output[40]; return output[0] + *app::get(); }\n"
    )
    run_tool("gcc", "-nostdlib", "-fno-exceptions", "-Wl,-emain", source, "-o", image)
    elf = load_elf(image)
    for name in ("arena", "app::arena", "app::(anonymous namespace)::arena"):
        assert elf.get_symbol(name).size == 24
    for name in ("output", "main::output", "_ZZ4mainE6output"):
        assert elf.get_symbol(name).size == 40


@settings(max_examples=60)
@given(st.data())
def test_corrupt_elf_is_read_or_raises_inspector_error(path, data):
    content = bytearray(path.read_bytes())
    for _ in range(8):
        content[-data.draw(st.integers(1, 2500))] = data.draw(st.integers(0, 255))
    try:
        elf = Elf(bytes(content), "app.elf")
        assert explain_fault({"cfsr": 1 << 25, "pc": 0x20}, elf).endswith("check the divisor.")
    except InspectorError as error:
        assert "app.elf" in str(error)
