"""Each tensor is paired with the boxes and the image of its own inference."""

import numpy as np
import pytest

from inspector.case.case import Case
from testkit.teaching_captures import MODEL, SCENES, build_scene_log, get_output_bytes, write_file
from tests.captures.samples import format_rows
from tests.cli.runner import run_cli

SCENE_NAMES = sorted(path.stem for path in SCENES.iterdir())


def format_tensor(scene):
    return format_rows(np.frombuffer(get_output_bytes(scene), np.int8), 16)


def list_pairs(case):
    """The scene of the tensor and the scene named by the boxes, for each frame with both."""
    scenes = {get_output_bytes(scene): scene for scene in SCENE_NAMES}
    return [
        (scenes[tensor.to_bytes()], frame.name.rpartition("(")[2].partition(")")[0])
        for frame in case.inputs.captured_frames
        for tensor in frame.tensors.values()
        if frame.boxes
    ]


@pytest.mark.parametrize("boxes_first", [False, True])
@pytest.mark.parametrize("start", [0, 0.5, 1])
@pytest.mark.parametrize("end", [0, 0.5, 1])
def test_a_truncated_log_pairs_each_tensor_with_its_own_boxes(tmp_path, boxes_first, start, end):
    """`start` and `end` are the fractions of the first and last block that are missing."""
    scenes = ["crowd", "deer", "walker", "fox", "trailhead"]
    printers = (build_scene_log, format_tensor) if boxes_first else (format_tensor, build_scene_log)
    blocks = [printer(scene).splitlines(True) for scene in scenes for printer in printers]
    blocks[0] = blocks[0][int(len(blocks[0]) * start) :]
    blocks[-1] = blocks[-1][: int(len(blocks[-1]) * (1 - end))]
    log = write_file(tmp_path / "uart.log", "".join(line for block in blocks for line in block))
    pairs = [pair for pair in list_pairs(Case.open([MODEL, log])) if pair[1] in scenes]
    assert all(tensor_scene == box_scene for tensor_scene, box_scene in pairs)
    assert {scene for scene, _ in pairs} >= set(scenes[1:-1])
    assert run_cli("evaluate", log, "--model", MODEL).status == (3 if start or end else 0)


def test_a_board_with_wrong_boxes_keeps_the_printed_order(tmp_path):
    scenes = ["deer", "walker", "fox"]
    text = "".join(format_tensor(s) + build_scene_log(s).replace(" y=", " y=1") for s in scenes)
    log = write_file(tmp_path / "uart.log", text)
    assert list_pairs(Case.open([MODEL, log])) == [(scene, scene) for scene in scenes]


def test_numbered_files_in_shell_order_pair_by_number(tmp_path):
    for number, scene in enumerate(SCENE_NAMES, 1):
        write_file(tmp_path / f"out_{number}.bin", get_output_bytes(scene))
        write_file(tmp_path / f"image_{number:02}.jpg", SCENES / f"{scene}.jpg")
    write_file(tmp_path / "uart.log", "".join(map(build_scene_log, SCENE_NAMES)))
    case = Case.open([MODEL, *sorted(tmp_path.iterdir())])
    assert list_pairs(case) == [(scene, scene) for scene in SCENE_NAMES]
    frame = case.inputs.get_frame(1)
    assert frame.name.startswith("out_2.bin") and frame.image.name == "image_02.jpg"


def test_numbers_of_equal_width_keep_the_order_given(tmp_path):
    paths = [
        write_file(tmp_path / f"out_{number}.bin", get_output_bytes("deer")) for number in (2, 1)
    ]
    frames = Case.open([MODEL, *paths]).inputs.captured_frames
    assert [frame.name for frame in frames] == ["out_2.bin", "out_1.bin"]
