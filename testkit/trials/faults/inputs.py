"""Faults between the camera and the input tensor."""

from dataclasses import replace
from functools import partial

import numpy as np

from testkit.trials import camera
from testkit.trials.board import Hook, Level, require_condition
from testkit.trials.faults.registry import FaultList

FAULTS = FaultList()
_catalogued = partial(FAULTS.register, stage="input", level=Level.OUTPUT, is_catalogued=True)
_unlisted = partial(FAULTS.register, stage="input", level=Level.OUTPUT)
_local = partial(FAULTS.register, stage="input", level=Level.INPUT)


def _saturate_pixels(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


@_catalogued("input-bgr", hook=Hook.PIXELS)
def swap_red_and_blue(pixels, context):
    require_condition(context.board.network.channel_count == 3)
    return pixels[..., ::-1]


@_catalogued("input-sign", hook=Hook.INPUT)
def cast_without_offset(values, context):
    require_condition(values.dtype == np.int8 and values.max() > 0)
    return values ^ np.int8(-128)


@_catalogued("input-rgb565-swap", hook=Hook.FRAME)
def swap_rgb565_bytes(frame, context):
    return camera.unpack_rgb565(camera.pack_rgb565(frame).byteswap())


@_catalogued("input-planar", hook=Hook.INPUT)
def write_planes(values, context):
    return values.transpose(0, 3, 1, 2).reshape(values.shape)


@_catalogued("input-pitch", hook=Hook.PIXELS)
def read_padded_rows(pixels, context):
    padded = np.pad(pixels, ((0, 0), (0, context.rng.choice((4, 8, 16, 32))), (0, 0)))
    return padded.ravel()[: pixels.size].reshape(pixels.shape)


@_catalogued("input-flip", hook=Hook.PIXELS)
def flip_pixels(pixels, context):
    rotations = [np.rot90(pixels, count) for count in (1, 2, 3)]
    return context.rng.choice([pixels[::-1], pixels[:, ::-1], *rotations])


@_catalogued("input-range", hook=Hook.NORMALIZED)
def normalize_wrongly(values, context):
    return context.rng.choice((values / 255, values * 255, values * 2 - 1))


@_catalogued("input-fit", hook=Hook.PLACEMENT, needs_settings=True)
def use_other_fit(placement, context):
    fit = context.rng.choice([fit for fit in camera.FITS if fit != context.board.fit])
    frame_size = context.frame.shape[1::-1]
    return camera.compute_placement(frame_size, context.board.network.input_size, fit)


@_local("input-not-cleaned", hook=Hook.INPUT, is_catalogued=True, needs_two_frames=True)
def skip_cache_clean(values, context):
    lines = values.reshape(-1, 32 // values.itemsize).copy()
    is_dirty = context.generator.random(len(lines)) < context.rng.uniform(0.3, 0.9)
    is_dirty[: -context.rng.choice((512, 1024))] = False  # The cache holds the last 16 or 32 KiB.
    lines[is_dirty] = context.previous["input"].reshape(lines.shape)[is_dirty]
    return lines.reshape(values.shape)


@_unlisted("crop-at-origin", hook=Hook.PLACEMENT, needs_settings=True)
def crop_at_origin(placement, context):
    return replace(placement, source=(0, 0, *placement.source[2:]))


@_unlisted("crop-without-resize", hook=Hook.PLACEMENT)
def crop_without_resize(placement, context):
    (x, y, w, h), (_, _, width, height) = placement.source, placement.target
    return replace(placement, source=(x + (w - width) // 2, y + (h - height) // 2, width, height))


@_unlisted("integer-resize-step", hook=Hook.PLACEMENT)
def truncate_resize_step(placement, context):
    (x, y, w, h), (_, _, width, height) = placement.source, placement.target
    return replace(placement, source=(x, y, w // width * width, h // height * height))


@_unlisted("frame-offset", hook=Hook.FRAME)
def start_frame_late(frame, context):
    return np.roll(frame, context.rng.randint(12, 60), context.rng.choice((0, 1)))


@_unlisted("pixel-gain", hook=Hook.PIXELS)
def apply_gain(pixels, context):
    return _saturate_pixels(pixels * context.rng.choice((0.25, 0.5, 0.7, 1.5, 2.0)))


@_unlisted("pixel-offset", hook=Hook.PIXELS)
def add_offset(pixels, context):
    return _saturate_pixels(pixels + context.rng.choice((-64.0, -40.0, 40.0, 64.0)))


@_unlisted("gamma", hook=Hook.PIXELS)
def apply_gamma(pixels, context):
    return _saturate_pixels(255 * (pixels / 255) ** context.rng.choice((2.2, 1 / 2.2)))


@_unlisted("inverted-pixels", hook=Hook.PIXELS)
def invert_pixels(pixels, context):
    return 255 - pixels


@_unlisted("rgb565-shifts", hook=Hook.FRAME)
def expand_rgb565_wrongly(frame, context):
    shifts = context.rng.choice(((3, 2, 3), (0, 2, 0), (1, 0, 1)))
    return camera.unpack_rgb565(camera.pack_rgb565(frame)) >> np.array(shifts, np.uint8)


@_unlisted("dead-color-channel", hook=Hook.PIXELS)
def clear_color_channel(pixels, context):
    return pixels * (np.arange(3) != context.rng.randrange(3))


@_unlisted("grey-as-rgb", hook=Hook.PIXELS)
def convert_to_grey_rgb(pixels, context):
    require_condition(context.board.network.channel_count == 3)
    return camera.convert_to_grey(pixels).repeat(3, -1)


@_local("rgb555-as-rgb565", hook=Hook.FRAME)
def read_rgb555(frame, context):
    words = camera.pack_rgb565(frame)
    return camera.unpack_rgb565(words >> 6 << 5 | words & 31)


@_local("byte-offset", hook=Hook.INPUT)
def skip_header_bytes(values, context):
    require_condition(values.shape[-1] == 3)
    return np.roll(values, context.rng.choice((1, 2, 4, 8, 16, 54)))


@_local("half-written-frame", hook=Hook.INPUT)
def write_first_rows(values, context):
    values = values.copy()
    values[0, int(values.shape[1] * context.rng.uniform(0.3, 0.8)) :] = 0
    return values


@_local("torn-frame", hook=Hook.INPUT)
def merge_two_frames(values, context):
    row = int(values.shape[1] * context.rng.uniform(0.3, 0.7))
    return np.concatenate([values[:, :row], context.previous["input"][:, row:]], 1)


@_local("input-isr-overwrite", hook=Hook.PIXELS)
def write_over_pixels(pixels, context):
    values, count = pixels.flatten(), context.rng.choice((1024, 2048, 4096))
    start = context.rng.randrange(values.size - count)
    values[start : start + count] = context.generator.integers(0, 256, count)
    return values.reshape(pixels.shape)


@_local("stuck-data-line", hook=Hook.FRAME)
def clear_data_bit(frame, context):
    return frame & np.uint8(255 - context.rng.choice((32, 64, 128)))
