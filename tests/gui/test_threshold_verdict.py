"""The threshold slider and the box marks agree with the verdict."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import inspector
from inspector.detect.matching import are_all_same
from inspector.gui.app import wait_until_idle
from inspector.gui.detect.threshold import ScoreHistogram
from inspector.gui.diagnose.bar import VerdictBar
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY
from tests.gui.actions import drop_files

CROWD = TEACHING_DIRECTORY / "scenes" / "crowd.jpg"


def format_log(boxes):
    template = "  BOX cls={} q={} x={} y={} w={} h={}\n"
    lines = (template.format(box.class_index, box.code, *map(int, box.xywh)) for box in boxes)
    return "".join(lines) + "DONE\n"


def test_the_slider_keeps_a_healthy_board_healthy(window, tmp_path):
    case = inspector.open_case(model=MODEL, image=SCENE, settings={"postprocess.preset": "m55"})
    analysis = inspector.decode_frame(case)
    (tmp_path / "uart.log").write_text(format_log(analysis.boxes))
    (tmp_path / "output.bin").write_bytes(analysis.outputs[0].values.tobytes())
    drop_files(window, MODEL, SCENE, tmp_path / "output.bin", tmp_path / "uart.log")
    QTest.keyClick(window.findChild(ScoreHistogram), Qt.Key.Key_End)
    wait_until_idle(window)
    assert len(window.session.analysis.boxes) < len(analysis.boxes)
    assert window.findChild(VerdictBar).text_label.text().startswith("No fault found")


def test_boxes_within_benign_variation_are_not_marked(window, tmp_path):
    settings = {"postprocess.preset": "m55", "input.resize": "nearest"}
    boxes = inspector.decode_frame(
        inspector.open_case(model=MODEL, image=CROWD, settings=settings)
    ).boxes
    (tmp_path / "uart.log").write_text(format_log(boxes))
    case = inspector.open_case(tmp_path / "uart.log", model=MODEL, image=CROWD)
    assert not are_all_same(inspector.decode_frame(case).matches)
    drop_files(window, MODEL, CROWD, tmp_path / "uart.log")
    assert window.findChild(VerdictBar).text_label.text().startswith("No fault found")
    assert are_all_same(window.session.analysis.matches)
