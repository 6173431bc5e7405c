"""The base class of the Budget tab's panes: controls, notes, charts and tables."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from inspector.budget.case_reports import get_limits
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import BudgetMetric, BudgetReport, ReportTable
from inspector.budget.settings import with_settings
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress
from inspector.gui.budget.controls import ReportNotesView, ReportTablesView, ValueField
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.widgets import (
    create_button,
    create_column,
    create_label,
    create_panel,
    create_placeholder,
    create_row,
)
from inspector.gui.window import Window

T = TypeVar("T")

_FAILED_SUMMARY = "failed"


class LimitControl(NamedTuple):
    """The [limits] key that applies to a metric, with the title and unit of its field."""

    key: str
    title: str
    unit: str


class PanePrompt(NamedTuple):
    """Why a pane has no result: `summary` for its tile, and `message` for the empty pane."""

    summary: str
    message: str


class PaneInputMissingError(Exception):
    """A job found that an input is missing. The arguments are those of `PanePrompt`."""


class BudgetPane(QWidget, Generic[T]):
    """Computes and displays one budget.

    Its job runs in the background whenever the cache key changes, because its tile is always
    visible. The charts are drawn only while the pane is selected.
    """

    LIMITS: ClassVar[Mapping[str, LimitControl]]
    """The limit of each metric, by the metric's title."""

    changed = Signal()

    def __init__(self, window: Window) -> None:
        super().__init__()
        self.main_window, self.session = window, window.session
        self.title = next(iter(self.LIMITS))
        self.result: tuple[T, BudgetReport] | None = None
        self.prompt: PanePrompt | None = None
        self._subject_key: object = None
        self._job = KeyedJob(
            window.jobs,
            f"budget: {type(self).__name__}",
            self._on_job_finished,
            self._on_job_failed,
        )
        self._charts: QWidget | None = None

        self.controls = create_row()
        self.limit_field = ValueField("Limit", self._set_limit, "none")
        self._limit_title, self._limit_unit = create_label(), create_label(muted=True)
        self.notes_view, self.tables_view, self.placeholder_label = (
            ReportNotesView(),
            ReportTablesView(window.jobs),
            create_placeholder(),
        )
        self.add_button = create_button("Add files…", self.prompt_for_inputs)
        self.table_layout = create_column(self.tables_view)
        self._splitter = QSplitter(childrenCollapsible=False, handleWidth=10)
        self._splitter.addWidget(create_panel(self.table_layout))
        self._result_page = create_panel(layout := create_column(self.notes_view, self._splitter))
        layout.setStretch(1, 1)
        self._body = QStackedWidget()
        self._body.addWidget(
            create_panel(
                create_column(
                    None,
                    self.placeholder_label,
                    create_row(None, self.add_button, None),
                    None,
                    None,
                )
            )
        )
        self._body.addWidget(self._result_page)
        self.placeholder_label.setMargin(12)
        heading = create_row(
            self.controls, None, self._limit_title, self.limit_field, self._limit_unit
        )
        self.setLayout(layout := create_column(heading, self._body))
        layout.setStretch(1, 1)
        self.tables_view.row_selected.connect(self.on_row_selected)

    @property
    def case_inputs(self) -> CaseInputs:
        return self.session.case.inputs

    @property
    def limits(self) -> BudgetLimits:
        """The limits to draw. Falls back to the defaults, since the job reports invalid ones."""
        with suppress(InspectorError):
            return get_limits(self.case_inputs)
        return BudgetLimits()

    @property
    def metrics(self) -> Sequence[BudgetMetric]:
        if self.result:
            return self.result[1].metrics
        return [
            BudgetMetric(title, "", self.prompt.summary if self.prompt else "working…")
            for title in self.LIMITS
        ]

    def check_inputs(self) -> PanePrompt | None:
        """Return a prompt if a required input is missing."""
        return None

    def get_subject_key(self) -> object:
        """Return a key whose change discards the result and cancels the running job."""
        return self.case_inputs.files

    def get_cache_key(self) -> object:
        """Return a key that covers everything the result depends on."""
        raise NotImplementedError

    def create_job(self) -> Callable[[Progress], tuple[T, BudgetReport]]:
        """Return the function that computes the result on a background thread."""
        raise NotImplementedError

    def build_charts(self) -> QWidget:
        raise NotImplementedError

    def draw_charts(self, data: T, report: BudgetReport) -> None:
        raise NotImplementedError

    def get_tables(self, data: T, report: BudgetReport) -> Sequence[ReportTable]:
        return report.tables

    def show_controls(self) -> None:
        """Update the controls from the profile. Called even if there is no result."""

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        """Handle the selection of a row in the table `key`."""

    def prompt_for_inputs(self) -> None:
        if paths := self.main_window.prompt_input_paths("Add files"):
            self.main_window.open_paths(paths)

    def get_settings(self, table: str, *keys: str) -> dict[str, Any]:
        """Return the values of `keys` (default: all) in the profile's `table`, including edits."""
        values = self.case_inputs.profile.tables.get(table, {})
        return {key: value for key, value in values.items() if key in keys or not keys}

    def get_recording_key(self) -> object:
        """Return a key that changes with the frames, whether from files or a live board."""
        given = self.case_inputs.external_frames
        return (
            self.case_inputs.get_files("capture"),
            self.get_settings("capture"),
            id(given),
            len(given or ()),
        )

    def apply_settings(self, table: str, **values: Any) -> None:
        """Apply `values` to `table`; None removes an edit. Invalid values are reported only."""
        try:
            self.session.set_inputs(with_settings(self.case_inputs, table, values))
        except InspectorError as error:
            self.main_window.show_error(str(error))
        self.update_result()
        if not self._job.is_running:  # or the controls would revert to the old result
            self.show_result()

    def select_metric(self, title: str) -> None:
        self.title = title
        self.update_result()
        self.show_result()

    def retry_if_failed(self) -> None:
        if self.prompt and self.prompt.summary == _FAILED_SUMMARY:
            self._job.reset()
            self.update_result()

    def update_result(self) -> None:
        """Start a job if the cache key changed.

        A running job on the same subject is not restarted, or it would never finish while a live
        board adds frames.
        """
        if prompt := self.check_inputs():
            self._job.reset()
            self._subject_key = None
            if prompt != self.prompt:
                self._set_result(None, prompt)
            return
        cache_key, subject_key = (
            (self.case_inputs.get_files("profile"), self.get_cache_key()),
            self.get_subject_key(),
        )
        is_new_subject = subject_key != self._subject_key
        if (self._job.is_running and not is_new_subject) or not self._job.update_key(cache_key):
            return
        self._subject_key = subject_key
        job = self.create_job()

        def run_job(progress: Progress) -> tuple[T, BudgetReport] | PanePrompt:
            try:
                return job(progress)
            except PaneInputMissingError as error:
                return PanePrompt(*error.args)

        self._job.submit(run_job)
        if is_new_subject:
            self._set_result(None, None)

    def show_result(self) -> None:
        if not self.isVisible():
            return
        limit = self.LIMITS[self.title]
        self._limit_title.setText(limit.title)
        self._limit_unit.setText(limit.unit)
        self.limit_field.show_value(self.get_settings("limits").get(limit.key))
        self.show_controls()
        self._body.setCurrentIndex(self.result is not None)
        if self.result is None:
            self.placeholder_label.setText(self.prompt.message if self.prompt else "Working…")
            self.add_button.setVisible(self.prompt is not None)
            return
        if self._charts is None:
            self._charts = self.build_charts()
            self._splitter.insertWidget(0, self._charts)
            self._splitter.setSizes([5000, 5000])
        data, report = self.result
        self.notes_view.show_notes(report.sorted_notes)
        self.tables_view.show_tables(self.get_tables(data, report))
        self.draw_charts(data, report)

    def _set_limit(self, text: str | None) -> None:
        self.apply_settings("limits", **{self.LIMITS[self.title].key: text})

    def _on_job_finished(self, result: tuple[T, BudgetReport] | PanePrompt) -> None:
        if isinstance(result, PanePrompt):
            self._set_result(None, result)
        else:
            self._set_result(result, None)
        if (tab := self.parentWidget()) and tab.isVisible():
            self.update_result()

    def _on_job_failed(self, error_message: str) -> None:
        self._on_job_finished(PanePrompt(_FAILED_SUMMARY, error_message))

    def _set_result(self, result: tuple[T, BudgetReport] | None, prompt: PanePrompt | None) -> None:
        self.result, self.prompt = result, prompt
        self.changed.emit()
        self.show_result()
