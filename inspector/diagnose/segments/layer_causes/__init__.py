"""The cause of one faulty layer: by exact replay, else by a fit, else by its error pattern."""

from collections.abc import Collection

from inspector.diagnose.catalogue.layers import LAYER_UNEXPLAINED
from inspector.diagnose.result import Cause, Finding
from inspector.diagnose.segments.layer_causes import channels, kernels, memory
from inspector.diagnose.segments.layer_causes.faulty_layer import FaultyLayer


def find_cause(layer: FaultyLayer, causes: Collection[Cause], is_thorough: bool) -> Finding:
    """Replay the kernel faults of `causes`. The slow fits run only if `is_thorough`."""
    if overwrite := memory.find_overwrite(layer, is_constant=True):
        return overwrite
    replayed = kernels.search_kernel_faults(layer, causes)
    if replayed and replayed.proven:
        return replayed
    if layer.result.has_checksum_mismatch:
        return layer.create_finding(LAYER_UNEXPLAINED, layer.result.note)
    fitted = None
    if layer.result.is_isolated and is_thorough:
        fitted = channels.fit_weights(layer) or memory.fit_overwritten_input(layer)
    if fitted and (fitted.proven or not replayed):
        return fitted
    return (
        channels.find_other_order(layer)
        or memory.find_overwrite(layer, is_constant=False)
        or channels.find_channel_tail(layer)
        or memory.find_stale_lines(layer)
        or replayed
        or channels.describe_unexplained(layer)
    )
