import shutil

import pytest

from inspector import InspectorError
from inspector.core.files import get_resource_path
from inspector.target import build
from inspector.target.elf.file import load_elf


@pytest.fixture
def sources(tmp_path, monkeypatch):
    root = tmp_path / "a copy, ñ"
    shutil.copytree(get_resource_path("firmware"), root / "firmware")
    monkeypatch.setattr(build, "get_resource_path", lambda directory: root / directory)
    return root / "firmware"


def test_the_shipped_image_was_built_from_these_sources():
    firmware_id = build.compute_firmware_id().encode() + b"\0"
    assert firmware_id in build.get_bundled_image_path().read_bytes(), (
        "run python -m scripts.build_firmware"
    )


def test_the_shipped_image_has_debug_lines_and_no_heap_or_libm():
    elf = load_elf(build.get_bundled_image_path())
    assert "postprocess.c" in str(elf.locate(elf.get_symbol("pp_detect").address))
    assert not {symbol.name for symbol in elf.symbols} & {"malloc", "_sbrk", "expf", "printf"}


def test_firmware_id_depends_on_sources_but_not_on_line_endings(sources):
    probe, before = sources / "probe" / "probe.c", build.compute_firmware_id()
    probe.write_bytes(probe.read_bytes().replace(b"\n", b"\r\n"))
    assert build.compute_firmware_id() == before
    probe.write_bytes(probe.read_bytes() + b"\n")
    assert build.compute_firmware_id() != before


def test_image_contains_no_host_path(sources, tmp_path):
    build.build_firmware(tmp_path / "new.elf", compiler=shutil.which("arm-none-eabi-gcc"))
    image = (tmp_path / "new.elf").read_bytes()
    assert b"postprocess.c" in image
    assert tmp_path.name.encode() not in image


def test_a_warning_stops_the_build(sources, tmp_path):
    (sources / "app" / "aaa.c").write_text("static int unused;\n")
    with pytest.raises(InspectorError, match=r"aaa\.c.*unused"):
        build.build_firmware(tmp_path / "new.elf")
    assert not (tmp_path / "new.elf").exists()


def test_missing_compiler_error_gives_the_install_command(tmp_path):
    with pytest.raises(InspectorError, match=r"apt install .*gcc-arm-none-eabi.*--compiler"):
        build.build_firmware(tmp_path / "new.elf", compiler=str(tmp_path / "gcc"))
