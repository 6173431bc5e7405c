"""The verdict bar and the pipeline strip at the top of the window."""

from functools import partial

from PySide6.QtGui import QKeySequence, QShortcut

from inspector.diagnose.result import Stage
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.diagnose.strip import PipelineStrip
from inspector.gui.window import Window

ORDER = 15


def install(window: Window) -> None:
    strip = PipelineStrip(window)
    bar = VerdictBar(window, strip)
    window.header.addWidget(bar)
    window.header.addWidget(strip)
    window.add_action("View", "Show the &finding", bar.show_finding, "Ctrl+E")
    window.add_action("View", "Verdict &details", bar.details_button.click, "Ctrl+D")
    window.add_action("View", "Focus the pipeline strip", strip.focus_current_button, "F6")
    window.add_action("Edit", "&Apply the inferred settings", bar.apply_inferred_settings)
    window.add_action("Edit", "&Copy the verdict", bar.copy_button.click, "Ctrl+Shift+C")
    for number, stage in enumerate(Stage, 1):
        QShortcut(QKeySequence(f"Ctrl+{number}"), window, partial(window.show_stage, stage))
    for key, offset in (("Ctrl+Tab", 1), ("Ctrl+Shift+Tab", -1)):
        QShortcut(QKeySequence(key), window, partial(strip.select_adjacent_view, offset))
