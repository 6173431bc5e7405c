"""Footprints and the audit, with binutils as the reference."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.budget.firmware.audit import FirmwareCode
from inspector.budget.firmware.footprint import NO_SYMBOL, compare_footprints, measure_footprint
from inspector.budget.firmware.memory import BOARD_REGIONS, MemorySettings
from inspector.budget.firmware.report import build_firmware_report, read_firmware
from inspector.budget.limits import BudgetLimits
from inspector.core.errors import InspectorError
from inspector.model import load_model
from inspector.target.elf.file import Elf, load_elf
from inspector.target.pack import pack_model
from testkit.firmware_builds import (
    AUDIT_WARNINGS_SOURCE,
    BUNDLED_ELF,
    FLOAT_MODEL,
    HARD_FLOAT_FLAGS,
    MODEL,
    N6_SCRIPT,
    SOFT_FLOAT_FLAGS,
    build_many_functions_elf,
    build_n6_firmware,
    format_model_array,
    get_camera_firmwares,
    link_program,
    read_binutils_size,
    run_arm_tool,
)

MINIMAL_SOURCE = (
    "int table[300] = {1}, spare[77]; int _start(int i) { return table[i] + spare[i]; }"
)


def build_report(path, models=(), **memory):
    return build_firmware_report(
        read_firmware(load_elf(path)), BudgetLimits(), MemorySettings(**memory), models
    )


def get_warnings(path):
    return {warning.check: warning.message for warning in read_firmware(load_elf(path)).warnings}


def join_notes(report):
    return " ".join(note.text for note in report.notes)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    run_arm_tool("strip", get_camera_firmwares()[1], "-o", directory / "stripped.elf")
    (directory / "host.c").write_text(MINIMAL_SOURCE.replace("_start", "main"))
    subprocess.run(["cc", "-w", directory / "host.c", "-o", directory / "host"], check=True)
    return {
        "bundled": BUNDLED_ELF,
        "n6": get_camera_firmwares()[1],
        "soft": link_program(
            directory, "soft", AUDIT_WARNINGS_SOURCE, *SOFT_FLOAT_FLAGS, "-DARENA=9"
        ),
        "m0": link_program(
            directory,
            "m0",
            AUDIT_WARNINGS_SOURCE,
            "-mcpu=cortex-m0",
            "--specs=nano.specs",
            "-DARENA=9",
        ),
        "c++": build_many_functions_elf(directory, 200),
        "big-endian": link_program(
            directory, "big", MINIMAL_SOURCE, *HARD_FLOAT_FLAGS, "-mbig-endian", "-nostdlib"
        ),
        "object": link_program(
            directory, "object", MINIMAL_SOURCE, *HARD_FLOAT_FLAGS, "-c", "-fdata-sections"
        ),
        "stripped": directory / "stripped.elf",
        "host": directory / "host",
        "system": Path(shutil.which("cc")),
    }


ARM_PROGRAMS = ["bundled", "n6", "soft", "m0", "c++", "big-endian", "object"]


@pytest.mark.parametrize("name", [*ARM_PROGRAMS, "stripped", "host", "system"])
def test_totals_match_binutils_size_and_the_sum_of_symbol_sizes(programs, name):
    footprint = measure_footprint(load_elf(programs[name]))
    text, data, bss = read_binutils_size(programs[name], native=name in ("host", "system"))
    assert [footprint.sum_section_sizes(kind) for kind in ("text", "data", "bss")] == [
        text,
        data,
        bss,
    ]
    assert (footprint.flash_bytes, footprint.ram_bytes) == (text + data, data + bss)
    assert sum(symbol.size for symbol in footprint.symbol_sizes) == text + data + bss


@pytest.mark.parametrize("name", ARM_PROGRAMS)
def test_sections_match_objdump(programs, name):
    rows = re.findall(
        r"(\S+) +(\w{8}) +(\w{8}) +(\w{8}) .*\n.*ALLOC",
        run_arm_tool("objdump", "-h", programs[name]),
    )
    expected = [(section_name, *(int(n, 16) for n in numbers)) for section_name, *numbers in rows]
    sections = measure_footprint(load_elf(programs[name])).sections
    assert [(s.name, s.size, s.address) for s in sections] == [e[:3] for e in expected if e[1]]
    load_addresses = {section_name: load for section_name, _, _, load in expected}
    assert all(s.load_address == load_addresses[s.name] for s in sections if s.in_flash)


@pytest.mark.parametrize("name", ARM_PROGRAMS)
def test_non_overlapping_symbols_match_nm(programs, name):
    rows = [row.split() for row in run_arm_tool("nm", "-S", "-C", programs[name]).splitlines()]
    sized = [(int(r[0], 16), int(r[1], 16), r[3].removesuffix("()")) for r in rows if len(r) == 4]
    non_overlapping = Counter(
        (symbol, size)
        for index, (start, size, symbol) in enumerate(sized)
        if name == "object"
        or not any(
            s < start + size and start < s + n for s, n, _ in sized[:index] + sized[index + 1 :]
        )
    )
    symbol_sizes = measure_footprint(load_elf(programs[name])).symbol_sizes
    actual = Counter((entry.name, entry.size) for entry in symbol_sizes)
    assert len(non_overlapping) >= 3 and not non_overlapping - actual
    assert {symbol for symbol, _ in actual} <= {NO_SYMBOL, *(symbol for _, _, symbol in sized)}
    assert [entry.size for entry in symbol_sizes] == sorted(
        (p.size for p in symbol_sizes), reverse=True
    )


@pytest.mark.parametrize("name", ["bundled", "n6", "soft"])
def test_instructions_are_found_where_objdump_finds_them(programs, name):
    pattern = r"(?m)^ *(\w+):\t\w{4} \w{4} \t(\S+)\t?(.*)"
    disassembly = run_arm_tool("objdump", "-d", "-marmv8.1-m.main", programs[name])
    rows = [(int(address, 16), *rest) for address, *rest in re.findall(pattern, disassembly)]
    firmware_code = FirmwareCode(measure_footprint(load_elf(programs[name])))

    def get_addresses(select_instructions):
        return {
            c.section.address + int(address)
            for c in firmware_code.code_sections
            for address in c.offsets[select_instructions(c)]
        }

    assert get_addresses(lambda code: slice(None)) == {address for address, _, _ in rows}
    assert get_addresses(lambda code: code.is_fused_multiply_add) == {
        address for address, op, _ in rows if re.match("vfn?m[as]", op)
    }
    # Moves between a lane and a core register are encoded as the FPU's.
    vector = {
        address for address, op, rest in rows if re.search(r"^vpst|\bq\d(?!\[)", f"{op} {rest}")
    }
    assert get_addresses(lambda code: code.is_helium) == vector
    assert bool(vector) == (name == "bundled")


def test_the_bundled_firmware_passes_the_audit_and_fits_its_board():
    report = build_report(BUNDLED_ELF)
    assert (report.values["audit"], report.values["board"], report.failures) == (
        [],
        "mps3-an547",
        [],
    )


def test_audit_warnings_name_the_functions_that_cause_them(programs):
    hard, soft = get_warnings(programs["n6"]), get_warnings(programs["soft"])
    assert set(hard) == {"helium", "malloc", "printf", "fma", "expf"}
    assert "grow" in hard["malloc"] and "report" in hard["printf"] and "yolo_decode" in hard["expf"]
    assert "yolo_decode" in hard["fma"] and "thermostat" not in hard["fma"]
    assert "__aeabi_fadd" in soft["soft-float"] and "fma" not in soft
    assert "helium" not in get_warnings(programs["m0"])


def test_the_suggested_flag_removes_the_fma_warning(tmp_path):
    assert "fma" not in get_warnings(
        link_program(
            tmp_path,
            "a",
            AUDIT_WARNINGS_SOURCE,
            *HARD_FLOAT_FLAGS,
            "-ffp-contract=off",
            "-DARENA=9",
        )
    )


def test_region_usage_matches_the_linker(tmp_path):
    (tmp_path / "a.c").write_text(AUDIT_WARNINGS_SOURCE + format_model_array(bytes(5000)))
    (tmp_path / "a.ld").write_text(N6_SCRIPT % "1M")
    usage = run_arm_tool(
        *(
            "gcc",
            *HARD_FLOAT_FLAGS,
            "-w",
            "-DARENA=4097",
            "--specs=nosys.specs",
            tmp_path / "a.c",
            "-lm",
        ),
        *("-T", tmp_path / "a.ld", "-Wl,--print-memory-usage", "-o", tmp_path / "a.elf"),
    )
    expected = [int(digits) for digits in re.findall(r": +(\d+) B", usage)]
    report = build_report(tmp_path / "a.elf")
    actual = {row["name"]: row["used"] for row in report.to_json()["regions"] if row["used"]}
    assert list(actual) == ["AXISRAM1", "AXISRAM2", "External flash"]
    # The linker also counts the padding between sections.
    assert all(0 <= a - b < 16 for a, b in zip(expected, actual.values(), strict=True))
    assert "no internal flash" in join_notes(report)


def test_the_stm32n6_has_the_memory_of_its_datasheet():
    regions = {region.name: region for region in BOARD_REGIONS["stm32n6"]}
    sizes = [
        region.capacity_bytes // 1024 for name, region in regions.items() if "External" not in name
    ]
    assert sizes[:8] == [64, 128, 1024, 1024, 448, 448, 448, 448]
    assert regions["AXISRAM3 (NPU)"].start == 0x3420_0000
    assert regions["External flash"].start == 0x7000_0000


def test_an_image_past_the_end_of_memory_fails(tmp_path):
    report = build_report(
        build_n6_firmware(tmp_path, "a", arena=3_000_000, ram="8M"), board="stm32n6"
    )
    assert "overflows" in report.failures[0]
    assert [metric.failed for metric in report.metrics] == [False, True]
    assert (
        "No region holds" in build_report(get_camera_firmwares()[0], board="mps3-an547").failures[0]
    )


def test_two_builds_differ_by_what_was_changed():
    old, new = (measure_footprint(load_elf(path)) for path in get_camera_firmwares())
    assert compare_footprints(old, new)[:2] == [
        ("tensor_arena", ".bss", 600_000, 900_000),
        ("g_model", ".weights", 0, MODEL.stat().st_size),
    ]
    assert compare_footprints(new, new) == []


def test_a_linked_tflite_is_found_and_checked(programs):
    model, other = load_model(MODEL), load_model(FLOAT_MODEL)
    (embedded,) = read_firmware(load_elf(programs["n6"])).models
    assert (embedded.name, embedded.address, embedded.content) == (
        "g_model",
        0x7000_0000,
        model.content,
    )
    for name in ("n6", "stripped"):
        assert "which is trailcam.tflite" in join_notes(build_report(programs[name], [model]))
        assert "is not trailcam_float.tflite" in build_report(programs[name], [other]).failures[0]


def test_a_misaligned_on_chip_model_with_one_different_byte_is_reported(tmp_path):
    content = bytearray(MODEL.read_bytes())
    weights = max(load_model(MODEL).constants.values(), key=lambda values: values.nbytes).tobytes()
    content[content.index(weights)] ^= 1
    (tmp_path / "m.bin").write_bytes(content)
    label = f'.section .rodata; .balign 16; .word 0; net: .incbin \\"{tmp_path}/m.bin\\"; net_end:'
    source = f'{MINIMAL_SOURCE} __asm__("{label} .word 1; .text");'
    image = link_program(
        tmp_path, "a", source, *HARD_FLOAT_FLAGS, "-nostdlib", script=N6_SCRIPT % "1M"
    )
    text = join_notes(build_report(image, [load_model(MODEL)]))
    assert "differ in 1 byte" in text and "not aligned" in text and "0x60000000" in text


def test_a_model_pack_is_found_and_checked(tmp_path):
    pack = pack_model(load_model(MODEL)).content
    image = link_program(
        tmp_path, "a", MINIMAL_SOURCE + format_model_array(pack), *HARD_FLOAT_FLAGS, "-nostdlib"
    )
    (model_json,) = build_report(image, [load_model(MODEL)]).values["models"]
    assert (model_json["kind"], model_json["bytes"], model_json["matches"]) == (
        "pack",
        len(pack),
        True,
    )
    assert build_report(image, [load_model(FLOAT_MODEL)]).failures


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [("stripped", "is stripped"), ("host", "not for a Cortex-M"), ("object", "an object file")],
)
def test_stripped_host_and_object_files_are_measured_with_a_note(programs, name, expected_text):
    report = build_report(programs[name])
    assert expected_text in join_notes(report) and not report.failures


@pytest.mark.parametrize("length", [4, 30, 52, 5000, -1])
def test_a_truncated_elf_is_rejected(length):
    with pytest.raises(InspectorError, match="corrupt or truncated"):
        read_firmware(Elf(BUNDLED_ELF.read_bytes()[:length], "app.elf"))


@settings(max_examples=120)
@given(st.data())
def test_a_corrupted_elf_gives_an_error_or_a_report(programs, data):
    content = bytearray(
        programs[data.draw(st.sampled_from(["big-endian", "host", "bundled"]))].read_bytes()
    )
    for _ in range(6):
        offset = data.draw(st.integers(4, 200) | st.integers(-1500, -1))
        content[offset] = data.draw(st.sampled_from([0, 1, 2, 127, 128, 255]))
    try:
        report = build_firmware_report(
            read_firmware(Elf(bytes(content), "app.elf")), BudgetLimits(), MemorySettings()
        )
    except InspectorError as error:
        assert "app.elf" in str(error)
    else:
        assert (
            next(report.format_lines()).startswith("Flash") and report.to_json()["flash_bytes"] >= 0
        )
        assert len([*report.format_lines()]) > 2
