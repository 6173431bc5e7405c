from dataclasses import replace

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from inspector.case.case import Case
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.evaluate import runner
from testkit.teaching_captures import (
    LABELS,
    MODEL,
    SCENES,
    TEACHING,
    build_scene_log,
    write_file,
    write_scene_captures,
)
from tests.gui.actions import (
    LEFT_BUTTON,
    NO_MODIFIER,
    click,
    click_row,
    drop_files,
    select_option,
    type_into,
)


def get_current_tab_title(window):
    return window.tabs.tabText(window.tabs.currentIndex())


def get_frame_descriptions(tab):
    return [tab.grid.describe_frame(frame) for frame in tab.grid.order]


def double_click(grid, row):
    position = grid.visualRect(grid.model().index(row)).center()
    click(grid, position)
    QTest.mouseDClick(grid.viewport(), LEFT_BUTTON, NO_MODIFIER, position)


@pytest.fixture
def scenes_tab(window):
    drop_files(window, SCENES, MODEL)
    assert get_current_tab_title(window) == "Evaluation"
    return window.show_tab("evaluation")


def test_a_dropped_directory_is_listed_worst_first_and_a_double_click_opens_a_frame(
    window, tmp_path
):
    directory = write_scene_captures(tmp_path / "day")
    write_file(directory / "dumps/bear.bin", b"")
    drop_files(window, MODEL, directory)
    tab = window.show_tab("evaluation")
    assert "differ on 2 of 11; 1 unusable" in tab.headline.text()
    click(
        tab.errors_only_checkbox,
        tab.errors_only_checkbox.rect().center() - QPointF(10, 0).toPoint(),
    )
    bear, fox, deer = get_frame_descriptions(tab)
    assert "is empty" in bear and "fox.bin" in fox and "deer.bin: 1 missed" in deer
    window.session.set_notes("the deer")
    double_click(tab.grid, 2)
    wait_until_idle(window)
    assert window.isWindowModified()
    analysis = window.session.analysis
    assert (get_current_tab_title(window), analysis.frame.image.name, analysis.from_board) == (
        "Boxes",
        "deer.jpg",
        True,
    )
    before = tab.runner.evaluation
    window.show_tab("evaluation")
    wait_until_idle(window)
    assert tab.runner.evaluation is before and tab.grid.selected_frame == tab.grid.order[2]


def test_precision_and_recall_follow_the_threshold_without_another_run(window, scenes_tab):
    batch = scenes_tab.runner.evaluation.batch
    assert scenes_tab.scores.counts_label.text() == "all: 27 TP, 0 FP, 0 FN"
    type_into(scenes_tab.threshold, "0.85")
    wait_until_idle(window)
    assert scenes_tab.scores.counts_label.text() == "all: 25 TP, 0 FP, 2 FN"
    assert scenes_tab.scores.ratios_label.text().endswith("Recall 0.926")
    assert scenes_tab.code_label.text() == "quantized 90" and get_frame_descriptions(scenes_tab)[
        0
    ].startswith("crowd.jpg: 1 false negative")
    click(scenes_tab.scores.suggestion_button)
    wait_until_idle(window)
    assert scenes_tab.scores.ratios_label.text().endswith("Recall 1.000")
    assert scenes_tab.runner.evaluation.batch is batch


def test_dragging_the_line_sets_the_sessions_threshold(window, scenes_tab):
    line = scenes_tab.scores.threshold_line
    plot, box = line.getViewWidget(), line.getViewBox()
    start, middle, end = (
        plot.mapFromScene(box.mapViewToScene(QPointF(x, 0.5))) for x in (0.25, 0.5, 0.7)
    )
    for action, position in (
        ("move", start),
        ("press", start),
        ("move", middle),
        ("move", end),
        ("release", end),
    ):
        QTest.qWait(20)  # pyqtgraph drops mouse moves that come faster
        if action == "move":
            QTest.mouseMove(plot.viewport(), position)
        else:
            getattr(QTest, f"mouse{action.title()}")(
                plot.viewport(), LEFT_BUTTON, NO_MODIFIER, position
            )
    assert window.session.case.pipeline.postprocess.conf == pytest.approx(0.7, abs=0.02)


def test_a_class_can_be_selected_and_the_frames_reordered(scenes_tab):
    click_row(scenes_tab.scores.table, 3)
    assert scenes_tab.scores.counts_label.text() == "vehicle: 3 TP, 0 FP, 0 FN"
    select_option(scenes_tab.order_choice, "Highest score")
    assert get_frame_descriptions(scenes_tab)[-1] == "empty.jpg"


def test_another_setting_runs_a_quick_job_again_and_asks_about_a_long_one(
    window, scenes_tab, monkeypatch
):
    monkeypatch.setattr(runner, "_MAX_AUTO_RERUN_S", 1e9)
    window.session.edit_settings({"postprocess.agnostic": True})
    wait_until_idle(window)
    assert get_frame_descriptions(scenes_tab)[0].startswith("person-by-car.jpg: 1 false negative")
    monkeypatch.setattr(runner, "_MAX_AUTO_RERUN_S", 0)
    window.session.edit_settings({"postprocess.agnostic": False})
    wait_until_idle(window)
    assert (
        scenes_tab.banner.isVisible() and "false negative" in get_frame_descriptions(scenes_tab)[0]
    )
    click(scenes_tab.rerun_button)
    wait_until_idle(window)
    assert (
        not scenes_tab.banner.isVisible()
        and "false negative" not in get_frame_descriptions(scenes_tab)[0]
    )


def test_a_recording_takes_labels_and_enter_opens_its_frame(window, tmp_path):
    log = (
        build_scene_log("walker")
        + build_scene_log("deer", ("input.channels", "bgr"))
        + build_scene_log("fox")
    )
    drop_files(window, MODEL, write_file(tmp_path / "uart.log", log))
    drop_files(window, LABELS)
    tab = window.show_tab("evaluation")
    assert "(deer): 1 false negative" in get_frame_descriptions(tab)[0]
    click_row(tab.grid, 0)
    QTest.keyClick(tab.grid, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert (get_current_tab_title(window), window.session.frame_index) == ("Boxes", 1)


def test_a_live_boards_new_frames_do_not_restart_the_run(window, tmp_path):
    drop_files(
        window,
        MODEL,
        write_file(tmp_path / "uart.log", build_scene_log("walker") + build_scene_log("fox")),
    )
    frames = list(window.session.case.inputs.captured_frames)
    window.session.set_inputs(replace(window.session.case.inputs, external_frames=frames))
    tab = window.show_tab("evaluation")
    wait_until_idle(window)
    frames.append(replace(frames[0], name="third"))
    window.session.show_frame(2)
    wait_until_idle(window)
    assert len(get_frame_descriptions(tab)) == 2 and tab.banner.isVisible()
    click(tab.rerun_button)
    wait_until_idle(window)
    assert get_frame_descriptions(tab)[2].startswith("third: not checked")


def test_user_images_are_not_run_through_the_demo_model(window, tmp_path):
    window.session.open_case(Case.open([MODEL]), is_example=True)
    drop_files(window, write_scene_captures(tmp_path / "day") / "photos")
    assert "model" in window.show_tab("evaluation").placeholder_label.text()
    assert window.session.case.inputs.model is None


def test_a_directory_prompts_for_a_model_and_runs_once_it_has_one(window):
    drop_files(window, SCENES)
    tab = window.show_tab("evaluation")
    assert tab.placeholder_label.isVisible() and "model" in tab.placeholder_label.text()
    drop_files(window, MODEL)
    assert tab.grid.isVisible() and len(get_frame_descriptions(tab)) == 12


def test_labels_of_other_images_leave_the_frames_visible(window, tmp_path):
    drop_files(window, TEACHING)
    drop_files(window, write_file(tmp_path / "labels" / "other.txt", "0 .5 .5 .2 .2").parent)
    tab = window.show_tab("evaluation")
    assert "none of these frames" in tab.banner.text_label.text()
    assert len(get_frame_descriptions(tab)) == 12 and not tab.scores.isVisible()


def test_an_image_without_a_dump_is_not_scored_and_the_banner_says_so(window, tmp_path):
    directory = write_scene_captures(tmp_path / "day")
    (directory / "dumps/bear.bin").unlink()
    drop_files(window, MODEL, directory)
    tab = window.show_tab("evaluation")
    assert "No capture is paired with bear.jpg" in get_frame_descriptions(tab)[0]
    texts = [label.text() for label in tab.banner.findChildren(QLabel)]
    assert tab.banner.isVisible() and "The result is incomplete: 1 unusable frame." in texts


def test_a_finished_evaluation_fits_a_small_screen_and_ends_the_checking_state(window, scenes_tab):
    window.show_tab("layers")
    window.show_tab("evaluation")
    wait_until_idle(window)
    assert window.minimumSizeHint().width() <= 1280
    assert window.findChild(VerdictBar).badge.appearance.word == "No verdict"
