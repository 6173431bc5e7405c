"""Causes that show in a layer's channels: changed weights, a wrong tail, a gain or an offset."""

from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from inspector.compare.axis_order import describe_other_order
from inspector.compare.identity import is_model_mismatch
from inspector.core.tensor import Array
from inspector.diagnose.catalogue import layers as catalogue
from inspector.diagnose.fits.layers import WeightFit, fit_channel_gain
from inspector.diagnose.fits.memory import ByteRange, fit_constant_range
from inspector.diagnose.messages import layers as messages
from inspector.diagnose.result import Finding
from inspector.diagnose.segments.layer_causes.faulty_layer import FaultyLayer
from inspector.diagnose.segments.layer_causes.memory import count_wrong_lines
from inspector.sim.run import get_operands, kernel_of
from inspector.sim.weighted import WeightedLayer

_MAX_FITTED_CHANNEL_COUNT = 16
_MIXING_KINDS = ("CONV_2D", "FULLY_CONNECTED")


def _create_weight_fit(layer: FaultyLayer) -> WeightFit | None:
    kernel = kernel_of(layer.graph, layer.result.index, layer.comparison.rounding)
    if not (isinstance(kernel, WeightedLayer) and kernel.bias.size == layer.channel_count):
        return None
    operands = get_operands(layer.graph, layer.result.index, layer.comparison.estimated)
    return WeightFit(kernel, operands, *map(layer.to_columns, (layer.actual, layer.valid)))


def fit_weights(layer: FaultyLayer) -> Finding | None:
    """Fit single bytes, then an erased range, then any other weights of the wrong channels."""
    graph, index, channels = layer.graph, layer.result.index, layer.wrong_channels
    if not 0 < len(channels) < layer.channel_count or not (fit := _create_weight_fit(layer)):
        return None

    def create_finding(evidence: str, proven: bool) -> Finding:
        names = messages.format_channels(channels, layer.channel_count)
        message = f"in {layer.name}, only {names} differ{'s' * (len(channels) == 1)}: {evidence}"
        return layer.create_finding(catalogue.WEIGHTS_CORRUPT, message, proven, channels=channels)

    def measure_errors(entry: ByteRange) -> Array:
        kernel = replace(fit.layer, weights=entry.overwrite(weights))
        return layer.measure_errors(layer.replay({index: kernel}))

    is_minority = len(channels) <= 0.75 * layer.channel_count
    if is_minority and len(channels) <= _MAX_FITTED_CHANNEL_COUNT:
        changes = list(takewhile(bool, map(fit.fit_changes, channels)))
        if len(changes) == len(channels):
            return create_finding(messages.describe_changes(graph, index, [*chain(*changes)]), True)
    weights, indices = fit.layer.weights, fit.weight_indices[channels]
    region = ByteRange(int(indices.min()), int(indices.max()) + 1)
    is_dense = 2 * len(channels) > channels[-1] - channels[0]
    if is_dense and weights.itemsize == 1 and len(fit.actual) >= 8:
        erased = fit_constant_range(measure_errors, [region], (0xFF, 0), weights.size)
        if erased and erased.size > 1:
            return create_finding(messages.describe_weight_range(graph, index, erased), True)
    has_pattern = layer.geometry or find_channel_tail(layer) or count_wrong_lines(layer)
    if not is_minority or has_pattern or _describe_gains(layer):
        return None
    if is_model_mismatch(layer.context.frame, layer.context.models):
        evidence = "the model's CRC differs too"
    elif fit.is_linear(channels[0]):
        evidence = "other weights give those values"
    else:
        return None
    location = messages.describe_weight_range(graph, index, region)
    return create_finding(f"{evidence}, so check {location}", False)


def find_other_order(layer: FaultyLayer) -> Finding | None:
    if not (
        order := describe_other_order(layer.comparison.board[layer.spec.key], layer.expected, 1)
    ):
        return None
    message = (
        f"{layer.name} is stored, or was dumped, in another order: it matches the reference if it "
        f"is read as {order}"
    )
    return layer.create_finding(catalogue.LAYER_UNEXPLAINED, message)


def find_channel_tail(layer: FaultyLayer) -> Finding | None:
    count, channels = layer.channel_count, layer.wrong_channels
    is_vectorized = layer.spec.shape[-1:] == (count,) or "C" in layer.spec.axes
    # A layer that mixes its input channels would spread an earlier fault over all its own.
    if not (
        channels
        and is_vectorized
        and (layer.result.is_isolated or layer.result.op in _MIXING_KINDS)
    ):
        return None
    for width in sorted(catalogue.VECTOR_WIDTHS):
        start = catalogue.get_tail_start(count, width)
        if 0 < start <= channels[0] and 2 * len(channels) >= count - start:
            message = (
                f"{layer.name} is wrong from channel {start} on, after its last full vector: the "
                f"first {start} of {count} channels are right"
            )
            return layer.create_finding(catalogue.CHANNEL_TAIL, message, first_channel=start)
    return None


def _describe_gains(layer: FaultyLayer) -> str:
    """Describe the wrong channels, if most are a gain and an offset of the reference."""
    if not (layer.result.is_isolated and layer.spec.quantization and layer.spec.dtype.kind in "iu"):
        return ""
    zero_point = layer.spec.quantization.zero_point
    actual = layer.to_columns(layer.actual).astype(float) - zero_point
    expected = layer.to_columns(layer.expected).astype(float) - zero_point
    is_used = layer.to_columns(layer.valid) & (actual > actual.min()) & (actual < actual.max())
    if fit := _create_weight_fit(layer):
        expected = fit.accumulators * fit.layer.rescale.factors
    else:
        is_used &= (expected > expected.min()) & (expected < expected.max())
    columns = ((actual[is_used[:, c], c], expected[is_used[:, c], c]) for c in layer.wrong_channels)
    gains = [gain for pair in columns if (gain := fit_channel_gain(*pair))]
    return messages.describe_gains(gains) if 2 * len(gains) > len(layer.wrong_channels) else ""


def describe_unexplained(layer: FaultyLayer) -> Finding:
    result, name, channels = layer.result, layer.name, layer.wrong_channels
    expected, errors = layer.expected[layer.is_wrong], layer.measure_errors(layer.expected)
    is_saturated = (
        expected.size and expected.dtype == np.int8 and np.isin(expected, (-128, 127)).all()
    )
    if result.is_isolated and is_saturated and np.median(errors[errors > 1]) > 192:
        message = (
            f"{name} wraps around instead of saturating: all {expected.size:,} wrong values should "
            "be −128 or 127, and have the other sign"
        )
        return layer.create_finding(catalogue.WRAPAROUND, message)
    if len(result.candidate_layers) > 1:
        name = f"one of layers {result.candidate_layers[0]} to {result.index}"
    elif not result.is_isolated:
        name += ", or the uncaptured part of its input,"
    parts = (
        f"{expected.size:,} of {errors.size:,} values are over 1 LSB off",
        f"by up to {errors.max():.0f}",
        f"in {messages.format_channels(channels, layer.channel_count)}" if channels else "",
        layer.geometry,
    )
    evidence = "; ".join(filter(None, (", ".join(filter(None, parts)), _describe_gains(layer))))
    message = f"{name} is faulty, and no known fault fits: {evidence}"
    finding = layer.create_finding(catalogue.LAYER_UNEXPLAINED, message, channels=channels)
    return replace(finding, layer=None) if len(result.candidate_layers) > 1 else finding
