"""Stores live frames in a temporary file, so that memory use does not grow."""

import dataclasses
import tempfile
from array import array
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from cachetools import FIFOCache
from msgspec import msgpack

from inspector.captures.probe.assembler import ProbeFrame
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBox, BoardBoxes, Frame, SourceImage, Timings, UnparsedLines
from inspector.core.notes import Note, NoteKind
from inspector.core.sequences import LazySequence
from inspector.core.tensor import Quantization, Tensor, TensorSpec

_PACKED_TYPES = (
    *(ProbeFrame, Frame),
    *(
        SourceImage,
        Tensor,
        TensorSpec,
        Quantization,
        BoardBoxes,
        BoardBox,
        Timings,
        UnparsedLines,
        Note,
    ),
)
_MAX_CACHED_FRAMES = 8
_DISK_FULL_MESSAGE = "The disk was full when this frame arrived, so it was not stored."


def _pack_value(value: Any) -> Any:
    """Convert `value` to msgpack types. Every list starts with a type tag."""
    if isinstance(value, _PACKED_TYPES):
        fields = (getattr(value, field.name) for field in dataclasses.fields(value))
        return [_PACKED_TYPES.index(type(value)), *map(_pack_value, fields)]
    if isinstance(value, np.ndarray):
        return ["array", value.dtype.str, _pack_value(value.shape), value.tobytes()]
    if isinstance(value, NoteKind):
        return ["note_kind", value.name]
    if isinstance(value, np.dtype):
        return ["dtype", value.str]
    if isinstance(value, tuple):
        return ["tuple", *map(_pack_value, value)]
    if isinstance(value, dict):
        return {
            key: item if type(item) is int else _pack_value(item) for key, item in value.items()
        }
    return value


def _unpack_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: item if type(item) is int else _unpack_value(item) for key, item in value.items()
        }
    if not isinstance(value, list):
        return value
    tag, *parts = map(_unpack_value, value)
    if tag == "array":
        return np.frombuffer(parts[2], parts[0]).reshape(parts[1])
    if tag == "note_kind":
        return NoteKind[parts[0]]
    if tag == "dtype":
        return np.dtype(parts[0])
    return tuple(parts) if tag == "tuple" else _PACKED_TYPES[tag](*parts)


class FrameStore(LazySequence[Frame]):
    """A frame sequence that one thread may append to while others read.

    The temporary file is deleted with the store.
    """

    recording: Path | None = None
    """The permanent file from which these frames can be read again."""

    def __init__(self, directory: Path) -> None:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=directory, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise InspectorError(
                f"Cannot store frames in {directory}: {error.strerror}; free some space there."
            ) from error
        self._offsets = array("Q", [0])
        self._cache: FIFOCache[int, Frame] = FIFOCache(_MAX_CACHED_FRAMES)
        self._lock = Lock()

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._file.close()

    def append(self, frame: Frame) -> None:
        """Append `frame`. On a full disk it keeps its index, and is lost on leaving the cache."""
        content = msgpack.encode(_pack_value(frame))
        with self._lock:
            end = self._file.seek(self._offsets[-1])
            with suppress(OSError):
                if self._file.write(content) == len(content):
                    end += len(content)
            self._cache[len(self)] = frame
            self._offsets.append(end)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def get_item(self, index: int) -> Frame:
        with self._lock:
            if index not in self._cache:
                start = self._file.seek(self._offsets[index])
                content = self._file.read(self._offsets[index + 1] - start)
                frame = (
                    _unpack_value(msgpack.decode(content))
                    if content
                    else Frame(losses=(_DISK_FULL_MESSAGE,))
                )
                self._cache[index] = frame
            return self._cache[index]
