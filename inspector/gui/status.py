"""The status bar's progress indicator and Cancel button."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from inspector.gui.jobs import JobScheduler
from inspector.gui.widgets import create_label, create_row, create_tool_button


class JobProgressIndicator(QWidget):
    """Shows job progress, after a delay so that short jobs cause no flicker."""

    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self.description_label = create_label(muted=True)
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedSize(160, 10)
        self.cancel_button = create_tool_button(
            "Cancel", jobs.cancel_all, "Cancel the running jobs"
        )
        self.setLayout(create_row(self.description_label, self.progress_bar, self.cancel_button))
        policy = self.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.setSizePolicy(policy)
        self._show_timer = QTimer(self, singleShot=True, interval=250)
        self._show_timer.timeout.connect(self.show)
        jobs.busy_changed.connect(self._set_busy)
        jobs.progress_changed.connect(self._update_progress)
        self._set_busy(False)

    def _set_busy(self, is_busy: bool) -> None:
        if not is_busy:
            self._show_timer.stop()
            self.hide()
            self._update_progress(0, 0, "")
        elif not (self._show_timer.isActive() or self.isVisible()):
            self._show_timer.start()

    def _update_progress(self, completed: int, total: int, description: str) -> None:
        self.progress_bar.setRange(0, total)
        self.progress_bar.setValue(completed)
        self.description_label.setText(description)
