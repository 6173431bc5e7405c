"""Small programs, linked by the real toolchain."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from inspector.core.files import get_resource_path

BUNDLED_ELF = get_resource_path("assets") / "firmware" / "m55.elf"
TEACHING = get_resource_path("assets") / "teaching"
MODEL, FLOAT_MODEL = TEACHING / "trailcam.tflite", TEACHING / "trailcam_float.tflite"

HARD_FLOAT_FLAGS = ("-mcpu=cortex-m55", "-mfloat-abi=hard", "-O2")
SOFT_FLOAT_FLAGS = ("-mcpu=cortex-m55", "-mfloat-abi=soft", "-O2")

AUDIT_WARNINGS_SOURCE = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
volatile float input[64] = {1};
signed char tensor_arena[ARENA];
__attribute__((noipa)) float yolo_decode(int i) { return input[i] * input[1] + expf(input[2]); }
__attribute__((noipa)) float thermostat(int i) { return input[i] * input[4] + input[5]; }
__attribute__((noipa)) void report(float x) { printf("%d %p\n", (int)x, tensor_arena); }
__attribute__((noipa)) void *grow(void) { return malloc(100); }
int main(void) { report(yolo_decode(0) + thermostat(3)); return !grow(); }
"""

N6_SCRIPT = """
MEMORY {
    /* The boot ROM leaves a header here. */
    ROM (rx)  : ORIGIN = 0x34000400, LENGTH = 1024K - 0x400
    RAM (xrw) : ORIGIN = 0x34100000, LENGTH = %s
    XSPI2 (r) : ORIGIN = 0x70000000, LENGTH = 128M
}
SECTIONS {
    .text : { *(.text* .init .fini) } > ROM
    .rodata : { *(.rodata* .eh_frame .init_array* .fini_array*) } > ROM
    .ARM.exidx : { *(.ARM.exidx*) } > ROM
    .weights : { KEEP(*(.weights)) } > XSPI2
    .data : { *(.data*) } > RAM AT > ROM
    .bss : { __bss_start__ = .; *(.bss* COMMON) __bss_end__ = .; end = .; } > RAM
}
"""


def run_arm_tool(name, *arguments):
    return subprocess.check_output([f"arm-none-eabi-{name}", *map(str, arguments)], text=True)


def link_program(directory, name, source, *flags, script=None):
    (source_path := directory / f"{name}.c").write_text(source, "utf-8")
    elf_path = directory / f"{name}.elf"
    common_flags = [
        "--specs=nosys.specs",
        "-w",
        f"-Wl,-Map={directory / name}.map",
    ]
    if script:
        (directory / f"{name}.ld").write_text(script)
        common_flags += ["-T", directory / f"{name}.ld"]
    subprocess.run(
        [
            "arm-none-eabi-gcc",
            *flags,
            *common_flags,
            source_path,
            *["-lm"] * ("-nostdlib" not in flags),
            "-o",
            elf_path,
        ],
        check=True,
        capture_output=True,
    )
    return elf_path


def format_model_array(content, section=".weights", alignment=16):
    """Return C source that defines `content` as an array, like `xxd -i`."""
    numbers = ",".join(map(str, content))
    attributes = f'used, aligned({alignment}), section("{section}")'
    return f"__attribute__(({attributes})) const unsigned char g_model[] = {{{numbers}}};\n"


def build_n6_firmware(directory, name, arena=300_000, model=None, ram="1M"):
    source = AUDIT_WARNINGS_SOURCE + (format_model_array(model) if model else "")
    return link_program(
        directory, name, source, *HARD_FLOAT_FLAGS, f"-DARENA={arena}", script=N6_SCRIPT % ram
    )


@cache
def _build_camera_firmwares():
    directory = tempfile.TemporaryDirectory(prefix="прошивка 1 ")
    path = Path(directory.name)
    return (
        directory,
        build_n6_firmware(path, "old", 600_000),
        build_n6_firmware(path, "new", 900_000, MODEL.read_bytes()),
    )


def get_camera_firmwares():
    """Return two STM32N6 builds. The second has 300,000 more arena bytes and embeds the model."""
    return _build_camera_firmwares()[1:]


def read_binutils_size(path, native=False):
    """Return the (text, data, bss) sizes that binutils reports."""
    table = subprocess.check_output(["size" if native else "arm-none-eabi-size", path], text=True)
    return tuple(map(int, table.splitlines()[1].split()[:3]))


def build_many_functions_elf(directory, function_count):
    """Build an ELF with `function_count` C++ methods of 12 to 200 bytes each."""
    lines = [".syntax unified", ".thumb", ".global _start", "_start: vadd.i8 q0, q0, q1"]
    for n in range(function_count):
        name = f"_ZN6tflite11Layer{n:06}6InvokeEv"
        body = f"bl {name}; .fill {2 + n * 7 % 95},2,0xbf00; bx lr; nop"
        lines.append(f".type {name},%function; {name}: {body}; .size {name},.-{name}")
    (source := directory / f"{function_count}.s").write_text("\n".join(lines) + "\n")
    run_arm_tool(
        "gcc",
        *HARD_FLOAT_FLAGS,
        "-nostdlib",
        source,
        "-o",
        elf_path := directory / f"{function_count}.elf",
    )
    return elf_path
