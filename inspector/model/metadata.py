"""The class names and the task that an exporter stored inside a model file."""

import io
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from inspector.core import limits
from inspector.core.documents import load_document
from inspector.core.errors import ProfileError
from inspector.core.labels import has_names_key, parse_labels


@dataclass(frozen=True)
class ExportTask:
    """Ultralytics' `task`, such as "pose", and its `kpt_shape`. Both are optional."""

    name: str = ""
    keypoint_shape: tuple[int, int] | None = None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, object]) -> "ExportTask":
        match = re.fullmatch(r"\W*([1-9]\d{0,2})\W+([23])\W*", str(metadata.get("kpt_shape")))
        return cls(str(metadata.get("task", "")), (int(match[1]), int(match[2])) if match else None)


def read_appended_metadata(content: bytes) -> tuple[tuple[str, ...], ExportTask]:
    """Read the class names and the task from the zip that is appended to a .tflite file."""
    text, task = _read_appended_text(content), ExportTask()
    if "task" in text:
        with suppress(ProfileError):  # a plain list of names
            if isinstance(document := load_document(text, "The model's metadata"), dict):
                task = ExportTask.from_metadata(document)
    return parse_labels(text) if text else (), task


def _read_appended_text(content: bytes) -> str:
    """Return the member of the appended zip that holds the class names, or ""."""
    if b"PK\5\6" not in content[-(1 << 17) :]:  # the end-of-central-directory record
        return ""
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                if member.file_size > limits.PROFILE_BYTES.maximum:
                    continue
                text = archive.read(member).decode("utf-8-sig", "replace")
                if has_names_key(text) or "label" in member.filename.lower():
                    return text
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError):
        pass  # Class names are optional.
    return ""
