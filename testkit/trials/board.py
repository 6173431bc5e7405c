"""A board from camera frame to box lines, with the hooks at which a fault alters its data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from random import Random

import numpy as np

from testkit.trials import camera, postprocess
from testkit.trials.network import KERNELS, ROUNDING_OPERATORS, Layer, Network
from testkit.trials.postprocess import Decoder, Selection
from testkit.trials.splits import ModelSpec


class Level(IntEnum):
    """The evidence that a user has besides the model and the image. Each adds to the last."""

    BOXES = 0
    OUTPUT = 1
    INPUT = 2
    LAYERS = 3


class Hook(Enum):
    """The value that a fault's function receives and returns."""

    MODEL = auto()  # the flatbuffer's object tree, on both the board and the PC
    FRAME = auto()  # the camera's RGB pixels
    PLACEMENT = auto()
    PIXELS = auto()  # resized RGB pixels
    NORMALIZED = auto()  # real values from 0 to 1
    INPUT = auto()  # the input tensor
    KERNEL = auto()  # a copy of the faulty layer, patched in place
    ACTIVATION = auto()  # the faulty layer's output
    OUTPUT = auto()  # each quantized output
    QUANTIZATION = auto()  # the list of `Output` that the decoder uses
    READING = auto()  # each quantized output, as the decoder reads it
    DECODER = auto()
    CANDIDATES = auto()  # boxes before the threshold
    SELECTION = auto()
    KEPT = auto()  # boxes after NMS
    MAPPING = auto()  # the placement that maps boxes to the frame
    MAPPED = auto()  # boxes in frame pixels
    DUMP = auto()  # the captured tensors by key
    LOG = auto()  # the log's lines


class NotApplicableError(Exception):
    """The fault cannot occur on this model, layer or frame."""


def require_condition(condition) -> None:
    if not condition:
        raise NotApplicableError


@dataclass(frozen=True)
class Fault:
    name: str
    """For a catalogued fault, the cause that the diagnosis must name."""
    stage: str
    level: Level
    """The least evidence that can attribute the fault."""
    hook: Hook
    apply: Callable
    """Maps the hook's value and a `FaultContext` to the faulty value."""
    is_catalogued: bool = False
    needs_settings: bool = False
    """Whether the behaviour is a fault only if the profile states the intended settings."""
    needs_two_frames: bool = False
    heads: tuple[str, ...] = ()
    """The heads that the fault applies to. Empty means all."""
    accepts_layer: Callable[[Layer], bool] | None = None
    """Selects the layers that the fault can occur in, if it occurs in one."""


@dataclass(frozen=True)
class Board:
    model: ModelSpec
    network: Network
    fit: str = "stretch"
    resize_filter: str = "bilinear-half-pixel"
    padding: int = 114
    pixel_format: str = "rgb888"
    kernels: str = "reference"
    noise_fraction: float = 0
    """The fraction of each rounding layer's values that is 1 LSB off, as on an NPU."""
    seed: int = 0
    decoder: Decoder = field(default_factory=Decoder)
    selection: Selection = field(default_factory=Selection)
    box_space: str = "input"


@dataclass(frozen=True)
class FaultContext:
    board: Board
    frame: np.ndarray
    rng: Random
    previous: dict[str, np.ndarray]
    """The tensors of the previous frame."""
    layer: Layer | None = None
    operands: list[np.ndarray] = field(default_factory=list)

    @property
    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.rng.getrandbits(32))


@dataclass(frozen=True)
class Injection:
    fault: Fault | None = None
    seed: int = 0
    layer_index: int | None = None
    previous: dict[str, np.ndarray] = field(default_factory=dict)

    def apply_hook(self, hook: Hook, value, board: Board, frame, *layer_fields):
        if self.fault is None or self.fault.hook is not hook:
            return value
        context = FaultContext(board, frame, Random(self.seed), self.previous, *layer_fields)
        return self.fault.apply(value, context)


NO_FAULT = Injection()
POSTPROCESS_HOOKS = frozenset(
    Hook(value) for value in range(Hook.QUANTIZATION.value, Hook.MAPPED.value + 1)
)


def draw_arithmetic(board: Board, rng: Random) -> Board:
    """Return `board` with a random healthy resize filter, pixel format and runtime."""
    board = replace(
        board,
        resize_filter=rng.choice(camera.RESIZE_FILTERS),
        pixel_format=rng.choice(("rgb888",) * 4 + ("rgb565", "rgb565-replicated")),
        kernels=rng.choice(list(KERNELS)),
        noise_fraction=rng.uniform(0.05, 0.3) if rng.random() < 0.25 else 0,
        seed=rng.getrandbits(32),
    )
    # Noise on top of another library's rounding would put values 2 LSB from the reference.
    return replace(board, kernels="reference") if board.noise_fraction else board


def compute_input(board: Board, frame, injection: Injection = NO_FAULT) -> np.ndarray:
    def apply_hook(hook, value):
        return injection.apply_hook(hook, value, board, frame)

    size = board.network.input_size
    placement = camera.compute_placement(frame.shape[1::-1], size, board.fit)
    pixels = apply_hook(Hook.FRAME, frame)
    if board.pixel_format != "rgb888":
        pixels = camera.unpack_rgb565(camera.pack_rgb565(pixels), board.pixel_format != "rgb565")
    placement = apply_hook(Hook.PLACEMENT, placement)
    pixels = camera.resize_frame(pixels, placement, size, board.resize_filter, board.padding)
    pixels = apply_hook(Hook.PIXELS, pixels)
    if board.network.channel_count == 1:
        pixels = camera.convert_to_grey(pixels)
    values = board.network.quantize_input(apply_hook(Hook.NORMALIZED, pixels / 255))
    return np.ascontiguousarray(apply_hook(Hook.INPUT, values))


def compute_tensors(board: Board, input_values, injection: Injection = NO_FAULT):
    hook = injection.fault.hook if injection.fault else None

    def run_layer(layer, operands):
        is_faulty = layer.index == injection.layer_index
        if hook is Hook.KERNEL and (is_faulty or injection.layer_index is None):
            layer = layer.copy()
            injection.apply_hook(hook, layer, board, None, layer, operands)
        results = layer.run(operands, board.kernels)
        if board.noise_fraction and layer.name in ROUNDING_OPERATORS:
            results[0] = _add_noise(results[0], board.noise_fraction, (board.seed, layer.index))
        if is_faulty:
            values = injection.apply_hook(Hook.ACTIVATION, results[0], board, None, layer, operands)
            results[0] = np.ascontiguousarray(values, np.int8)
        if layer.outputs[0] in board.network.output_indices:
            results[0] = injection.apply_hook(Hook.OUTPUT, results[0], board, None, layer)
        return results

    return board.network.run(input_values, run_layer)


def _add_noise(values, fraction: float, seed):
    """Add ±1 LSB to `fraction` of `values`. Saturated values are clamped after rounding."""
    draws = np.random.default_rng(seed).integers(0, 256, values.shape, np.uint8)
    limit = round(128 * fraction)
    noise = (draws < limit).astype(np.int8) - (draws > 255 - limit)
    return values + noise * ((values > -128) & (values < 127))


def compute_boxes(board: Board, frame, tensors, injection: Injection = NO_FAULT) -> np.ndarray:
    def apply_hook(hook, value):
        return injection.apply_hook(hook, value, board, frame)

    size = board.network.input_size
    outputs = [
        (apply_hook(Hook.READING, tensors[output.key]).astype(np.float32) - output.zero_point)
        * np.float32(output.scale)
        for output in apply_hook(Hook.QUANTIZATION, board.network.outputs)
    ]
    decoder = apply_hook(Hook.DECODER, board.decoder)
    selection = apply_hook(Hook.SELECTION, board.selection)
    boxes = postprocess.decode_outputs(outputs, board.model, size, decoder, selection.conf)
    boxes = postprocess.select_boxes(apply_hook(Hook.CANDIDATES, boxes), size, selection)
    boxes = apply_hook(Hook.KEPT, boxes)
    if board.box_space == "input":
        return boxes
    placement = camera.compute_placement(frame.shape[1::-1], size, board.fit)
    boxes = postprocess.map_to_frame(boxes, apply_hook(Hook.MAPPING, placement))
    return apply_hook(Hook.MAPPED, boxes)
