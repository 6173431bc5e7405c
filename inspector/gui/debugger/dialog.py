"""The Debugger dialog: it runs one capture in the background, and opens the result as a case."""

import threading
from dataclasses import replace

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QLayout, QProgressBar

from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.progress import JobCancelledError, Progress
from inspector.debugger.session import AttachResult, attach_debugger
from inspector.gui.debugger.form import DebuggerForm
from inspector.gui.jobs import JobInterruption
from inspector.gui.widgets import (
    Banner,
    create_button,
    create_column,
    create_label,
    create_readout,
    create_row,
)
from inspector.gui.window import Window

_WIDTH = 620
_INTRODUCTION = (
    "Captures the input, the layers and the outputs of one inference from unmodified firmware. "
    "Start the probe's GDB server first, such as OpenOCD, pyOCD or J-Link."
)
_HALT_NOTE = (
    "The core halts after each layer. A watchdog that keeps running then resets the board, and a "
    "camera's DMA keeps writing, so pause both during debug halts. Nothing is written to the "
    "target unless you inject the image."
)
_CANCELLED_MESSAGE = "Cancelled. The breakpoint is removed and the core is released."


class DebuggerDialog(QDialog):
    _progress_changed = Signal(int, int, str)

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setWindowTitle("Attach a debugger")
        self._window, self._session = window, window.session
        self._cancel_event = threading.Event()
        self.is_capturing = False
        self.form = DebuggerForm(window)
        self.form.setMinimumWidth(_WIDTH)
        self.halt_note, self.message_bar = Banner(), Banner()
        self.halt_note.show_message(_HALT_NOTE, "unsure")
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setAccessibleName("Capture progress")
        self.progress_bar.setFixedSize(160, 10)
        self.progress_label = create_readout()
        self.attach_button = create_button("&Attach", self._start_capture)
        self.attach_button.setDefault(True)
        self.cancel_button = create_button("Close", self.reject)
        buttons = create_row(
            self.progress_bar, self.progress_label, self.attach_button, self.cancel_button
        )
        buttons.setStretch(1, 1)
        introduction = create_label(_INTRODUCTION, wrap=True)
        layout = create_column(
            introduction, self.form, self.halt_note, self.message_bar, buttons, margin=14
        )
        layout.setSpacing(10)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        self._progress_changed.connect(self._show_progress)
        self._set_capturing(False)

    def open(self) -> None:
        self.message_bar.hide()
        self.form.refresh()
        super().open()

    def reject(self) -> None:
        """Cancel a running capture, or else close. The dialog waits until the core is released."""
        if self.is_capturing:
            self._cancel_event.set()
            self._show_progress(0, 0, "Releasing the core")
        else:
            super().reject()

    def _start_capture(self) -> None:
        try:
            request = self.form.create_request()
        except InspectorError as error:
            self.message_bar.show_message(str(error), "bad")
            return
        inputs = self._session.case.inputs
        replaces_captures = inputs.get_files("capture") or inputs.external_frames is not None
        if replaces_captures and not self._window.confirm_close_case():
            return

        def capture_inference(job_progress: Progress) -> AttachResult:
            last_step = None

            def report_progress(completed_count: int, total_count: int, description: str) -> None:
                nonlocal last_step
                step = completed_count, total_count, description
                if self._cancel_event.is_set():
                    raise JobCancelledError
                job_progress(*step)
                if step != last_step:
                    last_step = step
                    self._progress_changed.emit(*step)

            return attach_debugger(
                request.server,
                request.load_case(),
                request.options,
                progress=report_progress,
                boot=request.boot,
            )

        self._cancel_event.clear()
        self.message_bar.hide()
        self._set_capturing(True)
        self._show_progress(0, 0, "Connecting")
        self._window.jobs.submit("debugger", capture_inference, self._open_result, self._show_error)

    def _set_capturing(self, is_capturing: bool) -> None:
        self.is_capturing = is_capturing
        self.form.setEnabled(not is_capturing)
        self.attach_button.setEnabled(not is_capturing)
        self.cancel_button.setText("Cancel" if is_capturing else "Close")
        self.progress_bar.setVisible(is_capturing)
        self.progress_label.clear()
        if self.isVisible():
            (self.cancel_button if is_capturing else self.attach_button).setFocus()

    def _show_progress(self, completed_count: int, total_count: int, description: str) -> None:
        if self.is_capturing:
            self.progress_bar.setRange(0, total_count)
            self.progress_bar.setValue(completed_count)
            self.progress_label.setText(f"{description}…")

    def _show_error(self, message: str) -> None:
        self._set_capturing(False)
        if message is JobInterruption.CANCELLED or (self._cancel_event.is_set() and not message):
            self.message_bar.show_message(_CANCELLED_MESSAGE)
        else:
            self.message_bar.show_message(message, "bad")

    def _open_result(self, result: AttachResult) -> None:
        self._set_capturing(False)
        self.accept()
        # The capture is added after the case has opened, so that it counts as unsaved.
        self._session.open_case(replace(result.case, inputs=CaseInputs()))
        self._session.set_case(result.case, 0)
        self._window.show_tab("boxes")
        if result.error_message:
            self._window.show_error(f"{result.error_message} What was read so far is open.")
