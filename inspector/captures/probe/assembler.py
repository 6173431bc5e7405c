"""Assembly of one frame from the probe protocol lines that passed their CRC."""

import math
from binascii import a2b_base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal
from zlib import crc32

import numpy as np

from inspector.captures.images.image_files import read_image
from inspector.captures.images.pixel_formats import read_pixels
from inspector.captures.probe.protocol import parse_float, parse_signed, parse_unsigned
from inspector.core import limits
from inspector.core.errors import CaptureError, InspectorError
from inspector.core.frame import BoardBox, BoardBoxes, Frame, SourceImage, Timings
from inspector.core.notes import Note, NoteKind
from inspector.core.pipeline import PRESET_KEY, Pipeline
from inspector.core.tensor import Quantization, Tensor, TensorSpec

_DTYPES = ("i1", "u1", "<i2", "<i4", "<f4")
_PIXEL_FORMATS = ("rgb888", "bgr888", "grey", "rgb565-le", "rgb565-be", "yuyv", "jpeg")
_SPACES: tuple[Literal["input", "image"], ...] = ("input", "image")
_UNITS: tuple[Literal["us", "cycles", "instructions"], ...] = ("us", "cycles", "instructions")
_NO_CODE = -(1 << 31)
_IMAGE_KEY = b"image"


@dataclass(frozen=True, eq=False, repr=False)
class ProbeFrame(Frame):
    """A frame sent by the probe library. `number` counts from the board's reset.

    `request_id` is the request that triggered the frame, or 0. `input_bytes` is 0 if the firmware
    accepts no requests. `block_checksums` maps a tensor key to each block's CRC-32 by byte offset.
    `counts` holds every named counter that the board sent.
    """

    number: int = 0
    request_id: int = 0
    input_bytes: int = 0
    block_checksums: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    is_start_missing: bool = False
    """The frame's end marker arrived, but its start marker did not."""


@dataclass
class _ChunkedTransfer:
    """The byte range that one header declared, and the received chunks by offset."""

    offset: int
    length: int
    crc: int
    chunks: dict[int, bytes] = field(default_factory=dict)

    def add_chunk(self, offset: int, chunk: bytes) -> None:
        if not self.offset <= offset <= self.offset + self.length - len(chunk):
            raise ValueError(offset)
        self.chunks[offset] = chunk

    def get_valid_chunks(self, description: str, losses: list[str]) -> Mapping[int, bytes]:
        """Return the usable bytes by offset, and append any loss to `losses`."""
        content = b"".join(self.chunks.values())
        if len(content) < self.length:
            first = self.offset
            while chunk := self.chunks.get(first):
                first += len(chunk)
            losses.append(
                f"{description} lacks {self.length - len(content):,} of its {self.length:,} bytes, "
                f"the first at offset {first:,}."
            )
            return self.chunks
        if len(content) > self.length or crc32(content) != self.crc:
            losses.append(
                f"{description} changed while the board was sending it, so it is ignored; stop the "
                "camera or the NPU from writing there until the probe returns."
            )
            return {}
        return {self.offset: content}


class FrameBuilder:
    def __init__(self, number: int) -> None:
        self.number = number
        self.missing_line_count = 0
        self._header: dict[str, Any] = {}
        self._tensors: dict[bytes, tuple[TensorSpec, list[_ChunkedTransfer]]] = {}
        self._image: tuple[str, int, int, _ChunkedTransfer] | None = None
        self._active_transfer: tuple[bytes, _ChunkedTransfer] | None = None
        self._declared_bytes = 0
        self._headerless_keys: set[bytes] = set()
        self._checksums: dict[str, int] = {}
        self._block_checksums: dict[str, dict[int, int]] = {}
        self._box_header: tuple[Literal["input", "image"], int] | None = None
        self._boxes: list[BoardBox] = []
        self._settings: dict[str, object] = {}
        self._counts: dict[str, int] = {}
        self._spans: dict[str, float] = {}
        self._unit = _UNITS[0]
        self._registers: dict[str, int] = {}
        self._losses: list[str] = []
        self._notes: list[str] = []

    def add_line(self, kind: bytes, fields: list[bytes]) -> None:
        """Add a line; skip an unknown `kind`. Raises `ValueError` if `fields` are invalid."""
        if handler := _HANDLERS.get(kind):
            try:
                handler(self, *fields)
            except (TypeError, IndexError) as error:
                raise ValueError(kind) from error
            except InspectorError as error:
                self._notes.append(str(error))

    def _on_frame_start(
        self, model: bytes, firmware: bytes, input_bytes: bytes, request_id: bytes
    ) -> None:
        self._header = {
            "model_crc": parse_unsigned(model) or None,
            "firmware_id": None if firmware == b"-" else firmware.decode(),
            "input_bytes": parse_unsigned(input_bytes),
            "request_id": parse_unsigned(request_id),
        }

    def _on_tensor_header(
        self, key: bytes, kind: bytes, scale: bytes, zero_point: bytes, *rest: bytes
    ) -> None:
        self._active_transfer = None
        *shape, offset, length, crc = map(parse_unsigned, rest)
        dtype = np.dtype(_DTYPES[parse_unsigned(kind)])
        is_quantized = dtype.kind != "f" and 0 < parse_float(scale) < math.inf
        quantization = (
            Quantization.per_tensor(parse_float(scale), parse_signed(zero_point))
            if is_quantized
            else None
        )
        spec = TensorSpec(key.decode(), tuple(shape), dtype, quantization)
        limits.TENSOR_VALUES.check(spec.size, f"The board's {spec.key}")
        self._declared_bytes += 0 if key in self._tensors else spec.nbytes
        limits.FILE_BYTES.check(self._declared_bytes, "The board's frame")
        if offset + length > spec.nbytes or len(shape) > 6 or not spec.size:
            raise ValueError(key)
        previous_spec, transfers = self._tensors.get(key, (None, []))
        if previous_spec != spec:
            transfers = []
        transfers.append(_ChunkedTransfer(offset, length, crc))
        self._tensors[key] = spec, transfers
        self._active_transfer = key, transfers[-1]

    def _on_image_header(self, *fields: bytes) -> None:
        self._active_transfer = None
        pixel_format, width, height, offset, length, crc = map(parse_unsigned, fields)
        limits.IMAGE_PIXELS.check(width * height, "The board's image")
        self._image = (
            _PIXEL_FORMATS[pixel_format],
            width,
            height,
            _ChunkedTransfer(offset, length, crc),
        )
        self._active_transfer = _IMAGE_KEY, self._image[3]

    def _on_data(self, key: bytes, offset: bytes, text: bytes) -> None:
        if self._active_transfer and self._active_transfer[0] == key:
            self._active_transfer[1].add_chunk(int(offset, 16), a2b_base64(text))
        else:
            self._headerless_keys.add(key)

    def _on_checksum(self, key: bytes, crc: bytes) -> None:
        self._checksums[key.decode()] = parse_unsigned(crc)

    def _on_block_checksums(
        self, key: bytes, offset: bytes, size: bytes, *checksums: bytes
    ) -> None:
        self._block_checksums.setdefault(key.decode(), {}).update(
            {
                parse_unsigned(offset) + i * parse_unsigned(size): parse_unsigned(crc)
                for i, crc in enumerate(checksums)
            }
        )

    def _on_box_header(self, space: bytes, count: bytes) -> None:
        self._box_header = _SPACES[parse_unsigned(space)], parse_unsigned(count)

    def _on_box(self, *fields: bytes) -> None:
        x, y, width, height, class_index, score, code = fields
        xywh = parse_float(x), parse_float(y), parse_float(width), parse_float(height)
        if not all(map(math.isfinite, xywh)):
            self._notes.append("The board reports a box whose coordinates are not numbers.")
            xywh = (0.0, 0.0, 0.0, 0.0)
        self._boxes.append(
            BoardBox(
                xywh,
                parse_signed(class_index),
                score=parse_float(score) if 0 <= parse_float(score) < math.inf else None,
                code=None if parse_signed(code) == _NO_CODE else parse_signed(code),
            )
        )

    def _on_setting(self, key: bytes, value: bytes) -> None:
        self._settings[key.decode()] = _parse_setting(key.decode(), value.decode())

    def _on_count(self, name: bytes, value: bytes) -> None:
        self._counts[name.decode()] = (parse_unsigned if name == b"clock_hz" else parse_signed)(
            value
        )

    def _on_timing(self, name: bytes, unit: bytes, high: bytes, low: bytes) -> None:
        if self._spans and _UNITS[parse_unsigned(unit)] != self._unit:
            raise CaptureError(f"The time of {name.decode()} is ignored: its unit differs.")
        self._unit = _UNITS[parse_unsigned(unit)]
        self._spans[name.decode()] = parse_unsigned(high) << 32 | parse_unsigned(low)

    def _on_register(self, name: bytes, value: bytes) -> None:
        self._registers[name.decode().lower()] = parse_unsigned(value)

    def build(self, truncation_reason: str = "") -> ProbeFrame:
        """Return the frame. `truncation_reason` says why it has no end marker."""
        if self.missing_line_count:
            self._losses.append(
                f"Lines lost or damaged in this frame: {self.missing_line_count:,}."
            )
        self._losses += [
            f"Bytes of {key.decode(errors='replace')} came without their header, and are ignored."
            for key in sorted(self._headerless_keys)
        ]
        tensors = [self._assemble_tensor(*entry) for entry in self._tensors.values()]
        image, boxes = self._assemble_image(), self._assemble_boxes()
        clock = self._counts.get("clock_hz")
        return ProbeFrame(
            source=image,
            tensors={tensor.spec.key: tensor for tensor in tensors},
            checksums=self._checksums,
            boxes=boxes,
            timings=Timings(self._unit, self._spans, clock or None) if self._spans else None,
            fault_registers=self._registers or None,
            losses=(*filter(None, [truncation_reason]), *self._losses),
            notes=tuple(Note(NoteKind.SET_ASIDE, text) for text in dict.fromkeys(self._notes)),
            number=self.number,
            block_checksums=self._block_checksums,
            counts=self._counts,
            **self._header,
        )

    def _assemble_tensor(self, spec: TensorSpec, transfers: list[_ChunkedTransfer]) -> Tensor:
        chunks = [
            chunk
            for transfer in transfers
            for chunk in transfer.get_valid_chunks(spec.key, self._losses).items()
        ]
        if chunks and len(chunks[-1][1]) == spec.nbytes:
            return Tensor(spec, np.frombuffer(chunks[-1][1], spec.dtype).reshape(spec.shape))
        content, is_received = np.zeros(spec.nbytes, np.uint8), np.zeros(spec.nbytes, np.bool_)
        for offset, chunk in chunks:
            content[offset : offset + len(chunk)] = np.frombuffer(chunk, np.uint8)
            is_received[offset : offset + len(chunk)] = True
        width = spec.dtype.itemsize
        valid = np.reshape(
            is_received if width == 1 else is_received.reshape(-1, width).all(1), spec.shape
        )
        values = content.view(spec.dtype).reshape(spec.shape)
        return Tensor(spec, values, None if valid.all() else valid)

    def _assemble_image(self) -> SourceImage | None:
        if self._image is None:
            return None
        pixel_format, width, height, transfer = self._image
        content = transfer.get_valid_chunks("The image", self._losses).get(0, b"")
        if len(content) != transfer.length:
            return None
        try:
            if pixel_format == "jpeg":
                return read_image(content, "The board's image", lossy=True)
            return read_pixels(content, "The board's image", pixel_format, (width, height))
        except InspectorError as error:
            self._notes.append(str(error))
            return None

    def _assemble_boxes(self) -> BoardBoxes | None:
        if self._box_header is None and not self._boxes:
            return None
        if self._box_header is None or self._box_header[1] != len(self._boxes):
            self._losses.append("The list of boxes is incomplete, and is ignored.")
            return None
        preset = self._settings.get(PRESET_KEY)
        return BoardBoxes(
            tuple(self._boxes),
            self._box_header[0],
            whole_pixels=all(
                coordinate.is_integer() for box in self._boxes for coordinate in box.xywh
            ),
            preset=None if preset is None else str(preset),
            settings=self._settings,
            counts=self._counts,
        )


@lru_cache(maxsize=64)
def _parse_setting(key: str, text: str) -> object:
    return Pipeline().edit({key: text}).get(key)


_HANDLERS: Mapping[bytes, Callable[..., None]] = {
    b"F": FrameBuilder._on_frame_start,
    b"T": FrameBuilder._on_tensor_header,
    b"I": FrameBuilder._on_image_header,
    b"D": FrameBuilder._on_data,
    b"C": FrameBuilder._on_checksum,
    b"K": FrameBuilder._on_block_checksums,
    b"N": FrameBuilder._on_box_header,
    b"B": FrameBuilder._on_box,
    b"S": FrameBuilder._on_setting,
    b"V": FrameBuilder._on_count,
    b"M": FrameBuilder._on_timing,
    b"X": FrameBuilder._on_register,
}
