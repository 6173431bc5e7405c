"""File → Export a report. The camera image and the log are included only on request."""

from dataclasses import replace

from PySide6.QtWidgets import QMessageBox

from inspector.captures.text.terminal import is_text
from inspector.core.files import write_bytes
from inspector.core.progress import Progress
from inspector.gui.jobs import SAVE_CHANNEL_PREFIX
from inspector.gui.window import Window

_Button = QMessageBox.StandardButton


def _prompt_to_include(window: Window, is_available: bool, question: str) -> bool | None:
    """Return the answer to `question`, None for Cancel, or False if not `is_available`."""
    if not is_available:
        return False
    buttons = _Button.Yes | _Button.No | _Button.Cancel
    answer = QMessageBox.question(window, "Report", question, buttons, _Button.No)
    return None if answer == _Button.Cancel else answer == _Button.Yes


def export_report(window: Window) -> None:
    analysis = replace(window.session.analysis, case=window.session.case)
    has_image = bool(analysis.frame.image) or analysis.board_input is not None
    question = "Include the camera image in the report? It may show people."
    if (with_images := _prompt_to_include(window, has_image, question)) is None:
        return
    has_log = any(is_text(capture.content) for capture in analysis.case.inputs.get_files("capture"))
    question = "Include the board's log text in the report? It may contain passwords or tokens."
    if (with_log := _prompt_to_include(window, has_log, question)) is None:
        return
    if path := window.prompt_export_path("Export a report", "report.html", "Page (*.html)"):

        def write_report(progress: Progress) -> None:
            from inspector.report.html import render_html_report

            write_bytes(
                path,
                render_html_report(analysis, with_images, progress, with_log=with_log).encode(),
            )

        window.jobs.submit(
            f"{SAVE_CHANNEL_PREFIX} {path}",
            write_report,
            lambda _: window.show_status(f"Saved {path}."),
        )
