import json
import subprocess
import sys
import threading
import tomllib

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QGuiApplication, QKeySequence, QShortcut, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDockWidget, QFileDialog, QLabel

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.demo.examples import load_teaching_case
from inspector.detect.matching import are_all_same
from inspector.gui.app import wait_until_idle
from inspector.gui.inputs.camera_format import CameraFormatDialog
from inspector.gui.inputs.capture_command import CaptureCommandDialog
from inspector.gui.inputs.lists import FileList, FrameList
from inspector.gui.inputs.settings import SettingsForm
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.window import Window
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE
from tests.gui.actions import (
    NO_MODIFIER,
    click,
    click_row,
    drop_files,
    select_option,
    trigger_action,
    type_into,
)

COFFEE = np.load(DEMO_DIRECTORY / "coffee.npz")["output"]
PROFILE = DEMO_DIRECTORY / "yolov8n.toml"


def get_detected_labels(window):
    analysis = window.session.analysis
    return [analysis.pipeline.get_label(box.class_index) for box in analysis.detections.boxes]


def test_a_dump_alone_waits_for_its_shape_and_then_shows_on_a_blank_canvas(window, tmp_path):
    COFFEE.tofile(tmp_path / "out.bin")
    drop_files(window, tmp_path / "out.bin")
    tab, form = window.show_tab("boxes"), window.findChild(SettingsForm)
    assert tab.placeholder.isVisible()
    assert "model" in tab.placeholder.text()
    for title, text in (("Shape", "1x84x756"), ("Scale", "0,0060857"), ("Zero point", "-110")):
        type_into(form.text_fields[title], text)
    wait_until_idle(window)
    assert get_detected_labels(window) == ["class 41", "class 60"]
    assert tab.canvas.isVisible()
    assert form.combo_boxes["Head"].currentText() == "yolov8 (inferred)"


def test_anchors_are_asked_for_and_pasted(window, corpus):
    drop_files(
        window,
        corpus / "models" / "yolo_lc_192.tflite",
        corpus / "postprocess" / "lc" / "output.bin",
    )
    assert "anchors" in window.show_tab("boxes").placeholder.text()
    text = "0.076023,0.258508, 0.163031,0.413531, 0.234769,0.702585, "
    text += "0.427054,0.715892, 0.748154,0.857092"
    type_into(window.findChild(SettingsForm).text_fields["Anchors"], text)
    wait_until_idle(window)
    assert np.int32(window.session.analysis.detections.boxes[0].xywh).tolist() == [9, 111, 58, 80]


def test_the_first_user_file_replaces_the_demo_and_an_invalid_one_changes_nothing(window, tmp_path):
    trigger_action(window, "Demo", "Coffee cup (")
    (tmp_path / "<b>cut.tflite").write_bytes(MODEL.read_bytes()[:5000])
    drop_files(window, tmp_path / "<b>cut.tflite")
    assert "<b>cut.tflite is a corrupt" in window.message_bar.text_label.text()
    assert get_detected_labels(window) == ["cup", "dining table"]
    drop_files(window, SCENE)
    drop_files(window, MODEL)
    assert sorted(get_detected_labels(window)) == ["person", "vehicle"]
    assert not window.message_bar.isVisible()
    texts = [label for label in window.findChildren(QLabel) if label.text()]
    assert all(label.textFormat() == Qt.TextFormat.PlainText or label.buddy() for label in texts)

    files = window.findChild(FileList)
    click_row(files.table, 1)
    click(files.remove_button)
    wait_until_idle(window)
    assert window.session.analysis.detections is None


def test_a_pasted_dump_is_decoded(window):
    drop_files(window, PROFILE)
    QGuiApplication.clipboard().setText("$1 = {" + ", ".join(map(str, COFFEE.ravel())) + "}")
    QTest.keyClick(window.tabs, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)
    wait_until_idle(window)
    assert get_detected_labels(window) == ["cup", "dining table"]


def test_a_file_that_changes_is_reloaded(window, qtbot, tmp_path):
    COFFEE.tofile(tmp_path / "out.bin")
    drop_files(window, tmp_path / "out.bin", PROFILE)
    np.load(DEMO_DIRECTORY / "astronaut.npz")["output"].tofile(tmp_path / "new.bin")
    (tmp_path / "new.bin").replace(tmp_path / "out.bin")
    qtbot.waitUntil(lambda: get_detected_labels(window)[0] == "person", timeout=20_000)


def test_frames_are_listed_and_marked(window, tmp_path):
    analysis = analyse(load_teaching_case("walker").edit({"postprocess.preset": "m55"}))
    (box,) = analysis.detections.boxes
    dump = " ".join(map(str, analysis.outputs[0].values.ravel()))
    frames = [
        "{}\nBOX cls=0 q={} x={:.0f} y={:.0f} w={:.0f} h={:.0f}\nDONE\n".format(
            dump, code, *box.xywh
        )
        for code in (box.code, box.code - 9)
    ]
    (tmp_path / "uart.log").write_text("".join(frames))
    drop_files(window, MODEL, tmp_path / "uart.log")
    frame_list = window.findChild(FrameList)
    assert [frame_list.get_cells(row)[1] for row in (0, 1)] == ["✓", "✗"]
    click_row(frame_list, 1)
    wait_until_idle(window)
    assert window.session.analysis.matches[0].difference == "rescored"


def test_the_profile_the_image_and_the_boxes_are_saved(window, tmp_path, monkeypatch):
    trigger_action(window, "Demo", "Coffee cup (")
    type_into(window.show_tab("boxes").threshold.value, "0.75")
    for action, name in (
        ("profile", "p.toml"),
        ("image", "b.png"),
        ("boxes", "b.json"),
        ("boxes", "b.csv"),
    ):
        monkeypatch.setattr(
            QFileDialog, "getSaveFileName", lambda *_, n=name: (str(tmp_path / n), "")
        )
        trigger_action(window, "File", f"the {action}")
    assert tomllib.loads((tmp_path / "p.toml").read_text())["postprocess"] == {"conf": 0.75}
    assert Image.open(tmp_path / "b.png").size == (1200, 800)
    assert [
        b["label"] for b in json.loads((tmp_path / "b.json").read_text())["frames"][0]["boxes"]
    ] == ["cup"]
    assert ",cup," in (tmp_path / "b.csv").read_text("utf-8-sig")


def test_the_layout_the_theme_and_recent_files_persist(window):
    drop_files(window, MODEL, SCENE)
    (themes,) = [action.menu() for action in window.menus["View"].actions() if action.menu()]
    themes.actions()[2].trigger()
    trigger_action(window, "View", "Files")
    window.close_guards.clear()
    window.close()

    reopened = Window(window.settings)
    reopened.show()
    assert reopened.palette().window().color().lightness() < 64
    assert not reopened.findChild(FileList).isVisible()
    (recent,) = [action.menu() for action in reopened.menus["File"].actions() if action.menu()]
    recent.aboutToShow.emit()
    recent.actions()[0].trigger()
    wait_until_idle(reopened)
    assert sorted(get_detected_labels(reopened)) == ["person", "vehicle"]
    reopened.close_guards.clear()
    reopened.close()
    reopened.deleteLater()


def test_a_raw_camera_buffer_is_chosen_from_previews(window, tmp_path):
    pixels = np.asarray(Image.open(SCENE).resize((160, 120)), np.uint16)
    packed = (pixels[..., 0] >> 3) << 11 | (pixels[..., 1] >> 2) << 5 | pixels[..., 2] >> 3
    packed.astype(">u2").tofile(tmp_path / "camera.bin")
    drop_files(window, MODEL, tmp_path / "camera.bin")
    click(window.findChild(SettingsForm).camera_button)
    wait_until_idle(window)
    dialog = window.findChild(CameraFormatDialog)
    assert dialog.previews.item(0).text() == "160×120 rgb565-be"
    QTest.keyClick(dialog.previews, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert np.abs(window.session.analysis.frame.image.pixels - pixels.astype(int)).max() < 8


def test_the_debuggers_command_is_written_and_the_tensor_found_in_ram(window, tmp_path):
    (tmp_path / "ram.bin").write_bytes(bytes(4096) + COFFEE.tobytes() + bytes(200_000))
    drop_files(window, PROFILE, tmp_path / "ram.bin")
    trigger_action(window, "Device", "Command for a debugger")
    dialog = window.findChild(CaptureCommandDialog)
    QTest.keyClicks(dialog.location, "0x34201000")
    select_option(dialog.tool, "J-Link")
    assert dialog.command.text() == "savebin output.bin, 0x34201000, 0xf810"
    QTest.keyClicks(dialog.base_address, "0x34200000")
    click(dialog.locate_button)
    wait_until_idle(window)
    assert get_detected_labels(window) == ["cup", "dining table"]


def test_the_boards_input_is_shown_beside_the_expected_one(window, tmp_path):
    pixels = np.asarray(Image.open(SCENE).resize((128, 128), Image.Resampling.BILINEAR))
    (pixels[..., ::-1].astype(int) - 128).astype(np.int8).tofile(tmp_path / "input.bin")
    drop_files(window, MODEL, SCENE, tmp_path / "input.bin")
    tab = window.show_tab("input")
    wait_until_idle(window)
    assert np.array_equal(tab.array_views.views[0].values, pixels)
    assert np.array_equal(tab.array_views.views[1].values, pixels[..., ::-1])


@pytest.mark.parametrize("files", [[], [MODEL, SCENE]])
def test_the_program_starts_on_a_real_display_and_ends_cleanly(tmp_path, files):
    command = ["xvfb-run", "-a", "env", "QT_QPA_PLATFORM=xcb", sys.executable, "-m", "inspector"]
    result = subprocess.run(
        [*command, *files, "--screenshot", tmp_path / "w.png"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    colours = {
        colour for _, colour in Image.open(tmp_path / "w.png").convert("RGB").getcolors(1 << 24)
    }
    assert (86, 180, 233) in colours  # the colour of class 0


def test_a_recent_entry_restores_all_its_files_and_no_others(window):
    drop_files(window, MODEL)
    drop_files(window, SCENE)
    trigger_action(window, "File", "New")
    drop_files(window, PROFILE, DEMO_DIRECTORY / "coffee.npz")
    (recent,) = [action.menu() for action in window.menus["File"].actions() if action.menu()]
    recent.aboutToShow.emit()
    _, earlier = recent.actions()
    earlier.trigger()
    wait_until_idle(window)
    assert [input_file.path for input_file in window.session.case.inputs.files] == [MODEL, SCENE]


def test_no_two_commands_share_a_key(window):
    actions = [action for menu in window.menus.values() for action in menu.actions()]
    keys = [action.shortcut() for action in actions]
    keys += [shortcut.key() for shortcut in window.findChildren(QShortcut)]
    groups = [keys] + [
        [QKeySequence.mnemonic(action.text()) for action in menu.actions()]
        for menu in (window.menuBar(), *window.menus.values())
    ]
    for group in groups:
        names = [key.toString() for key in group if not key.isEmpty()]
        assert sorted(names) == sorted(set(names))


def test_a_frame_with_matching_boxes_and_faulty_inference_is_marked_faulty(window):
    drop_files(window, MODEL, DEMO_DIRECTORY / "live-board.log")
    assert are_all_same(window.session.analysis.matches)
    assert window.findChild(FrameList).get_cells(0)[1] == "✗"


def test_a_frame_passes_only_if_its_output_matches_the_source_image(window, tmp_path):
    frames = []
    for channels in ("rgb", "bgr"):
        edits = {"postprocess.preset": "m55", "input.channels": channels}
        analysis = analyse(Case.open([MODEL, SCENE], edits))
        frames.append(" ".join(map(str, analysis.outputs[0].values.ravel())))
        line = "BOX cls={} q={} x={:.0f} y={:.0f} w={:.0f} h={:.0f}"
        frames += [line.format(b.class_index, b.code, *b.xywh) for b in analysis.detections.boxes]
        frames.append("DONE\n")
    (tmp_path / "uart.log").write_text("\n".join(frames))
    drop_files(window, MODEL, tmp_path / "uart.log")
    frame_list = window.findChild(FrameList)
    assert [frame_list.get_cells(row)[1] for row in (0, 1)] == ["✓", "✓"]
    drop_files(window, SCENE)
    assert [frame_list.get_cells(row)[1] == "✓" for row in (0, 1)] == [True, False]


def test_an_inferred_camera_format_can_be_overridden(window, tmp_path):
    np.asarray(Image.open(SCENE).resize((160, 120))).tofile(tmp_path / "160x120.bin")
    drop_files(window, MODEL, tmp_path / "160x120.bin")
    assert window.session.analysis.frame.image.size == (160, 120)
    assert window.findChild(SettingsForm).camera_button.isVisible()


def test_settings_keep_uncommitted_text_until_the_case_changes_and_ignore_the_wheel(
    window, tmp_path
):
    drop_files(window, MODEL, DEMO_DIRECTORY / "live-board.log")
    form, position = window.findChild(SettingsForm), QPointF(5, 5)
    wheel = position, position, QPoint(), QPoint(0, -120), Qt.MouseButton.NoButton, NO_MODIFIER
    QApplication.sendEvent(
        form.combo_boxes["Channels"], QWheelEvent(*wheel, Qt.ScrollPhase.NoScrollPhase, False)
    )
    assert not window.session.case.edits
    form.text_fields["Range"].selectAll()
    QTest.keyClicks(form.text_fields["Range"], "-1, ")
    trigger_action(window, "View", "Next frame")
    assert form.text_fields["Range"].text() == "-1, "
    trigger_action(window, "Demo", "Trail camera")
    assert form.text_fields["Range"].text() == "0, 1"


def test_an_export_needs_a_result_and_uses_the_selected_format(window, tmp_path, monkeypatch):
    dialog_result = str(tmp_path / "found"), "CSV (*.csv)"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: dialog_result)
    drop_files(window, SCENE)
    trigger_action(window, "File", "the boxes")
    assert "no boxes to export" in window.message_bar.text_label.text()
    assert not list(tmp_path.glob("found*"))
    drop_files(window, MODEL)
    trigger_action(window, "File", "the boxes")
    assert ",vehicle," in (tmp_path / "found.csv").read_text("utf-8-sig")


def test_a_box_on_the_canvas_can_be_selected_by_keyboard(window):
    trigger_action(window, "Demo", "Coffee cup (")
    QTest.keyClick(window, Qt.Key.Key_F6)
    for _ in range(20):
        if not window.show_tab("boxes").canvas.hasFocus():
            QTest.keyClick(window.focusWidget(), Qt.Key.Key_Tab)
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_Return)
    table = window.show_tab("boxes").table
    assert table.get_cells(table.selected_index)[0] == "#1 cup"
    for key in (*["Left"] * 14, "Return"):
        QTest.keyClick(window.focusWidget(), Qt.Key[f"Key_{key}"])
    assert table.get_cells(table.selected_index)[0] == "#2 dining table"


def test_a_long_table_is_sorted_in_the_background(window):
    table, reader_threads = LazyTable({"n": ""}, sort_jobs=window.jobs), set()
    table.setParent(window)

    def get_row(index):
        reader_threads.add(threading.current_thread())
        return LazyTableRow([""], [index * 7 % 10_000])

    table.show_rows(10_000, get_row)
    table.sortByColumn(0, Qt.SortOrder.DescendingOrder)
    wait_until_idle(window)
    assert threading.main_thread() not in reader_threads
    table.selectRow(0)
    assert table.selected_index * 7 % 10_000 == 9999


def test_a_profile_change_overrides_only_the_earlier_edit_of_that_key(window, tmp_path):
    (tmp_path / "p.toml").write_text("[postprocess]\nconf = 0.3\niou = 0.5\n")
    drop_files(window, MODEL, SCENE, tmp_path / "p.toml")
    window.session.edit_settings({"postprocess.conf": 0.6, "postprocess.iou": 0.7})
    (tmp_path / "p.toml").write_text("[postprocess]\nconf = 0.4\niou = 0.5\n")
    trigger_action(window, "File", "Reload")
    settings = window.session.analysis.pipeline.postprocess
    assert (settings.conf, settings.iou) == (0.4, 0.7)


def test_docks_keep_the_ids_that_saved_layouts_use(window):
    assert {dock.objectName() for dock in window.findChildren(QDockWidget)} == {
        "Evidence",
        "Console",
    }
