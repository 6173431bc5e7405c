"""Fitting the geometry, colour and byte layout that turn an image into a board's input.

`actual` is the board's input as pixels [height, width, channels], and `mask` marks those to fit.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from inspector.core.tensor import Array
from inspector.diagnose.input_builder import ArrayFunction

_TEMPLATE_SIZE, _MAX_IMAGE_SIZE, _START_COUNT = 20, 256, 6
_LEVELS = np.arange(256)


@dataclass(frozen=True)
class RegionFit:
    """The input, before `orientation`, spans `edges` (x0, y0, x1, y1) in fractions of the image."""

    edges: tuple[float, ...]
    similarity: float
    orientation: str = ""


@dataclass(frozen=True, eq=False)
class LayoutFit:
    """The buffer holds rows of `pitch` bytes, `offset` bytes late. `indices` selects its bytes."""

    pitch: int
    offset: int
    similarity: float
    indices: Array


def measure_similarity(actual: Array, expected: Array, mask: Array) -> float:
    """Return the best channel's correlation of edges: near 0 for two scenes, whatever the curve."""
    pairs = np.concatenate([(mask[1:] & mask[:-1]).ravel(), (mask[:, 1:] & mask[:, :-1]).ravel()])

    def compute_edges(pixels: Array) -> Array:
        steps = [np.diff(pixels.astype(np.float32), axis=axis) for axis in (0, 1)]
        edges = np.concatenate([step.reshape(-1, pixels.shape[2]) for step in steps])[pairs]
        return np.asarray(edges / (np.abs(edges) + np.abs(edges).mean(axis=0) + 0.1))

    if pairs.sum() < 64:
        return 0.0
    first, second = compute_edges(actual), compute_edges(expected)
    norms = np.sqrt(np.square(first).sum(axis=0) * np.square(second).sum(axis=0))
    return float(((first * second).sum(axis=0) / (norms + 1e-6)).max())


def measure_roughness(pixels: Array) -> float:
    """Return the energy of the steps between neighbours, relative to the variance. Noise has 4."""
    levels = pixels.astype(np.float32)
    steps = sum(float(np.square(np.diff(levels, axis=axis)).mean()) for axis in (0, 1))
    variance = float(levels.var(axis=(0, 1)).mean())
    return steps / variance if variance > 25 else np.nan


def _resample(pixels: Array, edges: Array, size: int) -> Array:
    """Return the part `edges` of `pixels` as [size, size, channels], extending the border."""
    for axis in (1, 0):
        length, start, end = pixels.shape[axis], edges[1 - axis], edges[3 - axis]
        step = (end - start) * length / size
        centres = (start * length + (np.arange(size) + 0.5) * step - 0.5).clip(0, length - 1)
        weights = (1 - np.abs(centres[:, None] - np.arange(length)) / max(step, 1)).clip(0)
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        pixels = np.moveaxis(np.tensordot(weights, pixels, (1, axis)), 0, axis)
    return pixels


def _refine_region(
    levels: list[tuple[Array, Array]], image: Array, edges: Array, orientation: str
) -> RegionFit:
    """Run Gauss-Newton on `edges` over the pyramid `levels`, under any linear colour map."""
    for actual, mask in levels:
        size = len(actual)
        ramp = (np.arange(size) + 0.5) / size
        for _ in range(5):
            x, y = (np.abs(edges[:2] + ramp[:, None] * (edges[2:] - edges[:2]) - 0.5) < 0.5).T
            if (inside := mask & y[:, None] & x).sum() < 0.1 * mask.size:
                return RegionFit(tuple(edges), 0.0)
            design = np.dstack((_resample(image, edges, size), np.ones((size, size))))
            predicted = design @ np.linalg.lstsq(design[inside], actual[inside], rcond=1e-4)[0]
            dy, dx = np.gradient(predicted, axis=(0, 1))
            u, v = ramp[:, None], ramp[:, None, None]
            jacobian = np.stack((dx * (1 - u), dy * (1 - v), dx * u, dy * v), axis=3)[inside]
            residual = (actual - predicted)[inside].ravel()
            step = np.linalg.lstsq(jacobian.reshape(-1, 4), residual, rcond=1e-3)[0].clip(-2, 2)
            edges = edges + step / size * np.tile(edges[2:] - edges[:2], 2)
            if np.abs(step).max() < 0.03:
                break
    coverage = min(1.5 * inside.sum() / mask.sum(), 1)
    return RegionFit(
        tuple(edges), coverage * measure_similarity(actual, predicted, inside), orientation
    )


def _iter_template_matches(
    templates: Array, image: Image.Image, aspect: float
) -> Iterator[tuple[float, int, Array]]:
    """Yield the correlation, template index and edges of the best position at each scale."""
    size, margin = _TEMPLATE_SIZE, _TEMPLATE_SIZE // 2
    templates = templates - templates.mean(axis=(1, 2), keepdims=True)
    templates /= np.linalg.norm(templates, axis=(1, 2), keepdims=True) + 1e-6
    for scale in 1.13 ** np.arange(-14, 7):
        for spans in {(scale, scale * aspect), (scale, scale), (scale, 1), (1, scale)}:
            counts = np.maximum(np.rint(size / np.array(spans)).astype(int), 4)
            grey = np.asarray(image.resize(tuple(counts), Image.Resampling.BOX), float)
            grey = np.pad(grey, margin, "edge")
            rows, columns = np.subtract(grey.shape, size - 1)
            kernels = np.fft.rfft2([*templates, np.ones((size, size))], grey.shape).conj()
            sums = np.fft.irfft2(np.fft.rfft2(grey) * kernels, grey.shape)[:, :rows, :columns]
            squares = np.fft.irfft2(np.fft.rfft2(grey**2) * kernels[-1], grey.shape)
            variances = squares[:rows, :columns] - sums[-1] ** 2 / size**2
            scores = sums[:-1] / np.sqrt(variances.clip(4 * size**2))
            index, y, x = np.unravel_index(scores.argmax(), scores.shape)
            corners = np.array([x, y, x + size, y + size]) - margin
            yield float(scores.max()), int(index), corners / np.tile(counts, 2)


def fit_region(
    actual: Array,
    mask: Array,
    image: Array,
    starts: list[Array],
    orientations: Mapping[str, ArrayFunction],
) -> RegionFit:
    """Find `actual` in `image`: near the edges `starts`, or else anywhere, in any orientation."""
    reduced = Image.fromarray(image).reduce(-(-max(image.shape) // _MAX_IMAGE_SIZE))
    pixels, whole = np.asarray(reduced, np.float32), np.array([0, 0, 1, 1])
    masked = np.dstack((actual, mask)).astype(np.float32)
    sizes = (_TEMPLATE_SIZE, 40, min(80, max(actual.shape[:2])))
    pyramid = [_resample(masked, whole, size) for size in sizes]

    def get_levels(orientation: str) -> list[tuple[Array, Array]]:
        # Each orientation has an order of 2 or 4, so three applications invert it.
        turn = orientations.get(orientation, np.asarray)
        levels = [turn(turn(turn(level))) for level in pyramid]
        return [(level[..., :-1], level[..., -1] > 0.999) for level in levels]

    fits = [_refine_region(get_levels(""), pixels, edges, "") for edges in starts]
    if max(fit.similarity for fit in fits) < 0.9 and get_levels("")[0][1].any():
        names = ["", *orientations]
        greys = [(get_levels(name)[0][0].mean(axis=2), get_levels(name)[0][1]) for name in names]
        templates = np.array([np.where(known, grey, grey[known].mean()) for grey, known in greys])
        aspect = image.shape[1] / image.shape[0] * actual.shape[0] / actual.shape[1]
        matches = _iter_template_matches(templates, reduced.convert("L"), aspect)
        for _, index, edges in sorted(matches, key=lambda match: -match[0])[:_START_COUNT]:
            fits.append(_refine_region(get_levels(names[index]), pixels, edges, names[index]))
    return max(fits, key=lambda fit: fit.similarity)


def fit_torn_rows(actual: Array, expected: Array, mask: Array) -> Array | None:
    """Return the mask of the rows above or below a tear, if only the others show `expected`."""
    row_errors = np.abs(actual.astype(np.float32) - expected).mean(axis=2).sum(axis=1, where=mask)
    sums, counts = np.cumsum(row_errors), np.cumsum(mask.sum(axis=1))
    deviations = sums - counts * sums[-1] / max(counts[-1], 1)
    row = int(np.abs(deviations).argmax())
    is_torn = (np.arange(len(mask)) > row) ^ (deviations[row] > 0)
    intact, torn = (
        measure_similarity(actual, expected, mask & rows[:, None]) for rows in (~is_torn, is_torn)
    )
    has_both = min(counts[row], counts[-1] - counts[row]) >= 4 * mask.shape[1]
    return np.asarray(is_torn) if has_both and intact > 0.7 and torn < 0.3 else None


def fit_color_maps(actual: Array, expected: Array) -> list[Array]:
    """Fit pixels [n, 3] with one gain and offset, a gain each, both each, and a full matrix.

    Each result is [4, 3]: a row for each of R, G and B of `expected`, then the offsets.
    """
    maps = np.zeros((4, 4, 3))
    design = np.column_stack((expected, np.ones(len(expected))))
    unclipped = (actual > 1) & (actual < 254)
    unclipped |= unclipped.mean(axis=0) < 0.05
    pooled = np.column_stack((expected[unclipped], np.ones(unclipped.sum())))
    gain, offset = np.linalg.lstsq(pooled, actual[unclipped], rcond=None)[0]
    maps[0] = np.vstack((gain * np.eye(3), [offset] * 3))
    for channel, rows in enumerate(unclipped.T):
        for index, terms in enumerate(([channel], [channel, 3], [0, 1, 2, 3]), 1):
            solution = np.linalg.lstsq(design[rows][:, terms], actual[rows, channel], rcond=1e-4)
            maps[index, terms, channel] = solution[0]
    return list(maps)


def fit_curves(actual: Array, expected: Array, curves: Mapping[str, Array]) -> list[str]:
    """Return the name of the best lookup table for each channel of the pixels [n, 3].

    The first of `curves` is the identity, which is preferred unless another is clearly better.
    """
    tables = np.array([*curves.values()], np.int16)
    errors = np.minimum(np.abs(tables[:, expected] - actual), 48).mean(axis=1)
    errors[0] = 0.8 * errors[0] - 3
    return [[*curves][index] for index in errors.argmin(axis=0)]


def fit_lookup_tables(actual: Array, expected: Array) -> Array:
    """Return [3, 256]: the median of `actual` [n, 3] for each level of `expected`, interpolated."""
    tables = []
    for outputs, inputs in zip(actual.T, expected.T, strict=True):
        bins = [inputs // 16 == index for index in np.unique(inputs // 16)]
        points = np.array([(np.median(inputs[rows]), np.median(outputs[rows])) for rows in bins])
        tables.append(np.interp(_LEVELS, *points.T))
    return np.rint(tables).astype(np.uint8)


def _compute_correlations(first: Array, second: Array) -> Array:
    """Return the sum of first[i + lag] × second[i] for each lag; negative lags are at the end."""
    size = 1 << (first.size + second.size).bit_length()
    spectra = [np.fft.rfft(values - values.mean(), size) for values in (first, second)]
    return np.fft.irfft(spectra[0] * spectra[1].conj())


def fit_row_pitch(content: Array, row_size: int) -> int:
    """Return the distance in bytes at which rows repeat: `row_size`, unless clearly another."""
    edges = np.tanh((content[12:].astype(np.float32) - content[:-12]) / 16)
    correlations = _compute_correlations(edges, edges)[: min(8 * row_size, content.size // 4)]
    shortest = max(row_size // 4, 25)
    if len(correlations) <= max(row_size, shortest):
        return row_size
    pitch = shortest + int(correlations[shortest:].argmax())
    is_clear = correlations[pitch] > max(0.1 * correlations[0], 1.15 * correlations[row_size])
    return pitch if is_clear else row_size


def fit_layout(content: Array, frame: Array, pitch: int) -> LayoutFit:
    """Locate the rows of `frame` [height, bytes] in `content`, in which they repeat at `pitch`."""
    height, row_size = frame.shape
    indices: Array = np.arange(frame.size).reshape(frame.shape)
    if pitch >= row_size:
        indices = np.pad(indices, ((0, 0), (0, pitch - row_size)), constant_values=-1)
    else:  # the reader's pitch is too large, so it skips bytes
        indices = np.resize(indices, (height, 2 * row_size - pitch))[:, :row_size]
    indices, values = indices.ravel(), frame.ravel().astype(np.float32)
    correlations = _compute_correlations(
        np.gradient(content.astype(float), 1), np.gradient(values[indices])
    )
    lag = int(correlations.argmax())
    offset = lag if lag < content.size else lag - correlations.size
    positions: Array = np.arange(content.size) - offset
    is_inside = (positions >= 0) & (positions < indices.size)
    indices = np.where(is_inside, indices.take(positions, mode="clip"), -1)
    count = content.size // pitch * pitch
    actual, expected, mask = (
        array[:count].reshape(-1, pitch).T for array in (content, values[indices], indices >= 0)
    )
    pairs = np.logical_and(mask[:, 1:], mask[:, :-1])
    steps = [np.sign(np.diff(array.astype(np.float32)))[pairs] for array in (actual, expected)]
    similarity = float(steps[0] @ steps[1]) / max(int(np.count_nonzero(steps[1])), count // 8)
    return LayoutFit(pitch, offset, similarity, indices)
