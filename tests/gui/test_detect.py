from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from inspector.case.input_file import create_input_file
from inspector.demo.examples import load_recorded_case, load_teaching_case
from inspector.gui.app import wait_until_idle
from tests.cli.runner import DEMO_DIRECTORY, MODEL, TEACHING_DIRECTORY
from tests.gui.actions import click, click_row, drop_files, select_option, trigger_action, type_into

CODES = np.load(DEMO_DIRECTORY / "coffee.npz")["output"][0]
MAX_CLASS_CODES = CODES[4:].max(axis=0)


@pytest.fixture
def tab(window):
    window.session.open_case(load_recorded_case("coffee"), is_example=True)
    wait_until_idle(window)
    return window.show_tab("boxes")


def get_box_labels(tab):
    return [text for group in tab.canvas.box_groups for text in group.labels]


def test_the_person_is_drawn_on_the_image(window, corpus):
    directory = corpus / "postprocess" / "person"
    for path in (
        directory / "output.bin",
        corpus / "images" / "person.bmp",
        directory / "profile.toml",
    ):
        drop_files(window, path)
    tab = window.show_tab("boxes")
    assert tab.threshold.code.value() == -49
    assert [stage.text() for stage in tab.stage_bar.stage_buttons.values()] == [
        "756 anchors",
        "10 above threshold",
        "10 candidates",
        "1 kept",
    ]
    assert tab.table.get_cells(0)[1:] == ["0.969", "63", "kept"]
    edge = tab.canvas.map_input_to_widget(190, 95)
    screenshot = tab.canvas.grab().toImage()
    assert "#56b4e9" in {screenshot.pixelColor(edge + QPoint(dx, 0)).name() for dx in (-1, 0, 1)}


def test_the_threshold_moves_by_codes(window, tab):
    type_into(tab.threshold.code, "7")
    for code in (7, 8, 9):
        assert tab.threshold.code.value() == code
        assert (
            tab.stage_bar.stage_buttons["above"].text()
            == f"{(code <= MAX_CLASS_CODES).sum()} above threshold"
        )
        assert tab.threshold.score_label.text() == f"= {(code + 110) * 0.00608569989:.4f}"
        QTest.keyClick(tab.threshold.histogram, Qt.Key.Key_Right)
    assert get_box_labels(tab) == ["#1 cup 0.78"]
    click(tab.threshold.histogram, QPoint(round(tab.threshold.histogram.map_score_to_x(0.5)), 20))
    assert tab.threshold.value.value() == pytest.approx(0.5, abs=0.01)
    QTest.keyClick(tab.canvas, "[")
    assert window.session.analysis.detections.threshold_code == tab.threshold.code.value() == -29


def test_nms_settings_change_the_boxes_live(tab):
    type_into(tab.nms.iou, "0.2")
    assert len(get_box_labels(tab)) == 2
    click(tab.nms.agnostic, QPoint(8, tab.nms.agnostic.height() // 2))
    assert get_box_labels(tab) == ["#1 cup 0.78"]
    select_option(tab.nms.method, "none")
    assert tab.table.row_count == 18
    type_into(tab.nms.max_candidates, "5")
    assert tab.stage_bar.stage_buttons["candidates"].text() == "5 candidates"
    select_option(tab.nms.preset, "m55")
    assert (tab.nms.max_candidates.value(), tab.nms.method.currentText(), tab.table.row_count) == (
        64,
        "greedy",
        2,
    )


def test_two_settings_are_compared_on_one_canvas(window, tab):
    type_into(tab.nms.iou, "0.2")
    select_option(tab.nms.alternative, "agnostic NMS")
    wait_until_idle(window)
    assert "dining table lost with agnostic NMS" in get_box_labels(tab)
    select_option(tab.nms.alternative, "these settings, pinned")
    type_into(tab.threshold.value, "0.75")
    wait_until_idle(window)
    assert "dining table added with the pinned settings" in get_box_labels(tab)


def test_nms_plays_forward_and_back(qtbot, tab):
    click(tab.stage_bar.first_button)
    assert tab.stage_bar.caption.text().startswith("Step 1 of 18: cup 0.779 is kept")
    click(tab.stage_bar.forward_button)
    click(tab.stage_bar.forward_button)
    assert "is suppressed by cup #1: IoU 0.9" in tab.stage_bar.caption.text()
    assert any(text.startswith("suppressed, IoU") for text in get_box_labels(tab))
    click(tab.stage_bar.back_button)
    assert tab.stage_bar.step == 1
    click(tab.stage_bar.play_button)
    qtbot.waitUntil(lambda: tab.stage_bar.step == 3)
    click(tab.stage_bar.last_button)
    assert (tab.stage_bar.step, tab.stage_bar.play_button.isChecked(), tab.table.row_count) == (
        None,
        False,
        2,
    )


def test_each_decode_stage_draws_its_boxes(tab):
    for stage, count in (("anchors", 756), ("above", 18), ("kept", 2)):
        click(tab.stage_bar.stage_buttons[stage])
        assert sum(len(group.corners) for group in tab.canvas.box_groups) == count


def test_a_clicked_box_shows_its_bytes(window, tab):
    click(tab.canvas, tab.canvas.map_input_to_widget(95, 90))
    anchor, text = int(MAX_CLASS_CODES.argmax()), tab.trace_pane.toPlainText()
    assert (window.session.selected_anchor, tab.table.selected_index) == (anchor, 0)
    for name, row in (("cx", 0), ("h", 3), ("cup", 4 + 41)):
        code = int(CODES[row, anchor])
        assert f"{name}\n{row * 756 + anchor}\n0x{code & 255:02X}\n{code}\n" in text
    assert "It suppressed" in text
    click_row(tab.table, 1)
    assert tab.trace_pane.toPlainText().startswith("dining table #2")


def test_a_click_outside_all_boxes_explains_why_the_best_anchors_were_rejected(tab):
    type_into(tab.threshold.value, "0.9")
    click(tab.canvas, tab.canvas.map_input_to_widget(95, 90))
    reason = "cup 0.779: under the threshold of 0.9 (quantized value 18 < 38)"
    assert reason in tab.trace_pane.toPlainText()


def test_the_class_filter_and_the_heat_map(tab):
    select_option(tab.class_filter, "cup")
    assert (get_box_labels(tab), tab.table.row_count) == (["#1 cup 0.78"], 1)
    before = tab.canvas.grab().toImage()
    select_option(tab.heat_map_selector, "Heat: 6×6")
    corner = tab.canvas.map_input_to_widget(20, 150)
    assert tab.canvas.grab().toImage().pixelColor(corner).red() < before.pixelColor(corner).red()


def test_the_boards_boxes_are_marked_where_they_differ(window, tab):
    log = b"BOX cls=41 q=18 x=54 y=38 w=79 h=100\nBOX cls=0 q=5 x=1 y=1 w=9 h=9\nDONE\n"
    window.session.set_case(window.session.case.with_files([create_input_file("uart.log", log)]))
    wait_until_idle(window)
    assert [tab.table.get_cells(row)[3] for row in range(3)] == ["same", "missed", "extra"]
    assert {"missed: dining table 0.72", "extra: person"} <= set(get_box_labels(tab))


def test_the_raw_tensor_shows_values_and_leads_to_their_box(window, tab):
    output, anchor = window.show_tab("output"), int(MAX_CLASS_CODES.argmax())
    assert output.row_names[:4] == ["cx", "cy", "w", "h"]
    assert len(output.row_names) == 14 and {"cup", "dining table"} < set(output.row_names)
    select_option(output.class_selector, "All classes")
    assert output.row_names[4] == "person"
    output.array_view.view_box.setRange(xRange=(anchor - 5, anchor + 5), yRange=(40, 50))
    wait_until_idle(window)
    click(output.array_view, output.array_view.map_cell_to_widget(45, anchor))
    assert (
        f"cup [0, 45, {anchor}], offset {45 * 756 + anchor}: quantized 18" in output.readout.text()
    )
    assert window.session.selected_anchor == anchor
    assert tab.isVisible()


def test_many_candidates_are_decoded_in_the_background_and_frames_can_be_stepped(window):
    drop_files(
        window,
        MODEL,
        TEACHING_DIRECTORY / "scenes" / "empty.jpg",
        TEACHING_DIRECTORY / "scenes" / "walker.jpg",
    )
    tab = window.show_tab("boxes")
    assert get_box_labels(tab) == []
    trigger_action(window, "View", "Next frame")
    assert "person" in get_box_labels(tab)[0]
    noise = np.random.default_rng(1).integers(-128, 128, (1, 5, 8400), np.int8).tobytes()
    profile = b"[[outputs]]\nshape = [1, 5, 8400]\nscale = 0.0039\nzero_point = -128\n"
    profile += b"[postprocess]\nconf = 0.99"
    window.session.open_case(
        type(window.session.case)().with_files(
            [create_input_file("p", profile), create_input_file("n", noise)]
        )
    )
    wait_until_idle(window)
    type_into(tab.threshold.value, "0")
    assert window.session.analysis.pipeline.postprocess.conf == 0.99
    wait_until_idle(window)
    assert tab.stage_bar.stage_buttons["above"].text() == "8,400 above threshold"


def test_a_box_can_be_chosen_from_another_tab_after_stepping_through_an_earlier_case(window):
    window.session.open_case(load_teaching_case("crowd"))
    wait_until_idle(window)
    window.show_tab("boxes").stage_bar.slider.setValue(60)
    window.show_tab("output")
    window.session.open_case(load_teaching_case("fox"))
    wait_until_idle(window)
    window.session.select_anchor(window.session.analysis.detections.boxes[0].anchor)
    assert "animal" in window.show_tab("boxes").trace_pane.toPlainText()


def test_one_high_score_among_8400_anchors_is_visible_in_the_output_heat_map(window):
    output = np.full((1, 5, 8400), -128, np.int8)
    output[0, 4, 4321] = 127
    profile = b"[[outputs]]\nshape = [1, 5, 8400]\nscale = 0.0039\nzero_point = -128\n"
    files = [create_input_file("p", profile), create_input_file("n", output.tobytes())]
    window.session.set_case(window.session.case.with_files(files))
    wait_until_idle(window)
    view = window.show_tab("output").array_view
    wait_until_idle(window)
    image, centre = view.grab().toImage(), view.map_cell_to_widget(4, 4321)
    colours = [image.pixelColor(centre + QPoint(dx, 0)) for dx in range(-3, 4)]
    assert any(colour.red() > 240 and colour.blue() < 60 for colour in colours)  # viridis's maximum
    assert view.colour_axis.isVisible() and view.colour_axis.labelText.startswith("real value")


@pytest.mark.parametrize(
    ("field_name", "text", "expected_conf"), [("value", "0.65", 0.65), ("code", "-12", 0.596)]
)
def test_the_threshold_can_be_typed_while_frames_arrive(window, field_name, text, expected_conf):
    window.session.open_case(load_recorded_case("coffee"))
    wait_until_idle(window)
    field = getattr(window.show_tab("boxes").threshold, field_name)
    field.setFocus()
    field.selectAll()
    for character in text:
        window.session.set_inputs(replace(window.session.case.inputs))  # publishes a new frame
        wait_until_idle(window)
        QTest.keyClick(window.focusWidget(), character)
    QTest.keyClick(field, Qt.Key.Key_Return)
    conf = window.session.analysis.pipeline.postprocess.conf
    assert conf == pytest.approx(expected_conf, abs=0.006)
