"""The Flash and RAM pane: regions as bars, and symbols as a treemap."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from inspector.budget import amounts
from inspector.budget.case_reports import compute_firmware_budget
from inspector.budget.firmware.embedded import EmbeddedModel
from inspector.budget.firmware.footprint import AllocatedSection, Footprint
from inspector.budget.firmware.linker import read_regions
from inspector.budget.firmware.report import FirmwareAnalysis
from inspector.budget.report import BudgetReport, ReportTable
from inspector.case.input_file import create_input_file
from inspector.core.files import read_bytes
from inspector.core.progress import Progress
from inspector.gui.budget.charts import (
    BarList,
    BarRow,
    Treemap,
    TreemapBlock,
    get_translucent_colour,
)
from inspector.gui.budget.pane import BudgetPane, LimitControl, PanePrompt
from inspector.gui.widgets import (
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_panel,
)
from inspector.gui.window import Window
from inspector.target.elf.file import Elf, load_elf

_BOARD_CHOICES = [("Guess", "auto"), ("STM32N6", "stm32n6"), ("mps3-an547", "mps3-an547")]
_SECTION_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#999933", "#888888")
_MAX_BLOCK_COUNT = 400
_MAX_BAR_COUNT = 8


class FirmwarePane(BudgetPane[FirmwareAnalysis]):
    LIMITS: ClassVar[Mapping[str, LimitControl]] = {
        "Flash": LimitControl("flash", "Flash limit", ""),
        "RAM": LimitControl("ram", "RAM limit", ""),
    }

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._baseline: Elf | None = None
        self.board_choice = ValueComboBox("Memory map", self._set_board, _BOARD_CHOICES)
        self.board_choice.setMinimumContentsLength(14)
        self.regions_button = create_button(
            "Linker script…",
            self._prompt_for_regions,
            "Load regions from a linker script or a map file",
        )
        self.compare_button = create_button(
            "Compare with…", self._toggle_comparison, "An earlier build of this firmware"
        )
        self.open_model_button = QPushButton("Open embedded model")
        self.open_model_button.setMenu(QMenu(self.open_model_button))
        self.limit_field.setToolTip("Bytes, or a size such as 512 KB")
        for widget in (
            create_label("Memory map"),
            self.board_choice,
            self.regions_button,
            self.compare_button,
            self.open_model_button,
        ):
            self.controls.addWidget(widget)

    def check_inputs(self) -> PanePrompt | None:
        if self.case_inputs.get_files("elf"):
            return None
        return PanePrompt(
            "add the ELF",
            "Drop the firmware's ELF file here, to see its flash and RAM by region, section and "
            "symbol, and an audit of its code.",
        )

    def get_subject_key(self) -> object:
        return self.case_inputs.get_files("elf")

    def get_cache_key(self) -> object:
        files = (
            self.case_inputs.get_files("elf"),
            self.case_inputs.get_files("model"),
            self._baseline,
        )
        return (
            files,
            self.get_settings("limits", "flash", "ram"),
            self.get_settings("memory", "board", "regions"),
        )

    def create_job(self) -> Callable[[Progress], tuple[FirmwareAnalysis, BudgetReport]]:
        inputs, baseline = self.case_inputs, self._baseline
        return lambda _: compute_firmware_budget(inputs, baseline)

    def show_controls(self) -> None:
        settings, firmware = self.get_settings("memory"), self.result and self.result[0]
        guess = next(
            (title for title, key in _BOARD_CHOICES if firmware and key == firmware.likely_board),
            None,
        )
        custom_choices = [("Custom", "own")] if settings.get("regions") else []
        self.board_choice.set_entries(
            [
                (f"{guess} (guessed)" if guess else "Unknown", "auto"),
                *_BOARD_CHOICES[1:],
                *custom_choices,
            ]
        )
        self.board_choice.show_value("own" if custom_choices else settings.get("board"))
        self.compare_button.setText("Stop comparing" if self._baseline else "Compare with…")
        self.compare_button.setEnabled(bool(firmware or self._baseline))
        models = [model for model in firmware.models if model.content] if firmware else []
        self.open_model_button.setVisible(bool(models))
        menu = self.open_model_button.menu()
        menu.clear()
        for model in models:
            text = f"{model.name.replace('&', '&&')} ({amounts.format_memory(model.size)})"
            menu.addAction(text, partial(self._open_embedded_model, model))

    def get_tables(self, data: FirmwareAnalysis, report: BudgetReport) -> Sequence[ReportTable]:
        """Return the tables, with only the symbols in the selected memory (flash or RAM)."""
        rows = data.footprint.symbol_sizes.filter_by_sections(self._get_sections(data))
        return [
            replace(table, rows=rows) if table.key == "symbols" else table
            for table in report.tables
        ]

    def _get_sections(self, firmware: FirmwareAnalysis) -> list[AllocatedSection]:
        in_ram = self.title == "RAM"
        return [
            section
            for section in firmware.footprint.sections
            if (section.in_ram if in_ram else section.in_flash)
        ]

    def build_charts(self) -> QWidget:
        self.region_bars, self.treemap = BarList(), Treemap()
        layout = create_column(self.region_bars, self.treemap)
        layout.setStretch(1, 1)
        return create_panel(layout)

    def draw_charts(self, data: FirmwareAnalysis, report: BudgetReport) -> None:
        tables = {table.key: table for table in report.tables}
        fullest = sorted(tables["regions"].rows, key=lambda row: -row[-1])[:_MAX_BAR_COUNT]
        self.region_bars.show_bars(
            [
                BarRow(
                    name,
                    fraction,
                    f"{amounts.format_memory(used)} of {amounts.format_memory(size)}",
                    "bad" if fraction > 1 else "accent",
                )
                for name, _, size, used, fraction in fullest
                if used
            ]
        )
        if "changes" in tables and tables["changes"].rows:
            self.treemap.show_groups(_group_blocks_by_change(tables["changes"]))
        else:
            self.treemap.show_groups(
                _group_blocks_by_section(data.footprint, self._get_sections(data))
            )

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        if key in ("symbols", "changes"):
            self.treemap.highlight_block(values[-1])

    def _set_board(self) -> None:
        if self.board_choice.value != "own":
            self.apply_settings("memory", board=self.board_choice.value, regions=[])

    def _prompt_for_regions(self) -> None:
        if paths := self.main_window.prompt_input_paths("Open a linker script or a map file"):
            self.session.jobs.submit(
                "budget: regions",
                lambda _: read_regions(read_bytes(paths[0]), paths[0].name),
                lambda regions: self.apply_settings("memory", regions=regions),
            )

    def _toggle_comparison(self) -> None:
        if self._baseline:
            self._set_baseline(None)
        elif paths := self.main_window.prompt_input_paths("Open an earlier build"):
            self.session.jobs.submit(
                "budget: build", lambda _: load_elf(paths[0]), self._set_baseline
            )

    def _set_baseline(self, baseline: Elf | None) -> None:
        self._baseline = baseline
        self.update_result()

    def _open_embedded_model(self, model: EmbeddedModel) -> None:
        firmware = self.case_inputs.get_files("elf")  # kept if the model replaces a demo
        self.session.add_files(
            lambda: [*firmware, create_input_file(f"{model.name}.tflite", model.content)]
        )


def _group_blocks_by_section(
    footprint: Footprint, sections: list[AllocatedSection]
) -> list[list[TreemapBlock]]:
    sections = sorted(sections, key=lambda section: -section.size)[:_MAX_BLOCK_COUNT]
    min_size = sum(section.size for section in sections) / (4 * _MAX_BLOCK_COUNT)
    groups = []
    for index, section in enumerate(sections):
        large_symbols = takewhile(
            lambda symbol: symbol.size >= min_size,
            footprint.symbol_sizes.filter_by_sections([section]),
        )
        symbols = [(symbol.name, symbol.size) for symbol in large_symbols]
        colour = QColor(_SECTION_COLOURS[index % len(_SECTION_COLOURS)])
        colour.setAlpha(110)
        if remaining_size := section.size - sum(size for _, size in symbols):
            symbols = sorted(
                [*symbols, ("(smaller symbols)", remaining_size)], key=lambda symbol: -symbol[1]
            )
        groups.append(
            [
                TreemapBlock(name, size, f"{amounts.format_memory(size)}, {section.name}", colour)
                for name, size in symbols
            ]
        )
    return groups


def _group_blocks_by_change(changes: ReportTable) -> list[Sequence[TreemapBlock]]:
    """Return two groups of blocks: the symbols that grew and those that shrank."""
    groups = (
        [
            TreemapBlock(
                name, abs(change), f"{change:+,} B, {section}", get_translucent_colour(colour, 100)
            )
            for change, _, _, section, name in changes.rows[:_MAX_BLOCK_COUNT]
            if change * sign > 0
        ]
        for sign, colour in ((1, "bad"), (-1, "good"))
    )
    return sorted(filter(None, groups), key=lambda group: -sum(block.size for block in group))
