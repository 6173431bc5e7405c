"""Causes between the source and the input tensor, and the hypotheses that replay them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np

from inspector.core.pipeline import Edits
from inspector.core.settings import Resize
from inspector.core.tensor import Array, TensorSpec
from inspector.diagnose.input_builder import ArrayFunction, InputBuilder, InputChange
from inspector.diagnose.result import Cause, Finding, Remark, Stage
from inspector.diagnose.search import Hypothesis
from inspector.preprocess.image import is_planar

InputHypothesis = Hypothesis[InputChange]

# fmt: off
BGR = Cause("input-bgr", Stage.INPUT, "Red and blue swapped",
    "Swap the channels where the frame is copied into the input tensor.")
SIGN = Cause("input-sign", Stage.INPUT, "Input off by 128",
    "For an int8 input write pixel − 128 (pixel ^ 0x80); for uint8, the pixel itself.")
RGB565_SWAP = Cause("input-rgb565-swap", Stage.INPUT, "RGB565 bytes swapped",
    "Swap the two bytes of each pixel (__REV16) before unpacking it, or change the sensor's byte "
    "order.")
PLANAR = Cause("input-planar", Stage.INPUT, "Planar against interleaved",
    "Fill the input in the order of its shape: RGBRGB… for NHWC, whole planes for NCHW.")
FLIP = Cause("input-flip", Stage.INPUT, "Input flipped or rotated",
    "Set the sensor's mirror and flip bits, or turn the frame while copying it.")
FIT = Cause("input-fit", Stage.INPUT, "Crop, letterbox and stretch confused",
    "Fit the frame to the input as in training, and undo the same fit on the boxes.")
RANGE = Cause("input-range", Stage.INPUT, "Input in the wrong range",
    "Normalize once, as in training, then quantize: code = round(real / scale) + zero_point.")
PITCH = Cause("input-pitch", Stage.INPUT, "Padded rows read as dense",
    "Copy row by row, stepping by the frame buffer's pitch rather than its width.")
GEOMETRY = Cause("input-geometry", Stage.INPUT, "Wrong region of the frame",
    "Check the resize's source address, width, height and step; an integer division truncates the "
    "step.")
COLOR = Cause("input-color", Stage.INPUT, "Wrong colour conversion",
    "Check the camera's pixel format, and the shifts, masks and gains that unpack each channel.")
PARTIAL = Cause("input-partial", Stage.INPUT, "Input partly written",
    "Copy width × height × channels values, and wait for the camera or DMA before the inference.")
NOT_CLEANED = Cause("input-not-cleaned", Stage.INPUT, "Input still in the data cache",
    "Call SCB_CleanDCache_by_Addr() on the input tensor before starting the NPU.")
UNEXPLAINED = Cause("input-unexplained", Stage.INPUT, "A fault before the network",
    "Look at the camera's format and the code that fills the input tensor.")
# fmt: on

REPLAYABLE_CAUSES = (BGR, SIGN, RGB565_SWAP, PLANAR, FLIP, FIT, RANGE, PITCH)
FORMAT_CAUSES = (SIGN, PLANAR)
FIT_PARTICIPLES = {"stretch": "stretched", "letterbox": "letterboxed", "crop": "centre-cropped"}
ORIENTATIONS: dict[str, ArrayFunction] = {
    "mirrored left to right": np.fliplr,
    "flipped top to bottom": np.flipud,
    "rotated by 180°": partial(np.rot90, k=2),
    "rotated by 90° anticlockwise": np.rot90,
    "rotated by 90° clockwise": partial(np.rot90, k=3),
    "transposed": partial(np.swapaxes, axis1=0, axis2=1),
}

PIXEL_FORMATS: dict[str, ArrayFunction] = {
    "RGB888": np.asarray,
    "little-endian RGB565": lambda pixels: pack_rgb565(pixels).view(np.uint8),
    "big-endian RGB565": lambda pixels: pack_rgb565(pixels).byteswap().view(np.uint8),
    "RGBA8888": lambda pixels: np.insert(pixels, 3, 255, axis=2),
    "YUV422": lambda pixels: np.insert(convert_to_grey(pixels)[..., :1], 1, 128, axis=2),
    "grey": lambda pixels: convert_to_grey(pixels)[..., 0],
}

_NO_NORMALIZATION = {"input.mean": (0.0, 0.0, 0.0), "input.std": (1.0, 1.0, 1.0)}
_IMAGENET = {"input.mean": (0.485, 0.456, 0.406), "input.std": (0.229, 0.224, 0.225)}
_MAX_FRAME_PIXELS = 1920 * 1080  # a larger image was never in a board's frame buffer


def list_input_hypotheses(
    builder: InputBuilder, padding: int | None = None
) -> list[InputHypothesis]:
    """Return the benign variants and the faults that apply to `builder`'s source and model.

    Another fit, or the full range of codes, is benign unless the profile states that setting.
    `padding` is a letterbox value to try besides the usual ones.
    """
    sign_faults = [_create_sign_fault(3, values=flip_top_bit)] * (builder.spec.dtype.itemsize == 1)
    if builder.shape is None:
        return sign_faults
    generators: tuple[Callable[[InputBuilder], Iterator[InputHypothesis]], ...] = (
        _iter_benign_variants,
        partial(_iter_fits, observed_padding=padding),
        _iter_color_faults,
        _iter_range_faults,
        _iter_layout_faults,
        _iter_region_faults,
    )
    return [*sign_faults, *(entry for generate in generators for entry in generate(builder))]


def describe_assumption(builder: InputBuilder, hypothesis: InputHypothesis) -> str:
    """Return the clause that a fault needs if it contradicts only a default setting, or ""."""
    settings, key = builder.pipeline.input, hypothesis.change.setting
    training = {
        "input.channels": settings.channels.upper(),
        "input.range": "{:g}…{:g}".format(*settings.range),
    }.get(key)
    if training is None or builder.is_stated(key):
        return ""
    return f" (a fault if the model was trained on {training})"


def report_hypotheses(
    builder: InputBuilder,
    hypotheses: Sequence[InputHypothesis],
    values: Array,
    evidence: str,
    proven: bool,
) -> Iterator[Finding | Remark]:
    """Yield a finding for each fault and a remark for each variant. `values` is the input."""
    for entry in hypotheses:
        key = entry.change.setting
        if entry.cause:
            message = f"{entry.description}{describe_assumption(builder, entry)}: {evidence}"
            yield entry.cause.create_finding(message, proven, builder.create_view_target(values))
        elif key in entry.edits:
            message = (
                f"The board {entry.description}; that is a fault only if the model was trained "
                f"otherwise, so state {key} in the profile"
            )
            yield Remark(message, entry.edits)
        else:
            yield Remark(f"The board {entry.description}, which is not a fault", entry.edits)


def create_fault(
    cause: Cause, description: str, cost_bits: float, **change: Any
) -> InputHypothesis:
    return Hypothesis(description, InputChange(**change), cause, cost_bits=cost_bits)


def create_variant(
    group: str, description: str, cost_bits: float, **change: Any
) -> InputHypothesis:
    edits = change.get("edits", {})
    return Hypothesis(description, InputChange(**change), None, group, cost_bits, edits)


def flip_top_bit(values: Array) -> Array:
    return np.asarray(values.view(np.uint8) ^ 0x80).view(values.dtype)


def pack_rgb565(pixels: Array) -> Array:
    red, green, blue = pixels.astype(np.uint16).transpose(2, 0, 1)
    return np.ascontiguousarray((red >> 3) << 11 | (green >> 2) << 5 | blue >> 3, "<u2")


def convert_through_rgb565(pixels: Array, swap_bytes: bool, expansion: str) -> Array:
    """Pack and unpack `pixels`. `expansion` to 8 bits is "shift", "repeat" or "scale"."""
    words = pack_rgb565(pixels).byteswap() if swap_bytes else pack_rgb565(pixels)
    fields = np.stack((words >> 11, words >> 5 & 63, words & 31), axis=2)
    bits = np.array((5, 6, 5), np.uint16)
    if expansion == "scale":
        return np.asarray(fields * 255 // (2**bits - 1), np.uint8)
    low_bits = fields >> (2 * bits - 8) if expansion == "repeat" else 0
    return np.asarray(fields << (8 - bits) | low_bits, np.uint8)


def convert_to_grey(pixels: Array, weights: Sequence[int] = (19595, 38470, 7471)) -> Array:
    """`weights` for R, G and B sum to 65,536. The default is BT.601."""
    grey = (pixels @ np.array(weights) + 0x8000) >> 16
    return np.asarray(grey, np.uint8)[..., None].repeat(3, axis=2)


def _convert_to_planes(pixels: Array) -> Array:
    return pixels.transpose(2, 0, 1).reshape(pixels.shape)


def _convert_to_interleaved(pixels: Array) -> Array:
    return pixels.reshape(3, *pixels.shape[:2]).transpose(1, 2, 0)


def _read_as_dense(pixels: Array, padding_bytes: int) -> Array:
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, padding_bytes)))
    return rows.ravel()[: pixels.size].reshape(pixels.shape)


def _read_as_padded(pixels: Array, padding_bytes: int) -> Array:
    rows = np.resize(pixels, (len(pixels), pixels[0].size + padding_bytes))
    return rows[:, : pixels[0].size].reshape(pixels.shape)


def _read_as_rgb888(pixels: Array, pixel_format: str) -> Array:
    content = PIXEL_FORMATS[pixel_format](pixels).ravel()[: pixels.size]
    return np.pad(content, (0, pixels.size - content.size)).reshape(pixels.shape)


def _clear_tail(values: Array, written_count: int) -> Array:
    return np.where(np.arange(values.size).reshape(values.shape) < written_count, values, 0)


def _get_full_range_edits(spec: TensorSpec) -> Edits:
    """Return the settings under which pixels 0 to 255 become the lowest to the highest code."""
    assert spec.quantization
    codes = np.iinfo(spec.dtype)
    low, high = spec.quantization.dequantize(np.array([codes.min, codes.max])).tolist()
    return {"input.range": (low, high), **_NO_NORMALIZATION}


def _get_frame_width(builder: InputBuilder) -> int:
    """Return the width of an image that the board may have held before resizing it, or 0."""
    width, height = builder.image.size if builder.image and builder.is_resized else (0, 0)
    return width if width * height <= _MAX_FRAME_PIXELS else 0


def _create_sign_fault(cost_bits: float, **change: Any) -> InputHypothesis:
    description = "the board's input is off by 128, as when uint8 is cast to int8"
    return create_fault(SIGN, description, cost_bits, undo=flip_top_bit, **change)


def _iter_benign_variants(builder: InputBuilder) -> Iterator[InputHypothesis]:
    for name in get_args(Resize) if builder.is_resized else ():
        if name != builder.pipeline.input.resize:
            cost_bits = 2 if name.endswith(("nearest", "bilinear")) else 6.5
            edits = {"input.resize": name}
            yield create_variant("resize", f"uses {name} resizing", cost_bits, edits=edits)
    for expansion in ("shift", "repeat", "scale"):
        convert = partial(convert_through_rgb565, swap_bytes=False, expansion=expansion)
        yield create_variant("pixels", "takes its pixels through RGB565", 6.5, pixels=convert)
    if not builder.is_color:
        yield create_variant("pixels", "rounds its grey values", 2, pixels=convert_to_grey)
        for name, weights in (("BT.709", (13933, 46871, 4732)), ("equal", (21845, 21846, 21845))):
            convert = partial(convert_to_grey, weights=weights)
            yield create_variant(
                "pixels", f"converts to grey with {name} weights", 6.5, pixels=convert
            )


def _iter_fits(builder: InputBuilder, observed_padding: int | None) -> Iterator[InputHypothesis]:
    settings = builder.pipeline.input
    options: list[tuple[str, float, dict[str, Any], bool]] = [
        (FIT_PARTICIPLES[fit], 3, {"input.fit": fit}, False) for fit in ("stretch", "crop")
    ]
    for padding in dict.fromkeys((settings.padding, 0, observed_padding or 0, 128, 127, 255)):
        is_likely = padding in (0, observed_padding)
        cost_bits = 3.0 if padding == settings.padding else 4 if is_likely else 7
        text = "letterboxed" + f" with padding {padding}" * (padding != settings.padding)
        edits = {"input.fit": "letterbox", "input.padding": padding}
        options += (
            (text, cost_bits, edits, False),
            (f"{text} at the top left", cost_bits + 1, edits, True),
        )
    for text, cost_bits, edits, is_top_left in options if builder.is_resized else ():
        edits = {key: value for key, value in edits.items() if value != builder.pipeline.get(key)}
        change = {"edits": edits, "is_top_left": is_top_left, "setting": "input.fit"}
        if "input.fit" in edits and builder.is_stated("input.fit"):
            description = f"the board's input is {text}, not {FIT_PARTICIPLES[settings.fit]}"
            yield create_fault(FIT, description, cost_bits, **change)
        elif edits or is_top_left:
            yield create_variant("fit", f"has its input {text}", cost_bits, **change)


def _iter_color_faults(builder: InputBuilder) -> Iterator[InputHypothesis]:
    text = "red and blue are swapped in the board's input"
    yield create_fault(BGR, text, 3, pixels=partial(np.flip, axis=2), setting="input.channels")
    yield _create_sign_fault(4, pixels=flip_top_bit)
    if builder.spec.dtype == np.int8 and builder.spec.quantization:
        yield _create_sign_fault(4, edits=_get_full_range_edits(builder.spec), values=flip_top_bit)
    text = "the two bytes of each RGB565 pixel are swapped in the"
    for expansion, cost_bits in (("shift", 4.0), ("repeat", 7), ("scale", 7)):
        swap = partial(convert_through_rgb565, swap_bytes=True, expansion=expansion)
        undo = swap if builder.is_color else None
        yield create_fault(RGB565_SWAP, f"{text} board's input", cost_bits, pixels=swap, undo=undo)
        if _get_frame_width(builder):
            yield create_fault(RGB565_SWAP, f"{text} camera's frame", cost_bits + 2.5, frame=swap)
    yield create_fault(COLOR, "the board's input is inverted", 8, pixels=np.invert)
    if builder.is_color:
        yield create_fault(COLOR, "the board's input is grey", 7, pixels=convert_to_grey)
    for name in [*PIXEL_FORMATS][1:4] if builder.is_color else ():
        text, read = f"{name} data is read as RGB888", partial(_read_as_rgb888, pixel_format=name)
        yield create_fault(COLOR, f"{text} in the board's input", 9, pixels=read)
        if _get_frame_width(builder):
            yield create_fault(COLOR, f"{text} in the camera's frame", 10, frame=read)


def _iter_range_faults(builder: InputBuilder) -> Iterator[InputHypothesis]:
    spec, (low, high) = builder.spec, builder.pipeline.input.range
    create = partial(create_fault, RANGE, setting="input.range")
    for rank, ends in enumerate(
        ((-1.0, 1.0), (0.0, 255.0), (0.0, 1.0), (-128.0, 127.0), (-0.5, 0.5))
    ):
        edits: Edits = {"input.range": ends, **_NO_NORMALIZATION}
        if any(builder.pipeline.get(key) != value for key, value in edits.items()):
            text = f"the board scales its pixels to {ends[0]:g}…{ends[1]:g}, not {low:g}…{high:g}"
            yield create(text, 5 if rank < 3 else 7, edits=edits)
    twice = (low + (high - low) * low / 255, low + (high - low) * high / 255)
    yield create("the board normalizes its input twice", 6, edits={"input.range": twice})
    yield create("the board halves every pixel", 6, pixels=lambda pixels: pixels >> 1)
    text = "the board applies ImageNet's mean and deviation to its input"
    yield create(text, 7, edits={"input.range": (0.0, 1.0), **_IMAGENET})
    if (quantization := spec.quantization) and spec.dtype.itemsize == 1:
        yield create(
            "the board casts normalized values to integers without quantizing them",
            7,
            values=lambda codes: quantization.dequantize(codes).astype(int).astype(codes.dtype),
        )
        edits = _get_full_range_edits(spec)
        error = np.abs(np.array(edits["input.range"]) - (low, high)).max() / quantization.scale
        text = "spreads its pixels over all 256 input codes"
        if error > 1.5 and builder.is_stated("input.range"):
            yield create(f"the board {text}", 5, edits=edits)
        elif error > 1.5:
            yield create_variant("range", text, 3, edits=edits, setting="input.range")
        elif error > 1e-3:
            yield create_variant(
                "range", "copies pixels to codes without rescaling", 2, edits=edits
            )


def _iter_layout_faults(builder: InputBuilder) -> Iterator[InputHypothesis]:
    (width, height), channel_count = builder.size, 3 if builder.is_color else 1
    for rank, (text, orient) in enumerate(ORIENTATIONS.items()):
        if rank < 3 or width == height:
            cost_bits = (4, 4, 5, 6, 6, 8)[rank]
            yield create_fault(FLIP, f"the board's input is {text}", cost_bits, pixels=orient)
    if builder.is_color and is_planar(builder.spec):
        text = "the board's input is interleaved (HWC), but the model takes planes (CHW)"
        yield create_fault(
            PLANAR,
            text,
            4,
            values=lambda v: v.reshape(3, height, width).transpose(1, 2, 0).reshape(v.shape),
            undo=_convert_to_planes,
        )
    elif builder.is_color:
        text = "the board's input is in planes (CHW), but the model takes interleaved pixels (HWC)"
        yield create_fault(
            PLANAR,
            text,
            4,
            values=lambda v: _convert_to_planes(v.reshape(height, width, 3)).reshape(v.shape),
            undo=_convert_to_interleaved,
        )
        text = "the board reads an interleaved frame as planes"
        yield create_fault(PLANAR, text, 7, pixels=_convert_to_interleaved, undo=_convert_to_planes)
    alignments = (16, 32, 64, 128)
    aligned = [3 * (-width % alignment) for alignment in alignments]
    usual = list(filter(None, (*aligned[:2], 24, 48, 96, *aligned[2:])))
    unusual = (1, 2, 4, 8, 16, 32, 64, -3 * width % 128, -3 * width % 256) * builder.is_color
    sizes = dict.fromkeys((*usual, *range(3, 195, 3), *unusual))
    for size in (size for size in sizes if 0 < size < 3 * width):
        yield create_fault(
            PITCH,
            f"rows with {size * channel_count // 3} bytes of padding are read as dense, which "
            "shears the board's input",
            6 if size == usual[0] else 8 if size in usual else 12,
            pixels=partial(_read_as_dense, padding_bytes=size),
            undo=partial(_read_as_padded, padding_bytes=size),
        )
    frame_width = _get_frame_width(builder)
    paddings = (*(-frame_width % alignment for alignment in (4, 8, *alignments)), 8, 16, 32)
    for size in dict.fromkeys(filter(None, paddings)) if frame_width else ():
        text = f"the camera's rows have {size} pixels of padding but are read as dense, which "
        shear = partial(_read_as_dense, padding_bytes=3 * size)
        yield create_fault(PITCH, f"{text}shears the board's input", 9, frame=shear)


def create_region_fault(region: tuple[int, int, int, int], cost_bits: float) -> InputHypothesis:
    x, y, width, height = region
    extent = f"x {x}–{x + width - 1}, y {y}–{y + height - 1}"
    text = f"the board's input is the region {extent} of the image"
    return create_fault(GEOMETRY, text, cost_bits, region=region)


def _iter_region_faults(builder: InputBuilder) -> Iterator[InputHypothesis]:
    for divisor in (2, 3):
        count = builder.spec.size // divisor
        text = f"only the first {count:,} of the input's {builder.spec.size:,} values are written"
        yield create_fault(PARTIAL, text, 8, values=partial(_clear_tail, written_count=count))
    if builder.image is None:
        return
    (width, height), (image_width, image_height) = builder.size, builder.image.size
    steps = image_width // width, image_height // height
    scale = min(image_width / width, image_height / height)
    regions = (
        (0, 0, round(width * scale), round(height * scale)),
        (0, 0, width * steps[0], height * steps[1]),
        (0, 0, width, height),
        ((image_width - width) // 2, (image_height - height) // 2, width, height),
    )
    for region in dict.fromkeys(regions) if min(steps) else ():
        if region[2] * region[3] < 0.95 * image_width * image_height:
            yield create_region_fault(region, 7.5)
