"""Fault injection: for each cause, the smallest capture from which it can be diagnosed."""

from collections.abc import Callable, Mapping
from functools import partial

from inspector.core.errors import InspectorError
from inspector.demo.injection import boxes, io_tensors, layers
from inspector.demo.injection.board import InjectionOptions, InjectionResult, SimulatedBoard
from inspector.diagnose.catalogue.boxes import REPLAYABLE_CAUSES as BOX_CAUSES
from inspector.diagnose.catalogue.index import CAUSES
from inspector.diagnose.catalogue.inputs import REPLAYABLE_CAUSES
from inspector.diagnose.catalogue.layers import KERNEL_CAUSES

_INJECTORS: Mapping[str, Callable[[SimulatedBoard, InjectionOptions], InjectionResult | None]] = {
    **{cause.id: partial(io_tensors.inject_input_fault, cause) for cause in REPLAYABLE_CAUSES},
    **{cause.id: partial(layers.inject_layer_fault, cause) for cause in KERNEL_CAUSES},
    **{cause.id: partial(boxes.inject_box_fault, cause) for cause in BOX_CAUSES},
    "input-not-cleaned": io_tensors.inject_uncleaned_input,
    "stale-lines": partial(layers.inject_output_corruption, layers.insert_stale_lines),
    "weights-corrupt": layers.inject_weight_bit_flip,
    "memory-overwrite": partial(layers.inject_output_corruption, layers.overwrite_bytes),
    "layer-unexplained": partial(layers.inject_output_corruption, layers.scatter_values),
    "output-unwritten": io_tensors.inject_unwritten_output,
    "output-stale": io_tensors.inject_stale_output,
    "output-order": io_tensors.inject_output_order,
    "shared-scale": boxes.inject_shared_scale,
    "score-capped": boxes.inject_score_cap,
    "model-mismatch": layers.inject_model_mismatch,
    "capture-overwritten": layers.inject_overwritten_capture,
}
INJECTABLE_CAUSES = {key: cause for key, cause in CAUSES.items() if key in _INJECTORS}


def inject_fault(
    board: SimulatedBoard, cause: str, seed: int = 0, layer: int | None = None
) -> InjectionResult:
    """Inject `cause` into `board`. Raise `InspectorError` if it would have no visible effect."""
    result = _INJECTORS[cause](board, InjectionOptions(seed, layer))
    if result is None:
        layer_prefix = "" if layer is None else f"layer {layer} of "
        raise InspectorError(
            f"{cause} cannot happen in {layer_prefix}{board.graph.name}, or would change nothing "
            f"for {board.source.name}; choose another {'layer, ' if layer_prefix else ''}model or "
            "image."
        )
    return result
