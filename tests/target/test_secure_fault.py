"""SFSR bit positions are those of CMSIS (SAU_SFSR_*_Pos)."""

import subprocess

import pytest

from inspector.captures.probe.reader import read_probe
from inspector.core.files import get_resource_path
from inspector.live.annotation import LogAnnotator
from inspector.target.faults import explain_fault, parse_fault_registers
from inspector.target.qemu import build_qemu_command, run_until_exit

FIRMWARE = r"""
#include "probe.h"
#define REGISTER(address) (*(volatile uint32_t *)(address))

static void call_host(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void write_line(const char *text, size_t length)
{
    while (length--) call_host(0x03, text++); /* SYS_WRITEC */
}

static void handle_hard_fault(void)
{
    probe_register("cfsr", REGISTER(0xE000ED28));
    probe_register("hfsr", REGISTER(0xE000ED2C));
    probe_register("sfsr", REGISTER(0xE000EDE4));
    probe_register("sfar", REGISTER(0xE000EDE8));
    probe_frame_end();
    call_host(0x18, (void *)0x20026); /* SYS_EXIT */
}

void handle_reset(void)
{
    probe_init(write_line, "secure");
    probe_frame_begin(0);
    REGISTER(0xE000EDDC) = 0x01000000; /* SAU_RBAR: region 0 is Non-secure */
    REGISTER(0xE000EDE0) = 0x01000001; /* SAU_RLAR */
    REGISTER(0xE000EDD0) = 1;          /* SAU_CTRL */
    __asm__ volatile("dsb\n isb\n" BRANCH ::: "r0");
}

__attribute__((section(".vectors"), used))
static void *const vectors[] = {(void *)0x20010000, handle_reset, 0, handle_hard_fault};
"""


@pytest.mark.parametrize(
    ("branch", "expected_cause"),
    [
        ("ldr r0, =0x01000001; bx r0", "branched to Non-secure memory without BXNS"),
        ("movs r0, #0x40; bxns r0", "not an entry point"),
    ],
)
def test_secure_fault_raised_in_qemu_is_explained(branch, expected_cause, tmp_path):
    source, image = tmp_path / "main.c", tmp_path / "main.elf"
    probe_directory = get_resource_path("firmware") / "probe"
    source.write_text(FIRMWARE)
    flags = ["-mcpu=cortex-m33", "-mcmse", "-nostartfiles", f'-DBRANCH="{branch}"']
    flags += ["-Wl,--section-start=.vectors=0,-Ttext=0x100,-Tdata=0x20000000,-ehandle_reset"]
    sources = [f"-I{probe_directory}", source, probe_directory / "probe.c"]
    subprocess.run(["arm-none-eabi-gcc", *flags, *sources, "-o", image], check=True)
    result = run_until_exit(build_qemu_command(image), 60, lambda _: None)
    (frame,) = read_probe(result.stderr, "log", None)
    assert expected_cause in explain_fault(frame.fault_registers)


@pytest.mark.parametrize(
    ("bit", "expected_cause"),
    [(1, "integrity signature"), (2, "EXC_RETURN"), (5, "lazy stacking"), (7, "activation")],
)
def test_sfsr_bit_is_explained(bit, expected_cause):
    assert expected_cause in explain_fault({"sfsr": 1 << bit})


def test_sfar_is_used_only_if_sfarvalid_is_set():
    registers = parse_fault_registers("SAU->SFSR = 0x00000048 SFAR: 0x34000400")
    assert "access to 0x34000400 targeted Secure memory" in explain_fault(registers)
    assert "access targeted Secure memory" in explain_fault(registers | {"sfsr": 0x08})


def test_printed_sfsr_alone_is_a_crash():
    annotator = LogAnnotator()
    annotator.annotate_line(0, "SecureFault: SFSR = 0x00000001")
    (line,) = annotator.flush()
    assert annotator.has_crashed and "not an entry point" in line.text
