import re
import subprocess

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import inspector
from inspector.gui.app import wait_until_idle
from inspector.gui.theme import apply_theme
from inspector.sim import resume
from inspector.target.elf.file import load_elf
from tests.cli.runner import MODEL, SCENE
from tests.gui.actions import (
    LEFT_BUTTON,
    click,
    click_row,
    drop_files,
    select_option,
    trigger_action,
)

Key = Qt.Key
FAULTY_LAYER, FAULTY_CHANNEL = 19, 5


@pytest.fixture(scope="module")
def model():
    return inspector.load_model(MODEL)


def open_layers_tab(window, *paths):
    drop_files(window, *paths)
    tab = window.show_tab("layers")
    wait_until_idle(window)
    return tab


@pytest.fixture
def faulty_tab(window, model, tmp_path):
    layers = inspector.simulate(model, inspector.preprocess_image(model, SCENE))
    corrupted = layers["op019"].copy()
    corrupted[..., FAULTY_CHANNEL] = 127
    np.savez(tmp_path / "layers.npz", **resume(model, layers, {"op019": corrupted}))
    return open_layers_tab(window, MODEL, SCENE, tmp_path / "layers.npz")


def read_ranges(tab, name):
    pairs = re.findall(rf"{name}\s+(0x\w+) – (0x\w+)", tab.properties.toPlainText())
    return [(int(first, 16), int(last, 16) + 1) for first, last in pairs]


def test_a_model_opened_alone_shows_a_graph_that_works_by_keyboard(window, model):
    drop_files(window, MODEL)
    assert window.current_tab_id == "layers"
    tab = window.show_tab("layers")
    canvas = tab.graph.canvas
    click(canvas, canvas.map_node_to_widget(1))
    assert tab.title.text().startswith(f"1 {model.operators[1].kind}")
    QTest.keyClick(canvas, Key.Key_Down)
    assert model.operators[1].outputs[0] in model.operators[canvas.selected_index].inputs
    QTest.keyClick(canvas, Key.Key_End)
    assert tab.title.text() == "Output, int8 [1, 7, 336]"
    assert canvas.rect().contains(canvas.map_node_to_widget(canvas.selected_index))
    QTest.keyClick(canvas, Key.Key_0)
    assert all(canvas.rect().contains(canvas.map_node_to_widget(i)) for i in range(53))

    QTest.keyClick(canvas, Key.Key_F, Qt.KeyboardModifier.ControlModifier)
    assert tab.graph.search.hasFocus()
    QTest.keyClicks(tab.graph.search, "conv_2d")
    QTest.keyClick(tab.graph.search, Key.Key_Return)
    matches = [op for op in model.operators if "CONV_2D" in op.kind]
    assert canvas.selected_index == matches[1].index
    assert tab.graph.match_label.text() == f"2 of {len(matches)}"
    text = tab.properties.toPlainText()
    assert re.search(r"padding\s+(SAME|VALID)", text) and "per index of axis" in text
    start, stop = read_ranges(tab, "File offset")[0]
    assert MODEL.read_bytes()[start:stop] == model.constants[matches[1].inputs[1]].tobytes()

    tab.properties.setFocus()
    QTest.keyClick(tab.properties, Key.Key_Tab)
    QTest.keyClick(tab.properties, Key.Key_Return)
    assert canvas.selected_index == model.producers[matches[1].inputs[0]].index


def test_the_faulty_layer_is_shown_in_context_and_found_again(window, faulty_tab):
    tab, canvas = faulty_tab, faulty_tab.graph.canvas
    assert (canvas.selected_index, tab.graph.metric_selector.value) == (FAULTY_LAYER, "Local error")
    styles = canvas.diagram_painter.styles
    assert [index for index, style in enumerate(styles) if style.is_faulty] == [FAULTY_LAYER]
    assert {style.value for style in styles[:51] if not style.is_faulty} == {"0 LSB"}
    assert np.flatnonzero(tab.detail.channel_chart.errors).tolist() == [FAULTY_CHANNEL]
    assert tab.graph.legend.colour_bar.labels[2] == styles[FAULTY_LAYER].value
    assert tab.detail.value_bar.labels[1:] == ("int8 value", "127")

    QTest.mouseClick(tab.graph.minimap, LEFT_BUTTON, pos=QPoint(20, 2))
    assert not canvas.rect().contains(canvas.map_node_to_widget(FAULTY_LAYER))
    click(canvas, canvas.map_node_to_widget(0))
    apply_theme("dark")  # recomputes the view
    wait_until_idle(window)
    apply_theme("light")
    wait_until_idle(window)
    assert tab.table.selected_index == 0
    QTest.keyClick(canvas, Key.Key_F8)
    QTest.qWait(200)  # a button's shortcut animates the click
    assert canvas.selected_index == FAULTY_LAYER
    assert canvas.rect().contains(canvas.map_node_to_widget(FAULTY_LAYER))
    select_option(tab.graph.metric_selector, "Weights")
    assert tab.graph.legend.colour_bar.labels[2].endswith("bytes")


def test_a_new_case_keeps_nothing_of_the_earlier_one(window, faulty_tab):
    window.close_guards.clear()
    QTest.keyClicks(faulty_tab.graph.search, "conv")
    trigger_action(window, "File", "New")
    tab = window.show_tab("layers")
    wait_until_idle(window)
    assert tab.placeholder.isVisible() and not tab.fault_button.isVisible()
    texts = tab.summary.text(), tab.title.text(), tab.graph.search.text(), tab.note.text()
    assert (*texts, tab.properties.toPlainText()) == ("",) * 5
    assert (tab.table.row_count, tab.detail.view, tab.graph.canvas.diagram_painter) == (
        0,
        None,
        None,
    )


@pytest.mark.parametrize("settings", [{"input.resize": "nearest"}, {"input.channels": "bgr"}])
def test_no_layer_is_unchecked_if_the_diagnosis_reproduces_the_output(
    window, model, tmp_path, settings
):
    layers = inspector.simulate(model, inspector.preprocess_image(model, SCENE, settings=settings))
    layers["op050"].tofile(tmp_path / "output.bin")
    tab = open_layers_tab(window, MODEL, SCENE, tmp_path / "output.bin")
    statuses = [tab.table.get_cells(index)[2] for index in range(51)]
    assert statuses[:50] == ["verified"] * 50 and statuses[50] in ("exact", "verified")
    assert not tab.fault_button.isVisible()
    assert "unchecked" not in tab.summary.text()


def test_weights_have_the_target_address_if_an_elf_holds_the_model(window, model, tmp_path):
    source = (
        f'.section .rodata\n.space 64\n.global g_model\ng_model: .incbin "{MODEL.as_posix()}"\n'
    )
    (tmp_path / "model.s").write_text(source)
    flags = ["-nostdlib", "-Wl,-e,0,--section-start=.rodata=0x70000000"]
    elf_path = tmp_path / "firmware.elf"
    subprocess.run(["arm-none-eabi-gcc", *flags, tmp_path / "model.s", "-o", elf_path], check=True)
    tab = open_layers_tab(window, elf_path)
    QTest.keyClicks(tab.graph.search, "13")
    start, stop = read_ranges(tab, "Target address")[0]
    assert start == read_ranges(tab, "File offset")[0][0] + 0x70000040
    weights = model.constants[model.operators[13].inputs[1]]
    assert load_elf(elf_path).read(start, stop - start) == weights.tobytes()


def test_a_vela_file_shows_its_npu_operations(window, corpus):
    tab = open_layers_tab(window, corpus / "models" / "yolo_fastest_vela.tflite")
    table = tab.npu_page.table
    assert table.isVisible()
    kinds = [table.get_cells(index)[1].split()[0] for index in range(table.row_count)]
    assert {"CONV", "DEPTHWISE", "DMA"} <= set(kinds)
    click_row(table, kinds.index("CONV"))
    assert "bytes of weights" in tab.npu_page.description.text()
