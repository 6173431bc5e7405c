"""Reader for COCO JSON labels: images, annotations and categories."""

from collections import defaultdict
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated

import msgspec

from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, read_bytes
from inspector.core.settings import Finite
from inspector.evaluate.annotations import ImageLabels, LabelSet
from inspector.evaluate.metrics import BoxArray

_CocoId = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31)]


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: Finite | None = None
    height: Finite | None = None


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str
    category_id: _CocoId
    bbox: tuple[Finite, Finite, Finite, Finite]
    iscrowd: int | bool | None = 0


class _CocoCategory(msgspec.Struct):
    id: _CocoId
    name: str = ""


class _CocoDocument(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory]


def read_coco(path: Path) -> LabelSet:
    try:
        document = msgspec.json.decode(
            decode_text(read_bytes(path)) or "", type=_CocoDocument, strict=False
        )
    except (msgspec.DecodeError, RecursionError) as error:
        raise InspectorError(
            f"{path.name} is not a COCO file ({str(error).replace('`', '')}); give JSON with "
            "images, annotations and categories, or a directory of YOLO .txt files."
        ) from error
    by_image = defaultdict(list)
    for annotation in document.annotations:
        by_image[str(annotation.image_id)].append(annotation)
    if len({str(image.id) for image in document.images}) < len(document.images):
        raise InspectorError(f"{path.name} gives two images the same id; export it again.")
    # pycocotools ranks equal scores by image id, and one-byte scores are often equal.
    images = sorted(document.images, key=lambda image: (isinstance(image.id, str), image.id))
    image_labels = [
        ImageLabels(
            PurePath(image.file_name.replace("\\", "/")),
            partial(_to_box_array, by_image[str(image.id)]),
            (image.width, image.height) if image.width and image.height else None,
            image.id,
        )
        for image in images
    ]
    return LabelSet(
        path, image_labels, {category.id: category.name for category in document.categories}
    )


def _to_box_array(annotations: list[_CocoAnnotation]) -> BoxArray:
    return BoxArray.from_columns(
        [annotation.category_id for annotation in annotations],
        [annotation.bbox for annotation in annotations],
        crowd=[bool(annotation.iscrowd) for annotation in annotations],
    )
