"""The interface through which a kind of sensor data plugs into the pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from inspector.captures.images.image_files import is_image_file, read_image
from inspector.core.frame import SourceImage
from inspector.preprocess.image import convert_image_to_input

if TYPE_CHECKING:
    from inspector.captures import CaptureOptions
    from inspector.captures.dumps import Dump
    from inspector.core.frame import Frame, Source
    from inspector.core.pipeline import Pipeline
    from inspector.core.profile import Profile
    from inspector.core.signature import Signature
    from inspector.core.tensor import Array, Tensor, TensorSpec
    from inspector.diagnose.context import CheckResults, DiagnosisContext
    from inspector.model import Graph


class FrontEnd:
    """The camera front end, and the defaults that audio and LiDAR override.

    `case/front_ends.py` lists the instances. They are created at start-up, so a subclass imports
    its implementation inside each method.
    """

    source_noun: ClassVar[str] = "image"
    """The noun that messages use for a source of this front end."""
    has_image_input: ClassVar[bool] = True
    file_suffixes: ClassVar[tuple[str, ...]] = ()
    """Files with these suffixes are read by this front end even if their header is corrupt."""
    no_outputs_message: ClassVar[str] = ""
    """The message that explains why a graph from `build_graph` gives no detections."""

    def is_source_file(self, content: bytes) -> bool:
        return is_image_file(content)

    def is_source_capture(self, name: str, content: bytes, signature: Signature) -> bool:
        """Return whether a headerless file is a source rather than a tensor dump."""
        return False

    def read_source(self, content: bytes, name: str) -> Source:
        return read_image(content, name)

    def configure_capture(self, options: CaptureOptions, profile: Profile) -> CaptureOptions:
        """Return `options` with the defaults that this front end takes from `profile`."""
        return options

    def read_dump(self, dump: Dump, signature: Signature, options: CaptureOptions) -> Frame | None:
        """Return a frame with the source that `dump` holds, or None if it holds none."""
        return None

    def build_graph(self, profile: Profile, name: str) -> Graph | None:
        """Return the graph that `profile` describes in place of a model, if there is one."""
        return None

    def complete_frame(self, frame: Frame, graph: Graph) -> Frame:
        """Return `frame` with the input tensors of a graph from `build_graph`."""
        return frame

    def applies_to(self, source: Source | None, pipeline: Pipeline) -> bool:
        """Return whether this front end preprocesses `source` under `pipeline`."""
        return True

    def compute_input(self, source: Source, spec: TensorSpec, pipeline: Pipeline) -> Array:
        """Return the input tensor for `source`, with the shape and dtype of `spec`."""
        assert isinstance(source, SourceImage)
        return convert_image_to_input(source.pixels, spec, pipeline.input)

    def list_simulation_notes(self, model: Graph, frame: Frame, pipeline: Pipeline) -> list[str]:
        """Return notes on a simulated result, such as that it covers only part of the source."""
        return []

    def check_input(self, context: DiagnosisContext, tensor: Tensor) -> CheckResults:
        """Yield this front end's explanation of the board's input, if it has one."""
        return iter(())

    def check_graph(self, context: DiagnosisContext) -> CheckResults:
        """Yield the results for a graph from `build_graph`."""
        raise NotImplementedError
