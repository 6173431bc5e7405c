"""Boxes that the user traced from a screenshot. They are stored as one file of the case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec

from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBox, BoardBoxes, Frame
from inspector.core.notes import create_assumptions

TRACED_FILE_NAME = "traced boxes"
_TRACING_ERROR = 0.01  # of an edge, as a fraction of the image's longer side
_MIN_TRACING_ERROR_PX = 2.0
_Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]


@dataclass(frozen=True)
class TracedBox:
    """`xywh` is in image pixels, or in input pixels if the frame has no image."""

    xywh: tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate]
    class_index: Annotated[int, msgspec.Meta(ge=0, le=1 << 30)] | None = None


@dataclass(frozen=True)
class TracedFrame:
    """`boxes` apply to frame `frame_index` while its image has the name `image_name`."""

    frame_index: int
    image_name: str | None
    boxes: tuple[TracedBox, ...]

    def is_for_frame(self, frame: Frame, frame_index: int) -> bool:
        return (self.frame_index, self.image_name) == (frame_index, _get_image_name(frame))


def parse_traced_frames(content: bytes) -> tuple[TracedFrame, ...]:
    try:
        return msgspec.json.decode(content, type=tuple[TracedFrame, ...])
    except msgspec.DecodeError as error:
        raise InspectorError(
            f"The traced boxes are corrupt ({error}); remove them from the files and trace again."
        ) from None


def find_traced_boxes(
    traced_frames: Sequence[TracedFrame], frame: Frame, frame_index: int
) -> tuple[TracedBox, ...]:
    matching = (entry.boxes for entry in traced_frames if entry.is_for_frame(frame, frame_index))
    return next(matching, ())


def serialize_traced_frames(
    traced_frames: Sequence[TracedFrame], frame: Frame, frame_index: int, boxes: Sequence[TracedBox]
) -> bytes | None:
    """Return `traced_frames` with `boxes` for this frame, or None if no frame has a box."""
    entries = [entry for entry in traced_frames if not entry.is_for_frame(frame, frame_index)]
    if boxes:
        entries.append(TracedFrame(frame_index, _get_image_name(frame), tuple(boxes)))
    return msgspec.json.encode(entries) if entries else None


def apply_traced_boxes(
    traced_frames: Sequence[TracedFrame], frame: Frame, frame_index: int
) -> Frame:
    """Return `frame` with its traced boxes as the board's, in place of any from a log."""
    traced = find_traced_boxes(traced_frames, frame, frame_index)
    if not traced:
        return frame
    image_extent = max(frame.image.size) if frame.image else 0
    step = max(_TRACING_ERROR * image_extent, _MIN_TRACING_ERROR_PX)
    boxes = BoardBoxes(
        tuple(BoardBox(box.xywh, box.class_index) for box in traced),
        "image" if frame.image else "input",
        coordinate_step=step,
        is_traced=True,
    )
    message = (
        f"The boxes were traced{', and replace those of the log' if frame.boxes else ''}. "
        f"No score is checked, and an edge may be off by {step:.0f} pixels."
    )
    notes = (*frame.notes, *create_assumptions(message))
    return replace(frame, boxes=boxes, notes=notes, unparsed=None, box_line_readings=())


def _get_image_name(frame: Frame) -> str | None:
    """Replace lone surrogates as a saved case does, since JSON cannot hold them."""
    return frame.image.name.encode(errors="replace").decode() if frame.image else None
