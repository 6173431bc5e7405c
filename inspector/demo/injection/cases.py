"""Cases as they would be captured from a board with a given fault."""

import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from inspector.case.case import Case
from inspector.case.input_file import create_input_file
from inspector.core.errors import InspectorError
from inspector.demo.examples import load_teaching_case, with_board_log
from inspector.demo.injection.captures import create_fault_captures
from inspector.demo.lessons.anchors import NORMALIZED_ANCHOR_EDITS, create_yolov2_case
from inspector.model.builder import GraphBuilder
from inspector.model.tflite.writer import write_tflite

_SCENE = "person-by-car"


def can_inject_fault(case: Case) -> bool:
    return bool(case.inputs.model and case.inputs.get_files("source"))


def with_injected_fault(case: Case, index: int, cause: str, seed: int, layer: int | None) -> Case:
    """Return `case` reduced to source `index`, with its captures replaced by faulty ones."""
    inputs = case.inputs
    sources = inputs.get_files("source")
    other_files = [
        input_file for input_file in inputs.files if input_file.kind not in ("capture", "source")
    ]
    files = (*other_files, sources[index] if index < len(sources) else sources[0])
    case_without_captures = replace(case, inputs=replace(inputs, files=files, external_frames=None))
    return case_without_captures.with_files(
        create_fault_captures(case_without_captures, 0, cause, seed, layer)
    )


def create_faulty_example(cause: str, seed: int, layer: int | None) -> tuple[Case, Case]:
    """Return the first example case that `cause` applies to, without and with the fault."""
    if cause == "decode-anchors":  # the teaching model has no anchors
        return (scene := create_yolov2_case()), with_board_log(scene, NORMALIZED_ANCHOR_EDITS)
    errors = []
    for case in _iter_example_cases():
        try:
            return case, with_injected_fault(case, 0, cause, seed, layer)
        except InspectorError as error:
            errors.append(error)
    raise errors[0]


def _iter_example_cases() -> Iterator[Case]:
    yield load_teaching_case(_SCENE)
    yield load_teaching_case("crowd")
    yield _create_wide_image_case()
    yield _create_two_output_case()


def _create_wide_image_case() -> Case:
    """Return a case with a non-square image, since all fits are equal for a square one."""
    case, file = load_teaching_case(_SCENE), io.BytesIO()
    (source,) = case.inputs.get_files("source")
    Image.open(io.BytesIO(source.content)).crop((0, 160, 512, 512)).save(file, "PNG")
    case = Case(case.inputs.remove_file(source)).edit({"input.fit": "letterbox"})
    return case.with_files([create_input_file("wide.png", file.getvalue())])


def _create_two_output_case() -> Case:
    """Return the teaching model with separate box and score outputs, as some exporters write it."""
    case, builder = load_teaching_case(_SCENE), GraphBuilder()
    graph = case.inputs.require_model()
    builder.tensors, builder.operators = list(graph.tensors), list(graph.operators)
    builder.constants = dict(graph.constants)
    output_spec = graph.tensors[graph.outputs[0]]
    rows = [4, output_spec.shape[1] - 4]
    parts = [
        builder.add_tensor(
            (1, n, output_spec.shape[2]), output_spec.dtype, output_spec.quantization
        )
        for n in rows
    ]
    sizes, axis = (builder.add_constant(np.array(values, np.int32)) for values in (rows, 1))
    builder.add_operator("SPLIT_V", [graph.outputs[0], sizes, axis], parts, num_splits=2)
    model = create_input_file(
        "trailcam_split.tflite", write_tflite(builder.build_graph(graph.inputs, parts))
    )
    return case.with_files(
        [model, create_input_file("labels.txt", "\n".join(graph.labels).encode())]
    )
