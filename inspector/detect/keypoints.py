"""The keypoints of boxes, and the skeleton that connects them."""

from itertools import pairwise

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.anchors import MAX_NORMALIZED_COORDINATE, Anchors

_MIN_VISIBILITY = 0.5


def _connect_chains(*chains: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    return tuple(pair for chain in chains for pair in pairwise(chain))


_SKELETONS_BY_KEYPOINT_COUNT = {
    # COCO's person: head, arms, legs and torso.
    17: _connect_chains(
        (5, 3, 1, 0, 2, 4, 6),
        (1, 2),
        (9, 7, 5, 6, 8, 10),
        (15, 13, 11, 12, 14, 16),
        (5, 11),
        (6, 12),
    ),
    # A hand: the wrist, then four joints for each finger.
    21: _connect_chains(*((0, *range(start, start + 4)) for start in range(1, 21, 4))),
}


def compute_keypoints(anchors: Anchors, indices: Array) -> Array | None:
    """Return x and y in input pixels and the visibility as [n, keypoints, 3], or None.

    The visibility is 1 if the head has none. A field that was not captured is NaN.
    """
    head, layout = anchors.head, anchors.head.keypoints
    if layout is None:
        return None
    keypoints = np.ones((len(indices), layout.count, 3))
    fields = anchors.read_extras(indices).reshape(len(indices), layout.count, layout.field_count)
    keypoints[..., : layout.field_count] = fields
    if anchors.settings.box_axes == "yx":
        keypoints[..., :2] = fields[..., 1::-1]
    if layout.origins is not None:
        keypoints[..., :2] += layout.origins[indices, None]
    elif anchors.units == "normalized":
        # Some exports normalize the boxes but leave the keypoints in pixels.
        is_normalized = ~(keypoints[..., :2] > MAX_NORMALIZED_COORDINATE).any(axis=(1, 2))
        keypoints[is_normalized, :, :2] *= head.size
    return keypoints


def select_visible_parts(keypoints: Array) -> tuple[Array, Array]:
    """Return the visible points [p, 2] and skeleton lines [l, 4] of `keypoints` [n, k, 3]."""
    is_visible = np.isfinite(keypoints).all(axis=2) & (keypoints[..., 2] >= _MIN_VISIBILITY)
    pairs = np.array(_SKELETONS_BY_KEYPOINT_COUNT.get(keypoints.shape[1], ()), np.intp)
    pairs = pairs.reshape(-1, 2)
    lines = keypoints[:, pairs, :2][is_visible[:, pairs].all(axis=2)]
    return keypoints[is_visible][:, :2], lines.reshape(-1, 4)
