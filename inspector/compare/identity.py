"""Checks that the board runs the open model and the open ELF."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from inspector.core.frame import Frame
from inspector.model.graph import Graph

if TYPE_CHECKING:
    from inspector.target.elf.file import Elf


def is_model_mismatch(frame: Frame, models: Iterable[Graph]) -> bool:
    """Return whether the board's model CRC differs from that of every one of `models`.

    The result is False if `frame` has no model CRC, or if `models` is empty.
    """
    crcs = {model.crc32 for model in models}
    return bool(crcs) and frame.model_crc is not None and frame.model_crc not in crcs


def is_firmware_mismatch(firmware_id: str | None, elf: "Elf | None") -> bool:
    """Return whether `firmware_id` is from a build other than `elf`; False if either is None."""
    return elf is not None and firmware_id is not None and not elf.matches_firmware_id(firmware_id)


def describe_model_mismatch(frame: Frame, models: Collection[Graph]) -> str | None:
    """Return a warning that names the first of `models`, or None if there is no mismatch."""
    if not is_model_mismatch(frame, models):
        return None
    model = next(iter(models))
    return (
        f"The board's model (CRC {frame.model_crc:08x}) is not {model.name} "
        f"({model.crc32:08x}); open the one that was flashed, or flash this one."
    )


def describe_firmware_mismatch(firmware_id: str | None, elf: "Elf | None") -> str | None:
    """Return a warning, or None if there is no mismatch."""
    if elf is None or not is_firmware_mismatch(firmware_id, elf):
        return None
    return (
        f"The board's firmware ({firmware_id}) is not {elf.name}, so addresses are left "
        "unresolved; open the ELF that was flashed, or flash this one."
    )
