"""The profile's [limits] table."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from inspector.core.setting_text import parse_size
from inspector.core.settings import Count, Positive

ByteSize = int | str
Percent = Annotated[float, Meta(ge=0, le=100)]
SizeKey = Literal["flash", "ram", "arena", "weights"]


@dataclass(frozen=True)
class BudgetLimits:
    """The [limits] table. `days` is a minimum, and every other limit is a maximum.

    The deadline, `frame_ms` or `frame_count`, must hold for `percentile` per cent of frames.
    `frame_count` is in the board's cycles or instructions. `clock_mhz` converts those to time
    if the board does not report its clock.
    """

    flash: ByteSize | None = None
    ram: ByteSize | None = None
    arena: ByteSize | None = None
    weights: ByteSize | None = None
    multiply_adds: Count | None = None
    cpu_operators: Count | None = None
    error_steps: Positive | None = None
    frame_ms: Positive | None = None
    frame_count: Count | None = None
    percentile: Percent = 100.0
    clock_mhz: Annotated[float, Meta(ge=0.001, le=1e5)] | None = None
    days: Positive | None = None
    sent_percent: Percent | None = None

    def __post_init__(self) -> None:
        for key in ("flash", "ram", "arena", "weights"):
            self.get_bytes(key)

    def get_bytes(self, key: SizeKey) -> int | None:
        size = getattr(self, key)
        return None if size is None else parse_size(size, f"limits.{key}")
