"""The capture files that a board with a given fault would produce."""

import json
from dataclasses import replace

from inspector.case.case import Case
from inspector.case.input_file import InputFile, create_input_file, create_layers_file
from inspector.compare.boxes import Decoding
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBoxes, Frame
from inspector.core.pipeline import PRESET_KEY
from inspector.core.profile import Output
from inspector.core.tables import create_unknown_name_error
from inspector.demo.injection import INJECTABLE_CAUSES, inject_fault
from inspector.demo.injection.board import InjectionResult, SimulatedBoard
from inspector.sim import why_not_simulated


def create_fault_captures(
    case: Case, frame_index: int, cause: str, seed: int = 0, layer: int | None = None
) -> list[InputFile]:
    """Return capture files for `case`, which has a model and an image but no captures.

    `seed` selects a variant of the fault, 0 being the most common, and the layer if `layer` is
    None. A profile is included for an export fault, to state the faulty quantization, and for a
    wrong fit, which is a fault only if a fit is stated. Raise `InspectorError` if `cause` does not
    apply to this case or would have no visible effect.
    """
    if cause not in INJECTABLE_CAUSES:
        raise create_unknown_name_error("cause", cause, INJECTABLE_CAUSES)
    return create_capture_files(
        case, inject_fault(create_simulated_board(case, frame_index, cause), cause, seed, layer)
    )


def create_simulated_board(case: Case, frame_index: int, cause: str = "") -> SimulatedBoard:
    """Return a fault-free board whose source is that of frame `frame_index`."""
    inputs = case.inputs
    model = inputs.require_model()
    if reason := why_not_simulated(model):
        raise InspectorError(reason)
    source = inputs.get_frame(frame_index).source if frame_index < inputs.frame_count else None
    if source is None:
        raise InspectorError("Fault injection needs an input for the model; add an image.")
    # The log format implies a preset, so the board must use that preset.
    log = BoardBoxes((), preset="himax" if cause == "mapping" else "m55")
    board = SimulatedBoard(model, source, case.get_frame_pipeline(Frame(boxes=log)))
    if cause != "mapping" and (cause == "decode-sigmoid" or not board.has_score_codes):
        return SimulatedBoard(model, source, case.pipeline)
    return board


def create_capture_files(case: Case, result: InjectionResult) -> list[InputFile]:
    files = []
    for number, tensors in enumerate(result.frames, 1):
        name = f"board-{number}.npz" if len(result.frames) > 1 else "board.npz"
        files.append(create_layers_file(name, tensors))
    if result.decoding:
        files.append(create_input_file("board.log", _format_log(result.decoding).encode()))
    if result.outputs or any(case.pipeline.get_origin(key) != "user" for key in result.edits):
        profile = case.to_profile()
        outputs = tuple(map(Output.from_spec, result.outputs)) or case.inputs.profile.outputs
        profile = replace(profile, outputs=outputs, settings={**profile.settings, **result.edits})
        if result.outputs:
            profile = replace(
                profile, tables={**profile.tables, "conflicts": {"prefer": "profile"}}
            )
        files.append(create_input_file("injected.toml", profile.to_toml().encode()))
    return files


def _format_log(decoding: Decoding) -> str:
    """Return the boxes in the first log format that can hold them: Himax, m55, Edge Impulse."""
    boxes = decoding.boxes
    if decoding.transform:
        rows = [[*map(int, box.xywh), int(box.score * 100), box.class_index] for box in boxes]
        return json.dumps({"type": 1, "name": "INVOKE", "code": 0, "data": {"boxes": rows}}) + "\n"
    settings = decoding.pipeline.postprocess
    if decoding.anchors.codes is not None and decoding.pipeline.get_origin(PRESET_KEY) != "default":
        percent = round(settings.conf * 100)
        heading = f"CASE board kind=0 conf={percent}\n" if percent / 100 == settings.conf else ""
        line = "  BOX cls={0.class_index} q={0.code} x={1} y={2} w={3} h={4}\n"
        return f"{heading}{''.join(line.format(box, *map(int, box.xywh)) for box in boxes)}DONE\n"
    line = "  {} ({:.6f}) [ x: {}, y: {}, width: {}, height: {} ]\n"
    label = decoding.pipeline.get_label
    lines = (line.format(label(box.class_index), box.score, *map(int, box.xywh)) for box in boxes)
    return "Object detection bounding boxes:\n" + "".join(lines)
