"""Input hypotheses whose parameters are fitted to the captured input. The search judges them."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from inspector.compare.tolerances import TOLERANCES
from inspector.core.tensor import Array
from inspector.diagnose.catalogue import inputs
from inspector.diagnose.catalogue.inputs import InputHypothesis, create_fault
from inspector.diagnose.fits import inputs as fits
from inspector.diagnose.fits.input_residual import InputResidual, sum_blocks
from inspector.diagnose.input_builder import InputBuilder
from inspector.diagnose.messages import inputs as messages

Seed = list[InputHypothesis]

_LEVELS = np.arange(256)
_CURVES = {
    "unchanged": _LEVELS,
    "inverted": 255 - _LEVELS,
    "off by 128": _LEVELS ^ 0x80,
    **{f"shifted left by {n} bit(s) too many and wraps": _LEVELS << n & 255 for n in (1, 2, 3)},
    **{f"shifted right by {n} bit(s)": _LEVELS >> n for n in (1, 2, 3)},
    **{f"masked with 0x{n:02X}": _LEVELS & n for n in (0, 31, 63, 127, 128, 192, 224, 240)},
    **{
        f"raised to a gamma of {gamma:.2f}": np.rint(255 * (_LEVELS / 255) ** gamma)
        for gamma in 2.2 ** (np.r_[-24:0, 1:25] / 16)
    },
}


def find_smoothing_fault(
    pixels: Array, hypotheses: Sequence[InputHypothesis]
) -> tuple[InputHypothesis, float] | None:
    """Return the fault whose inverse turns noise into an image, and the ratio of roughness."""
    options = [
        (np.nan_to_num(fits.measure_roughness(entry.change.undo(pixels)), nan=4), index)
        for index, entry in enumerate(hypotheses)
        if entry.change.undo
    ]
    roughness, index = min(options)
    ratio = fits.measure_roughness(pixels) / max(roughness, 1e-6)
    return (hypotheses[index], ratio) if ratio > TOLERANCES.input_smoothing_ratio else None


def fit_seeds(
    residual: InputResidual, hypotheses: Sequence[InputHypothesis]
) -> tuple[list[Seed], bool]:
    """Return combinations of fitted hypotheses, and whether the input shows the image's scene."""
    builder, pixels = residual.builder, residual.pixels
    assert builder.image
    value, labels = residual.fill
    mask = np.asarray(residual.reshape_to_image(residual.valid).all(axis=2))
    mask &= ~residual.reshape_to_image(labels > 0).all(axis=2)
    fill = create_fault(inputs.PARTIAL, "", 12, values=partial(np.where, labels > 0, value))
    seeds, is_related = [[fill]] if labels.any() else [], False
    placements = [[], *([entry] for entry in hypotheses if entry.change.setting == "input.fit")]
    orientations = {entry.description: entry for entry in hypotheses if entry.cause is inputs.FLIP}
    turns = {name: entry.change.pixels or np.asarray for name, entry in orientations.items()}
    edges = [_compute_edges(builder, placement) for placement in placements]
    starts = list(np.unique(edges, axis=0))
    smoothing = residual.tensor.is_complete and find_smoothing_fault(pixels, hypotheses)
    for suffix in ([], [smoothing[0]]) if smoothing else ([],):
        actual = suffix[0].change.undo(pixels) if suffix and suffix[0].change.undo else pixels
        fit = fits.fit_region(actual, mask, builder.image.pixels, starts, turns)
        if fit.similarity < TOLERANCES.input_min_similarity:
            continue
        is_related, geometry = True, _select_geometry(builder, fit, placements, edges)
        geometry += [orientations[fit.orientation]] if fit.orientation else []
        expected = residual.build_pixels([entry.change for entry in geometry])
        seeds += [geometry + suffix, [*geometry, *suffix, fill]]
        seeds += ([*geometry, c, *suffix] for c in _iter_color_faults(actual, expected, mask))
    if residual.tensor.is_complete:
        layouts = [*_fit_layouts(residual), *_iter_tears(residual, placements, mask)]
        seeds, is_related = seeds + layouts, is_related or bool(layouts)
    return seeds, is_related


def _compute_edges(builder: InputBuilder, placement: Seed) -> Array:
    transform = builder.compute_transform([entry.change for entry in placement])
    assert transform
    end = np.add(transform.origin, np.multiply(transform.scale, builder.size))
    return np.asarray(np.r_[transform.origin, end] / np.tile(transform.image_size, 2))


def _select_geometry(
    builder: InputBuilder, fit: fits.RegionFit, placements: list[Seed], edges: list[Array]
) -> Seed:
    """Return the known placement that `fit` agrees with, or else its region."""
    assert builder.image
    image_size = np.tile(builder.image.size, 2)
    corners = np.array(fit.edges) * image_size
    step = np.tile((corners[2:] - corners[:2]) / builder.size, 2)
    tolerance = np.maximum(TOLERANCES.input_max_shift_px * step, 1)
    for placement, known in zip(placements, edges, strict=True):
        if (np.abs(known * image_size - corners) <= tolerance).all():
            return list(placement)
    # An edge near the image's border lies on it, and the difference is the filter's phase.
    phases = np.where(np.abs(corners[:2]) <= tolerance[:2], corners[:2], 0)
    corners = corners - np.tile(phases, 2)
    corners = np.where(np.abs(corners - image_size) <= tolerance, image_size, corners)
    x0, y0, x1, y1 = np.rint(corners).astype(int).tolist()
    return [inputs.create_region_fault((x0, y0, max(x1 - x0, 1), max(y1 - y0, 1)), 9)]


def _apply_color_map(color_map: Array, pixels: Array) -> Array:
    return np.asarray(np.rint(pixels @ color_map[:3] + color_map[3]).clip(0, 255), np.uint8)


def _apply_tables(tables: Array, pixels: Array) -> Array:
    return np.dstack([tables[c].take(pixels[..., c]) for c in range(3)]).astype(np.uint8)


def _iter_color_faults(actual: Array, expected: Array, mask: Array) -> Iterator[InputHypothesis]:
    # Block means remove the filter's noise, which would bias a gain towards 0.
    is_clipped = (actual == 0) | (actual == 255)
    is_whole = sum_blocks(mask, 4) == 16
    if is_whole.sum() < 16:
        return
    actual_means, expected_means = (sum_blocks(p, 4)[is_whole] / 16 for p in (actual, expected))
    actual_means[sum_blocks(is_clipped, 4)[is_whole] > 4] = 0
    for index, color_map in enumerate(fits.fit_color_maps(actual_means, expected_means)):
        cause, text = (
            inputs.COLOR if index else inputs.RANGE,
            messages.describe_color_map(color_map),
        )
        convert = partial(_apply_color_map, color_map)
        yield create_fault(cause, text, (11, 11.5, 14, 18)[index], pixels=convert)
    samples = [pixels[mask][:: 1 + mask.sum() // 4000] for pixels in (actual, expected)]
    names = fits.fit_curves(samples[0], samples[1], _CURVES)
    convert = partial(_apply_tables, np.array([_CURVES[name] for name in names]))
    yield create_fault(inputs.COLOR, messages.describe_curves(names), 10, pixels=convert)
    tables = fits.fit_lookup_tables(*samples)
    convert = partial(_apply_tables, tables)
    yield create_fault(inputs.COLOR, messages.describe_tables(tables), 22, pixels=convert)


def _iter_tears(residual: InputResidual, placements: list[Seed], mask: Array) -> Iterator[Seed]:
    for placement in placements:
        expected = residual.build_pixels([entry.change for entry in placement])
        if (is_torn := fits.fit_torn_rows(residual.pixels, expected, mask)) is not None:
            first, last = np.flatnonzero(is_torn)[[0, -1]]
            text = f"rows {first}–{last} of the board's input hold something other than this frame"
            copy_rows = partial(np.where, is_torn[:, None, None], residual.pixels)
            fault = create_fault(inputs.PARTIAL, text, 14, pixels=copy_rows, is_copied=True)
            yield [*placement, fault]


def _fit_layouts(residual: InputResidual) -> list[Seed]:
    """Fit the pixel format, pitch and offset of a frame that was copied as raw bytes."""
    builder = residual.builder
    assert builder.image and builder.shape
    channel_count = builder.shape[2]
    content, row_size = (
        residual.pixels[..., :channel_count].ravel(),
        builder.size[0] * channel_count,
    )
    pitch, native = fits.fit_row_pitch(content, row_size), "RGB888" if builder.is_color else "grey"
    frames = [builder.fit_image(builder.image.pixels, builder.pipeline.input)]
    frames += [builder.image.pixels[: content.size // pitch + 1]] * builder.is_resized
    options = []
    for frame in frames:
        for name, encode in inputs.PIXEL_FORMATS.items():
            rows = encode(frame).reshape(len(frame), -1)
            if 0.75 <= pitch / rows.shape[1] <= 1.4 and (pitch != row_size or name == native):
                options.append((fits.fit_layout(content, rows, pitch), name, rows))
    if not options:
        return []
    fit, name, rows = max(options, key=lambda option: option[0].similarity)
    if fit.similarity < 0.2 or (pitch == row_size and not fit.offset):
        return []
    stream = np.where(fit.indices < 0, content, rows.ravel()[fit.indices])
    pixels = np.broadcast_to(stream.reshape(builder.shape), residual.pixels.shape)
    cause = (
        inputs.COLOR if name != native else inputs.GEOMETRY if pitch == row_size else inputs.PITCH
    )
    text = messages.describe_layout(fit, name, native, row_size)
    return [[create_fault(cause, text, 12, pixels=lambda _: pixels, is_copied=True)]]
