"""The Budget tab: memory, compute, timing and battery life."""

from contextlib import suppress
from typing import TYPE_CHECKING, cast

from PySide6.QtWidgets import QWidget

from inspector.core.errors import InspectorError
from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.budget.tab import BudgetTab

ORDER = 50
TAB_ID = "budget"


def install(window: Window) -> None:
    def build_tab() -> QWidget:
        from inspector.gui.budget.tab import BudgetTab

        return BudgetTab(window)

    def show_battery_life() -> None:
        cast("BudgetTab", window.show_tab(TAB_ID)).tiles["Battery"].click()

    def show_tab_for_budget_data() -> None:
        analysis = window.session.analysis
        inputs = analysis.case.inputs
        has_tables = False
        with suppress(InspectorError):  # the analysis reports an invalid profile
            has_tables = not inputs.profile.tables.keys().isdisjoint(("energy", "limits"))
        if has_tables or inputs.get_files("elf") or analysis.frame.timings:
            window.set_tab_visible(TAB_ID, True)

    window.add_tool_view(TAB_ID, "Budget", build_tab, icon="gauge")
    window.add_action("Tools", "Energy and battery life", show_battery_life, icon="battery-70")
    window.session.analysed.connect(show_tab_for_budget_data)
