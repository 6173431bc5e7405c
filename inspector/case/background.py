"""The image that boxes are drawn on, and the colours of the boxes."""

from dataclasses import dataclass

import numpy as np

from inspector.case.analysis import Analysis
from inspector.core.tensor import Array
from inspector.preprocess.transform import ResizeTransform, compute_resize_transform

# Based on the Okabe-Ito palette, which is distinguishable under common colour vision deficiencies.
# The dark colours are lightened for black text. Vermilion is reserved for differences.
CLASS_COLOURS = ("#56B4E9", "#F0E442", "#00B888", "#CC79A7", "#E69F00", "#8C9CFF")


DIFFERENCE_COLOUR = "#FF5A1F"


BLANK_GREY_LEVEL = 60


def get_class_colour(class_index: int | None) -> str:
    return CLASS_COLOURS[(class_index or 0) % len(CLASS_COLOURS)]


@dataclass(frozen=True, eq=False)
class BackgroundImage:
    """RGB pixels [height, width, 3], and the transform between them and the network input."""

    pixels: Array
    transform: ResizeTransform


def create_background(analysis: Analysis) -> BackgroundImage:
    """Return the first available of the image, the board's input tensor and a blank canvas."""
    if analysis.frame.image and analysis.transform:
        return BackgroundImage(analysis.frame.image.pixels, analysis.transform)
    return create_input_background(analysis, analysis.board_input)


def create_input_background(analysis: Analysis, pixels: Array | None) -> BackgroundImage:
    """Wrap `pixels`, which have the size of the network input. None gives a blank canvas."""
    if pixels is None:
        boxes = analysis.frame.boxes.boxes if analysis.frame.boxes else ()
        max_extent = max(
            (max(b.xywh[0] + b.xywh[2], b.xywh[1] + b.xywh[3]) for b in boxes), default=0
        )
        width, height = analysis.input_size or (int(np.clip(max_extent, 192, 2048)),) * 2
        pixels = np.full((height, width, 3), BLANK_GREY_LEVEL, np.uint8)
    size = pixels.shape[1], pixels.shape[0]
    return BackgroundImage(pixels, compute_resize_transform(size, size, "stretch"))
