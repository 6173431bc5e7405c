import numpy as np
import pytest
from PySide6.QtCore import QSettings

from inspector.case.layer_comparison import compare_frame_layers
from inspector.gui.app import wait_until_idle
from inspector.gui.bisection.export_dialog import ExportDialog
from inspector.gui.widgets import Banner
from inspector.gui.window import Window
from inspector.model import load_model
from testkit.ethos_u_board import EthosUBoard, list_computations
from testkit.npu_board import NpuBoard
from testkit.vela import compile_with_vela
from tests.cli.runner import MODEL, SCENE
from tests.gui.actions import click, drop_files, select_option, trigger_action


def list_visible_tabs(window):
    tabs = window.tabs
    return [tabs.tabText(index) for index in range(tabs.count()) if tabs.isTabVisible(index)]


@pytest.fixture
def tab(window, tmp_path, monkeypatch):
    drop_files(window, MODEL, SCENE)
    assert "Bisect" not in list_visible_tabs(window)
    trigger_action(window, "Device", "Bisect")
    tab = window.show_tab("bisection")
    monkeypatch.setattr(window, "prompt_directory", lambda *_: tmp_path / "work")
    click(tab.start_button)
    wait_until_idle(window)
    return tab


def run_build(window, tab, board, directory):
    step = tab.step
    arrays = board.run((step.cut_file or MODEL).read_bytes(), step.bisection.input)
    paths = [directory / f"{key}.bin" for key in step.missing_keys]
    for path, values in zip(paths, arrays, strict=True):
        values.tofile(path)
    drop_files(window, *paths)


def test_dropped_outputs_locate_the_faulty_layer(window, tab, tmp_path):
    board = NpuBoard.with_fault(load_model(MODEL), 22, "doubled")
    assert not tab.page.fusion_warning.isVisible()
    run_build(window, tab, board, tmp_path)
    assert (
        tab.page.fusion_warning.isVisible()
        and tab.step.cut_file.name in tab.page.instructions.text()
    )
    for _ in range(7):
        if tab.is_awaiting_dumps:
            run_build(window, tab, board, tmp_path)
    assert tab.page.verdict.text_label.text().startswith("Layer 22 ")
    assert not window.session.case.inputs.get_files("capture")
    window.close_guards.clear()
    click(tab.cause_button)
    wait_until_idle(window)
    assert compare_frame_layers(window.session.analysis).first_faulty_layer == 22
    window.show_tab("bisection")
    click(tab.undo_button)
    wait_until_idle(window)
    assert tab.page.heading.text().startswith("Build") and not tab.cause_button.isVisible()


def test_a_bad_dump_is_refused_and_progress_survives_closing(window, tab, tmp_path):
    run_build(window, tab, NpuBoard.with_fault(load_model(MODEL), 9, "halved"), tmp_path)
    heading = tab.page.heading.text()
    (tmp_path / "short.bin").write_bytes(bytes(range(100)))
    drop_files(window, tmp_path / "short.bin")
    assert "short.bin" in window.message_bar.text_label.text() and tab.page.isEnabled()
    window.close_guards.clear()
    window.close()
    reopened_window = Window(QSettings(window.settings.fileName(), QSettings.Format.IniFormat))
    trigger_action(reopened_window, "Device", "Bisect")
    assert reopened_window.show_tab("bisection").page.heading.text() == heading != ""
    reopened_window.close()
    reopened_window.deleteLater()


def test_the_input_is_exported_in_the_boards_type(window, tmp_path, monkeypatch):
    drop_files(window, MODEL, SCENE)
    monkeypatch.setattr(window, "prompt_export_path", lambda *_: tmp_path / "input.gdb")
    trigger_action(window, "Device", "Export the input")
    dialog = window.findChild(ExportDialog)
    select_option(dialog.file_format, "GDB script that restores it (.gdb)")
    select_option(dialog.board_input.dtype, "uint8")
    assert not dialog.save_button.isEnabled()
    dialog.location.setText("nn_in")
    click(dialog.save_button)
    wait_until_idle(window)
    codes = window.session.analysis.compute_input().ravel().astype(int)
    assert np.array_equal(np.fromfile(tmp_path / "input.bin", np.uint8), codes + 128)
    assert "nn_in" in (tmp_path / "input.gdb").read_text()


def test_an_ethos_u85_file_prompts_for_its_source_model_until_it_is_added(window, tmp_path):
    def get_banner_text():
        banners = window.findChildren(Banner)
        return " ".join(banner.text_label.text() for banner in banners if banner.isVisible())

    compiled = compile_with_vela(load_model(MODEL), "ethos-u85-256")
    (path := tmp_path / "v.tflite").write_bytes(compiled.content)
    drop_files(window, path)
    assert "open the .tflite from before Vela" in get_banner_text()
    drop_files(window, MODEL)
    assert "before Vela" not in get_banner_text()


def test_dropped_arena_dumps_locate_an_operation_of_a_vela_file(window, tmp_path, monkeypatch):
    graph = compile_with_vela(load_model(MODEL))
    (path := tmp_path / "v.tflite").write_bytes(graph.content)
    index = list_computations(graph)[9]
    drop_files(window, MODEL, path, SCENE)
    tab = window.show_tab("bisection")
    monkeypatch.setattr(window, "prompt_directory", lambda *_: tmp_path / "work")
    wait_until_idle(window)
    click(tab.start_button)
    wait_until_idle(window)
    for _ in range(10):
        if tab.is_awaiting_dumps:
            content, dump = (tab.step.cut_file or path).read_bytes(), tmp_path / "dump.bin"
            board = EthosUBoard.with_fault(graph, index)
            board.dump_arena(content, tab.step.bisection.input).tofile(dump)
            drop_files(window, dump)
    assert tab.page.verdict.text_label.text().startswith(f"The fault is in operation {index} ")


def test_file_new_closes_the_bisection_and_keeps_its_directory(window, tab):
    directory = tab.step.bisection.directory
    window.close_guards.clear()
    trigger_action(window, "File", "New")
    trigger_action(window, "Device", "Bisect")
    wait_until_idle(window)
    assert tab.step is None and tab.start_button.isVisible()
    drop_files(window, directory)
    assert tab.page.isVisible() and tab.page.isEnabled() and tab.is_awaiting_dumps
