"""Compiling the firmware, and locating the bundled prebuilt image."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inspector.core.errors import InspectorError
from inspector.core.files import get_resource_path, read_bytes, write_bytes
from inspector.core.progress import Progress, ignore_progress

_SOURCE_DIRECTORIES = ("app", "postprocess", "probe", "runtime")
_COMMON_FLAGS = (
    *("-std=c11", "-O2", "-g", "-ffp-contract=off", "-ffunction-sections", "-fdata-sections"),
    *("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion"),
    "-Werror",
)
# Without the last flag, GCC compiles the loop in our memcpy into a call to memcpy.
_BARE_METAL_FLAGS = ("-mthumb", "-mfloat-abi=hard", "-fno-tree-loop-distribute-patterns")
_LINK_FLAGS = ("-nostdlib", "-Tfirmware/boards/an547/link.ld", "-Wl,--gc-sections", "-lgcc")
_ARM_GCC = "arm-none-eabi-gcc"


@dataclass(frozen=True)
class BuildVariant:
    """A compiler, a directory under firmware/boards, and the flags of one build."""

    compiler: str
    board: str
    flags: tuple[str, ...]
    link_flags: tuple[str, ...] = ()


VARIANTS = {
    "helium": BuildVariant(
        _ARM_GCC, "an547", ("-mcpu=cortex-m55", *_BARE_METAL_FLAGS), _LINK_FLAGS
    ),
    "plain": BuildVariant(
        _ARM_GCC, "an547", ("-mcpu=cortex-m55+nomve", *_BARE_METAL_FLAGS), _LINK_FLAGS
    ),
    "pc": BuildVariant("cc", "pc", ()),
}


def get_bundled_image_path() -> Path:
    """Return the path of the prebuilt Helium image, an ELF with debug line tables."""
    return get_resource_path("assets") / "firmware" / "m55.elf"


def compute_firmware_id() -> str:
    """Hash the current sources and flags into the id that a build stores in its ELF and logs."""
    root = get_resource_path("firmware")
    digest = hashlib.sha256(repr((_COMMON_FLAGS, VARIANTS["helium"])).encode())
    for path in _list_sources((*_SOURCE_DIRECTORIES, "boards/an547"), (".c", ".h", ".S", ".ld")):
        content = read_bytes(root / path).replace(b"\r\n", b"\n")
        digest.update(f"{path} {len(content)}\n".encode() + content)
    return f"m55-{digest.hexdigest()[:16]}"


def build_firmware(
    image: Path,
    variant: str = "helium",
    compiler: str | None = None,
    flags: Sequence[str] = (),
    progress: Progress = ignore_progress,
) -> None:
    """Compile one of `VARIANTS` into `image`. `compiler` is a path, or a name on PATH."""
    config = VARIANTS[variant]
    compiler = compiler or config.compiler
    program = shutil.which(compiler)
    if program is None:
        raise InspectorError(
            f"The compiler {compiler} was not found; install it (Debian and Ubuntu: `apt install "
            "gcc gcc-arm-none-eabi libnewlib-arm-none-eabi`), or specify one with --compiler."
        )
    # Source paths are relative to this root, so that the image contains no host path.
    source_root = get_resource_path("firmware").resolve().parent
    command = [str(Path(program).absolute()), *_COMMON_FLAGS, *config.flags, *flags]
    for prefix, replacement in (
        (Path(program).resolve().parent.parent, "toolchain"),
        (source_root, "."),
    ):
        # GCC passes only -fdebug-prefix-map to the assembler.
        command += [
            f"-ffile-prefix-map={prefix}={replacement}",
            f"-fdebug-prefix-map={prefix}={replacement}",
        ]
    command.append(f'-DFIRMWARE_ID="{compute_firmware_id()}"')
    command += [f"-Ifirmware/{directory}" for directory in (*_SOURCE_DIRECTORIES, "boards")]
    suffixes = (".c",) if config.board == "pc" else (".c", ".S")
    sources = _list_sources((*_SOURCE_DIRECTORIES, f"boards/{config.board}"), suffixes)
    with tempfile.TemporaryDirectory() as directory:
        # The linker script assigns output sections by these object file names.
        objects = [str(Path(directory, source.replace("/", ".") + ".o")) for source in sources]
        for index, (source, object_path) in enumerate(zip(sources, objects, strict=True)):
            progress(index, len(sources), f"Compiling {source}")
            _run_compiler([*command, "-c", f"firmware/{source}", "-o", object_path], source_root)
        linked_path = Path(directory, "firmware.out")
        _run_compiler([*command, *objects, *config.link_flags, "-o", str(linked_path)], source_root)
        write_bytes(image, read_bytes(linked_path))
        if config.board == "pc":
            shutil.copymode(linked_path, image)


def _list_sources(directories: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    root = get_resource_path("firmware")
    common_headers = [root / "boards" / "board.h"]
    paths = [
        *common_headers,
        *(path for directory in directories for path in (root / directory).iterdir()),
    ]
    return sorted(path.relative_to(root).as_posix() for path in paths if path.suffix in suffixes)


def _run_compiler(command: list[str], directory: Path) -> None:
    result = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        raise InspectorError(
            f"The firmware build failed; correct the compiler errors:\n{result.stderr}"
        )
