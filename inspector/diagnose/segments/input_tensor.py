"""From the source to the input tensor. The board's results decide whether a dump is its input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inspector.compare.layer_dump import bind_to_graph
from inspector.compare.metrics import get_lsb_size, measure_difference
from inspector.core.tensor import Array, Tensor
from inspector.detect import decode
from inspector.detect.matching import are_all_same, match_boxes
from inspector.diagnose.catalogue.inputs import FORMAT_CAUSES, flip_top_bit
from inspector.diagnose.catalogue.layers import CAPTURE_OVERWRITTEN
from inspector.diagnose.context import BoardRun, CheckResult, CheckResults, DiagnosisContext
from inspector.diagnose.fits.memory import find_byte_source, select_later_tensors
from inspector.diagnose.input_builder import InputBuilder
from inspector.diagnose.result import Finding, InconclusiveReason, NextCapture, Remark
from inspector.diagnose.segments.input_image import (
    InputExplanation,
    explain_checksum,
    explain_input,
    explain_without_source,
)
from inspector.model.formats import is_onnx
from inspector.model.graph import Graph
from inspector.preprocess.image import is_planar
from inspector.sim.inputs import find_quantized_input, prepare_input_tensors
from inspector.sim.run import simulate


@dataclass(eq=False)
class _ResultCheck:
    """Measures how well an input explains the board's first layer, its outputs or its boxes."""

    context: DiagnosisContext
    model: Graph
    tensors: dict[str, Tensor]

    def __post_init__(self) -> None:
        signature, frame = self.model.signature, self.context.frame
        codes = find_quantized_input(self.model, self.model.inputs[0])
        outputs, layers = (
            [
                self.tensors[spec.key]
                for spec in specs
                if spec.key in self.tensors and spec is not codes
            ]
            for specs in (signature.outputs, signature.layers)
        )
        # The first layer is the better evidence, as no fault in a later one changes it.
        has_layer = layers and layers[0].is_complete and not any(layers[0] is t for t in outputs)
        self.targets, boxes = layers[:1] if has_layer or not outputs else outputs, frame.boxes
        is_partial = frame.losses or frame.has_unparsed_boxes
        has_boxes = boxes and boxes.boxes and boxes.space != "image" and not is_partial
        self.is_possible = bool(self.targets or has_boxes) and not self.context.unsupported_reason
        self.value_count = sum(
            t.spec.size if t.valid is None else t.valid.sum() for t in self.targets
        )

    def run(self, values: Array) -> dict[str, Array]:
        return dict(simulate(self.model, values, self.context.pipeline.network.rounding))

    def measure_distance(self, values: Array) -> float:
        """Return the mean error in LSB. For boxes it is 0 if they are the same, and else 255."""
        run, pipeline, boxes = self.run(values), self.context.pipeline, self.context.frame.boxes
        if boxes and not self.targets:
            outputs = [Tensor(spec, run[spec.key]) for spec in self.model.signature.outputs]
            matches = match_boxes(decode(outputs, pipeline).boxes, boxes, pipeline)
            return 0.0 if are_all_same(matches) else 255.0
        total = 0.0
        for tensor in self.targets:
            expected = run[tensor.spec.key]
            lsb_size = get_lsb_size(self.model, tensor.spec.key, expected)
            error = measure_difference(tensor.spec, tensor.values, expected, tensor.valid, lsb_size)
            total += error.count * error.mean_error * (error.max_error > 0.01)
        return total / self.value_count

    def is_decisive(self, distance: float, other: float, ratio: float) -> bool:
        """Return whether `distance` is below `ratio` × `other`; few values need a wider margin."""
        if self.value_count >= 256 and (other - distance) * self.value_count > 64:
            return distance < ratio * other
        return distance < 0.1 * other and other > 8


def check_input(context: DiagnosisContext) -> CheckResults:
    """Yield a `BoardRun` with the bound tensors and, if it is known, the board's input."""
    model, frame = context.model, context.frame
    if model is None:
        return
    tensors = dict(bind_to_graph(model, frame.tensors))
    if context.has_front_end_graph or len(model.inputs) != 1:
        yield BoardRun(tensors)
        return
    spec = model.signature.inputs[0]
    builder = InputBuilder(frame.source, spec, context.pipeline, context.front_end)
    check = _ResultCheck(context, model, tensors)
    # A float input is also known from the codes that a first QUANTIZE made of it.
    codes, dump = find_quantized_input(model, model.inputs[0]), tensors.get("input")
    if dump is None and codes and "input" in frame.tensors:
        dump = tensors.get(codes.key)
    explanation, tensor = None, None
    if dump:
        if inferred := _infer_format(check, builder, dump):
            dump = tensors[dump.spec.key] = replace(dump, values=inferred[0])
            yield inferred[1]
        tensor = Tensor(spec, prepare_input_tensors(model, dump.values)["input"], dump.valid)
    if tensor and frame.source is None:
        yield from _qualify_format_findings(check, [*explain_without_source(builder, tensor)])
    elif tensor:
        results = list(context.front_end.check_input(context, tensor))
        explanation = (
            InputExplanation(results, is_exact=True)
            if results
            else explain_input(context, builder, tensor)
        )
    elif frame.source and "input" in frame.checksums:
        explanation = explain_checksum(context, builder, frame.checksums["input"])
    values, transform = tensor.values if tensor and tensor.is_complete else None, None
    if explanation:
        changes = explanation.changes
        if tensor is None:
            tensor = Tensor(spec, values := builder.build_input(changes))
        results, was_used = _verify_explanation(check, builder, tensor, explanation)
        yield from results
        if not was_used:
            yield BoardRun({key: entry for key, entry in tensors.items() if entry is not dump})
            return
        transform = builder.compute_transform(changes)
    yield BoardRun(tensors, values, None if transform == builder.compute_transform() else transform)


def _verify_explanation(
    check: _ResultCheck, builder: InputBuilder, tensor: Tensor, explanation: InputExplanation
) -> tuple[list[CheckResult], bool]:
    """Return the results that the board's own support, and whether the network ran on `tensor`."""
    results, noun = list(explanation.results), builder.front_end.source_noun
    if not any(isinstance(result, Finding | InconclusiveReason) for result in results):
        return results, True
    expected = builder.build_input([e.change for e in explanation.hypotheses if not e.cause])
    actual = (
        tensor.values if tensor.valid is None else np.where(tensor.valid, tensor.values, expected)
    )
    evidence, is_contradicted = "", False
    if not explanation.is_exact:
        captured = {key: entry.values for key, entry in check.tensors.items()}
        for run in ({} if check.context.unsupported_reason else check.run(expected), captured):
            later_tensors = select_later_tensors(check.model, -1, run)
            if key := find_byte_source(actual, actual != expected, later_tensors):
                evidence = f"it holds bytes of {key}, which was computed later"
    if check.is_possible and not evidence:
        distance = check.measure_distance(expected)
        actual_distance = check.measure_distance(actual)
        is_contradicted = not distance or (tensor.is_complete and distance < actual_distance)
        if check.is_decisive(distance, actual_distance, 0.3) and (
            tensor.is_complete or not distance
        ):
            evidence = f"the board's results match the {noun} and not this tensor"
            if explanation.is_exact:
                message = (
                    f"{evidence}, so the network did not run on that buffer; check the capture's "
                    "address and the profile's [board_input]"
                )
                return [Remark(message)], False
    if evidence:
        message = f"the dump of the input was taken after its buffer was reused: {evidence}"
        view = builder.create_view_target(tensor.values)
        return [CAPTURE_OVERWRITTEN.create_finding(message, True, view)], False
    if is_contradicted:
        return [replace(r, proven=False) if isinstance(r, Finding) else r for r in results], True
    return list(_qualify_format_findings(check, results)), True


def _qualify_format_findings(check: _ResultCheck, results: list[CheckResult]) -> CheckResults:
    """Without results, a type or layout that ST's compiler chose looks like a fault."""
    is_st = is_onnx(check.model.content) or check.context.pipeline.postprocess.preset == "st"
    for result in results:
        is_format = isinstance(result, Finding) and result.cause in {c.id for c in FORMAT_CAUSES}
        if isinstance(result, Finding) and is_format and is_st and not check.is_possible:
            message = (
                "ST's compiler can change the input's type and layout; if it did, state them "
                "under [board_input] in the profile"
            )
            yield replace(result, proven=False)
            yield InconclusiveReason(message, NextCapture.OUTPUT)
            yield Remark(message)
        else:
            yield result


def _infer_format(
    check: _ResultCheck, builder: InputBuilder, dump: Tensor
) -> tuple[Array, Remark] | None:
    """Return the dump converted, if the board's results show another type or layout."""
    if not (dump.is_complete and builder.shape and check.is_possible):
        return None
    reference = builder.build_input() if builder.source else None

    def score_implausibility(values: Array) -> Array:
        """Return the mean step between adjacent pixels, and the mean error against the image."""
        values = prepare_input_tensors(check.model, values)["input"]
        steps = np.abs(np.diff(builder.convert_to_pixels(values).astype(np.int16), axis=1))
        error = 0 if reference is None else np.abs(values.astype(np.float32) - reference).mean()
        return np.array([steps.sum(), error])

    if reference is not None and np.array_equal(dump.values, reference):
        return None
    scores = score_implausibility(dump.values)
    options = [
        (check.measure_distance(values), values, edits)
        for values, edits in _iter_formats(dump)
        if (score_implausibility(values) < scores).any()  # spares a plausible input the runs
    ]
    if not options:
        return None
    distance, values, edits = min(options, key=lambda option: option[0])
    if not check.is_decisive(distance, check.measure_distance(dump.values), 0.6):
        return None
    settings = " and ".join(f'{key} = "{value}"' for key, value in edits.items())
    message = (
        "The board's results show that its model was compiled for another input format, which is "
        f"not a fault; state {settings} under [board_input] in the profile"
    )
    return values, Remark(message, {f"board_input.{key}": value for key, value in edits.items()})


def _iter_formats(dump: Tensor) -> Iterator[tuple[Array, dict[str, str]]]:
    """Yield each other reading of the bytes, with the [board_input] keys that select it."""
    spec, values = dump.spec, dump.values
    layouts: list[tuple[Array, dict[str, str]]] = [(values, {})]
    if is_planar(spec) and spec.shape[-3] == 3:
        layouts.append((values.reshape(-1, 3).T.reshape(spec.shape), {"layout": "nhwc"}))
    elif spec.shape[-1] == 3:
        layouts.append((values.reshape(3, -1).T.reshape(spec.shape), {"layout": "nchw"}))
    yield from layouts[1:]
    for array, edits in layouts if spec.dtype.itemsize == 1 else ():
        yield flip_top_bit(array), {"type": "int8" if spec.dtype == np.uint8 else "uint8", **edits}
