"""The profile's [capture] table: facts that a capture file does not contain."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from inspector.core.settings import Dimension

Address = Annotated[int, Meta(ge=0, le=2**63 - 1)]
PixelFormat = Literal[
    "rgb888",
    "bgr888",
    "rgb888-int8",
    "bgr888-int8",
    "rgb888-planar",
    "rgb888-planar-int8",
    "rgb565-le",
    "rgb565-be",
    "bgr565-le",
    "bgr565-be",
    "rgba8888",
    "bgra8888",
    "yuyv",
    "uyvy",
    "grey",
    "grey-int8",
]
PcmFormat = Literal["s8", "u8", "s16", "s24", "s32", "f32", "s16-be", "s24-be", "s32-be"]


@dataclass(frozen=True)
class CaptureOptions:
    """`tensor` is the key or name of what a dump holds, if the dump is unlabelled.

    `address` is where that tensor starts in a larger dump, and `base` the address of a raw file's
    first byte. `symbol` stands for `address` once the caller has looked it up in the ELF. `radix`
    settles numbers that read as both hex and decimal. `box_line` is a template such as
    "{label} {score} at {x},{y} size {w}x{h}", with coordinates in `box_space`. `frame_size`
    (width, height), `pixel_format` and `pitch` (bytes a row) describe a raw camera buffer, and
    the `pcm_` keys a microphone's samples. `image` names a file that holds pixels.
    """

    tensor: str | None = None
    address: Address | None = None
    base: Address | None = None
    symbol: str | None = None
    radix: Literal[10, 16] | None = None
    box_line: str | None = None
    box_space: Literal["input", "image"] | None = None
    frame_size: tuple[Dimension, Dimension] | None = None
    pixel_format: PixelFormat | None = None
    pitch: Annotated[int, Meta(ge=1, le=1 << 20)] | None = None
    pcm_format: PcmFormat | None = None
    pcm_rate: Annotated[int, Meta(ge=1000, le=768_000)] | None = None
    pcm_channels: Annotated[int, Meta(ge=1, le=64)] | None = None
    image: str | None = None
