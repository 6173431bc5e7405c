"""A zip archive whose first member is a JSON manifest with an integer `format` version."""

import io
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.files import open_atomic, read_bytes
from inspector.core.progress import Progress, ignore_progress

ManifestT = TypeVar("ManifestT")
MemberReader = Callable[[str], bytes]


@dataclass(frozen=True)
class _ManifestVersion:
    format: int


@dataclass(frozen=True)
class VersionedZipFormat(Generic[ManifestT]):
    """A file format. `description` names it in messages, and `version` is the newest readable."""

    description: str
    version: int
    manifest_name: str
    manifest_type: type[ManifestT]
    is_compressed: bool

    def write_archive(
        self,
        path: Path,
        manifest: ManifestT,
        members: Mapping[str, bytes],
        progress: Progress = ignore_progress,
    ) -> None:
        """Write `manifest` and `members` to `path` atomically."""
        import zipfile

        compression = zipfile.ZIP_DEFLATED if self.is_compressed else zipfile.ZIP_STORED
        contents = {
            self.manifest_name: msgspec.json.format(msgspec.json.encode(manifest)),
            **members,
        }
        with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
            for index, (name, content) in enumerate(contents.items()):
                progress(index, len(contents), f"Saving the {self.description}")
                archive.writestr(zipfile.ZipInfo(name), content, compression, 1)

    @contextmanager
    def open_archive(
        self, path: Path, corruption_message: str
    ) -> Iterator[tuple[ManifestT, MemberReader]]:
        """Yield the manifest and a function that reads a member by name.

        A corrupt archive, or a missing or malformed member inside the `with` block, raises
        `InspectorError` with `corruption_message`.
        """
        import zipfile

        content = read_bytes(path)
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                limits.ARCHIVE_BYTES.check(
                    sum(member.file_size for member in archive.infolist()), path.name
                )
                limits.MANIFEST_BYTES.check(
                    archive.getinfo(self.manifest_name).file_size, f"The manifest of {path.name}"
                )
                yield self._parse_manifest(archive.read(self.manifest_name), path), archive.read
        except (
            zipfile.BadZipFile,
            zlib.error,
            msgspec.MsgspecError,
            KeyError,
            ValueError,
            RuntimeError,
            EOFError,
            OSError,
        ) as error:
            raise InspectorError(corruption_message) from error

    def _parse_manifest(self, content: bytes, path: Path) -> ManifestT:
        version = msgspec.json.decode(content, type=_ManifestVersion).format
        if version > self.version:
            raise InspectorError(
                f"{path.name} is a {self.description} of format {version}, from a later release, "
                f"and this one reads up to format {self.version}; update the inspector."
            )
        return msgspec.json.decode(content, type=self.manifest_type)
