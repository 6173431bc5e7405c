"""Running a frame through the simulator, with a cache of recent runs."""

import threading
from collections.abc import Mapping

from cachetools import FIFOCache

from inspector.case.front_ends import select_front_end
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.pipeline import Pipeline
from inspector.core.progress import Progress
from inspector.core.tensor import Array
from inspector.model import Graph

_run_cache: FIFOCache[tuple[object, ...], Mapping[str, Array]] = FIFOCache(maxsize=2)
_lock = threading.Lock()


def compute_frame_input(model: Graph, frame: Frame, pipeline: Pipeline) -> Array | None:
    """Preprocess the frame's source. Without one, or for a JPEG preview, use the captured input."""
    captured = frame.tensors.get("input")
    captured_values = captured.values if captured and captured.is_complete else None
    if frame.source is None or (captured_values is not None and frame.image and frame.image.lossy):
        return captured_values
    front_end = select_front_end(frame.source, pipeline)
    return front_end.compute_input(frame.source, model.signature.inputs[0], pipeline)


def simulate_frame(
    model: Graph, frame: Frame, pipeline: Pipeline, progress: Progress
) -> Mapping[str, Array]:
    from inspector.sim import simulate, why_not_simulated

    if reason := why_not_simulated(model):
        raise InspectorError(reason)
    input_values = compute_frame_input(model, frame, pipeline)
    if input_values is None:
        raise InspectorError("Add an image to run the model on, or the board's output tensor.")
    key = (model, pipeline.network.rounding, input_values.tobytes())
    with _lock:
        layers = _run_cache.get(key)
    if layers is None:
        layers = simulate(model, input_values, pipeline.network.rounding, progress)
        with _lock:
            _run_cache[key] = layers
    return layers
