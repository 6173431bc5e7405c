"""Running one frame through the pipeline, from its image to its boxes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from inspector.case.box_comparison import BoxComparison, compare_frame_boxes
from inspector.case.case import Case
from inspector.case.input_file import InputFile
from inspector.case.simulation import compute_frame_input, simulate_frame
from inspector.core.binding import bind_tensor
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBoxes, Frame, SourceImage
from inspector.core.pipeline import Pipeline
from inspector.core.progress import Progress, ignore_progress
from inspector.core.signature import format_indexed_key
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.detect import CLASSIFIER, Box, Detections, resolve_head_kind
from inspector.detect.anchors import Anchors
from inspector.detect.classes import ClassScore, rank_classes
from inspector.detect.decoding import select_boxes
from inspector.detect.heads import AmbiguousHeadError, HeadReading
from inspector.detect.inference import refine_head_settings
from inspector.detect.keypoints import compute_keypoints
from inspector.detect.masks import Mask, create_masks
from inspector.detect.matching import BoxMatch
from inspector.detect.plausibility import describe_implausible_result, find_plausible_readings
from inspector.diagnose.front_end import FrontEnd
from inspector.preprocess.image import convert_input_to_pixels, get_image_shape
from inspector.preprocess.transform import ResizeTransform, compute_resize_transform

_logger = logging.getLogger(__name__)

Keypoints = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class LabelledBox(Box):
    """A box with its class name. `image_xywh` is `xywh` in image pixels; None without an image.

    `keypoints` holds (x, y, visibility) in input pixels and `image_keypoints` in image pixels. They
    and `mask` are None if the head has none.
    """

    label: str
    image_xywh: tuple[float, float, float, float] | None
    keypoints: Keypoints | None = None
    image_keypoints: Keypoints | None = None
    mask: Mask | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Analysis:
    """The decoded result of one frame under one pipeline.

    `outputs` are the board's if it captured any (`from_board`), and otherwise the simulator's.
    A detector has `detections` and a classifier `classes`. With neither, `error_message` gives
    the reason.
    """

    case: Case
    frame: Frame
    pipeline: Pipeline
    outputs: tuple[Tensor, ...] = ()
    from_board: bool = False
    kind: str | None = None
    detections: Detections | None = None
    classes: tuple[ClassScore, ...] = ()
    error_message: str = ""
    index: int = 0
    """The index of the frame in its case."""
    ambiguous_readings: tuple[HeadReading, ...] = ()
    """The readings of `outputs` among which the user must choose before they are decoded."""

    def __repr__(self) -> str:
        if self.detections:
            result = f"boxes={len(self.detections.boxes)}"
        elif self.classes:
            result = f"top_class={self.classes[0].label!r:.40}"
        else:
            result = f"error_message={self.error_message!r:.80}"
        return f"<Analysis index={self.index} from_board={self.from_board} {result}>"

    def redecode(self, case: Case) -> "Analysis | None":
        """Decode the same outputs under `case`, or return None if `case` changes the outputs."""
        pipeline = case.get_frame_pipeline(self.frame)
        same_settings = self.pipeline.inference_settings == pipeline.inference_settings
        same_outputs = self.from_board or same_settings
        if case.inputs is not self.case.inputs or not same_outputs:
            return None
        previous = self.case.get_frame_pipeline(self.frame)
        if self.detections and _get_anchor_settings(previous) == _get_anchor_settings(pipeline):
            # Only the selection changed, so the inferred head still holds.
            head_origins = {k: v for k, v in self.pipeline.origins.items() if k.startswith("head.")}
            origins = {**pipeline.origins, **head_origins}
            refined = replace(pipeline, head=self.pipeline.head, origins=origins)
            if _get_anchor_settings(refined) == _get_anchor_settings(self.pipeline):
                detections = select_boxes(self.detections.anchors, refined)
                return replace(self, case=case, pipeline=refined, detections=detections)
        return _decode_outputs(replace(self, case=case, pipeline=pipeline))

    @cached_property
    def boxes(self) -> tuple[LabelledBox, ...]:
        """The boxes that the reference decodes from `outputs`; empty without `detections`."""
        detections, transform = self.detections, self.transform
        if detections is None:
            return ()
        rows = detections.kept_rows
        keypoints = compute_keypoints(detections.anchors, detections.anchor[rows])
        image_keypoints = None
        if keypoints is not None and transform:
            image_keypoints = keypoints * (*transform.scale, 1) + (*transform.origin, 0)
        masks = create_masks(detections, rows)
        return tuple(
            LabelledBox(
                **vars(box),
                label=self.pipeline.get_label(box.class_index),
                image_xywh=transform.map_to_image(box.xywh) if transform else None,
                keypoints=_get_box_keypoints(keypoints, index),
                image_keypoints=_get_box_keypoints(image_keypoints, index),
                mask=masks[index] if masks else None,
            )
            for index, box in enumerate(detections.boxes)
        )

    @cached_property
    def implausibility(self) -> str:
        """The symptom of a wrong reading in the boxes, or ""."""
        return describe_implausible_result(self.detections) if self.detections else ""

    @cached_property
    def readings(self) -> tuple[HeadReading, ...]:
        """The readings to offer if the head is ambiguous or its boxes are implausible."""
        if self.implausibility:
            return find_plausible_readings(self.outputs, self.pipeline)
        return self.ambiguous_readings

    @cached_property
    def reading_warning(self) -> str:
        """A warning that the boxes are implausible, with the alternatives; "" if they are not."""
        if not self.implausibility:
            return ""
        cause = ", or the captured output is corrupt" if self.from_board else ""
        choices = " or ".join(reading.format_edits() for reading in self.readings)
        remedy = f"Plausible boxes result from --set {choices}" if choices else "Check head.kind"
        return (
            f"Reading the outputs as {self.kind} is probably wrong{cause}: {self.implausibility}. "
            f"{remedy}."
        )

    @property
    def front_end(self) -> FrontEnd:
        return self.case.inputs.select_front_end(self.frame, self.pipeline)

    @cached_property
    def input_size(self) -> tuple[int, int] | None:
        return self.detections.anchors.head.size if self.detections else self.pipeline.input.size

    @cached_property
    def transform(self) -> ResizeTransform | None:
        """The transform from the image to the network input; None without an image."""
        image = self.frame.image
        if image is None:
            return None
        return compute_resize_transform(
            image.size, self.input_size or image.size, self.pipeline.input.fit
        )

    @cached_property
    def board_input(self) -> Array | None:
        """The board's input tensor as RGB pixels, with grey where it was not captured."""
        tensor = self.frame.tensors.get("input")
        if tensor is None or not get_image_shape(tensor.spec) or not self.front_end.has_image_input:
            return None
        values = tensor.values
        if tensor.valid is not None:
            fill_value = 128 if tensor.spec.dtype == np.uint8 else 0
            values = np.where(tensor.valid, values, fill_value).astype(values.dtype)
        return convert_input_to_pixels(values, tensor.spec, self.pipeline.input)

    @cached_property
    def box_comparison(self) -> BoxComparison:
        return compare_frame_boxes(
            self.frame, self.detections, self.transform, self.from_board, self._get_image_size
        )

    @property
    def board_boxes(self) -> BoardBoxes | None:
        """The board's boxes in input pixels."""
        return self.box_comparison.board_boxes

    @property
    def matches(self) -> tuple[BoxMatch, ...] | None:
        """The reference boxes matched with the board's; None unless both exist."""
        return self.box_comparison.matches

    def _get_image_size(self) -> tuple[int, int] | None:
        """Return the size of the frame's image or, for a live frame, of the one open image."""
        if self.frame.image:
            return self.frame.image.size
        files = self.case.inputs.get_files("source")
        return _read_image_size(files[0]) if len(files) == 1 else None

    def compute_input(self) -> Array | None:
        """Return the reference input from the frame's source, or else the board's input."""
        self.case.check_conflicts()
        if self.case.inputs.stage_graph:
            return None  # the inputs of a stage graph are among the frame's tensors
        return compute_frame_input(self.case.inputs.require_model(), self.frame, self.pipeline)

    def simulate_layers(self, progress: Progress = ignore_progress) -> Mapping[str, Array]:
        """Return the reference output of every layer, by tensor key. Recent runs are cached."""
        if self.case.inputs.stage_graph:
            raise InspectorError(self.front_end.no_outputs_message)
        return simulate_frame(self.case.inputs.require_model(), self.frame, self.pipeline, progress)

    def simulate_npu_operations(self) -> dict[str, Array]:
        """Return each NPU operation's result under its name in a layer file, if there are any."""
        from inspector.captures.arrays import NPU_RESULT_PREFIX
        from inspector.sim.ethosu.schedule import simulate_operations

        model = self.case.inputs.require_model()
        if not model.is_compiled:
            return {}
        results = simulate_operations(
            model, self.simulate_layers()["input"], self.pipeline.network.rounding
        )
        return {f"{NPU_RESULT_PREFIX}{index:03d}": values for index, values in results.items()}


def _get_box_keypoints(keypoints: Array | None, index: int) -> Keypoints | None:
    return None if keypoints is None else tuple(map(tuple, keypoints[index].tolist()))


@lru_cache(maxsize=1)
def _read_image_size(file: InputFile) -> tuple[int, int] | None:
    source = file.read_source()
    return source.size if isinstance(source, SourceImage) else None


def decode_frame(
    case: Case,
    frame_index: int | None = None,
    *,
    strict: bool = True,
    progress: Progress = ignore_progress,
) -> Analysis:
    """Decode a frame's output tensors to `boxes`, or to `classes` for a classifier.

    A frame without captured outputs is simulated from its image or its input tensor.

    Args:
        frame_index: Counted from 0. The default is the first frame, or a saved case's current one.
        strict: If False, a frame that cannot be decoded is returned with its `error_message`.
        progress: Called with (steps done, step count, description) while simulating.

    Raises:
        InspectorError: If the frame cannot be decoded; `CaptureError` if a capture is unreadable,
            and `ProfileError` if the profile conflicts with the model.
    """
    if frame_index is None:
        frame_index = max(min(case.frame_index, case.inputs.frame_count - 1), 0)
    else:
        case.inputs.check_frame_index(frame_index)
    analysis = analyse(case, frame_index, progress)
    for loss in analysis.frame.losses:
        _logger.warning("frame_index=%d: %s", frame_index, loss)
    for message in analysis.frame.note_messages:
        _logger.info("frame_index=%d: %s", frame_index, message)
    if strict and analysis.error_message:
        raise InspectorError(analysis.error_message)
    if analysis.reading_warning:
        _logger.warning("frame_index=%d: %s", frame_index, analysis.reading_warning)
    _logger.info("Decoded %r", analysis)
    return analysis


def analyse(case: Case, index: int = 0, progress: Progress = ignore_progress) -> Analysis:
    """Analyse frame `index` of `case`, or an empty frame if it has none.

    Raises `InspectorError` if a capture is unreadable or the profile conflicts with the model.
    """
    inputs = case.inputs
    frame = inputs.get_frame(index) if inputs.frame_count else Frame()
    return replace(analyse_frame(case, frame, progress), index=index)


def analyse_frame(case: Case, frame: Frame, progress: Progress = ignore_progress) -> Analysis:
    """Decode the outputs that `frame` captured, or simulate them if it has none."""
    case.check_conflicts()
    analysis = Analysis(case, frame, case.get_frame_pipeline(frame))
    if case.inputs.stage_graph:
        return replace(analysis, error_message=analysis.front_end.no_outputs_message)
    try:
        outputs = _get_captured_outputs(case, frame)
        from_board = bool(outputs)
        outputs = outputs or _simulate_outputs(analysis, progress)
        outputs = _apply_declared_quantization(case, outputs)
    except InspectorError as error:
        return replace(analysis, error_message=str(error))
    return _decode_outputs(replace(analysis, outputs=outputs, from_board=from_board))


def _get_captured_outputs(case: Case, frame: Frame) -> tuple[Tensor, ...]:
    specs = case.inputs.signature.outputs
    if not specs:
        output_keys = [format_indexed_key("output", index) for index in range(len(frame.tensors))]
        return tuple(frame.tensors[key] for key in output_keys if key in frame.tensors)
    if not any(spec.key in frame.tensors for spec in specs):
        return _get_ssd_operator_results(case, frame)
    return tuple(frame.tensors.get(spec.key) or _create_missing_tensor(spec) for spec in specs)


def _get_ssd_operator_results(case: Case, frame: Frame) -> tuple[Tensor, ...]:
    """Return the results of the model's SSD post-processing operator, if `frame` has them all."""
    model = case.inputs.model
    if not (model and model.ssd_postprocess):
        return ()
    keys = [model.tensors[index].key for index in model.ssd_postprocess.outputs]
    return tuple(frame.tensors[key] for key in keys) if frame.tensors.keys() >= {*keys} else ()


def _create_missing_tensor(spec: TensorSpec) -> Tensor:
    return bind_tensor(spec, np.zeros(0, spec.dtype), allow_prefix=True)


def _simulate_outputs(analysis: Analysis, progress: Progress) -> tuple[Tensor, ...]:
    model, frame = analysis.case.inputs.model, analysis.frame
    if frame.losses and not frame.tensors:
        raise InspectorError(frame.losses[0])
    if model is None:
        raise InspectorError("Add the board's output tensor, or a model to run on the image.")
    layers = analysis.simulate_layers(progress)
    return tuple(Tensor(spec, layers[spec.key]) for spec in model.signature.outputs)


def _apply_declared_quantization(case: Case, outputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Apply the quantization of the profile's [[outputs]], unless the model takes precedence."""
    inputs = case.inputs
    declared_specs = [output.to_spec(i) for i, output in enumerate(inputs.profile.outputs)]
    if inputs.model_signature and inputs.conflict_settings.prefer != "profile":
        declared_specs = []
    if declared_specs and [spec.size for spec in declared_specs] != [t.spec.size for t in outputs]:
        profile_text = ", ".join(spec.describe() for spec in declared_specs)
        model_text = ", ".join(tensor.spec.describe() for tensor in outputs)
        raise InspectorError(
            f"The profile's outputs ({profile_text}) are not the model's ({model_text}); remove "
            "one of the two."
        )
    if declared_specs:
        outputs = tuple(
            replace(tensor, spec=replace(tensor.spec, quantization=spec.quantization))
            if spec.dtype == tensor.spec.dtype
            else tensor
            for tensor, spec in zip(outputs, declared_specs, strict=True)
        )
    if any(t.spec.dtype.itemsize == 1 and not t.spec.quantization for t in outputs):
        raise InspectorError(
            "The output's scale and zero point are unknown; add the model, or give them under "
            "[[outputs]] in the profile."
        )
    return outputs


def _decode_outputs(analysis: Analysis) -> Analysis:
    outputs, pipeline, previous = analysis.outputs, analysis.pipeline, analysis.detections
    if not outputs:
        return analysis
    analysis = replace(
        analysis, kind=None, detections=None, classes=(), error_message="", ambiguous_readings=()
    )
    try:
        specs = [tensor.spec for tensor in outputs]
        pipeline = refine_head_settings(outputs, pipeline)
        analysis = replace(analysis, pipeline=pipeline, kind=resolve_head_kind(specs, pipeline))
        if analysis.kind == CLASSIFIER:
            return replace(analysis, classes=rank_classes(outputs[0], pipeline))
        if previous and _get_anchor_settings(previous.pipeline) == _get_anchor_settings(pipeline):
            anchors = previous.anchors
        else:
            anchors = Anchors.read(outputs, pipeline)
        return replace(analysis, detections=select_boxes(anchors, pipeline))
    except AmbiguousHeadError as error:
        return replace(analysis, error_message=str(error), ambiguous_readings=error.readings)
    except InspectorError as error:
        return replace(analysis, error_message=str(error))


def _get_anchor_settings(pipeline: Pipeline) -> tuple[object, ...]:
    """Return the settings that `Anchors` depends on."""
    return pipeline.head, pipeline.input.size, pipeline.labels, pipeline.postprocess.arithmetic
