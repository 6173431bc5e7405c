"""Applying inferred settings, undo and redo, and the retention of uncommitted text."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.inputs.settings import SettingsForm
from inspector.gui.inputs.undo import UndoActions
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE
from tests.gui.actions import click, drop_files, select_option, trigger_action, type_into

CONTROL = Qt.KeyboardModifier.ControlModifier


def write_nearest_resize_output(directory):
    """Write the output of a healthy board that resizes with nearest-neighbour sampling."""
    analysis = analyse(Case.open([MODEL, SCENE], {"input.resize": "nearest"}))
    analysis.outputs[0].values.tofile(directory / "output.bin")
    return directory / "output.bin"


def test_inferred_settings_are_applied_with_one_click_undone_and_redone(window, tmp_path):
    drop_files(window, MODEL, SCENE, write_nearest_resize_output(tmp_path))
    bar = window.findChild(VerdictBar)
    resize = window.findChild(SettingsForm).combo_boxes["Resize"]
    click(bar.apply_button)
    wait_until_idle(window)
    assert resize.value == "nearest" and not bar.apply_button.isVisible()
    QTest.keyClick(window, Qt.Key.Key_Z, CONTROL)
    wait_until_idle(window)
    assert resize.value == "bilinear" and bar.apply_button.isVisible()
    QTest.keyClick(window, Qt.Key.Key_Y, CONTROL)
    wait_until_idle(window)
    assert resize.value == "nearest"


def test_the_layers_view_agrees_with_a_verdict_that_reproduces_the_output(window, tmp_path):
    tab = window.show_tab("layers")
    drop_files(window, MODEL, SCENE, write_nearest_resize_output(tmp_path))
    assert tab.summary.text().startswith("No fault found")
    (output,) = analyse(Case.open([MODEL, SCENE], {"input.channels": "bgr"})).outputs
    output.values.tofile(tmp_path / "output.bin")
    trigger_action(window, "File", "Reload")
    assert window.findChild(VerdictBar).diagnosis.findings[0].cause == "input-bgr"
    assert tab.summary.text().startswith("The layers passed.")


def test_each_kind_of_edit_is_undone_while_its_field_has_the_focus(window):
    trigger_action(window, "Demo", "Coffee cup (")
    form, session = window.findChild(SettingsForm), window.session
    actions = window.findChild(UndoActions)
    select_option(form.combo_boxes["Fit"], "stretch")
    window.activateWindow()  # without a window manager, a pop-up list keeps the activation
    for _ in range(3):
        trigger_action(window, "View", "Raise the threshold")
    type_into(field := form.text_fields["Zero point"], "-100")
    wait_until_idle(window)
    QTest.keyClick(field, Qt.Key.Key_Z, CONTROL)
    wait_until_idle(window)
    assert field.text() == "-110" and not session.case.inputs.outputs
    while "postprocess.conf" in session.case.edits:
        trigger_action(window, "Edit", "Undo")
    assert form.combo_boxes["Fit"].value == "stretch"
    trigger_action(window, "Edit", "Undo")
    assert form.combo_boxes["Fit"].value == "letterbox" and not actions.undo_action.isEnabled()
    trigger_action(window, "Demo", "Astronaut")
    assert not actions.redo_action.isEnabled()


def test_incomplete_and_invalid_text_survives_other_settings_and_new_files(window, tmp_path):
    np.load(DEMO_DIRECTORY / "coffee.npz")["output"].tofile(tmp_path / "out.bin")
    drop_files(window, tmp_path / "out.bin")
    form = window.findChild(SettingsForm)
    scale, size = form.text_fields["Scale"], form.text_fields["Input size"]
    type_into(scale, "0.00")
    type_into(size, "192 by")
    select_option(form.combo_boxes["Head"], "yolov8")
    drop_files(window, DEMO_DIRECTORY / "yolov8n.toml")
    assert (scale.text(), size.text()) == ("0.00", "192 by")
    QTest.keyClick(size, Qt.Key.Key_Escape)
    assert size.text() == "192 × 192"
