"""A frame's result, reduced to what scoring and thumbnails need so that thousands fit in memory."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from inspector.captures.probe.assembler import ProbeFrame
from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.background import create_background
from inspector.case.box_mismatch import (
    MISMATCH_WEIGHTS,
    analyse_against_reference,
    analyse_complete_data,
)
from inspector.case.case import Case
from inspector.case.diagnosis import is_within_benign_variation
from inspector.core.binding import bind_tensor
from inspector.core.frame import BoardBox, Frame
from inspector.core.pipeline import Pipeline
from inspector.core.settings import PostprocessSettings
from inspector.core.tensor import Array
from inspector.detect import Box, Detections
from inspector.detect.anchors import ScoreScale
from inspector.detect.decoding import select_boxes
from inspector.detect.matching import BoxDifference
from inspector.evaluate.file_groups import FileGroup
from inspector.evaluate.metrics import NO_BOXES, BoxArray
from inspector.preprocess.transform import ResizeTransform, Xywh

MIN_KEPT_SCORE = 0.05
"""Boxes are kept down to this score, so that the threshold can change without another run."""
THUMBNAIL_SIZE_PX = 192


@dataclass(frozen=True)
class FrameOrigin:
    """Frame `index` of `group` or, if `group` is None, of the case itself."""

    group: FileGroup | None = None
    index: int = 0


@dataclass(frozen=True)
class BoxMismatch:
    """`xywh` is the board's box or, if the board missed it, the reference's."""

    kind: BoxDifference
    xywh: Xywh


@dataclass(frozen=True, eq=False)
class ScoreDecoding:
    """The settings and scale with which scores were decoded.

    `min_kept_score` is None if the threshold changes the boxes themselves, as in soft NMS. The
    stored boxes are then those for `settings.conf`.
    """

    settings: PostprocessSettings
    scale: ScoreScale | None = None
    min_kept_score: float | None = MIN_KEPT_SCORE
    class_count: int = 0


@dataclass(frozen=True, eq=False)
class FrameResult:
    """One frame's result. Coordinates are pixels of `size`: the image's, or else the input's.

    `detections` are the board's if it sent a tensor or boxes (`from_board`), and otherwise the
    reference's. `mismatches` is None if there is nothing to compare. `image_name` and
    `size_bytes` describe the image file; without one, `size_bytes` counts the frame's pixels or
    tensors. `losses` describe data that the capture lost. `expects_board_result` is true if the
    capture shows that the board ran. If `error_message` is set, only `name` and `origin` are.
    """

    name: str
    origin: FrameOrigin
    error_message: str = ""
    has_image: bool = False
    image_name: str = ""
    size: tuple[int, int] = (1, 1)
    detections: BoxArray = NO_BOXES
    from_board: bool = False
    mismatches: tuple[BoxMismatch, ...] | None = None
    decoding: ScoreDecoding | None = None
    size_bytes: int = 0
    thumbnail: bytes = field(default=b"", repr=False)
    losses: tuple[str, ...] = ()
    expects_board_result: bool = False
    board_name: str | None = None
    index_in_file: int | None = None

    @property
    def top_score(self) -> float:
        return float(self.detections.score.max(initial=0.0))

    @property
    def severity(self) -> int:
        return sum(MISMATCH_WEIGHTS[mismatch.kind] for mismatch in self.mismatches or ())


def compute_frame_result(
    case: Case, frame: Frame, origin: FrameOrigin, with_thumbnail: bool
) -> FrameResult:
    """Analyse `frame`. Raises `InspectorError` if it cannot be decoded into boxes."""
    analysis, losses = analyse_complete_data(case, frame)
    background = create_background(analysis)
    transform = background.transform
    boxes, decoding = _collect_detections(analysis)
    has_detections = bool(analysis.detections and analysis.detections.boxes)
    if frame.unparsed and (has_detections or not frame.unparsed.is_zero_count):
        losses += (frame.unparsed.message,)
    mismatches = _find_mismatches(analyse_against_reference(analysis), transform)
    if mismatches and not losses and is_within_benign_variation(analysis):
        mismatches = tuple(entry for entry in mismatches if entry.kind == "moved")  # for --strict
    has_pixels = frame.image is not None or analysis.board_input is not None
    size_bytes = (
        frame.image.pixels.nbytes
        if frame.image
        else sum(tensor.spec.nbytes for tensor in frame.tensors.values())
    )
    return FrameResult(
        frame.name,
        origin,
        has_image=frame.image is not None,
        image_name=frame.image.name if frame.image else "",
        size=transform.image_size,
        detections=_map_to_image(boxes, transform, analysis.pipeline),
        from_board=analysis.from_board or analysis.frame.boxes is not None,
        mismatches=mismatches,
        decoding=decoding,
        size_bytes=size_bytes,
        thumbnail=_encode_thumbnail(background.pixels) if with_thumbnail and has_pixels else b"",
        losses=losses,
        expects_board_result=has_inference_data(frame),
        board_name=frame.board_name,
        index_in_file=frame.index_in_file,
    )


def has_inference_data(frame: Frame) -> bool:
    """Whether `frame` holds more than the model's input, or lost data in transit."""
    return isinstance(frame, ProbeFrame) or bool(
        frame.losses or frame.unparsed or frame.tensors.keys() - {"input"}
    )


def _collect_detections(analysis: Analysis) -> tuple[Sequence[Box | BoardBox], ScoreDecoding]:
    pipeline, settings = analysis.pipeline, analysis.pipeline.postprocess
    detections = analysis.detections or _decode_empty_outputs(analysis)
    anchors = detections and detections.anchors
    scale = anchors.score_scale if anchors else None
    class_count = (
        anchors.class_count + anchors.head.first_class if anchors and anchors.class_count else 0
    )
    if analysis.board_boxes and not analysis.from_board:
        boxes = [_with_score(box, scale) for box in analysis.board_boxes.boxes]
        has_codes = all(box.code is not None for box in boxes)
        return boxes, ScoreDecoding(
            settings, scale if has_codes else None, settings.conf, class_count
        )
    assert detections and anchors
    if detections.nms not in ("greedy", "none"):
        return detections.boxes, ScoreDecoding(settings, scale, None, class_count)
    min_kept_score = min(MIN_KEPT_SCORE, settings.conf)
    lowered = replace(pipeline, postprocess=replace(settings, conf=min_kept_score))
    return select_boxes(anchors, lowered).boxes, ScoreDecoding(
        settings, scale, min_kept_score, class_count
    )


def _decode_empty_outputs(analysis: Analysis) -> Detections | None:
    """Decode empty output tensors, to get the score scale if the board sent only its boxes."""
    specs = analysis.case.inputs.signature.outputs
    empty_outputs = {
        spec.key: bind_tensor(spec, np.zeros(0, spec.dtype), allow_prefix=True) for spec in specs
    }
    frame = replace(analysis.frame, tensors=empty_outputs)
    return analyse_frame(analysis.case, frame).detections if empty_outputs else None


def _with_score(box: BoardBox, scale: ScoreScale | None) -> BoardBox:
    if scale is None or box.code is None or not 0 <= box.code - scale.min_code < len(scale.scores):
        return box
    return replace(box, score=float(scale.scores[box.code - scale.min_code]))


def _map_to_image(
    boxes: Sequence[Box | BoardBox], transform: ResizeTransform, pipeline: Pipeline
) -> BoxArray:
    names = {name.casefold(): index for index, name in enumerate(pipeline.labels)}

    def get_class_index(box: Box | BoardBox) -> int:
        if box.class_index is None and isinstance(box, BoardBox):
            return names.get((box.label or "").casefold(), 0)
        return min(max(box.class_index or 0, 0), 65535)

    return BoxArray.from_columns(
        [get_class_index(box) for box in boxes],
        [transform.map_to_image(box.xywh) for box in boxes],
        [1.0 if box.score is None else box.score for box in boxes],
    )


def _find_mismatches(
    analysis: Analysis, transform: ResizeTransform
) -> tuple[BoxMismatch, ...] | None:
    if analysis.matches is None or analysis.detections is None or analysis.board_boxes is None:
        return None
    reference_boxes, board_boxes = analysis.detections.boxes, analysis.board_boxes.boxes
    return tuple(
        BoxMismatch(
            match.difference,
            transform.map_to_image(
                (
                    reference_boxes[match.reference_index or 0]
                    if match.board_index is None
                    else board_boxes[match.board_index]
                ).xywh
            ),
        )
        for match in analysis.matches
        if match.difference in MISMATCH_WEIGHTS
    )


def _encode_thumbnail(pixels: Array) -> bytes:
    from PIL import Image

    step = max(1, max(pixels.shape) // (3 * THUMBNAIL_SIZE_PX))
    image, file = Image.fromarray(pixels[::step, ::step]), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX), Image.Resampling.BILINEAR)
    image.save(file, "JPEG", quality=80)
    return file.getvalue()
