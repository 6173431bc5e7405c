"""Drawing primitives in object coordinates, which track the bounding box of what they draw."""

import math
from collections.abc import Sequence

from PIL import ImageDraw

Colour = tuple[int, ...]


def blend(colour: Colour, other: Colour, fraction: float) -> Colour:
    return tuple(round(a + (b - a) * fraction) for a, b in zip(colour, other, strict=True))


def darken(colour: Colour, fraction: float = 0.25) -> Colour:
    return blend(colour, (20, 18, 30), fraction)


def lighten(colour: Colour, fraction: float = 0.25) -> Colour:
    return blend(colour, (255, 250, 235), fraction)


class Pen:
    """The origin is on the ground at pixel (x, y). Up is positive, and one unit is `size` pixels.

    `facing` is −1 to mirror the object. If `draw` is None, only `box` is updated.
    """

    def __init__(
        self, draw: ImageDraw.ImageDraw | None, x: float, y: float, size: float, facing: int = 1
    ) -> None:
        self.draw, self.x, self.y, self.size, self.facing = draw, x, y, size, facing
        self.box = (math.inf, math.inf, -math.inf, -math.inf)

    def draw_polygon(self, colour: Colour, *coordinates: float) -> None:
        points = self._map_to_pixels(coordinates)
        if self.draw:
            self.draw.polygon(points, colour)

    def draw_ellipse(
        self, colour: Colour, x: float, y: float, rx: float, ry: float | None = None
    ) -> None:
        ry = ry or rx
        corners = self._map_corners(x - rx, y - ry, x + rx, y + ry)
        if self.draw:
            self.draw.ellipse(corners, colour)

    def draw_rectangle(self, colour: Colour, *corners: float, radius: float = 0.0) -> None:
        left, top, right, bottom = self._map_corners(*corners)
        if self.draw:
            pixels = max(0, min(radius * self.size, (right - left) / 2 - 2, (bottom - top) / 2 - 2))
            self.draw.rounded_rectangle((left, top, right, bottom), int(pixels), colour)

    def draw_line(self, colour: Colour, width: float, *coordinates: float) -> None:
        """Draw a polyline with round caps and joints."""
        points = self._map_to_pixels(coordinates)
        if self.draw:
            self.draw.line(points, colour, max(1, round(width * self.size)))
        for x, y in zip(coordinates[::2], coordinates[1::2], strict=True):
            self.draw_ellipse(colour, x, y, width * 0.48)

    def _map_corners(self, *corners: float) -> tuple[float, float, float, float]:
        (x0, y0), (x1, y1) = self._map_to_pixels(corners)
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)

    def _map_to_pixels(self, coordinates: Sequence[float]) -> list[tuple[float, float]]:
        xs = [self.x + x * self.size * self.facing for x in coordinates[::2]]
        ys = [self.y - y * self.size for y in coordinates[1::2]]
        left, top, right, bottom = self.box
        self.box = min(left, *xs), min(top, *ys), max(right, *xs), max(bottom, *ys)
        return list(zip(xs, ys, strict=True))
