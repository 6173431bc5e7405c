"""The table of front ends: the only module of `case` that names audio or LiDAR."""

from inspector.audio.front_end import AudioFrontEnd
from inspector.captures import CaptureOptions
from inspector.captures.dumps import Dump
from inspector.core.frame import Frame, Source
from inspector.core.pipeline import Pipeline
from inspector.core.signature import Signature
from inspector.diagnose.front_end import FrontEnd
from inspector.lidar.front_end import LidarFrontEnd

FRONT_ENDS: tuple[FrontEnd, ...] = (LidarFrontEnd(), AudioFrontEnd(), FrontEnd())
"""In order of precedence. The camera comes last, and applies to anything."""


def select_front_end(source: Source | None, pipeline: Pipeline) -> FrontEnd:
    return next(front_end for front_end in FRONT_ENDS if front_end.applies_to(source, pipeline))


def read_source_file(content: bytes, name: str) -> Source:
    """Read an image, clip or sweep. The camera reports a file that no front end recognises."""
    for front_end in FRONT_ENDS[:-1]:
        if front_end.is_source_file(content) or name.lower().endswith(front_end.file_suffixes):
            return front_end.read_source(content, name)
    return FRONT_ENDS[-1].read_source(content, name)


def read_source_dump(dump: Dump, signature: Signature, options: CaptureOptions) -> Frame | None:
    """Return a frame with the source that a front end finds in `dump`, such as PCM samples."""
    frames = (front_end.read_dump(dump, signature, options) for front_end in FRONT_ENDS)
    return next(filter(None, frames), None)
