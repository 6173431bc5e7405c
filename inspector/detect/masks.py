"""The instance masks of a segmentation head."""

from dataclasses import dataclass, field

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.detections import Detections


@dataclass(frozen=True, eq=False)
class Mask:
    """The mask of one box, computed on demand. `prototypes` is [rows, columns, coefficients]."""

    coefficients: Array = field(repr=False)
    prototypes: Array = field(repr=False)
    corners: Array
    input_size: tuple[int, int]

    def compute_pixels(self) -> Array:
        """Return booleans [height, width] over the input: σ(logit) > 0.5, inside the box."""
        from PIL import Image

        with np.errstate(all="ignore"):
            logits = Image.fromarray((self.prototypes @ self.coefficients).astype(np.float32))
        resized = np.asarray(logits.resize(self.input_size, Image.Resampling.BILINEAR))
        x0, y0, x1, y1 = self.corners
        x, y = (np.arange(length) + 0.5 for length in self.input_size)
        return np.asarray((resized > 0) & (x >= x0) & (x < x1) & ((y >= y0) & (y < y1))[:, None])


def create_masks(detections: Detections, rows: Array) -> list[Mask] | None:
    """Return the masks of `rows`, or None without a segmentation head or complete outputs."""
    anchors = detections.anchors
    layout = anchors.head.prototypes
    if layout is None or not all(tensor.is_complete for tensor in anchors.outputs):
        return None
    prototypes = layout.fields.extract(anchors.outputs[layout.fields.output].dequantize())
    prototypes = prototypes.reshape(layout.rows, layout.columns, -1)
    coefficients = anchors.read_extras(detections.anchor[rows])
    return [
        Mask(row_coefficients, prototypes, corners, anchors.head.size)
        for row_coefficients, corners in zip(coefficients, detections.corners[rows], strict=True)
    ]


def encode_run_lengths(pixels: Array) -> list[int]:
    """Return COCO's uncompressed RLE: column-major run lengths, starting with the background."""
    changes = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=False))
    run_lengths: list[int] = np.diff(changes, prepend=0, append=pixels.size).tolist()
    return run_lengths
