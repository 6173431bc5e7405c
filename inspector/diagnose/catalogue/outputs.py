"""Causes in the output buffer, and the hypotheses that only the network's output can test."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from inspector.core.tensor import Array
from inspector.diagnose.catalogue.inputs import COLOR, GEOMETRY, create_fault
from inspector.diagnose.catalogue.layers import KERNEL_HYPOTHESES, list_weighted_layers
from inspector.diagnose.network_replay import NetworkHypothesis, NetworkReplay, RuntimeChange
from inspector.diagnose.result import Cause, Stage
from inspector.diagnose.search import COMMON_COST_BITS, Hypothesis

# fmt: off
UNWRITTEN = Cause("output-unwritten", Stage.OUTPUT, "Output never written",
    "Check the status that the inference returns, wait for it to end, and read the output "
    "tensor's own address.")
STALE = Cause("output-stale", Stage.OUTPUT, "Output of an earlier frame",
    "Wait for the inference to end, and invalidate the data cache over the output before reading "
    "it.")
# fmt: on


def iter_runtime_faults(replay: NetworkReplay) -> Iterator[NetworkHypothesis]:
    """Yield the previous frame's input, and kernel faults in all layers and in each one."""
    for frame in replay.context.previous_frames[:1]:
        if (old := replay.builder.build_frame_input(frame)) is not None:
            text = "the output is one frame behind, and belongs to the previous frame's input"
            yield create_fault(STALE, text, 3, values=partial(np.full_like, fill_value=old))
    layers, is_input_known = list_weighted_layers(replay.graph), replay.input_values is not None
    for fault in KERNEL_HYPOTHESES:
        if fault.cost_bits < COMMON_COST_BITS:
            text, change = f"every layer {fault.description}", RuntimeChange(fault=fault.change)
            yield Hypothesis(
                text, change, fault.cause, cost_bits=fault.cost_bits + 2 * (not is_input_known)
            )
            for index in layers if is_input_known else ():
                text = f"layer {index} ({replay.graph.operators[index].kind}) {fault.description}"
                change = RuntimeChange(fault=fault.change, layer=index)
                cost_bits = fault.cost_bits + 2 + math.log2(len(layers)) * (index != layers[0])
                yield Hypothesis(text, change, fault.cause, cost_bits=cost_bits)


@dataclass(frozen=True)
class InputParameter:
    """A continuous change of the resized image. `probe_values` find its direction."""

    cause: Cause
    description: str
    apply: Callable[[Array, float], Array]
    probe_values: tuple[float, ...]
    values: tuple[float, ...]

    def create_hypothesis(self, value: float) -> NetworkHypothesis:
        def apply_parameter(pixels: Array) -> Array:
            return np.asarray(np.rint(self.apply(pixels, value)).clip(0, 255), np.uint8)

        text = f"the board's input is {self.description.format(value)}"
        return create_fault(self.cause, text, 4, pixels=apply_parameter)


def _shift_image(axis: int, pixels: Array, fraction: float) -> Array:
    size = pixels.shape[axis]
    return np.asarray(pixels.take(np.arange(size) - round(fraction * size), axis, mode="clip"))


def _zoom_image(origin: float, pixels: Array, factor: float) -> Array:
    for axis, size in enumerate(pixels.shape[:2]):
        positions = (np.arange(size) + 0.5 - origin * size) / factor + origin * size
        pixels = pixels.take(positions.astype(np.intp), axis, mode="clip")
    return pixels


_SHIFTS = tuple(sign * size for size in (0.02, 0.045, 0.08, 0.1, 0.125, 0.2) for sign in (1, -1))
_SHIFT_PROBES = (-0.06, -0.03, 0.03, 0.06)
_ZOOMS = (0.75, 0.83, 0.91, 1.05, 1.1, 1.25, 1.33, 1.5)
# fmt: off
INPUT_PARAMETERS = (
    InputParameter(COLOR, "the image with a gain of about {:g}", lambda pixels, x: pixels * x,
        (0.25, 0.6, 1.5), (0.12, 0.4, 0.8, 1.25, 2.0, 4.0)),
    InputParameter(COLOR, "the image with an offset of about {:+g}", lambda pixels, x: pixels + x,
        (-48.0, 48.0), (-96.0, -64.0, -24.0, 24.0, 64.0, 96.0)),
    InputParameter(COLOR, "the image with a gamma of about {:g}",
        lambda pixels, x: 255 * (pixels / 255) ** x, (0.45, 2.2), (0.33, 0.67, 1.5, 3.0)),
    InputParameter(GEOMETRY, "shifted along x by about {:+.0%} of its width",
        partial(_shift_image, 1), _SHIFT_PROBES, _SHIFTS),
    InputParameter(GEOMETRY, "shifted along y by about {:+.0%} of its height",
        partial(_shift_image, 0), _SHIFT_PROBES, _SHIFTS),
    InputParameter(GEOMETRY, "zoomed about {:g}× around its centre", partial(_zoom_image, 0.5),
        (1.17,), _ZOOMS),
    InputParameter(GEOMETRY, "zoomed about {:g}× from its top left", partial(_zoom_image, 0),
        (1.17,), _ZOOMS),
)
# fmt: on
