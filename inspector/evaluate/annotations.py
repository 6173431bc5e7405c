"""Format-independent labels, and the mapping of their class ids to the model's classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath

import numpy as np

from inspector.core.errors import InspectorError
from inspector.evaluate.file_groups import StemIndex
from inspector.evaluate.metrics import BoxArray


@dataclass(frozen=True, eq=False)
class ImageLabels:
    """One image's labels. `read_boxes` may raise `InspectorError`.

    The coordinates refer to an image of `size`: (1, 1) if they are normalized, None if they are
    in the image's own pixels. `image_id` is the COCO image id.
    """

    path: PurePath
    read_boxes: Callable[[], BoxArray]
    size: tuple[float, float] | None = (1, 1)
    image_id: int | str | None = None

    def scale_to_image(self, size: tuple[int, int]) -> BoxArray:
        """Return the boxes in pixels of an image of `size` (width, height)."""
        boxes, (width, height) = self.read_boxes(), self.size or size
        if width != height and (height, width) == size:
            raise InspectorError(
                f"{self.path.name} is {size[0]}×{size[1]} upright but was labelled as {width:g}×"
                f"{height:g}; label it upright, or remove its EXIF orientation."
            )
        return replace(boxes, xywh=boxes.xywh * np.tile((size[0] / width, size[1] / height), 2))


@dataclass(frozen=True, eq=False)
class LabelSet:
    """A dataset's labels. The order of `images` breaks score ties. `names` is by class id.

    If `ids_are_classes` is true, as for YOLO, ids without names are the model's class indices,
    and an unlisted image contains no objects.
    """

    path: Path
    images: Sequence[ImageLabels]
    names: Mapping[int, str] = field(default_factory=dict)
    ids_are_classes: bool = False

    def find_labels(self, path: PurePath) -> ImageLabels | None:
        """Return the labels for the image at `path`. Raises `InspectorError` if ambiguous."""
        candidates = self._stem_index.find_nearest(path)
        if len(candidates) > 1:
            raise InspectorError(
                f"Both {candidates[0]} and {candidates[1]} could be the labels of {path.name}; "
                "give the images different names, or use directories named like the labels'."
            )
        return self._by_path[candidates[0]] if candidates else None

    @cached_property
    def _stem_index(self) -> StemIndex:
        return StemIndex(image_labels.path for image_labels in self.images)

    @cached_property
    def _by_path(self) -> Mapping[PurePath, ImageLabels]:
        return {image_labels.path: image_labels for image_labels in self.images}

    def map_classes(
        self, model_class_names: Sequence[str], class_count: int, used_ids: Iterable[int]
    ) -> dict[int, int]:
        """Map label ids to the model's class indices, by name or else by position.

        `class_count` is the model's number of classes (0 if unknown). `used_ids` are the ids that
        occur in the labels. Ids without a matching class are omitted.
        """
        ids = sorted(self.names)
        index_by_name = {
            _normalize_class_name(name): index
            for index, name in reversed(list(enumerate(model_class_names)))
        }
        by_name = {
            class_id: index_by_name[name]
            for class_id in ids
            if (name := _normalize_class_name(self.names[class_id])) in index_by_name
        }
        if self.ids_are_classes and not (ids and model_class_names):
            return {
                class_id: class_id
                for class_id in {*ids, *used_ids}
                if not class_count or class_id < class_count
            }
        # Lists of the same classes can differ in spelling ("sofa" and "couch"). Roboflow's
        # exports start with an unused category that is the parent of the others.
        for ordered_ids in (ids, ids[1:] if ids and ids[0] not in used_ids else ids):
            by_position = {class_id: index for index, class_id in enumerate(ordered_ids)}
            if len(ordered_ids) == class_count and by_name.items() <= by_position.items():
                return by_position
        if not by_name:
            examples = ", ".join(self.names[class_id] for class_id in ids[:3])
            raise InspectorError(
                f"None of the {len(ids)} classes in {self.path.name} ({examples}…) is known to be "
                "one of the model's; name the model's classes with labels = [...] in a profile."
            )
        return by_name


def _normalize_class_name(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()
