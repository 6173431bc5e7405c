import threading

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer

from inspector.case.analysis import analyse
from inspector.core.tensor import Quantization
from inspector.demo.examples import load_teaching_case
from inspector.demo.lessons.faults import FAULTY_LAYER_INDEX, get_live_recording_path
from inspector.gui.app import wait_until_idle
from inspector.gui.compare.effect_dialog import LayerEffectDialog
from inspector.gui.theme import apply_theme
from inspector.model import load_model
from inspector.model.builder import GraphBuilder
from inspector.model.tflite.writer import write_tflite
from inspector.sim import resume
from tests.cli.runner import MODEL, SCENE
from tests.gui.actions import click, click_row, drop_files, select_option

LAYER, CHANNEL = 3, 5


def test_the_tab_opens_on_the_faulty_layer_and_its_worst_channel(window, tmp_path):
    activations = analyse(load_teaching_case("person-by-car")).simulate_layers()
    corrupted = activations["op003"].copy()
    corrupted[..., CHANNEL] = 127
    np.savez(
        tmp_path / "layers.npz", **resume(load_model(MODEL), activations, {"op003": corrupted})
    )
    drop_files(window, MODEL, SCENE, tmp_path / "layers.npz")
    tab = window.show_tab("layers")
    wait_until_idle(window)
    assert tab.summary.text().startswith(f"Layer {LAYER} ")
    assert (tab.table.selected_index, tab.detail.channel.value) == (LAYER, CHANNEL)
    board, reference, difference = (view.values for view in tab.detail.array_views.views)
    assert (board == 127).all()
    assert np.array_equal(reference, activations["op003"][0, ..., CHANNEL])
    assert np.array_equal(difference, 127 - reference.astype(int))

    view = tab.detail.array_views.views[1]
    click(view, view.map_cell_to_widget(3, 2))
    assert (
        f"[0, 3, 2, {CHANNEL}]: board 127, reference {reference[3, 2]} "
        in tab.detail.readout.text()
    )
    assert "accumulator" in tab.detail.readout.text()

    click(tab.effect_button)
    wait_until_idle(window)
    dialog = tab.findChild(LayerEffectDialog)
    assert "boxes change" in dialog.summary.text()
    dialog.close()

    tab.table.sortByColumn(3, Qt.SortOrder.DescendingOrder)
    click_row(tab.table, 1)
    click_row(tab.table, 0)
    assert tab.table.selected_index == LAYER


def test_one_button_runs_the_emulator_and_shows_instructions(window):
    drop_files(window, MODEL, SCENE)
    tab = window.show_tab("layers")
    wait_until_idle(window)
    assert "simulator's layers" in tab.summary.text()
    click(tab.emulate_button)
    wait_until_idle(window)
    assert "51 exact" in tab.summary.text()
    assert tab.table.model().headerData(8, Qt.Orientation.Horizontal) == "Instructions"
    assert int(tab.table.get_cells(0)[8].replace(",", "")) > 1000
    select_option(tab.graph.metric_selector, "Time")
    assert tab.graph.canvas.diagram_painter.styles[0].value.endswith("k instr.")


def build_large_model():
    """Sixty 3×3 convolutions on a 640×640 input."""
    builder, rng = GraphBuilder(), np.random.default_rng(0)
    activation_quantization, weight_quantization = (
        Quantization.per_tensor(1 / 255, -128),
        Quantization.per_tensor(0.002, 0),
    )
    first = last = builder.add_tensor((1, 640, 640, 3), np.int8, activation_quantization)
    for _ in range(60):
        depth = builder.tensors[last].shape[-1]
        weights = builder.add_constant(
            rng.integers(-127, 128, (8, 3, 3, depth), np.int8), weight_quantization
        )
        result = builder.add_tensor((1, 640, 640, 8), np.int8, activation_quantization)
        window = dict.fromkeys(
            ("stride_w", "stride_h", "dilation_w_factor", "dilation_h_factor"), 1
        )
        builder.add_operator("CONV_2D", [last, weights, -1], [result], padding="SAME", **window)
        last = result
    return write_tflite(builder.build_graph([first], [last]))


def test_a_large_model_shows_progress_and_can_be_cancelled(window, qtbot, tmp_path):
    (tmp_path / "large.tflite").write_bytes(build_large_model())
    thread_counts, progress_reports = [], []
    timer = QTimer(window, interval=5)
    timer.timeout.connect(lambda: thread_counts.append(threading.active_count()))
    timer.start()
    window.jobs.progress_changed.connect(
        lambda completed, total, description: progress_reports.append((completed, description))
    )
    window.open_paths([tmp_path / "large.tflite", SCENE])
    qtbot.waitUntil(
        lambda: window.progress_indicator.isVisible() and progress_reports[-1][0] > 0,
        timeout=60_000,
    )
    assert progress_reports[-1][1] == "CONV_2D"
    click(window.progress_indicator.cancel_button)
    wait_until_idle(window)
    assert window.session.analysis.error_message == "Cancelled."
    assert progress_reports[-1][0] < 1000
    assert sum(count > 1 for count in thread_counts) > 5  # the event loop ran beside the worker


def test_existing_plots_follow_a_theme_change(window):
    drop_files(window, MODEL, SCENE)
    tab = window.show_tab("layers")
    wait_until_idle(window)
    for theme, dark in (("light", False), ("dark", True), ("light", False)):
        apply_theme(theme)
        wait_until_idle(window)
        corner = tab.plot.mapTo(window, QPoint(2, 2))
        assert (window.grab().toImage().pixelColor(corner).lightness() < 128) == dark


def test_the_tab_opens_on_the_first_layer_whose_checksum_differs(window):
    drop_files(window, MODEL, get_live_recording_path())
    tab = window.show_tab("layers")
    wait_until_idle(window)
    assert (window.session.frame_index, tab.table.selected_index) == (0, FAULTY_LAYER_INDEX)
    assert tab.table.get_cells(FAULTY_LAYER_INDEX + 1)[2] == "not captured"


def test_the_tab_says_which_layers_a_partial_dump_leaves_unverified(window, tmp_path):
    values = analyse(load_teaching_case("person-by-car")).simulate_layers()["op003"]
    np.savez(tmp_path / "layers.npz", op003=values.ravel()[:64])
    drop_files(window, MODEL, SCENE, tmp_path / "layers.npz")
    tab = window.show_tab("layers")
    wait_until_idle(window)
    assert "51 of 51 layers are not verified" in tab.summary.text()
