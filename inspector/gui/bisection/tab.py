"""The Bisect tab, which starts or reopens a bisection and advances it one step at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QStackedLayout

from inspector.bisection import PROGRESS_FILE, state
from inspector.bisection.cut_files import FUSION_WARNING
from inspector.bisection.state import BisectionStep
from inspector.case.case import Case
from inspector.case.input_file import load_input_files
from inspector.core.progress import Progress
from inspector.gui.bisection.board_input import BoardInputChoice
from inspector.gui.bisection.step_page import StepPage
from inspector.gui.widgets import (
    AnalysisView,
    create_button,
    create_column,
    create_label,
    create_panel,
    create_row,
)
from inspector.gui.window import Window

_LAST_DIRECTORY_KEY = "bisection"  # in the window's settings
_JOB_CHANNEL = "bisection"
_DESCRIPTION = (
    "An NPU exposes only a model's outputs, so this tab writes models that end early. Compile "
    "each with the vendor's tool, run it on one fixed input and drop its outputs here. Every "
    "build about halves the candidate layers, and the last tests one in isolation."
)
_REQUIREMENTS = (
    "The bisection uses the open model and the image shown. A Vela file needs no compiler. Choose "
    "an image on which the board is wrong. The directory stores the cuts and your progress."
)


class BisectTab(AnalysisView):
    def __init__(self, window: Window) -> None:
        super().__init__(window.session)
        self._window = window
        self.step: BisectionStep | None = None
        self._queue: list[Callable[[Progress], BisectionStep]] = []

        self.board_input = BoardInputChoice(window.session, self.invalidate)
        self.start_button = create_button("Start in a directory…", self._start_bisection)
        intro = create_column(
            *(
                create_label("Find the faulty layer inside an NPU", bold=True),
                create_label(_DESCRIPTION, wrap=True),
            ),
            *(
                create_label(_REQUIREMENTS, wrap=True),
                create_label(FUSION_WARNING, wrap=True, muted=True),
            ),
            *(create_row("Board input:", self.board_input.layout), self.board_input.status),
            *(
                create_row(
                    self.start_button,
                    create_button("Open a bisection…", self._prompt_for_bisection),
                    None,
                ),
                None,
            ),
            margin=24,
        )
        intro.setSpacing(12)

        self.add_button = create_button("Add the outputs…", self._prompt_for_dumps)
        self.skip_button = create_button(
            "Skip this cut", lambda: self._enqueue_change(state.skip_cut)
        )
        self.skip_button.setToolTip("If it does not compile, or does not fit the board")
        self.undo_button = create_button(
            "Undo", lambda: self._enqueue_change(state.undo_build), "Discard the last build"
        )
        self.new_button = create_button(
            "New…", lambda: self._show_step(None), "This one stays in its directory"
        )
        directory_button = create_button("Show the directory", self._show_directory)
        self.page = StepPage(
            create_row(
                self.add_button,
                directory_button,
                self.skip_button,
                self.undo_button,
                None,
                self.new_button,
            )
        )
        self.cause_button = create_button(
            "Find the cause", self._find_cause, "Open the proof as a case"
        )
        self.page.verdict.button_layout.addWidget(self.cause_button)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(create_panel(intro))
        self._pages.addWidget(self.page)
        window.case_cleared.connect(self._reset)

    @property
    def is_awaiting_dumps(self) -> bool:
        return bool(self.step and self.step.missing_keys)

    def refresh(self) -> None:
        self.start_button.setEnabled(self.board_input.validate())

    def reopen_last(self) -> None:
        """Open the most recent bisection, unless one is open."""
        last_directory = str(self._window.settings.value(_LAST_DIRECTORY_KEY, ""))
        if (
            last_directory
            and not (self.step or self._queue)
            and Path(last_directory, PROGRESS_FILE).is_file()
        ):
            self.open_bisection(Path(last_directory))

    def open_bisection(self, path: Path) -> None:
        self._enqueue_job(lambda progress: state.resume_bisection(path, progress))

    def add_dumps(self, paths: Sequence[Path]) -> None:
        def add_outputs(step: BisectionStep, progress: Progress) -> BisectionStep:
            files = [(file.name, file.content) for file in load_input_files(paths)]
            return state.add_outputs(step, files, progress)

        self._enqueue_change(add_outputs)

    def _reset(self) -> None:
        """Close the bisection and drop its pending jobs. Its progress stays in its directory."""
        self._window.jobs.discard(_JOB_CHANNEL)
        self._queue.clear()
        self.page.setEnabled(True)
        self._show_step(None)

    def _start_bisection(self) -> None:
        if directory := self._window.prompt_directory(
            "Choose an empty directory for the bisection"
        ):
            analysis, board_input = self.session.analysis, self.board_input.value
            self._enqueue_job(
                lambda progress: state.start_bisection(analysis, directory, board_input, progress)
            )

    def _prompt_for_bisection(self) -> None:
        if paths := self._window.prompt_input_paths(
            "Open a bisection", f"Bisection ({PROGRESS_FILE})"
        ):
            self.open_bisection(paths[0])

    def _prompt_for_dumps(self) -> None:
        if paths := self._window.prompt_input_paths("Add the outputs of this build"):
            self.add_dumps(paths)

    def _find_cause(self) -> None:
        def on_opened(case: Case) -> None:
            self.session.open_case(case)
            self._window.show_tab("layers")

        if (step := self.step) and self._window.confirm_close_case():
            self._window.load_replacement_case(lambda: state.open_proof_case(step), on_opened)

    def _show_directory(self) -> None:
        if self.step:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.step.bisection.directory)))

    def _enqueue_change(self, change: Callable[[BisectionStep, Progress], BisectionStep]) -> None:
        def apply_change(progress: Progress) -> BisectionStep:
            assert self.step
            return change(self.step, progress)

        self._enqueue_job(apply_change)

    def _enqueue_job(self, job: Callable[[Progress], BisectionStep]) -> None:
        """Run jobs in order, so that a dump dropped during another job is not lost."""
        self._queue.append(job)
        if len(self._queue) == 1:
            self._run_next_job()

    def _run_next_job(self) -> None:
        def on_finished(result: BisectionStep | str) -> None:
            del self._queue[0]
            if isinstance(result, str):
                self._window.show_error(result)
            else:
                self._show_step(result)
            self._run_next_job()

        self.page.setEnabled(not self._queue)
        if self._queue:
            self._window.message_bar.hide()
            self._window.jobs.submit(_JOB_CHANNEL, self._queue[0], on_finished, on_finished)

    def _show_step(self, step: BisectionStep | None) -> None:
        self.step = step
        self._pages.setCurrentIndex(step is not None)
        self._window.settings.setValue(
            _LAST_DIRECTORY_KEY, str(step.bisection.directory) if step else ""
        )
        if step:
            self.page.show_step(step)
            self.add_button.setEnabled(self.is_awaiting_dumps)
            self.cause_button.setVisible(step.assessment.layer is not None)
            self.skip_button.setEnabled(step.cut_file is not None)
            self.undo_button.setEnabled(
                bool(step.bisection.builds or step.bisection.pending_outputs)
            )
