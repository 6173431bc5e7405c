"""Expected against actual in the Boxes tab, and the same pairing in the PNG and the HTML report."""

import io
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import create_input_file, create_layers_file
from inspector.demo.examples import load_recorded_case, load_teaching_case
from inspector.gui.app import wait_until_idle
from inspector.gui.detect.readings import BoxLineReadingDialog
from inspector.gui.diagnose.bar import VerdictBar
from inspector.report.html import render_html_report
from inspector.report.image import render_boxes_png
from tests.cli.runner import MODEL, TEACHING_DIRECTORY
from tests.gui.actions import click, click_row, drop_files, select_option, type_into

CROWD_IMAGE = TEACHING_DIRECTORY / "scenes" / "crowd.jpg"


@pytest.fixture(scope="module")
def reference():
    return analyse(load_teaching_case("crowd"))


def create_corrupt_output(reference):
    """Return an output without the reference's boxes, and with six small ones of another class."""
    tensor = reference.outputs[0]
    values, quantization = tensor.values.copy(), tensor.spec.quantization
    values[0, 4:] = quantization.zero_point
    for index in range(6):
        real_values = np.array([0.4 + 0.03 * index, 0.06, 0.02, 0.02, 0.9])
        codes = np.round(real_values / quantization.scale) + quantization.zero_point
        values[0, [0, 1, 2, 3, -1], index] = codes
    return {tensor.spec.key: values}


def open_boxes_tab(window, case):
    window.session.open_case(case)
    wait_until_idle(window)
    tab = window.show_tab("boxes")
    wait_until_idle(window)
    return tab


def get_outcomes(tab):
    return [tab.table.get_cells(row)[3] for row in range(tab.table.row_count)]


@pytest.mark.parametrize("source", ["the image", "the board's input"])
def test_a_corrupt_network_shows_the_reference_boxes_as_missed(window, reference, source):
    tensors, case = create_corrupt_output(reference), reference.case
    if source == "the board's input":
        tensors["input"], case = reference.compute_input(), Case.open([MODEL])
    tab = open_boxes_tab(window, case.with_files([create_layers_file("board.npz", tensors)]))
    box_count = len(reference.boxes)
    assert box_count >= 3
    assert get_outcomes(tab) == ["missed"] * box_count + ["extra"] * 6
    assert tab.reference_selector.currentText() == f"Reference from {source}"
    assert {group.style for group in tab.canvas.box_groups} == {"hatched", "crossed"}
    tab.canvas.grab()
    rectangles = tab.canvas.label_rectangles
    assert len(rectangles) >= box_count + 3
    assert not any(first.intersects(second) for first, second in combinations(rectangles, 2))

    click(tab.legend.checkboxes["extra"], QPoint(8, tab.legend.height() // 2))
    assert get_outcomes(tab) == ["missed"] * box_count
    label = reference.boxes[0].label
    select_option(tab.class_filter, label)
    assert tab.table.row_count == sum(box.label == label for box in reference.boxes)
    click_row(tab.table, 0)
    assert "under the threshold" in tab.trace_pane.toPlainText()


def test_a_log_that_follows_from_a_corrupt_output_is_not_marked_same(window, reference):
    case = reference.case.with_files(
        [create_layers_file("a.npz", create_corrupt_output(reference))]
    )
    lines = [
        "BOX cls={} q={} x={:.0f} y={:.0f} w={:.0f} h={:.0f}\n".format(
            b.class_index, b.code, *b.xywh
        )
        for b in analyse(case).boxes
    ]
    case = case.with_files([create_input_file("uart.log", "".join([*lines, "DONE\n"]).encode())])
    tab = open_boxes_tab(window, case)
    assert set(get_outcomes(tab)) == {"missed", "extra"}
    select_option(tab.reference_selector, "Reference from the board's output")
    assert get_outcomes(tab) == ["same"] * 6

    analysis = window.session.analysis
    page = render_html_report(analysis)
    assert page.count("<td>extra") == 6 and page.count("<td>missed") >= 3
    pixels = np.asarray(Image.open(io.BytesIO(render_boxes_png(analysis))))
    missed_colour_mask = (pixels[: -len(pixels) // 6] == (0xF0, 0xE4, 0x42)).all(axis=2)
    assert missed_colour_mask.sum() > 1000


def test_the_threshold_applies_to_the_reference_and_the_board(window, reference):
    outputs = {tensor.spec.key: tensor.values for tensor in reference.outputs}
    tab = open_boxes_tab(window, reference.case.with_files([create_layers_file("a.npz", outputs)]))
    assert get_outcomes(tab) == ["same"] * len(reference.boxes)
    type_into(tab.threshold.value, "0.7")
    assert get_outcomes(tab) == ["same"] * sum(box.score >= 0.7 for box in reference.boxes)


def test_a_live_frame_is_never_shown_with_the_reference_of_another(window, reference):
    case = reference.case.with_files(
        [create_layers_file("a.npz", create_corrupt_output(reference))]
    )
    tab = open_boxes_tab(window, case)
    window.session.is_following, pairings = True, []
    window.session.analysed.connect(lambda: pairings.append(tab.pairing))
    outputs = {tensor.spec.key: tensor.values for tensor in reference.outputs}
    healthy_case = reference.case.with_files([create_layers_file("a.npz", outputs)])
    window.session.set_inputs(replace(healthy_case.inputs))
    wait_until_idle(window)
    assert [pairing.count_outcomes()["extra"] for pairing in pairings] == [6]
    assert set(get_outcomes(tab)) == {"same"}


def test_a_log_in_an_unknown_format_with_a_scale_bug(window, reference, tmp_path):
    lines = ["boot ok", "frame 1"]
    for box in reference.boxes:
        x, y, w, h = box.xywh
        lines.append(
            f"[det] {box.label} conf={box.score:.3f} left={x:.0f} top={y * 4 / 3:.0f} "
            f"right={x + w:.0f} bottom={(y + h) * 4 / 3:.0f}"
        )
    (tmp_path / "uart.log").write_text("\n".join(lines) + "\n")
    drop_files(window, MODEL, CROWD_IMAGE, tmp_path / "uart.log")
    finding = window.findChild(VerdictBar).diagnosis.findings[0]
    assert finding.stage in ("decode", "mapping") and "1.33" in finding.message
    tab = window.show_tab("boxes")
    assert "same" not in get_outcomes(tab)

    row = get_outcomes(tab).index("moved")
    click_row(tab.table, row)
    cells = tab.trace_pane.toPlainText().split("\n")
    x, y, w, h = reference.boxes[row].xywh
    expected_rows = {
        "Reference": [x, y, x + w, y + h],
        "Board": [x, y * 4 / 3, x + w, (y + h) * 4 / 3],
        "Difference": [0, y / 3, 0, (y + h) / 3],
    }
    assert cells[cells.index("x1") :][:4] == ["x1", "y1", "x2", "y2"]
    for title, expected in expected_rows.items():
        values = list(map(float, cells[cells.index(title) + 1 :][:4]))
        assert values == pytest.approx(expected, abs=0.6)


def test_a_selected_box_is_shown_in_fractions_if_the_log_prints_them(window):
    profile = {"capture.box_line": "at {cx:fraction} {cy:fraction} {w:fraction} {h:fraction}"}
    case = load_recorded_case("coffee").with_settings(profile)
    log = create_input_file("uart.log", b"at 0.500 0.450 0.400 0.500\n")
    tab = open_boxes_tab(window, case.with_files([log]))
    click(tab.canvas, tab.canvas.map_input_to_widget(95, 90))
    text = tab.trace_pane.toPlainText()
    assert "cx\ncy\nw\nh" in text and "Board\n0.5\n0.45\n0.4\n0.5\n" in text
    assert "In fractions of the 192×192 input" in text


def test_one_of_several_readings_of_a_box_log_is_chosen_from_previews(window, tmp_path):
    (tmp_path / "uart.log").write_text(
        "det 0.91 20 30 90 120\ndet 0.85 40 50 100 140\ndet 0.62 10 15 60 70\n"
    )
    drop_files(window, CROWD_IMAGE, tmp_path / "uart.log")
    tab = window.show_tab("boxes")
    click(tab.box_line_button)
    wait_until_idle(window)
    previews = tab.findChild(BoxLineReadingDialog).previews
    captions = [previews.item(row).text() for row in range(previews.count())]
    assert len(set(captions)) == len(captions) > 1
    first_xywh = window.session.analysis.frame.boxes.boxes[0].xywh
    fields, expected = ("x y w h", (20, 30, 90, 120))
    if first_xywh == expected:
        fields, expected = "x1 y1 x2 y2", (20, 30, 70, 90)
    previews.setCurrentRow(next(row for row, text in enumerate(captions) if f" {fields}" in text))
    QTest.keyClick(previews, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert window.session.analysis.frame.boxes.boxes[0].xywh == expected
    assert not tab.box_line_button.isVisible()
