import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import inspector
from inspector.gui.app import wait_until_idle
from inspector.sim import resume
from tests.cli.runner import MODEL, SCENE
from tests.gui.actions import click, drop_files, trigger_action, type_into


def open_on_side(window, selector, monkeypatch, path):
    monkeypatch.setattr(window, "prompt_input_paths", lambda *_: [path])
    click(selector.open_button)
    wait_until_idle(window)


def test_before_and_after_a_fix(window, tmp_path):
    model = inspector.load_model(MODEL)
    layers = inspector.simulate(model, inspector.preprocess_image(model, SCENE))
    corrupted = layers["op003"].copy()
    corrupted[..., 5] = 127
    np.savez(tmp_path / "before.npz", **resume(model, layers, {"op003": corrupted}))
    np.savez(tmp_path / "after.npz", **layers)

    drop_files(window, MODEL, SCENE, tmp_path / "before.npz")
    QTest.keySequence(window, "Ctrl+Shift+B")
    wait_until_idle(window)
    assert window.current_tab_id == "diff"
    tab = window.show_tab("diff")
    assert tab.summary.text_label.text().startswith("Same.")

    drop_files(window, tmp_path / "after.npz")
    assert "The first difference is in layer 3 " in tab.summary.text_label.text()
    before, after = (selector.verdict_label.text() for selector in tab.selectors)
    assert before.startswith("Diagnosis: faulty in layer 3.") and after == "Diagnosis: healthy"
    cells = tab.layer_table.get_cells(tab.layer_table.selected_index)
    assert (cells[0], cells[2], *cells[5:]) == ("op003", "different", "faulty", "exact")
    QTest.keyClick(tab.side_toggles[0], Qt.Key.Key_Space)
    (group,) = tab.canvas.box_groups
    assert sorted(label.rsplit(" ", 1)[0] for label in group.labels) == ["B: person", "B: vehicle"]

    window.close_guards.clear()
    trigger_action(window, "File", "New")
    assert not window.is_tab_visible("diff")
    assert (tab.result, tab.selectors[0].side) == (None, None)


def test_two_logs_are_compared_without_a_case_or_a_model(window, tmp_path, monkeypatch):
    box = "BOX cls=0 q=100 x={} y=20 w=30 h=40\nDONE\n"
    (tmp_path / "a.log").write_text(box.format(10))
    (tmp_path / "b.log").write_text(box.format(10) + box.format(14))
    trigger_action(window, "Tools", "Before and after")
    tab = window.show_tab("diff")
    assert "Keep current" in tab.placeholder.text()
    for selector, name in zip(tab.selectors, ("a.log", "b.log"), strict=True):
        open_on_side(window, selector, monkeypatch, tmp_path / name)
    assert tab.summary.text_label.text() == "Same. No difference in 1 box."
    type_into(tab.selectors[1].frame_number, "2")
    wait_until_idle(window)
    status, a, b = tab.box_table.get_cells(0)
    assert (status, a[-11:], b[-11:]) == ("moved", "10 20 30 40", "14 20 30 40")
    assert not window.session.case.inputs.files
