"""Faults in decoding, NMS and the mapping of boxes to the frame."""

from dataclasses import replace
from functools import partial

import numpy as np

from testkit.trials import camera
from testkit.trials.board import Hook, Level
from testkit.trials.faults.registry import FaultList

_ANCHOR_HEADS = ("yolov2", "yolov3")
_GRID_HEADS = (*_ANCHOR_HEADS, "blazeface", "fomo")
_NMS_HEADS = (*_ANCHOR_HEADS, "blazeface", "yolov5", "yolov8")

FAULTS = FaultList()
_decode = partial(FAULTS.register, stage="decode", level=Level.BOXES, hook=Hook.CANDIDATES)
_catalogued = partial(_decode, is_catalogued=True, heads=_NMS_HEADS)
_nms = partial(
    FAULTS.register, stage="nms", level=Level.OUTPUT, hook=Hook.SELECTION, heads=_NMS_HEADS
)
_mapping = partial(FAULTS.register, stage="mapping", level=Level.BOXES, needs_settings=True)


@_catalogued("decode-transposed", level=Level.OUTPUT, hook=Hook.READING, heads=("yolov8",))
def read_transposed(values, context):
    return values.reshape(1, values.shape[2], values.shape[1]).swapaxes(1, 2)


@_catalogued("decode-unsigned", level=Level.OUTPUT, hook=Hook.READING)
def read_unsigned(values, context):
    return values.view(np.uint8)


@_catalogued("decode-zero-point", level=Level.OUTPUT, hook=Hook.QUANTIZATION)
def mistype_zero_point(outputs, context):
    error = context.rng.choice((None, -20, -9, 7, 15))
    return [replace(x, zero_point=x.zero_point + error if error else 0) for x in outputs]


@_catalogued("decode-scale", level=Level.OUTPUT, hook=Hook.QUANTIZATION)
def mistype_scale(outputs, context):
    factor = context.rng.choice((0.7, 0.8, 1.2, 1.45, 2))
    return [replace(output, scale=output.scale * factor) for output in outputs]


@_catalogued("decode-corner")
def take_centre_for_corner(boxes, context):
    boxes[:, :2] += boxes[:, 2:4] / 2
    return boxes


@_catalogued("decode-xy-swap")
def swap_axes(boxes, context):
    return boxes[:, [1, 0, 3, 2, 4, 5]]


@_catalogued("decode-anchors", hook=Hook.DECODER, heads=_ANCHOR_HEADS)
def use_other_anchor_unit(decoder, context):
    """Take anchors in cells for fractions of a 12-cell grid, or those in pixels for cells."""
    return replace(decoder, anchor_factor=12 if context.board.model.head == "yolov2" else 16)


@_catalogued("decode-sigmoid", level=Level.OUTPUT, hook=Hook.DECODER)
def miscount_sigmoids(decoder, context):
    has_logits = context.board.model.head in _GRID_HEADS
    return replace(decoder, extra_sigmoids=context.rng.choice((-1, 1)) if has_logits else 1)


@_decode("class-off-by-one", hook=Hook.KEPT, heads=_NMS_HEADS)
def increment_class(boxes, context):
    boxes[:, 5] += 1
    return boxes


@_decode("class-always-zero", hook=Hook.KEPT, heads=("yolov8",))
def clear_class(boxes, context):
    boxes[:, 5] = 0
    return boxes


@_decode("size-factor")
def scale_sizes(boxes, context):
    boxes[:, 2:4] *= context.rng.choice((0.5, 2))
    return boxes


@_decode("width-height-swap")
def swap_sizes(boxes, context):
    return boxes[:, [0, 1, 3, 2, 4, 5]]


@_decode("old-input-size", heads=_NMS_HEADS)
def use_old_input_size(boxes, context):
    boxes[:, :4] *= context.rng.choice((2 / 3, 0.75, 7 / 6, 4 / 3))
    return boxes


@_decode("corner-as-size", hook=Hook.KEPT)
def print_corner_as_size(boxes, context):
    origins = boxes[:, :2] - boxes[:, 2:4] / 2
    boxes[:, 2:4] += origins
    boxes[:, :2] = origins + boxes[:, 2:4] / 2
    return boxes


@_decode("cell-offset", hook=Hook.DECODER, heads=_GRID_HEADS)
def shift_cells(decoder, context):
    return replace(decoder, cell_offset=context.rng.choice((-1, -0.5, 0.5, 1)))


@_decode("stride-error", hook=Hook.DECODER, heads=_GRID_HEADS)
def scale_stride(decoder, context):
    return replace(decoder, stride_factor=context.rng.choice((0.5, 0.75, 2)))


@_decode("row-column-swap", hook=Hook.DECODER, heads=_GRID_HEADS)
def swap_row_and_column(decoder, context):
    return replace(decoder, swaps_row_and_column=True)


@_decode("anchor-order", hook=Hook.DECODER, heads=_ANCHOR_HEADS)
def rotate_anchors(decoder, context):
    return replace(decoder, anchor_rotation=context.rng.choice((1, 2)))


@_decode("exp2-for-exp", level=Level.OUTPUT, hook=Hook.DECODER, heads=_ANCHOR_HEADS)
def use_base_two(decoder, context):
    return replace(decoder, exponent_base=2)


@_decode("score-index-off-by-one", level=Level.OUTPUT, heads=_NMS_HEADS)
def read_adjacent_score(boxes, context):
    boxes[:, 4] = np.roll(boxes[:, 4], context.rng.choice((-1, 1)))
    return boxes


@_decode("score-squared", level=Level.OUTPUT, heads=_NMS_HEADS)
def apply_score_twice(boxes, context):
    boxes[:, 4] **= 2
    return boxes


@_nms("nms-missing", level=Level.BOXES, is_catalogued=True)
def skip_nms(selection, context):
    return replace(selection, iou=2)


@_nms("nms-agnostic", is_catalogued=True, needs_settings=True, heads=("yolov8",))
def suppress_across_classes(selection, context):
    return replace(selection, is_agnostic=True)


@_nms("candidate-cap", is_catalogued=True, needs_settings=True)
def limit_candidates(selection, context):
    return replace(selection, max_candidates=context.rng.choice((8, 10, 16, 32)))


@_nms("nms-ascending-sort")
def sort_ascending(selection, context):
    return replace(selection, keeps_lowest_score=True)


@_nms("nms-unsorted")
def skip_sort(selection, context):
    return replace(selection, sorts=False)


@_nms("nms-any-overlap", needs_settings=True)
def suppress_any_overlap(selection, context):
    return replace(selection, iou=0)


@_nms("best-box-dropped", hook=Hook.KEPT)
def drop_best_box(boxes, context):
    return boxes[1:] if len(boxes) > 1 else boxes


@_mapping("mapping", hook=Hook.MAPPING, is_catalogued=True)
def undo_fit_wrongly(placement, context):
    if context.rng.random() < 0.5:
        return camera.Placement((0, 0, *placement.source[2:]), (0, 0, *placement.target[2:]))
    frame_size = context.frame.shape[1::-1]
    return camera.compute_placement(frame_size, context.board.network.input_size, "stretch")


@_mapping("scaled-by-wrong-dimension", hook=Hook.MAPPING)
def scale_by_wrong_dimension(placement, context):
    x, y, w, h = placement.source
    return replace(placement, source=(x, y, *context.rng.choice(((w, w), (h, h), (h, w)))))


@_mapping("integer-scale", hook=Hook.MAPPING)
def truncate_scale(placement, context):
    (x, y, w, h), (_, _, width, height) = placement.source, placement.target
    return replace(placement, source=(x, y, w // width * width, h // height * height))


@_mapping("display-offset", hook=Hook.MAPPED)
def add_display_offset(boxes, context):
    boxes[:, context.rng.randrange(2)] += context.rng.choice((-40, -24, 24, 40, 80))
    return boxes


@_mapping("mirrored-boxes", hook=Hook.MAPPED)
def flip_boxes(boxes, context):
    axis = context.rng.randrange(2)
    boxes[:, axis] = context.frame.shape[1 - axis] - boxes[:, axis]
    return boxes


@_mapping("size-not-scaled", hook=Hook.MAPPED)
def skip_size_scaling(boxes, context):
    board = context.board
    size = context.frame.shape[1::-1]
    placement = camera.compute_placement(size, board.network.input_size, board.fit)
    sizes = boxes[:, 2:4] * placement.target[2:] / placement.source[2:]
    boxes[:, :2] += (sizes - boxes[:, 2:4]) / 2
    boxes[:, 2:4] = sizes
    return boxes
