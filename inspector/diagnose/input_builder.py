"""Building the input tensor from a source, as the reference does or with changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from inspector.core.frame import Frame, Source, SourceImage
from inspector.core.pipeline import Edits, Pipeline
from inspector.core.settings import InputSettings
from inspector.core.tensor import Array, TensorSpec
from inspector.diagnose.front_end import FrontEnd
from inspector.diagnose.result import ViewTarget
from inspector.preprocess.image import (
    convert_input_to_pixels,
    convert_pixels_to_input,
    fit_pixels,
    get_image_shape,
)
from inspector.preprocess.transform import Rectangle, ResizeTransform, compute_resize_transform

ArrayFunction = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class InputChange:
    """One departure from the reference preprocessing. The fields apply in their order here.

    `frame` changes the source image and `region` crops it. `is_top_left` moves a letterboxed image
    to the corner. `pixels` changes the resized RGB image, and `values` the tensor. `undo` inverts
    the change on the RGB image. `setting` is the profile key that the change contradicts.
    `is_copied` marks a replay that takes bytes from the capture, and so proves nothing.
    """

    edits: Edits = field(default_factory=dict)
    frame: ArrayFunction | None = None
    region: Rectangle | None = None
    is_top_left: bool = False
    pixels: ArrayFunction | None = None
    values: ArrayFunction | None = None
    undo: ArrayFunction | None = None
    setting: str = ""
    is_copied: bool = False


@dataclass(eq=False)
class InputBuilder:
    """`shape` is (height, width, channels) if the input is an image; `image` is then the source."""

    source: Source | None
    spec: TensorSpec
    pipeline: Pipeline
    front_end: FrontEnd = field(default_factory=FrontEnd)

    def __post_init__(self) -> None:
        is_image = self.source is None or isinstance(self.source, SourceImage)
        self.shape = get_image_shape(self.spec) if is_image else None
        self.image = self.source if self.shape and isinstance(self.source, SourceImage) else None
        self.is_color = self.shape is not None and self.shape[2] == 3
        self.size = self.shape[1::-1] if self.shape else (0, 0)
        self.is_resized = self.image is not None and self.image.size != self.size
        self._resized_images: dict[object, Array] = {}

    def is_stated(self, key: str) -> bool:
        """Return whether the user or the model sets the profile key, rather than a default."""
        return self.pipeline.get_origin(key) in ("user", "model")

    def apply_edits(self, changes: Sequence[InputChange]) -> Pipeline:
        edits = {key: value for change in changes for key, value in change.edits.items()}
        return self.pipeline.edit(edits) if edits else self.pipeline

    def fit_image(self, pixels: Array, settings: InputSettings) -> Array:
        return fit_pixels(pixels, self.size, settings)

    def compute_transform(self, changes: Sequence[InputChange] = ()) -> ResizeTransform | None:
        """Return where the image lies in the input. Flips and shears are not represented."""
        if self.image is None:
            return None
        fit = self.apply_edits(changes).input.fit
        transform = compute_resize_transform(self.image.size, self.size, fit)
        if region := next((change.region for change in changes if change.region), None):
            return ResizeTransform(self.image.size, region, (0, 0, *self.size))
        if any(change.is_top_left for change in changes):
            return replace(transform, target=(0, 0, *transform.target[2:]))
        return transform

    def build_input(self, changes: Sequence[InputChange] = ()) -> Array:
        assert self.source is not None
        pipeline = self.apply_edits(changes)
        if self.image:
            pixels = self._resize_image(self.image, pipeline.input, changes)
            for change in changes:
                pixels = change.pixels(pixels) if change.pixels else pixels
            values = convert_pixels_to_input(pixels, self.spec, pipeline.input)
        else:
            values = self.front_end.compute_input(self.source, self.spec, pipeline)
        for change in changes:
            values = change.values(values) if change.values else values
        return np.ascontiguousarray(values)

    def build_frame_input(self, frame: Frame, changes: Sequence[InputChange] = ()) -> Array | None:
        """Return another frame's input: as captured, or else built from its source."""
        captured = frame.tensors.get(self.spec.key)
        if captured and captured.is_complete and captured.values.dtype == self.spec.dtype:
            return captured.values
        return replace(self, source=frame.source).build_input(changes) if frame.source else None

    def convert_to_pixels(self, values: Array) -> Array:
        return convert_input_to_pixels(values, self.spec, self.pipeline.input)

    def create_view_target(self, values: Array) -> ViewTarget:
        return ViewTarget("input", self.convert_to_pixels(values) if self.shape else None)

    def _resize_image(
        self, image: SourceImage, settings: InputSettings, changes: Sequence[InputChange]
    ) -> Array:
        frame_functions = [change.frame for change in changes if change.frame]
        region = next((change.region for change in changes if change.region), None)
        key = settings.fit, settings.resize, settings.padding, region, *frame_functions
        if key not in self._resized_images:
            pixels = image.pixels
            for function in frame_functions:
                pixels = function(pixels)
            if region:
                x, y, width, height = region
                pixels = pixels.take(range(y, y + height), 0, mode="clip")
                pixels = pixels.take(range(x, x + width), 1, mode="clip")
                settings = replace(settings, fit="stretch")
            self._resized_images[key] = self.fit_image(pixels, settings)
        if region or not any(change.is_top_left for change in changes):
            return self._resized_images[key]
        left, top, _, _ = compute_resize_transform(image.size, self.size, settings.fit).target
        return np.roll(self._resized_images[key], (-top, -left), (0, 1))
