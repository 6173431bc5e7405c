"""Causes that change a tensor's bytes in memory: an overwrite, or stale cache lines."""

from dataclasses import replace

from inspector.core.formatting import format_count
from inspector.core.tensor import Array
from inspector.diagnose.catalogue.layers import MEMORY_OVERWRITE, STALE_LINES
from inspector.diagnose.fits import memory as fits
from inspector.diagnose.messages import layers as messages
from inspector.diagnose.result import Finding
from inspector.diagnose.segments.layer_causes.faulty_layer import FaultyLayer

_MAX_RANGE_COUNT = 4
_INITIAL_FILLS = (0x00, 0x55, 0x7F, 0x80, 0xAA)


def find_overwrite(layer: FaultyLayer, is_constant: bool) -> Finding | None:
    """Find wrong byte ranges in the output that are neither cache lines nor whole rows."""
    ranges = fits.find_wrong_ranges(layer.actual, layer.is_wrong, _MAX_RANGE_COUNT)
    is_map = layer.actual.size >= 4 * layer.channel_count
    is_short = 2 * sum(entry.size for entry in ranges) <= layer.valid.sum() * layer.actual.itemsize
    if not (ranges and is_map and is_short and layer.result.is_isolated) or layer.geometry:
        return None
    line_count = count_wrong_lines(layer)
    if is_constant:
        # Memory that was never written reads as zeros, in stale lines too.
        is_zero_lines = line_count and len(ranges) > 1 and not any(ranges[0].fill)
        if is_zero_lines or not all(entry.fill for entry in ranges):
            return None
    elif len(ranges) > 1 or (line_count and _may_be_lines(layer, ranges[0])):
        return None
    message = f"the output of {layer.name} was overwritten in {messages.format_ranges(ranges)}"
    return layer.create_finding(
        MEMORY_OVERWRITE, message, tensor=layer.spec.key, start=ranges[0].start, end=ranges[-1].end
    )


def _may_be_lines(layer: FaultyLayer, entry: fits.ByteRange) -> bool:
    """A range in which nearly every value is wrong has exact ends, which must be aligned."""
    is_solid = layer.is_wrong.sum() * layer.actual.itemsize >= 0.9 * entry.size
    return not is_solid or (entry.start % 16 <= 2 and -entry.size % fits.CACHE_LINE_BYTES <= 3)


def count_wrong_lines(layer: FaultyLayer) -> int:
    columns = layer.to_columns(layer.expected)
    is_live = (columns != columns[:1]).any(axis=0) | (len(columns) == 1)
    is_live[layer.wrong_channels] = True  # a constant channel is the same in old data
    count = fits.count_wrong_lines(layer.is_wrong, layer.actual.itemsize, is_live.mean())
    is_spread = count < 8 or len(layer.wrong_channels) > 0.6 * is_live.sum()
    return count if is_spread and layer.result.is_isolated and not layer.geometry else 0


def find_stale_lines(layer: FaultyLayer) -> Finding | None:
    if not (count := count_wrong_lines(layer)):
        return None
    message = (
        f"{layer.name} holds old data in some cache lines: its errors fill "
        f"{format_count(count, 'aligned run')} of {fits.CACHE_LINE_BYTES} bytes"
    )
    return layer.create_finding(STALE_LINES, message, line_count=count)


def fit_overwritten_input(layer: FaultyLayer) -> Finding | None:
    """Find a range of an input that changed after its dump, so that the layer itself is right."""
    indices = layer.graph.operators[layer.result.index].inputs
    keys = [key for index in indices if index >= 0 and (key := layer.graph.tensors[index].key)]
    inputs = {key: layer.comparison.estimated[key] for key in keys}
    if not 4 <= layer.is_wrong.sum() < layer.valid.sum() / 3:
        return None
    findings = filter(None, (_fit_input_range(layer, inputs, key) for key in keys))
    return max(findings, key=lambda finding: finding.proven, default=None)


def _fit_input_range(layer: FaultyLayer, inputs: dict[str, Array], key: str) -> Finding | None:
    graph, index, values = layer.graph, layer.result.index, inputs[key]
    if not (regions := fits.list_source_ranges(graph, index, inputs, key, layer.is_wrong)):
        return None

    def measure_errors(entry: fits.ByteRange) -> Array:
        return layer.measure_errors(layer.replay(inputs={key: entry.overwrite(values)}))

    fitted = fits.fit_constant_range(measure_errors, regions[:2], _INITIAL_FILLS, values.size)
    if fitted:
        evidence = messages.describe_replay(measure_errors(fitted))
    elif (
        # A range of the output itself, or a kernel's loop bound, is the simpler cause.
        fits.find_wrong_ranges(layer.actual, layer.is_wrong, 1)
        or layer.geometry
        or regions[0].size > 2 * values.shape[-1] * layer.is_wrong.any(axis=-1).sum()
        or layer.is_wrong.sum() < 16
        or 4 * len(layer.wrong_channels) < layer.channel_count
    ):
        return None
    else:
        evidence = "only the outputs that read about that range are wrong"
    entry, producer = fitted or regions[0], graph.producers.get(graph.index_by_key[key])
    source = f"output of {messages.format_layer(graph, producer.index)}" if producer else "input"
    message = (
        f"the {source} was overwritten in {messages.format_ranges([entry])}, after its dump and "
        f"before layer {index} read it: {evidence}"
    )
    finding = layer.create_finding(
        MEMORY_OVERWRITE, message, bool(fitted), tensor=key, start=entry.start, end=entry.end
    )
    return replace(finding, layer=producer.index if producer else None)
