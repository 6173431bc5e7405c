"""Drawing box overlays and their legend on a Pillow image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from inspector.core.tensor import Array
from inspector.detect.keypoints import select_visible_parts
from inspector.report.overlay import DASHED_STYLES, WHITE, LegendMark, OverlayBoxGroup
from inspector.report.overlay_layout import (
    LabelRequest,
    compute_leader_line,
    compute_mark_lines,
    layout_labels,
)

_LEGEND_COLOUR = "#24272C"
_MAX_COORDINATE = 1e5


class OverlayPainter:
    """Draws on `image` in place. Text and marks scale with `line_width`."""

    def __init__(self, image: Image.Image, line_width: int) -> None:
        self._image, self._line_width = image, line_width
        self._draw, self._font = ImageDraw.Draw(image), ImageFont.load_default(7 * line_width)
        self._text_height = 9 * line_width

    def draw_groups(self, groups: Sequence[OverlayBoxGroup], scale: Array, origin: Array) -> None:
        """Draw `groups`, whose point p is at `p * scale + origin` in the image."""

        def map_points(values: Array) -> Array:
            repeat_count = values.shape[1] // 2
            mapped = values * np.tile(scale, repeat_count) + np.tile(origin, repeat_count)
            return np.asarray(np.nan_to_num(mapped).clip(-_MAX_COORDINATE, _MAX_COORDINATE))

        for group in groups:
            if group.mask_layer is not None:
                (a, e), (c, f) = 1 / scale, -origin / scale
                layer = Image.fromarray(group.mask_layer).transform(
                    self._image.size, Image.Transform.AFFINE, (a, 0, c, 0, e, f)
                )
                self._image.paste(layer, mask=layer)
        requests, labels = [], []
        for group in groups:
            corners = map_points(group.corners)
            self._draw_boxes(corners, (group.colour, group.style))
            if group.keypoints is not None:
                points, lines = map(map_points, select_visible_parts(group.keypoints))
                for line in lines.tolist():
                    self._draw.line(line, group.colour, self._line_width)
                for point in points.tolist():
                    self._draw.circle(point, 2 * self._line_width, group.colour, "black")
            for box, text in zip(corners.tolist(), group.labels, strict=False):
                size = self._font.getlength(text) + 2 * self._line_width, self._text_height
                requests.append(LabelRequest(tuple(box), size, group.labels_below))
                labels.append((text, group.colour))
        self._draw_labels(requests, labels)

    def append_legend(self, entries: Sequence[tuple[LegendMark, str]], caption: str) -> Image.Image:
        """Return a copy of the image with `entries` and `caption` below it."""
        unit, (width, height) = self._text_height, self._image.size
        entry_widths = [2.6 * unit + self._font.getlength(text) for _, text in entries]
        width = max(width, round(max(sum(entry_widths), self._font.getlength(caption)) + unit))
        image = Image.new("RGB", (width, height + 3 * unit), _LEGEND_COLOUR)
        image.paste(self._image)
        painter, x, y = OverlayPainter(image, self._line_width), unit / 2, height + unit / 2
        for (mark, text), entry_width in zip(entries, entry_widths, strict=True):
            painter._draw_boxes(np.array([[x, y, x + 1.4 * unit, y + 0.9 * unit]]), mark)
            painter._draw.text((x + 1.9 * unit, y), text, WHITE, self._font)
            x += entry_width
        painter._draw.text((unit / 2, y + 1.35 * unit), caption, WHITE, self._font)
        return image

    def _draw_boxes(self, corners: Array, mark: LegendMark) -> None:
        (colour, style), width = mark, self._line_width
        for line in compute_mark_lines(corners, style, self._image.size, 2.5 * width):
            self._draw.line(line, colour, width // 2 if style == "hatched" else width)
        if style == "link":
            return
        for x0, y0, x1, y1 in corners.clip(-width, np.add(self._image.size * 2, width)).tolist():
            (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))
            if style not in DASHED_STYLES:
                self._draw.rectangle((x0, y0, x1, y1), outline=colour, width=width)
                continue
            for x in np.arange(x0, x1, 5 * width).tolist():
                for y in (y0, y1):
                    self._draw.line((x, y, min(x + 2.5 * width, x1), y), colour, width)
            for y in np.arange(y0, y1, 5 * width).tolist():
                for x in (x0, x1):
                    self._draw.line((x, y, x, min(y + 2.5 * width, y1)), colour, width)

    def _draw_labels(self, requests: list[LabelRequest], labels: list[tuple[str, str]]) -> None:
        rectangles = layout_labels(requests, self._image.size)
        for rectangle, request, (_, colour) in zip(rectangles, requests, labels, strict=True):
            if rectangle and (line := compute_leader_line(rectangle, request.box)):
                self._draw.line(line, colour)
        for rectangle, (text, colour) in zip(rectangles, labels, strict=True):
            if rectangle:
                self._draw.rectangle(rectangle, colour)
                position = rectangle[0] + self._line_width, rectangle[1]
                self._draw.text(position, text, "black", self._font)
