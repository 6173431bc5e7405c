import threading

import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest

from inspector.demo.audio_examples import create_audio_case, encode_wav
from inspector.demo.examples import load_teaching_case
from inspector.demo.lidar_examples import FAULTS, create_lidar_case
from inspector.gui.app import wait_until_idle
from inspector.lidar import pillars
from tests.audio.test_features import generate_sine
from tests.cli.test_audio import write_case_files
from tests.gui.actions import LEFT_BUTTON, NO_MODIFIER, click_row, drop_files, type_into


def get_visible_tab_titles(window):
    tabs = window.tabs
    return {tabs.tabText(index) for index in range(tabs.count()) if tabs.isTabVisible(index)}


def open_case_tab(window, case):
    window.session.open_case(case)
    wait_until_idle(window)
    return window.tabs.currentWidget().get_content()


def drag_through(window, plot, *positions):
    path = [
        plot.mapFromScene(plot.plotItem.vb.mapViewToScene(QPointF(*position)))
        for position in positions
    ]
    QTest.mouseMove(plot.viewport(), path[0])
    QTest.qWait(30)
    QTest.mousePress(plot.viewport(), LEFT_BUTTON, NO_MODIFIER, path[0])
    for point in path[1:]:
        QTest.qWait(30)  # pyqtgraph drops moves that come faster than it draws
        QTest.mouseMove(plot.viewport(), point)
    QTest.mouseRelease(plot.viewport(), LEFT_BUTTON, NO_MODIFIER, path[-1])
    wait_until_idle(window)


def test_each_tab_shows_only_for_its_own_kind_of_case(window):
    camera = load_teaching_case("person-by-car")
    for case, expected_tabs in (
        (camera, []),
        (create_audio_case(), ["Audio"]),
        (create_lidar_case(), ["LiDAR"]),
        (camera, []),
    ):
        open_case_tab(window, case)
        assert sorted(get_visible_tab_titles(window) & {"Audio", "LiDAR"}) == expected_tabs
        assert [window.tabs.tabText(window.tabs.currentIndex())] == (expected_tabs or ["Boxes"])
        for index in filter(window.tabs.isTabVisible, range(window.tabs.count())):
            window.tabs.setCurrentIndex(index)
            wait_until_idle(window)
        window.show_tab("boxes")


def test_dropped_files_show_the_boards_features_and_their_fault(window, tmp_path):
    for path in sorted(write_case_files(create_audio_case("mel-range"), tmp_path).values()):
        drop_files(window, path)
    tab = window.show_tab("audio")
    wait_until_idle(window)
    reference, board, difference = (plane.values for plane in tab.features.maps.views)
    assert (
        reference.shape == (24, 49)
        and np.array_equal(board.astype(int) - reference, difference)
        and difference.any()
    )
    assert "from 20 to 8,000 Hz" in tab.features.verdict.text_label.text()


def test_the_threshold_and_the_input_window_can_be_moved(window):
    case = create_audio_case()
    tab = open_case_tab(window, type(case)(case.inputs.remove_file(case.inputs.files[-1])))
    assert [keyword.label for keyword in tab.scores.keywords] == ["rise", "beep", "fall"]
    click_row(tab.scores.table, 2)
    wait_until_idle(window)
    assert window.session.analysis.classes[0].label == "fall"
    middle = window.session.case.pipeline.audio.start + 0.5
    drag_through(window, tab.waveform, (middle, 0), (2.6, 0), (2, 0))
    assert window.session.analysis.classes[0].label == "beep"
    drag_through(window, tab.scores.plot, (1.2, 0.8), (1.2, 0.6), (1.2, 0.5))
    assert window.session.case.pipeline.postprocess.conf == pytest.approx(0.5, abs=0.03)
    type_into(tab.scores.threshold, "1")
    wait_until_idle(window)
    assert tab.scores.table.row_count == 0


def test_a_tone_alone_opens_on_its_spectrum(window, tmp_path):
    (tmp_path / "tone.wav").write_bytes(encode_wav(generate_sine() + 0.03))
    drop_files(window, tmp_path / "tone.wav")
    tab = window.tabs.currentWidget().get_content()
    assert tab.spectrum.isVisible() and "offset by +3.0%" in tab.spectrum.verdict.text_label.text()


@pytest.mark.parametrize(("index", "fault"), list(enumerate(FAULTS)))
def test_the_lidar_tab_opens_on_the_faulty_stage_and_maps_its_differences(window, index, fault):
    tab = open_case_tab(window, create_lidar_case(fault, "bfloat16" if index % 2 else "int8"))
    assert (tab.table.selected_index, tab.banner.colour_role) == (index, "bad")
    for stage in range(4):
        click_row(tab.table, stage)
        wait_until_idle(window)
        view = tab.maps.view
        assert view.reference.shape == (128, 128) and view.differences.any() == (stage == index)
        assert view.differences[view.reference != view.board].all()
    counts = [int(tab.sweep.table.get_cells(row)[0].replace(",", "")) for row in range(5)]
    assert sum(counts) == 30_000 and min(counts[:4]) > 0


def test_no_stage_runs_on_the_gui_thread(window, monkeypatch):
    case, threads, assign = create_lidar_case(), set(), pillars.Voxelizer.assign

    def record_thread(*arguments):
        threads.add(threading.current_thread())
        return assign(*arguments)

    monkeypatch.setattr(pillars.Voxelizer, "assign", record_thread)
    open_case_tab(window, case)
    assert threads and threading.main_thread() not in threads


def test_a_lidar_case_has_no_boxes_or_output_tab(window):
    open_case_tab(window, create_lidar_case())
    assert get_visible_tab_titles(window) == {"LiDAR", "Layers"}
    open_case_tab(window, load_teaching_case("walker"))
    assert {"Boxes", "Output"} <= get_visible_tab_titles(window)
    assert window.tabs.tabText(window.tabs.currentIndex()) == "Boxes"
