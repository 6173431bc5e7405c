"""Rendering a frame's boxes as a PNG."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from inspector.case.analysis import Analysis
from inspector.case.background import create_background, create_input_background
from inspector.case.box_pairing import BoxPairing, compute_default_pairing
from inspector.report import overlay

if TYPE_CHECKING:
    from PIL.Image import Image

_SERIES_KEYWORD = "M55 Inspector series"


def render_boxes_png(
    analysis: Analysis, with_image: bool = True, series_name: str | None = None
) -> bytes:
    """Draw the frame's boxes. The board's are paired with the reference's, above a legend.

    `series_name` is stored for `is_series_png`.
    """
    image = render_boxes_image(analysis, compute_default_pairing(analysis), with_image)
    return encode_png(image, series_name)


def render_boxes_image(
    analysis: Analysis,
    pairing: BoxPairing | None,
    with_image: bool = True,
    is_preview: bool = False,
) -> "Image":
    """A preview has no legend, and wide lines that stay visible when it is scaled down."""
    from PIL import Image

    from inspector.report.overlay_painter import OverlayPainter

    background = (
        create_background(analysis) if with_image else create_input_background(analysis, None)
    )
    image = Image.fromarray(background.pixels)
    zoom = max(1, -(-640 // max(image.size)))
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    if pairing:
        groups = list(overlay.iter_pair_groups(analysis, pairing, range(len(pairing.pairs))))
    else:
        groups = list(overlay.iter_unpaired_board_groups(analysis))
        if detections := analysis.detections:
            groups[:0] = overlay.iter_kept_groups(detections, detections.kept_rows, omit_rank=True)
    painter = OverlayPainter(image, max(2, max(image.size) // (160 if is_preview else 400)))
    transform = background.transform
    painter.draw_groups(
        groups, np.multiply(transform.scale, zoom), np.multiply(transform.origin, zoom)
    )
    if pairing is None or is_preview:
        return image
    entries = [(overlay.REFERENCE_MARK, "reference")] + [
        (overlay.OUTCOME_MARKS[outcome], f"{count} {outcome}")
        for outcome, count in pairing.count_outcomes().items()
    ]
    return painter.append_legend(entries, overlay.describe_pairing(analysis, pairing))


def encode_png(image: "Image", series_name: str | None = None) -> bytes:
    from PIL.PngImagePlugin import PngInfo

    file, metadata = io.BytesIO(), PngInfo()
    if series_name is not None:
        metadata.add_text(_SERIES_KEYWORD, ascii(series_name))
    image.save(file, "PNG", compress_level=3, pnginfo=metadata)
    return file.getvalue()


def is_series_png(path: Path, series_name: str) -> bool:
    """Return whether `render_boxes_png` wrote the file at `path` with this `series_name`."""
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get(_SERIES_KEYWORD) == ascii(series_name)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
