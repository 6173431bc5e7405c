"""The pipeline strip, the verdict bar's layout, the start page, the manual and File → New."""

import re

import pytest
from click.testing import CliRunner
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel, QTextEdit

from inspector.cli import inspector
from inspector.core.errors import InspectorError
from inspector.demo.examples import create_wrong_boxes_case
from inspector.diagnose.result import Stage
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.diagnose.labels import SummaryLabel
from inspector.gui.diagnose.strip import PipelineStrip
from inspector.gui.general.manual import ManualDialog
from inspector.gui.general.start_page import StartPage
from inspector.gui.inputs.frame_navigator import FrameNavigator
from inspector.gui.inputs.lists import FrameList
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE
from tests.gui.actions import click, click_row, drop_files, trigger_action, type_into

CONTROL = Qt.KeyboardModifier.ControlModifier
LIVE_LOG = DEMO_DIRECTORY / "live-board.log"


def test_the_strip_shows_each_status_and_opens_views_by_mouse_and_keys(window):
    click(window.findChild(StartPage).buttons["See a board with a bug"])
    wait_until_idle(window)
    buttons = window.findChild(PipelineStrip).stage_buttons
    stages = Stage.LAYER, Stage.OUTPUT, Stage.DECODE
    assert [buttons[stage].appearance.word for stage in stages] == ["unchecked", "passed", "fault"]
    assert len({buttons[stage].appearance.icon for stage in stages}) == 3
    click(buttons[Stage.OUTPUT])
    assert window.current_tab_id == "output" and buttons[Stage.OUTPUT].is_current
    QTest.keyClick(window, Qt.Key.Key_7, CONTROL)
    assert window.current_tab_id == "boxes" and buttons[Stage.NMS].is_current
    QTest.keyClick(window, Qt.Key.Key_F6)
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_Left)
    assert [stage for stage in Stage if buttons[stage].is_current] == [Stage.DECODE]
    QTest.keyClick(window, Qt.Key.Key_Tab, CONTROL)
    assert buttons[Stage.NMS].is_current


def test_details_stay_open_and_no_control_moves_during_a_check(window):
    drop_files(window, MODEL, LIVE_LOG)
    bar, strip = window.findChild(VerdictBar), window.findChild(PipelineStrip)
    widgets = [bar.show_button, bar.details_button, window.tabs, *strip.stage_buttons.values()]

    def get_positions():
        return tuple(widget.mapTo(window, QPoint()).toTuple() for widget in widgets)

    initial_positions, states = get_positions(), set()
    click(bar.details_button)

    def record_state():
        window.layout().activate()
        states.add((bar.badge.appearance.word, bar.details.isVisible(), get_positions()))

    bar.updater.changed.connect(record_state)
    click(window.findChild(FrameNavigator).next_button)
    wait_until_idle(window)
    bar.updater.changed.disconnect(record_state)
    assert len(states) > 1
    assert {state[1:] for state in states} == {(True, initial_positions)}
    QTest.keyClick(window, Qt.Key.Key_Escape)
    assert not bar.details.isVisible()


def test_a_verdict_is_withdrawn_as_soon_as_its_case_or_head_settings_change(window):
    bar = window.findChild(VerdictBar)
    for change in (
        lambda: window.session.edit_settings({"head.box_origin": "corner"}),
        window.clear_case,
    ):
        window.session.open_case(create_wrong_boxes_case())
        wait_until_idle(window)
        diagnoses = [bar.diagnosis]
        connection = bar.updater.changed.connect(lambda d=diagnoses: d.append(bar.diagnosis))
        change()
        wait_until_idle(window)
        bar.updater.disconnect(connection)
        assert diagnoses[0].findings and diagnoses[1] is None


def test_a_frame_has_the_same_number_in_the_toolbar_the_list_and_the_verdict(window):
    drop_files(window, MODEL, LIVE_LOG)
    navigator, frames = window.findChild(FrameNavigator), window.findChild(FrameList)
    click(navigator.next_button)
    wait_until_idle(window)
    assert navigator.number_field.value() == 2 and not navigator.next_button.isEnabled()
    assert frames.get_cells(frames.selected_index)[::2] == ["2", "live-board.log"]
    assert "the view shows frame 2" in window.findChild(VerdictBar).advice.visible_text
    type_into(navigator.number_field, "1")
    wait_until_idle(window)
    assert window.session.frame_index == 0


def test_new_leaves_no_text_of_the_earlier_case_and_the_start_page_reopens_it(window):
    def read_all_tabs():
        texts = set()
        for tab_id in window.tab_descriptions:
            window.show_tab(tab_id)
            wait_until_idle(window)
            texts |= {w.text() for w in window.findChildren(QLabel) if w.isVisible()}
            texts |= {w.toPlainText() for w in window.findChildren(QTextEdit) if w.isVisible()}
        return texts

    empty_texts = read_all_tabs()
    drop_files(window, MODEL, LIVE_LOG)
    case_texts = {text for text in read_all_tabs() - empty_texts if re.search(r"\d", text)}
    assert any("Layer 13" in text for text in case_texts)
    trigger_action(window, "File", "New")
    page = window.findChild(StartPage)
    assert page.isVisible() and not window.is_tab_visible("budget")
    assert read_all_tabs() & case_texts == set()
    trigger_action(window, "View", "Start page")
    click_row(page.recent_table, 0)
    QTest.keyClick(page.recent_table, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert [file.path for file in window.session.case.inputs.files] == [MODEL, LIVE_LOG]
    assert not page.isVisible()


def test_tools_are_hidden_until_chosen_and_label_their_example_figures(window):
    drop_files(window, MODEL, SCENE)
    assert not any(map(window.is_tab_visible, ("budget", "audio", "lidar")))
    trigger_action(window, "Tools", "Energy")
    assert window.findChild(PipelineStrip).view_buttons["budget"].is_current
    tile = window.show_tab("budget").tiles["Battery"]
    assert tile.isChecked() and tile.budget_metric.detail == "example figures"
    window.session.edit_settings({"energy.events": 7})
    wait_until_idle(window)
    assert tile.budget_metric.detail.startswith("7 a day")


def test_the_manual_follows_links_and_searches_its_pages(window):
    trigger_action(window, "Help", "Manual")
    manual = window.findChild(ManualDialog)
    manual.browser.anchorClicked.emit(QUrl("docs/contributing.md#the-window"))
    assert manual.browser.textCursor().block().text() == "The window"
    click(manual.back_button)
    assert manual.browser.toPlainText().startswith("M55 Inspector")
    manual.search_field.setText("KeyedJob")
    assert manual.page_list.currentItem().text() == "Contributing"
    assert manual.browser.textCursor().selectedText() == "KeyedJob"


@pytest.mark.parametrize(("retry_channel", "stays_visible"), [("search", False), ("other", True)])
def test_an_error_is_hidden_only_when_its_own_job_succeeds(window, retry_channel, stays_visible):
    def raise_timeout(_):
        raise InspectorError("The board did not answer within 5 s.")

    window.jobs.submit("search", raise_timeout, print)
    wait_until_idle(window)
    assert window.message_bar.isVisible()
    window.jobs.submit(retry_channel, lambda _: None, lambda _: None)
    wait_until_idle(window)
    assert window.message_bar.isVisible() == stays_visible


@pytest.mark.parametrize("has_recent_case", [False, True])
def test_a_launch_without_files_shows_the_start_page_to_a_returning_user(
    window, monkeypatch, has_recent_case
):
    def run_application(initialize_window, _screenshot_path):
        initialize_window(window)
        return 0

    if has_recent_case:
        drop_files(window, MODEL, SCENE)
    monkeypatch.setattr("inspector.gui.app.run_application", run_application)
    monkeypatch.setattr("inspector.cli.display.prepare_for_window", lambda _: None)
    assert CliRunner().invoke(inspector, []).exit_code == 0
    wait_until_idle(window)
    assert window.session.is_example
    assert window.findChild(StartPage).isVisible() == has_recent_case
    assert window.findChild(StartPage).recent_table.isVisible() == has_recent_case


def test_a_long_headline_uses_the_line_of_absent_advice(qtbot):
    label, text = SummaryLabel(), "x and w are 0.37 times the correct value in all of the boxes"
    qtbot.addWidget(label)
    label.resize(label.fontMetrics().horizontalAdvance(text) * 3 // 4, 40)
    label.show_text(text)
    assert label.visible_text.endswith("…")
    label.show_text(text, line_count=2)
    assert label.visible_text == text
