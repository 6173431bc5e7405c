import pytest

from inspector.budget.firmware.keil_map import read_keil_totals
from inspector.budget.firmware.linker import read_regions
from inspector.core.errors import InspectorError
from tests.cli.runner import run_cli

MAP = """Memory Map of the image

  Load Region LR_IROM1 (Base: 0x08000000, Size: 0x00001400, Max: 0x00010000, ABSOLUTE, \
COMPRESSED[0x00001100])

    Execution Region ER_IROM1 (Exec base: 0x08000000, Load base: 0x08000000, Size: 0x00001000, \
Max: 0x00010000, ABSOLUTE)

    Execution Region RW_IRAM1 (Base: 0x20000000, Size: 0x00000c00, Max: 0x00002000, ABSOLUTE, \
COMPRESSED[0x00000100])

    Execution Region ARM_LIB_STACK (Exec base: 0x20004000, Load base: 0x08001100, \
Size: 0x00000400, Max: 0xffffffff, ABSOLUTE)

      Code (inc. data)   RO Data    RW Data    ZI Data      Debug

      3000        100       1096       1024       3072      50000   Grand Totals
      3000        100       1096        256       3072      50000   ELF Image Totals (compressed)

    Total RO  Size (Code + RO Data)                 4096 (   4.00kB)
    Total RW  Size (RW Data + ZI Data)              4096 (   4.00kB)
    Total ROM Size (Code + RO Data + RW Data)       4352 (   4.25kB)
""".replace("\n", "\r\n").encode()


def test_elf_reports_the_totals_and_regions(tmp_path):
    (tmp_path / "a.map").write_bytes(MAP)
    result = run_cli("elf", tmp_path / "a.map", "--json")
    keys = ("flash_bytes", "ram_bytes", "text_bytes", "data_bytes", "bss_bytes")
    assert [result.json[key] for key in keys] == [4352, 4096, 4096, 1024, 3072]
    assert [(row["name"], row["used"], row["size"]) for row in result.json["regions"]] == [
        ("LR_IROM1", 0x1100, 0x10000),
        ("ER_IROM1", 0x1000, 0x10000),
        ("RW_IRAM1", 0xC00, 0x2000),
        ("ARM_LIB_STACK", 0x400, None),
    ]


def test_regions_do_not_overlap():
    assert [(region["name"], int(region["size"], 16)) for region in read_regions(MAP, "a.map")] == [
        ("LR_IROM1", 0x10000),
        ("RW_IRAM1", 0x2000),
        ("ARM_LIB_STACK", 0x400),
    ]


def test_a_truncated_map_is_rejected():
    with pytest.raises(InspectorError, match="--info totals"):
        read_keil_totals(MAP[:-15], "a.map")
