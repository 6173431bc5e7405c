"""The noise model: how much a healthy board's tensors can differ from the reference.

No formula gives a useful bound, so it is measured on seeded benign runs. `NoiseEnsemble` varies a
complete run from an image or an input tensor. `GapNoise` varies the layers between captured ones.
"""

import io
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np

from inspector.compare.metrics import (
    compute_errors,
    get_channel_axis,
    get_lsb_size,
    group_by_channel,
)
from inspector.compare.replay import LayerReplay, ReplayVariant
from inspector.compare.tolerances import TOLERANCES, GapTolerance
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import InputSettings, Rounding
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.model.graph import Graph
from inspector.preprocess.image import convert_pixels_to_input, get_image_shape
from inspector.preprocess.transform import compute_resize_transform
from inspector.sim.influence import has_rounding
from inspector.sim.layer import Kernel
from inspector.sim.run import Overrides, kernel_of, simulate
from inspector.sim.support import list_simulated_operators

Run = Mapping[str, Array]
"""The tensors of one inference, by key."""

RUN_COUNT = 12
_JPEG_SEEDS, _GRAIN_SEEDS, _RGB565_SEEDS = (1, 5, 9), (2, 3, 8, 11), (2, 5, 6, 10)
_CACHE_SIZE = 4  # ensembles for each model
_MIN_GROUP_SIZE = 16  # values in a partial channel, for its statistics to count


class OutputExcess(NamedTuple):
    """Statistics of the z-scores, each as a multiple of the worst leave-one-out run's.

    They are the sum, the part beyond 3, the RMS of the channels' means, and the worst channel.
    """

    total: float
    tail: float
    bias: float
    channel: float

    @property
    def size(self) -> float:
        """One figure, in which no statistic but the sum counts fully without a second one."""
        return max(self.total, sum(sorted(self)[-2:]) / 2)


class NoiseEnsemble:
    """Benign `runs`, with a mean and a spread for each value.

    Methods take tensors that may be partial, and return their valid values as one vector in LSB.
    """

    def __init__(self, runs: Sequence[Run], lsb_sizes: Mapping[str, float]) -> None:
        self.runs, self._lsb_sizes = tuple(runs), lsb_sizes

    def select_values(self, tensors: Sequence[Tensor], run: Run | None = None) -> Array:
        """Return the valid values of `tensors`, or those of `run` at the same indices."""
        parts = []
        for tensor in tensors:
            key = tensor.spec.key
            values = tensor.values if run is None else run[key]
            errors = compute_errors(values, self.runs[0][key], self._lsb_sizes[key])
            parts.append(errors.ravel() if tensor.valid is None else errors[tensor.valid])
        return np.concatenate(parts)

    def compute_statistics(self, tensors: Sequence[Tensor]) -> tuple[Array, Array]:
        """Return the mean and the spread, for the vectors of `select_values`."""
        return _compute_statistics(np.stack([self.select_values(tensors, r) for r in self.runs]))

    def compute_z_scores(self, tensors: Sequence[Tensor]) -> Array:
        mean, spread = self.compute_statistics(tensors)
        return np.asarray((self.select_values(tensors) - mean) / spread)

    def compute_benign_z_scores(self, tensors: Sequence[Tensor]) -> Array:
        """Return [run, value]: the z-scores of each run against the other runs."""
        samples = np.stack([self.select_values(tensors, run) for run in self.runs])
        count = len(samples)
        residuals = (samples - samples.mean(0)) * (count / (count - 1))
        variances = samples.var(0) * (count / (count - 1)) - np.square(residuals) / count
        return np.asarray(residuals / np.sqrt(variances.clip(0) + TOLERANCES.min_variance))

    def measure_excess(self, tensors: Sequence[Tensor]) -> float:
        """Return the sum of absolute z-scores, as a multiple of the worst leave-one-out run's."""
        worst = np.abs(self.compute_benign_z_scores(tensors)).sum(1).max()
        total = np.abs(self.compute_z_scores(tensors)).sum()
        return float(total / (worst + TOLERANCES.z_score_sum_slack))

    def measure_output_excess(self, tensors: Sequence[Tensor]) -> OutputExcess:
        """Like `measure_excess`, with the statistics that show a fault in few of the values."""
        parts, first_channel = [], 0
        for tensor in tensors:
            shape = tensor.values.shape
            channels = np.ix_(*map(np.arange, shape or (1,)))[get_channel_axis(tensor.spec)]
            indices = np.broadcast_to(channels + first_channel, shape or (1,))
            parts.append(indices.ravel() if tensor.valid is None else indices[tensor.valid])
            first_channel += channels.size
        groups = np.concatenate(parts)
        counts = np.bincount(groups)
        weights = (counts >= _MIN_GROUP_SIZE) / counts.clip(1)

        def summarize_z_scores(z_scores: Array) -> Array:
            sizes, slack = np.abs(z_scores), TOLERANCES.z_score_sum_slack
            tail = np.sqrt((sizes - 3).clip(0).sum() + 2 * slack + sizes.size / 500)
            bias = np.sqrt(np.square(np.bincount(groups, z_scores) * weights).mean()) + 0.02
            channel = (np.bincount(groups, sizes) * weights).max() + 0.1
            return np.array([sizes.sum() + slack, tail, bias, channel])

        worst = np.max([*map(summarize_z_scores, self.compute_benign_z_scores(tensors))], 0)
        return OutputExcess(*(summarize_z_scores(self.compute_z_scores(tensors)) / worst).tolist())

    def measure_local_excess(self, tensor: Tensor) -> float:
        """Like `measure_excess`, in the worst slice along any axis, such as a channel or a row."""
        indices = np.nonzero(np.ones(tensor.spec.shape) if tensor.valid is None else tensor.valid)
        z_scores = np.abs(
            [self.compute_z_scores([tensor]), *self.compute_benign_z_scores([tensor])]
        )
        excess = 0.0
        for groups in indices:
            counts = np.bincount(groups).clip(_MIN_GROUP_SIZE)
            actual, *benign = ((np.bincount(groups, row) / counts).max() for row in z_scores)
            excess = max(excess, float(actual / max(*benign, 1)))
        return excess


def _compute_statistics(samples: Array) -> tuple[Array, Array]:
    return samples.mean(0), np.sqrt(samples.var(0) + TOLERANCES.min_variance)


_ENSEMBLES: weakref.WeakKeyDictionary[Graph, dict[object, NoiseEnsemble]]
_ENSEMBLES = weakref.WeakKeyDictionary()


def build_image_ensemble(
    graph: Graph,
    pixels: Array,
    settings: InputSettings,
    rounding: Rounding,
    progress: Progress = ignore_progress,
    keys: Iterable[str] = (),
) -> NoiseEnsemble:
    """Return the runs of healthy boards that preprocess the RGB image `pixels` in their own way.

    A run holds the input, the outputs and the tensors in `keys`. The result is cached.
    """
    identity = crc32(pixels.tobytes()), pixels.shape, settings
    spec = graph.signature.inputs[0]
    shape = get_image_shape(spec)
    assert shape is not None

    def create_input(seed: int) -> Array:
        resized = resample_image(pixels, (shape[1], shape[0]), settings, seed)
        return convert_pixels_to_input(resized, spec, settings)

    return build_ensemble(graph, identity, create_input, rounding, progress, keys)


def build_input_ensemble(
    graph: Graph,
    input_values: Array,
    rounding: Rounding,
    progress: Progress = ignore_progress,
    keys: Iterable[str] = (),
) -> NoiseEnsemble:
    """Like `build_image_ensemble`, for a known input tensor: only the rounding varies."""
    identity = crc32(input_values.tobytes())
    return build_ensemble(graph, identity, lambda _: input_values, rounding, progress, keys)


def build_ensemble(
    graph: Graph,
    identity: object,
    create_input: Callable[[int], Array],
    rounding: Rounding,
    progress: Progress,
    keys: Iterable[str],
    overrides: Overrides | None = None,
) -> NoiseEnsemble:
    """Run `create_input(seed)` for each seed. `identity` is the cache key of it and `overrides`."""
    kept_keys = frozenset(["input", *keys, *(spec.key for spec in graph.signature.outputs)])
    cache, cache_key = _ENSEMBLES.get(graph, {}), (identity, rounding, kept_keys)
    if cache_key in cache:
        return cache[cache_key]
    runs, fractions = [], TOLERANCES.perturbed_fractions
    for seed in range(RUN_COUNT):
        progress(seed, RUN_COUNT, "Measuring benign variation")
        mode = _get_other_rounding(rounding) if seed % 2 else rounding
        fraction = fractions[seed * len(fractions) // RUN_COUNT]
        run = _simulate_perturbed(graph, create_input(seed), mode, fraction, seed, overrides or {})
        runs.append({key: run[key] for key in kept_keys if key in run})
    ensemble = NoiseEnsemble(runs, {k: get_lsb_size(graph, k, v) for k, v in runs[0].items()})
    _ENSEMBLES[graph] = dict([*cache.items(), (cache_key, ensemble)][-_CACHE_SIZE:])
    return ensemble


def _simulate_perturbed(
    graph: Graph,
    input_values: Array,
    rounding: Rounding,
    fraction: float,
    seed: int,
    kernels: Overrides,
) -> Run:
    """Run `graph` with `fraction` of the values of every layer that rounds moved by ±1 LSB."""
    rng = np.random.default_rng(seed)

    def run_kernel(kernel: Kernel, *inputs: Array) -> Array:
        values, is_worst = (
            np.asarray(kernel(*inputs)),
            fraction == max(TOLERANCES.perturbed_fractions),
        )
        return _perturb_values(values, fraction / 2, fraction / 2, rng, moves_saturated=is_worst)

    overrides = {
        op.index: partial(run_kernel, kernels.get(op.index) or kernel_of(graph, op.index, rounding))
        for op in list_simulated_operators(graph)
        if fraction and len(op.outputs) == 1 and has_rounding(graph, op.index)
    }
    return simulate(graph, input_values, rounding, overrides={**kernels, **overrides})


def resample_image(
    pixels: Array, size: tuple[int, int], settings: InputSettings, seed: int
) -> Array:
    """Like `fit_pixels`, with a seeded resize filter, phase, blur, JPEG and RGB565."""
    from PIL import Image, ImageFilter

    rng, image = np.random.default_rng(seed), Image.fromarray(pixels)
    transform = compute_resize_transform(image.size, size, settings.fit)
    (left, top, width, height), (x, y, columns, rows) = transform.source, transform.target
    if seed in _JPEG_SEEDS:
        # The padding moves the 8×8 blocks, so that an image from a JPEG file changes too.
        stream = io.BytesIO()
        image = Image.fromarray(np.pad(pixels, ((3, 0), (3, 0), (0, 0)), "edge"))
        image.save(stream, "JPEG", quality=int(rng.integers(60, 90)))
        image = Image.open(stream).crop((3, 3, *image.size))
    is_resized = (width, height) != (columns, rows)
    if is_resized and seed % 3 == 0:
        image = image.filter(ImageFilter.BoxBlur(rng.uniform(0.2, 0.6) * width / columns))
    region = np.asarray(image)[top : top + height, left : left + width]
    for axis, count in enumerate((rows, columns) if is_resized else ()):
        region = _resample_axis(region, axis, count, seed % 3 == 1, rng)
    if seed in _GRAIN_SEEDS:  # the detail that a JPEG of the frame has lost
        grain = rng.normal(0, rng.uniform(1.5, 3), region.shape)
        region = np.asarray(np.rint(region + grain).clip(0, 255), np.uint8)
    if seed in _RGB565_SEEDS:
        region = region & np.array([0xF8, 0xFC, 0xF8], np.uint8)
        region |= (region >> np.array([5, 6, 5], np.uint8)) * (seed % 5 == 0)  # replicated bits
    canvas = np.full((size[1], size[0], 3), settings.padding, np.uint8)
    canvas[y : y + rows, x : x + columns] = region
    return canvas


def _resample_axis(
    pixels: Array, axis: int, count: int, is_nearest: bool, rng: np.random.Generator
) -> Array:
    """Resample with a phase error of up to half a pixel, which differs between the two edges."""
    length = pixels.shape[axis]
    scale = length / count
    first_phase, last_phase = rng.uniform(-0.6, 0.5, 2) * max(scale, 1) * (length != count)
    phases = np.linspace(first_phase, last_phase, count)
    positions = ((np.arange(count) + 0.5) * scale - 0.5 + phases).clip(0, length - 1)
    positions = np.rint(positions) if is_nearest else positions
    first = positions.astype(np.intp)
    weights = (positions - first).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    low, high = pixels.take(first, axis), pixels.take(first + 1, axis, mode="clip")
    return np.asarray(np.rint(low * (1 - weights) + high * weights), np.uint8)


def _get_other_rounding(rounding: Rounding) -> Rounding:
    return "double" if rounding == "single" else "single"


def _perturb_values(
    values: Array,
    down_fraction: float,
    up_fraction: float,
    rng: np.random.Generator,
    moves_saturated: bool = False,
) -> Array:
    """Move the given fractions of quantized `values` by 1 LSB, within the range of their dtype."""
    if values.dtype.kind not in "iu" or values.itemsize > 2:
        return values
    draws = np.frombuffer(rng.bytes(values.size), np.uint8).reshape(values.shape)
    limits = np.iinfo(values.dtype)
    can_fall, can_rise = values > limits.min, values < limits.max
    if not moves_saturated:
        can_fall = can_rise = can_fall & can_rise
    is_up, is_down = draws > round(255 - 256 * up_fraction), draws < round(256 * down_fraction)
    return np.asarray(values + (is_up & can_rise) - (is_down & can_fall), values.dtype)


@dataclass(frozen=True)
class GapExcess:
    """`ratio` is the error over its tolerance; `noise_mean` is a trial's worst mean, in LSB."""

    ratio: float
    noise_mean: float


class GapNoise:
    """The rounding noise that accumulates in the uncaptured layers of `replay`."""

    def __init__(self, replay: LayerReplay, tolerance: GapTolerance) -> None:
        self._replay, self._tolerance = replay, tolerance
        self._trials = [
            _PerturbedReplay(replay, seed, fractions)
            for seed, fractions in enumerate(tolerance.trial_fractions)
        ]

    def measure_excess(
        self, index: int, key: str, valid: Array | None = None, stop_ratio: float = 0.0
    ) -> GapExcess:
        """Compare the board's output `key` of layer `index`, at `valid`, with the trials.

        Each trial can only lower the ratio, so trials stop once it is at most `stop_ratio`.
        """
        captured, expected = self._replay.board[key], self._replay.replayed[key]
        if captured.spec.quantization is None and expected.dtype.kind != "f":
            return GapExcess(0.0, 0.0)  # an index, which any change can move anywhere
        spec, lsb = captured.spec, get_lsb_size(self._replay.graph, key, expected)
        actual = _summarize_errors(spec, compute_errors(captured.values, expected, lsb), valid)
        noise, noise_mean, slack = np.zeros_like(actual), 0.0, np.array(self._tolerance.slack_lsb)
        ratio = float((actual / slack).max())
        for trial in self._trials:
            if ratio <= stop_ratio:
                break
            errors = compute_errors(trial.compute_outputs(index)[key], expected, lsb)
            for mask in (None,) if valid is None or valid.all() else (None, valid):
                noise = np.maximum(noise, _summarize_errors(spec, errors, mask))
            noise_mean = max(noise_mean, float(np.abs(errors).mean()))
            ratio = float((actual / (self._tolerance.margin * noise + slack)).max())
        return GapExcess(ratio, noise_mean)


def _summarize_errors(spec: TensorSpec, errors: Array, valid: Array | None) -> Array:
    """Return the overall RMS, the worst channel, position and value, and the worst channel bias."""
    mask = group_by_channel(spec, np.ones(errors.shape, np.bool_) if valid is None else valid)
    channels = group_by_channel(spec, errors).astype(np.float64) * mask
    squares, min_count = np.square(channels), 1 if valid is None else _MIN_GROUP_SIZE

    def get_worst_mean(values: Array, axis: int | None) -> float:
        counts = mask.sum(axis)
        return float(np.max(abs(values.sum(axis)) / np.maximum(counts, 1) * (counts >= min_count)))

    mean_squares = [*(get_worst_mean(squares, axis) for axis in (None, 1, 0)), squares.max()]
    return np.array([*np.sqrt(mean_squares), get_worst_mean(channels, 1)])


class _PerturbedReplay(ReplayVariant):
    def __init__(self, replay: LayerReplay, seed: int, fractions: tuple[float, float]) -> None:
        super().__init__(replay, _get_other_rounding(replay.rounding))
        self._seed, self._fractions, self._measured_index = seed, fractions, -1

    def compute_outputs(self, index: int) -> dict[str, Array]:
        self._measured_index = index
        return super().compute_outputs(index)

    def _run_layer(self, index: int) -> dict[str, Array]:
        outputs = super()._run_layer(index)
        if not has_rounding(self.replay.graph, index):
            return outputs
        rng = np.random.default_rng((self._seed, index))
        if index != self._measured_index:
            outputs = {key: self._limit_drift(key, values, rng) for key, values in outputs.items()}
        return {key: _perturb_values(v, *self._fractions, rng) for key, v in outputs.items()}

    def _limit_drift(self, key: str, values: Array, rng: np.random.Generator) -> Array:
        """Make errors as rare as the captured part of the tensor shows them to be.

        They are not made smaller, since real errors are sparse and a steep layer amplifies them.
        """
        captured, expected = self.replay.board.get(key), self.replay.replayed[key]
        if captured is None or captured.valid is None:
            return values
        actual, simulated = (
            np.abs(compute_errors(array[captured.valid], expected[captured.valid])).sum() + 4
            for array in (captured.values, values)
        )
        return np.where(rng.random(values.shape) < 2 * actual / simulated, values, expected)
