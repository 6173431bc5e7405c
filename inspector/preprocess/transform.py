"""The coordinate transform between a source image and the network's input."""

from dataclasses import dataclass

from inspector.core.settings import Fit

Xywh = tuple[float, float, float, float]
Rectangle = tuple[int, int, int, int]


@dataclass(frozen=True)
class ResizeTransform:
    """Maps the rectangle `source` of the image to `target` of the input. Both are x, y, w, h."""

    image_size: tuple[int, int]
    source: Rectangle
    target: Rectangle

    @property
    def scale(self) -> tuple[float, float]:
        """Image pixels per input pixel, in x and y."""
        return self.source[2] / self.target[2], self.source[3] / self.target[3]

    @property
    def origin(self) -> tuple[float, float]:
        """The input's top-left corner in image coordinates."""
        scale_x, scale_y = self.scale
        return self.source[0] - self.target[0] * scale_x, self.source[1] - self.target[1] * scale_y

    def map_to_image(self, box: Xywh) -> Xywh:
        """Return `box` in image pixels, clipped because it may extend into letterbox padding."""
        (scale_x, scale_y), (left, top), (width, height) = self.scale, self.origin, self.image_size
        x, y, w, h = box
        x0, x1 = (min(max(left + edge * scale_x, 0.0), width) for edge in (x, x + w))
        y0, y1 = (min(max(top + edge * scale_y, 0.0), height) for edge in (y, y + h))
        return x0, y0, x1 - x0, y1 - y0

    def map_to_input(self, box: Xywh) -> Xywh:
        (scale_x, scale_y), (left, top) = self.scale, self.origin
        x, y, w, h = box
        return (x - left) / scale_x, (y - top) / scale_y, w / scale_x, h / scale_y


def compute_resize_transform(
    image_size: tuple[int, int], input_size: tuple[int, int], fit: Fit
) -> ResizeTransform:
    """Return the transform for `fit`. It is centred; an odd pixel goes right or below."""
    source, target = (0, 0, *image_size), (0, 0, *input_size)
    if fit == "letterbox":
        target = _fit_rectangle(input_size, image_size)
    elif fit == "crop":
        source = _fit_rectangle(image_size, input_size)
    return ResizeTransform(image_size, source, target)


def _fit_rectangle(outer: tuple[int, int], shape: tuple[int, int]) -> Rectangle:
    ratio = min(outer[0] / shape[0], outer[1] / shape[1])
    width, height = (max(round(dimension * ratio), 1) for dimension in shape)
    return (outer[0] - width) // 2, (outer[1] - height) // 2, width, height
