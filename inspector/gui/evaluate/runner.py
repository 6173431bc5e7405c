"""Keeps an evaluation in sync with the session. Slow runs are repeated only on request."""

import time
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress
from inspector.evaluate.batch import BatchResult, run_batch
from inspector.evaluate.dataset import DatasetDirectory, read_labels
from inspector.evaluate.evaluation import Evaluation, evaluate_batch
from inspector.gui.session import WindowSession

_CHANNEL = "evaluation"
_CONF_KEY = "postprocess.conf"
_MAX_AUTO_RERUN_S = 2.0


class EvaluationRunner(QObject):
    """Evaluates the frames of `directory` or, if it is None, of the session's case.

    `error_message` explains why there is no `evaluation`, or why it has no labels.
    """

    changed = Signal()

    def __init__(self, session: WindowSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.directory: DatasetDirectory | None = None
        self.labels_path: Path | None = None
        self.evaluation: Evaluation | None = None
        self.error_message = ""
        self.is_running = False
        self._last_case: Case | None = None
        self._last_duration_s = 0.0

    @property
    def conf(self) -> float:
        """The user's threshold or, if none is set, the one in the board's log."""
        pipeline = self._session.case.pipeline
        if self.evaluation and pipeline.get_origin(_CONF_KEY) == "default":
            return self.evaluation.batch.decoding.settings.conf
        return pipeline.postprocess.conf

    @property
    def is_stale(self) -> bool:
        return self.evaluation is not None and self._is_outdated(self.evaluation.batch.case)

    def set_directory(self, directory: DatasetDirectory | None, labels_path: Path | None) -> None:
        self._session.jobs.discard(_CHANNEL)
        self.directory, self.labels_path = directory, labels_path
        self.evaluation, self.error_message, self._last_case, self.is_running = (
            None,
            "",
            None,
            False,
        )
        self.changed.emit()

    def set_labels(self, labels_path: Path) -> None:
        self.labels_path = labels_path
        if self.directory or self._session.frame_count > 1:
            self.run(self.evaluation.batch if self.evaluation and not self.is_stale else None)
        self.changed.emit()

    def update_evaluation(self) -> None:
        """Run again if the files changed, or if the settings changed and the last run was fast."""
        session, last_case = self._session, self._last_case
        if not self.directory and session.frame_count < 2:
            if last_case:
                session.jobs.discard(_CHANNEL)
                self.evaluation, self.error_message, self._last_case, self.is_running = (
                    None,
                    "",
                    None,
                    False,
                )
            return
        if last_case is None or self._get_files_key(last_case) != self._get_files_key(session.case):
            self.evaluation = None
            self.run()
        elif self._is_live:
            return
        elif self._is_outdated(last_case) and (
            self._last_duration_s < _MAX_AUTO_RERUN_S or not self.evaluation
        ):
            self.run()

    def run(self, previous_batch: BatchResult | None = None) -> None:
        """Start a background run. With `previous_batch`, only the labels are read and scored."""
        case, directory, labels_path = self._session.case, self.directory, self.labels_path
        self._last_case, self.is_running, self.error_message = case, True, ""

        def run_job(progress: Progress) -> tuple[Evaluation, str, float | None]:
            start = time.monotonic()
            batch = previous_batch or run_batch(case, directory, progress, with_thumbnails=True)
            try:
                evaluation, error_message = (
                    evaluate_batch(
                        batch, read_labels(labels_path) if labels_path else None, progress
                    ),
                    "",
                )
            except InspectorError as error:
                evaluation, error_message = Evaluation(batch), str(error)
            # Fill the caches here, so that the first repaint does not block on them.
            _ = evaluation.suggestion, evaluation.rank_frames(batch.decoding.settings.conf)
            return evaluation, error_message, None if previous_batch else time.monotonic() - start

        self._session.jobs.submit(_CHANNEL, run_job, self._on_job_finished, self._on_job_failed)

    @property
    def _is_live(self) -> bool:
        return not self.directory and self._session.case.inputs.external_frames is not None

    def _get_files_key(self, case: Case) -> tuple[object, ...]:
        inputs = case.inputs
        ignored = ("source", "capture") if self.directory else ()
        files = [file for file in inputs.files if file.kind not in ignored]
        return (
            files,
            inputs.outputs,
            inputs.tables.get("capture"),
            None if self.directory else inputs.external_frames is None,
        )

    def _is_outdated(self, previous_case: Case) -> bool:
        current_case, evaluation = self._session.case, self.evaluation
        if (
            self._is_live
            and evaluation
            and len(evaluation.batch.frame_results) != current_case.inputs.frame_count
        ):
            return True
        settings = current_case.pipeline.postprocess
        if evaluation and evaluation.batch.is_valid_at(settings.conf):
            settings = replace(settings, conf=previous_case.pipeline.postprocess.conf)
        return replace(current_case.pipeline, postprocess=settings) != previous_case.pipeline

    def _on_job_finished(self, result: tuple[Evaluation, str, float | None]) -> None:
        self.evaluation, self.error_message, duration_s = result
        self._last_duration_s, self.is_running = duration_s or self._last_duration_s, False
        self.changed.emit()

    def _on_job_failed(self, error_message: str) -> None:
        self.error_message, self.is_running = error_message, False
        self.changed.emit()
