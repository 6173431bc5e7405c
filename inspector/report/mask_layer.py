"""Compositing instance masks into one translucent layer, for the window and the PNG."""

import numpy as np

from inspector.case.background import get_class_colour
from inspector.core.tensor import Array
from inspector.detect import Detections
from inspector.detect.masks import create_masks

_MAX_MASK_COUNT = 100
_MASK_ALPHA = 110


def render_mask_layer(detections: Detections, rows: Array) -> Array | None:
    """Return RGBA pixels over the input with the masks of `rows`, or None if there are none."""
    rows = rows[:_MAX_MASK_COUNT]
    masks = create_masks(detections, rows)
    if not masks:
        return None
    width, height = detections.anchors.head.size
    layer = np.zeros((height, width, 4), np.uint8)
    for mask, class_index in zip(masks[::-1], detections.class_index[rows[::-1]], strict=True):
        rgb = bytes.fromhex(get_class_colour(int(class_index)).removeprefix("#"))
        layer[mask.compute_pixels()] = (*rgb, _MASK_ALPHA)
    return layer
