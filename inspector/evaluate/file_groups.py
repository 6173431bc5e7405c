"""Grouping a directory's files so that each group is one frame or one recording."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath
from unicodedata import normalize

from inspector.captures.binding.matching import get_natural_sort_key
from inspector.core import limits
from inspector.core.errors import InspectorError

IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
}
FILE_COUNT_LIMIT = limits.Limit(1_000_000, "files")


@dataclass(frozen=True)
class FileGroup:
    """An image, captures, or both. `name` is a path relative to the dataset directory."""

    name: str
    image: Path | None = None
    captures: tuple[Path, ...] = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return (*self.captures, self.image) if self.image else self.captures


def list_files(directory: Path) -> list[Path]:
    """List files recursively in natural order, skipping hidden ones. Each link is followed once."""

    def raise_read_error(error: OSError) -> None:
        raise InspectorError(f"Cannot read {error.filename}: {error.strerror}; check the path.")

    files: list[Path] = []
    visited = {directory.resolve(), *directory.resolve().parents}
    for parent, subdirectories, names in os.walk(
        directory, onerror=raise_read_error, followlinks=True
    ):
        visible = [Path(parent, n) for n in subdirectories if not n.startswith((".", "__MACOSX"))]
        subdirectories.clear()
        # A symbolic link may form a cycle, or be an alias such as "latest".
        for path in sorted(visible, key=Path.is_symlink):
            if (resolved := path.resolve()) not in visited:
                visited.add(resolved)
                subdirectories.append(path.name)
        subdirectories.sort(key=get_natural_sort_key)
        files += [
            Path(parent, name) for name in sorted(names, key=get_natural_sort_key) if name[0] != "."
        ]
        FILE_COUNT_LIMIT.check(len(files), str(directory))
    return files


def normalize_stem(name: str | PurePath) -> str:
    """Return the key that pairs an image with its captures and labels.

    The stem is case-folded and NFC-normalized, because macOS may store é as two code points.
    """
    return normalize("NFC", PurePath(str(name).replace("\\", "/")).stem).casefold()


class StemIndex:
    """Finds the paths with a given stem, preferring those with the most similar directories.

    For example, day1/dumps/7.bin matches day1/photos/7.jpg and not day2/photos/7.jpg.
    """

    def __init__(self, paths: Iterable[PurePath]) -> None:
        self._paths_by_key: dict[tuple[str, str], list[PurePath]] = defaultdict(list)
        for path in paths:
            stem = normalize_stem(path)
            for directory in {"", *path.parent.parts}:
                self._paths_by_key[stem, directory].append(path)

    def find_nearest(self, path: PurePath) -> list[PurePath]:
        """Return the best matches for `path`: more than one only if they tie."""
        stem, parent_names = normalize_stem(path), set(path.parent.parts)
        candidate_lists = (
            self._paths_by_key.get((stem, directory)) for directory in ("", *path.parent.parts)
        )
        candidates: list[PurePath] = min(filter(None, candidate_lists), key=len, default=[])

        def compute_similarity(candidate: PurePath) -> tuple[int, int, bool]:
            candidate_parents = set(candidate.parent.parts)
            return (
                len(parent_names & candidate_parents),
                -len(candidate_parents - parent_names),
                candidate.suffix == path.suffix,
            )

        best = max(map(compute_similarity, candidates), default=None)
        return [candidate for candidate in candidates if compute_similarity(candidate) == best]


def group_files(files: Iterable[Path], directory: Path) -> list[FileGroup]:
    """Group the captures that share a stem and a directory with the image of that stem.

    The image is in the same directory or, if that has no images, in another. A subdirectory with
    one image and differently named captures, such as photo.jpg and output.bin, is one group.
    """
    images: dict[Path, dict[Path, str]] = defaultdict(dict)
    captures: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    position = {path: index for index, path in enumerate(files)}
    for path in position:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            images[path.parent][path] = normalize_stem(path)
        else:
            captures[path.parent][normalize_stem(path)].append(path)
    unpaired_images = StemIndex(
        image
        for parent, stems in images.items()
        for image, stem in stems.items()
        if stem not in captures.get(parent, ())
    )

    def get_relative_name(path: Path) -> str:
        return path.relative_to(directory).as_posix()

    groups = []
    for parent, by_stem in captures.items():
        sibling_images = images.get(parent, {})
        if (
            parent != directory
            and len(sibling_images) == 1
            and by_stem.keys().isdisjoint(sibling_images.values())
        ):
            all_captures = tuple(path for paths in by_stem.values() for path in paths)
            groups.append(
                FileGroup(f"{get_relative_name(parent)}/", next(iter(sibling_images)), all_captures)
            )
            continue
        stem_index = StemIndex(sibling_images) if sibling_images else unpaired_images
        for paths in by_stem.values():
            candidates = stem_index.find_nearest(paths[0])
            image = Path(candidates[0]) if len(candidates) == 1 else None
            groups.append(FileGroup(get_relative_name(paths[0]), image, tuple(paths)))
    paired_images = {group.image for group in groups}
    groups += [
        FileGroup(get_relative_name(image), image)
        for stems in images.values()
        for image in stems
        if image not in paired_images
    ]
    return sorted(groups, key=lambda group: position[group.paths[0]])
