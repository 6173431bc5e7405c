import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from inspector.gui.app import wait_until_idle
from inspector.gui.theme import get_role_colour
from testkit.firmware_builds import (
    BUNDLED_ELF,
    FLOAT_MODEL,
    MODEL,
    TEACHING,
    get_camera_firmwares,
    read_binutils_size,
)
from testkit.timed_logs import build_timed_log
from tests.gui.actions import (
    LEFT_BUTTON,
    NO_MODIFIER,
    click,
    click_row,
    drop_files,
    select_option,
    type_into,
)

IMAGE = TEACHING / "scenes" / "person-by-car.jpg"


def open_budget_pane(window, title, *files):
    """Select the metric `title`, and return the tab and its pane."""
    if files:
        drop_files(window, *files)
    tab = window.show_tab("budget")
    wait_until_idle(window)
    click(tab.tiles[title])
    wait_until_idle(window)
    return tab, tab.pane


def enter_text(window, field, text):
    type_into(field, text)
    wait_until_idle(window)


def is_red(tile):
    image = tile.grab().toImage()
    pixels = np.frombuffer(image.constBits(), np.uint32)
    return bool((pixels == get_role_colour("bad").rgba()).any())


def show_table(window, pane, title):
    bar = pane.tables_view.tab_bar
    click(bar, bar.tabRect([bar.tabText(i) for i in range(bar.count())].index(title)).center())
    wait_until_idle(window)
    return pane.tables_view.table_widget


def test_without_files_each_metric_prompts_for_input_and_the_battery_is_computed(window):
    tab, pane = open_budget_pane(window, "Flash")
    assert "ELF" in pane.placeholder_label.text()
    metrics = {title: tile.budget_metric for title, tile in tab.tiles.items()}
    assert metrics.pop("Battery").value == "403 days"
    assert all(not metric.value and metric.detail.startswith("add") for metric in metrics.values())


def test_an_exceeded_limit_turns_its_metric_red_until_it_is_raised(window, tmp_path):
    exceeded_limits = {
        "flash": 1,
        "ram": 1,
        "arena": 1,
        "error_steps": 0.1,
        "frame_ms": 1,
        "days": 999,
    }
    lines = (f"{key} = {value}\n" for key, value in exceeded_limits.items())
    (tmp_path / "p.toml").write_text("[limits]\n" + "".join(lines))
    (tmp_path / "uart.log").write_bytes(build_timed_log([{"frame": 2000}]))
    files = BUNDLED_ELF, MODEL, FLOAT_MODEL, IMAGE, tmp_path / "p.toml", tmp_path / "uart.log"
    tab, _ = open_budget_pane(window, "Flash", *files)
    raised_limits = {
        "Flash": "1 MB",
        "RAM": "64K",
        "Arena": "128 KB",
        "Int8 error": "0,8",
        "Time": "2",
    }
    for title, limit in (raised_limits | {"Battery": "365"}).items():
        _, pane = open_budget_pane(window, title)
        assert is_red(tab.tiles[title]), title
        enter_text(window, pane.limit_field, limit)
        assert not is_red(tab.tiles[title]), title


def test_the_firmware_is_shown_by_symbol_and_compared_with_an_earlier_build(window, monkeypatch):
    old, new = get_camera_firmwares()
    text, data, _ = read_binutils_size(new)
    tab, pane = open_budget_pane(window, "Flash", new)
    assert tab.tiles["Flash"].budget_metric.detail == f"{text + data:,} bytes"
    assert pane.tables_view.table_widget.get_cells(0)[-1] == "g_model"
    assert pane.board_choice.currentText() == "STM32N6 (guessed)"
    block, area = next(pane.treemap.iter_block_rects())
    fraction = area.width() * area.height() / (pane.treemap.width() * pane.treemap.height())
    assert block.name == "g_model" and fraction == pytest.approx(
        block.size / (text + data), abs=0.03
    )
    open_budget_pane(window, "RAM")
    assert pane.tables_view.table_widget.get_cells(0) == ["900,000", ".bss", "tensor_arena"]

    monkeypatch.setattr(window, "prompt_input_paths", lambda *_: [old])
    click(pane.compare_button)
    wait_until_idle(window)
    assert pane.tables_view.table_widget.get_cells(0)[0] == "+300,000"
    monkeypatch.setattr(window, "prompt_input_paths", lambda *_: [new.with_suffix(".ld")])
    click(pane.regions_button)
    wait_until_idle(window)
    assert {bar.name for bar in pane.region_bars.bars} == {"ROM", "RAM", "XSPI2"}
    select_option(pane.board_choice, "mps3-an547")
    wait_until_idle(window)
    assert is_red(tab.tiles["RAM"])


def test_the_model_inside_the_firmware_can_be_opened(window):
    tab, pane = open_budget_pane(window, "Flash", get_camera_firmwares()[1])
    pane.open_model_button.menu().actions()[0].trigger()
    wait_until_idle(window)
    assert window.session.case.inputs.model.content == MODEL.read_bytes()
    assert (
        tab.tiles["Arena"].budget_metric.value
        and "which is g_model" in pane.notes_view.toPlainText()
    )


def test_a_damaged_elf_is_reported_without_affecting_other_metrics(window, tmp_path):
    (tmp_path / "cut.elf").write_bytes(BUNDLED_ELF.read_bytes()[:3000])
    tab, pane = open_budget_pane(window, "Flash", tmp_path / "cut.elf", MODEL)
    assert (
        "cut.elf is corrupt" in pane.placeholder_label.text()
        and tab.tiles["Arena"].budget_metric.value
    )


def test_a_clock_converts_qemu_instruction_counts_to_time(window):
    tab, pane = open_budget_pane(window, "Time", MODEL, IMAGE)
    click(pane.emulate_button)
    wait_until_idle(window)
    assert tab.tiles["Time"].budget_metric.detail == "instructions"
    assert pane.tables_view.table_widget.get_cells(0)[1] == "CONV_2D"
    enter_text(window, pane.clock_field, "400")
    assert tab.tiles["Time"].budget_metric.value.endswith(" ms")
    assert tab.tiles["Battery"].budget_metric.value == "403 days"


def test_the_battery_follows_its_controls_and_a_bad_value_changes_nothing(window):
    tab, pane = open_budget_pane(window, "Battery")
    select_option(pane.choices["sleep"], "Stop")
    wait_until_idle(window)
    assert tab.tiles["Battery"].budget_metric.value == "41.4 days"
    select_option(pane.choices["sleep"], "Standby")
    enter_text(window, pane.fields["cells"], "2")
    enter_text(window, pane.fields["temperature"], "-20")
    enter_text(window, pane.fields["cells"], "0")
    assert (tab.tiles["Battery"].budget_metric.value, pane.fields["cells"].text()) == (
        "414 days",
        "2",
    )


def test_a_parameter_is_edited_marked_as_measured_and_reset(window):
    _, pane = open_budget_pane(window, "Battery")
    table = show_table(window, pane, "Parameters")
    click_row(table, 0)
    enter_text(window, pane.value_field, "80")
    assert table.get_cells(0)[1:4] == ["80", "mA", "estimate"]
    select_option(pane.source_choice, "measured")
    wait_until_idle(window)
    assert table.get_cells(0)[1:4] == ["80", "mA", "measured"]
    pane.value_field.setFocus()
    pane.value_field.selectAll()
    QTest.keyClick(pane.value_field, Qt.Key.Key_Delete)
    QTest.keyClick(pane.value_field, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert table.get_cells(0)[1:4] == ["99.93", "mA", "datasheet"]


def test_a_recording_replaces_the_estimated_phases(window, tmp_path):
    (tmp_path / "uart.log").write_bytes(build_timed_log([{"exposure": 250_000, "npu": 30_000}] * 3))
    _, pane = open_budget_pane(window, "Battery", tmp_path / "uart.log")
    assert "Measured: Exposure 250 ms, Inference 30.0 ms" in pane.notes_view.toPlainText()


def test_the_fraction_sent_follows_the_dragged_threshold(window):
    tab, pane = open_budget_pane(window, "Sent", TEACHING / "scenes", MODEL)
    assert tab.tiles["Sent"].budget_metric.detail == "of 12 frames"
    enter_text(window, pane.limit_field, "5")
    assert is_red(tab.tiles["Sent"])
    chart = pane.percent_chart
    path = [
        chart.mapFromScene(chart.plotItem.vb.mapViewToScene(QPointF(x, 50)))
        for x in (0.6, 0.5, 0.4, 0.3)
    ]
    QTest.mouseMove(chart.viewport(), path[0])
    QTest.mousePress(chart.viewport(), LEFT_BUTTON, NO_MODIFIER, path[0])
    for position in path[1:]:
        QTest.qWait(20)  # pyqtgraph drops moves that come faster
        QTest.mouseMove(chart.viewport(), position)
    QTest.mouseRelease(chart.viewport(), LEFT_BUTTON, NO_MODIFIER, path[-1])
    wait_until_idle(window)
    assert float(pane.threshold_field.text()) == pytest.approx(0.3, abs=0.02)
    assert tab.tiles["Sent"].budget_metric.value == "0.0 %" and not is_red(tab.tiles["Sent"])


def test_arrow_keys_move_between_the_metrics(window):
    tab, _ = open_budget_pane(window, "Flash", BUNDLED_ELF)
    QTest.keyClick(tab.tiles["Flash"], Qt.Key.Key_Right)
    wait_until_idle(window)
    assert (
        tab.tiles["RAM"].isChecked()
        and tab.pane.tables_view.table_widget.get_cells(0)[1] == ".stack"
    )
