"""The first input of an `ethos-u` operator: driver actions around one command stream."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from inspector.sim.layer import require

ACTION_CONFIGURE, ACTION_STREAM, ACTION_NOP = 1, 2, 5
_PRODUCTS = ("U55", "U65", "U85")


class UnsupportedFeatureError(ValueError):
    """A valid stream uses something whose exact behaviour is not established."""


@dataclass(frozen=True)
class Accelerator:
    product: str
    mac_count: int
    shram_bytes: int

    def __str__(self) -> str:
        """The value of Vela's --accelerator-config."""
        return f"ethos-{self.product.lower()}-{self.mac_count}"

    @property
    def core_count(self) -> int:
        return 2 if (self.product, self.mac_count) == ("U65", 512) else 1


@dataclass(frozen=True, eq=False)
class Payload:
    """`stream` indexes `words`. In COP1, the word before it is the action with its length."""

    accelerator: Accelerator
    words: list[int]
    stream: range


@lru_cache(maxsize=16)
def parse_payload(content: bytes) -> Payload:
    """Raise ValueError if `content` is damaged."""
    has_header = content.startswith((b"COP1", b"COP2")) and len(content) % 4 == 0
    require(has_header, "its payload has no header")
    words: list[int] = np.frombuffer(content, "<u4").tolist()
    if content.startswith(b"COP2"):
        return _parse_cop2_payload(words)
    index, accelerator = 1, None
    while (action := words[index] & 0xFF) != ACTION_STREAM:
        require(action in (ACTION_CONFIGURE, ACTION_NOP), f"it has an unknown action {action}")
        if action == ACTION_CONFIGURE:
            accelerator = _decode_accelerator(words[index + 1])
        index += 3 if action == ACTION_CONFIGURE else 1
    length = words[index] >> 16 | (words[index] & 0xFF00) << 8
    stream = range(index + 1, index + 1 + length)
    if accelerator is None or stream.stop > len(words):
        raise ValueError("its payload is truncated")
    return Payload(accelerator, words, stream)


def _decode_accelerator(config: int) -> Accelerator:
    return Accelerator(_PRODUCTS[config >> 28], 1 << (config & 15), (config >> 8 & 0xFF) << 10)


def _parse_cop2_payload(words: list[int]) -> Payload:
    """Four words of header precede one entry: its type and size, then metadata and the stream."""
    version, entry_type, entry_bytes, metadata_bytes = words[1], *words[4:7]
    if (version, entry_type) != (1, 1):
        raise UnsupportedFeatureError(f"a COP2 payload of version {version} and type {entry_type}")
    stream = range(7 + metadata_bytes // 4, 6 + entry_bytes // 4)
    require(stream.stop <= len(words), "its payload is truncated")
    return Payload(_decode_accelerator(words[10]), words, stream)
