import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from inspector.gui.app import wait_until_idle
from inspector.gui.detect.readings import HeadReadingDialog
from tests.gui.actions import click, drop_files


def open_outputs(window, tmp_path, *arrays):
    np.savez(tmp_path / "outputs.npz", *map(np.float32, arrays))
    entries = "".join(f"[[outputs]]\nshape = {list(array.shape)}\n" for array in arrays)
    (tmp_path / "profile.toml").write_text(f"[input]\nsize = 64\n{entries}")
    drop_files(window, tmp_path / "profile.toml", tmp_path / "outputs.npz")
    tab = window.show_tab("boxes")
    wait_until_idle(window)
    return tab


def get_colour(tab, x, y):
    return tab.canvas.grab().toImage().pixelColor(tab.canvas.map_input_to_widget(x, y))


def test_an_ambiguous_head_is_chosen_from_previews(window, tmp_path):
    output = np.zeros((1, 84, 5))
    output[0, 9] = 0.25, 0.25, 0.75, 0.5, 0.9
    tab = open_outputs(window, tmp_path, output)
    click(tab.readings_button)
    wait_until_idle(window)
    previews = tab.findChild(HeadReadingDialog).previews
    assert [previews.item(i).text() for i in range(2)] == ["yolov8: 1 box", "yolo-pro: 1 box"]
    QTest.keyClick(previews, Qt.Key.Key_Right)
    QTest.keyClick(previews, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert [box.xywh for box in window.session.analysis.boxes] == [(16, 16, 32, 16)]
    assert not tab.readings_button.isVisible()


def test_the_skeleton_connects_visible_keypoints(window, tmp_path):
    output = np.zeros((1, 56, 84))
    output[0, :5, 0] = 0.5, 0.5, 0.9, 0.9, 0.9
    output[0, 20:29, 0] = 0.25, 0.5, 1, 0.75, 0.5, 1, 0.25, 0.75, 0.1  # shoulders, hidden elbow
    tab = open_outputs(window, tmp_path, output)
    window.session.edit_settings({"head.keypoint_shape": (17, 3)})
    wait_until_idle(window)
    assert get_colour(tab, 16, 32).name() == "#56b4e9"
    assert get_colour(tab, 32, 32).blue() > 120
    assert get_colour(tab, 16, 48).name() == "#3c3c3c"


def test_the_mask_is_drawn_inside_its_box(window, tmp_path):
    output, prototypes = np.zeros((1, 7, 84)), np.full((1, 16, 16, 2), -1.0)
    output[0, :, 0] = 0.5, 0.5, 0.5, 0.5, 0.9, 1, 0
    prototypes[0, 8:, :, 0] = 1
    tab = open_outputs(window, tmp_path, output, prototypes)
    is_tinted = [get_colour(tab, x, y).blue() > 100 for x, y in ((32, 40), (32, 26), (8, 40))]
    assert is_tinted == [True, False, False]
