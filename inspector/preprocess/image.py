"""Converting an image to an input tensor, and back."""

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.settings import InputSettings
from inspector.core.tensor import Array, TensorSpec
from inspector.preprocess.resize import resize
from inspector.preprocess.transform import compute_resize_transform


def is_planar(spec: TensorSpec) -> bool:
    """Return whether `spec` is NCHW. The shape decides, since a .tflite has no axis names."""
    return spec.shape[-1] not in (1, 3) or (spec.axes == "NCHW" and spec.shape[-3] in (1, 3))


def get_image_shape(spec: TensorSpec) -> tuple[int, int, int] | None:
    """Return (height, width, channels), or None if `spec` cannot hold an image."""
    if len(spec.shape) < 3 or spec.size != np.prod(spec.shape[-3:]):
        return None
    first, second, third = spec.shape[-3:]
    shape = (second, third, first) if is_planar(spec) else (first, second, third)
    return shape if shape[2] in (1, 3) else None


def fit_pixels(pixels: Array, size: tuple[int, int], settings: InputSettings) -> Array:
    """Return RGB `pixels` stretched, letterboxed or cropped to `size` (width, height)."""
    transform = compute_resize_transform((pixels.shape[1], pixels.shape[0]), size, settings.fit)
    x, y, width, height = transform.source
    resized = resize(pixels[y : y + height, x : x + width], transform.target[2:], settings.resize)
    if transform.target[2:] == size:
        return resized
    x, y, width, height = transform.target
    canvas = np.full((size[1], size[0], 3), settings.padding, np.uint8)
    canvas[y : y + height, x : x + width] = resized
    return canvas


def convert_image_to_input(pixels: Array, spec: TensorSpec, settings: InputSettings) -> Array:
    """Return the input tensor for uint8 RGB `pixels` [height, width, 3] of any size."""
    height, width, _ = _require_image_shape(spec)
    return convert_pixels_to_input(fit_pixels(pixels, (width, height), settings), spec, settings)


def convert_pixels_to_input(pixels: Array, spec: TensorSpec, settings: InputSettings) -> Array:
    """Return the input tensor for RGB `pixels` that already have the input's size."""
    channels = _require_image_shape(spec)[2]
    if channels == 1:
        # Truncated, as Arm's evaluation kit does it.
        red, green, blue = pixels.transpose(2, 0, 1)
        grey = (0.299 * red + 0.587 * green + 0.114 * blue).astype(np.uint8)
        # Rounding error would otherwise decrease a grey image's pixels by one.
        pixels = np.where((red == green) & (green == blue), red, grey)[..., None]
    elif settings.channels == "bgr":
        pixels = pixels[..., ::-1]
    table = _build_lookup_table(spec, settings)
    planes = [table[channel].take(pixels[..., channel]) for channel in range(channels)]
    return np.stack(planes, axis=0 if is_planar(spec) else 2).reshape(spec.shape)


def convert_input_to_pixels(values: Array, spec: TensorSpec, settings: InputSettings) -> Array:
    """Return the RGB pixels [height, width, 3] that `values` represent under `settings`."""
    height, width, channels = _require_image_shape(spec)
    real = spec.quantization.dequantize(values) if spec.quantization else values.astype(np.float64)
    if is_planar(spec):
        real = real.reshape(channels, height, width).transpose(1, 2, 0)
    real = real.reshape(height, width, channels)
    if spec.dtype.kind == "f" or spec.quantization:
        low, high = settings.range
        real = real * settings.std[:channels] + settings.mean[:channels]
        real = (real - low) / ((high - low) or 1) * 255
    else:
        real = real - np.iinfo(spec.dtype).min
    pixels = np.rint(np.nan_to_num(real)).clip(0, 255).astype(np.uint8)
    if channels == 1:
        return pixels.repeat(3, axis=2)
    return pixels[..., ::-1] if settings.channels == "bgr" else pixels


def _require_image_shape(spec: TensorSpec) -> tuple[int, int, int]:
    shape = get_image_shape(spec)
    if shape is None:
        raise InspectorError(
            f"This model takes {spec.describe()}, which is not an image; give it an input "
            "tensor (.npy or raw) instead."
        )
    return shape


def _build_lookup_table(spec: TensorSpec, settings: InputSettings) -> Array:
    """Return [3, 256]: the stored value for each channel and pixel value."""
    if spec.dtype.kind != "f" and spec.quantization is None:
        return np.tile(np.arange(256) + np.iinfo(spec.dtype).min, (3, 1)).astype(spec.dtype)
    low, high = settings.range
    levels = low + np.arange(256) / 255 * (high - low)
    real: Array = (levels - np.array(settings.mean)[:, None]) / np.array(settings.std)[:, None]
    if spec.quantization:
        return spec.quantization.quantize(real, spec.dtype)
    return real.astype(spec.dtype)
