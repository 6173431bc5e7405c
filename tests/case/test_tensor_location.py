"""Restores and dumps a tensor by symbol, with real compilers and GDB on a running program."""

import subprocess

import numpy as np
import pytest

from inspector.captures import build_capture_command
from inspector.case.tensor_location import get_dump_address, resolve_symbol
from inspector.core.errors import InspectorError
from inspector.model import load_model
from inspector.target.elf.file import load_elf
from tests.cli.runner import MODEL, SCENE, run_cli

BYTE_COUNT = 128 * 128 * 3
SOURCE = """
typedef signed char int8;
extern int8 buffer[];
int8 buffer[128 * 128 * 3] = {1, 2, 3}, small[100];
int8 *volatile pointer = buffer, *null_pointer;
void *void_pointer = buffer;
struct tensor { int type; int8 *data; } tensor = {9, buffer}, *struct_pointer = &tensor;
struct { int state; int8 data[128 * 128 * 3]; } context;
int main(void) { return 0; }
"""
VALID_NAMES = ["buffer", "pointer", "void_pointer"]
INVALID_NAMES = ["small", "null_pointer", "struct_pointer", "context", "main"]


def compile_program(directory, compiler, *flags):
    (directory / "main.c").write_text(SOURCE)
    subprocess.run([compiler, "main.c", *flags, "-o", "main.elf"], cwd=directory, check=True)
    return directory / "main.elf"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("program"), "gcc", "-g", "-no-pie")


def run_gdb(program, directory, *commands):
    options = [f"-ex={command}" for command in ("break main", "run", *commands)]
    command = ["gdb", "-nx", "-batch", *options, program]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("has_elf", [False, True])
@pytest.mark.parametrize("name", VALID_NAMES + INVALID_NAMES)
def test_the_script_writes_the_buffer_or_nothing(program, tmp_path, name, has_elf):
    options = ["--symbol", name, *(["--elf", program] if has_elf else [])]
    result = run_cli("export-input", MODEL, SCENE, "--out", tmp_path / "input.gdb", *options)
    if has_elf and name in INVALID_NAMES and name != "null_pointer":
        assert result.status == 2 and "give the address" in result.err
        assert not list(tmp_path.iterdir())
        return
    assert result.status == 0
    dump = "dump binary memory {}.bin &__data_start &_end"
    commands = dump.format("before"), "source input.gdb", dump.format("after")
    gdb = run_gdb(program, tmp_path, *commands)
    expected = (tmp_path / "before.bin").read_bytes()
    if name in VALID_NAMES:
        initial = b"\1\2\3".ljust(BYTE_COUNT, b"\0")
        assert initial in expected
        expected = expected.replace(initial, (tmp_path / "input.bin").read_bytes())
    else:
        assert "Error in sourced command file" in gdb.stderr
    assert (tmp_path / "after.bin").read_bytes() == expected


@pytest.mark.parametrize("name", VALID_NAMES + INVALID_NAMES)
def test_the_dump_command_reads_the_buffer_or_nothing(program, tmp_path, name):
    spec = load_model(MODEL).signature.inputs[0]
    locations = [name]
    if name in [*VALID_NAMES, "null_pointer"]:
        locations.append(resolve_symbol(load_elf(program), name, BYTE_COUNT))
    for location in locations:
        run_gdb(program, tmp_path, build_capture_command("gdb", spec, location))
        dumps = [np.fromfile(path, np.int8)[:4].tolist() for path in tmp_path.iterdir()]
        assert dumps == ([[1, 2, 3, 0]] if name in VALID_NAMES else [])
        (tmp_path / "input.bin").unlink(missing_ok=True)


@pytest.mark.parametrize("debug_flag", ["-gdwarf-4", "-gdwarf-5", "-g0"])
def test_a_pointer_in_an_arm_elf_is_never_taken_for_a_small_tensor(tmp_path, debug_flag):
    flags = debug_flag, "-Os", "-nostdlib", "-Wl,-emain"
    elf = load_elf(compile_program(tmp_path, "arm-none-eabi-gcc", *flags))
    assert resolve_symbol(elf, "small", 2) == elf.get_symbol("small").address
    spec = load_model(MODEL).signature.inputs[0]
    with pytest.raises(InspectorError, match="pointer"):
        build_capture_command("openocd", spec, resolve_symbol(elf, "pointer", 2))
    with pytest.raises(InspectorError, match="pointer"):
        get_dump_address(elf, "pointer")
