"""Writes a board's evidence as the files that its user would have."""

import json
from pathlib import Path

import numpy as np

from testkit.trials.board import Board, Level

BOX_LINES = (
    "det {class} score={score} x={x} y={y} w={w} h={h}",
    "[app] object {class}: {percent}% ({x1},{y1})-({x2},{y2})",
    "BB {class} {score} centre {cx} {cy} size {w} {h}",
)
BOX_LINE_WITHOUT_SCORE = "rect {class} {x} {y} {w} {h}"


def format_log(boxes, box_line: str, labels, number_format: str) -> list[str]:
    format_number = {"truncated": int, "rounded": round, "float": "{:.1f}".format}[number_format]
    lines = []
    for cx, cy, w, h, score, class_index in boxes:
        x, y = cx - w / 2, cy - h / 2
        numbers = {"cx": cx, "cy": cy, "w": w, "h": h, "x": x, "y": y}
        numbers |= {"x1": x, "y1": y, "x2": x + w, "y2": y + h}
        fields = {name: format_number(round(value, 4)) for name, value in numbers.items()}
        fields |= {"score": f"{score:.3f}", "percent": int(score * 100), "class": int(class_index)}
        lines.append(box_line.format(label=labels[-1] if labels else "", **fields))
    return lines or ["Object detection bounding boxes:", "No objects found"]


def write_profile(path: Path, board: Board, box_line: str, states_settings: bool) -> None:
    model, selection = board.model, board.selection
    keys = {"labels": model.labels, "head.kind": model.head, "head.anchors": model.anchors}
    keys |= {"capture.box_line": box_line}
    keys = {key: value for key, value in keys.items() if value}
    if states_settings:
        keys |= {"input.fit": board.fit, "capture.box_space": board.box_space}
        keys |= {"postprocess.conf": selection.conf}
    if states_settings and model.head != "fomo":
        keys |= {"postprocess.iou": selection.iou, "postprocess.agnostic": selection.is_agnostic}
    path.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()), "utf-8")


def write_tensors(directory: Path, board: Board, frames: list[dict], level: Level) -> None:
    """Write raw dumps for one frame with one output, and otherwise an archive for each frame."""
    output_keys = [output.key for output in board.network.outputs]
    keys = ([], output_keys, ["input", *output_keys], list(frames[0]))[level]
    if len(frames) == len(output_keys) == 1 and level < Level.LAYERS:
        for key in keys:
            frames[0][key].tofile(directory / ("input.bin" if key == "input" else "output.bin"))
    elif keys:
        for number, tensors in enumerate(frames, 1):
            np.savez(directory / f"frame{number}.npz", **{key: tensors[key] for key in keys})
