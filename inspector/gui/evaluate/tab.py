"""The Evaluation tab's layout and controls."""

from pathlib import Path
from typing import cast

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QMenu,
    QPushButton,
    QSplitter,
    QStackedWidget,
)

from inspector.case.case import Case
from inspector.case.inputs import CaseInputs
from inspector.core.files import get_resource_path
from inspector.evaluate.batch import open_group_case
from inspector.evaluate.dataset import DatasetDirectory
from inspector.evaluate.evaluation import Evaluation, FrameOrder
from inspector.evaluate.summary import describe_incompleteness, format_headline
from inspector.gui.evaluate.grid import ThumbnailGrid, ThumbnailLegend
from inspector.gui.evaluate.runner import EvaluationRunner
from inspector.gui.evaluate.scores import ScorePanel
from inspector.gui.load_queue import LoadRequest
from inspector.gui.widgets import (
    AnalysisView,
    Banner,
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_panel,
    create_placeholder,
    create_readout,
    create_row,
    format_tooltip,
)
from inspector.gui.window import Window

_ORDERS: list[tuple[str, FrameOrder]] = [
    ("Worst first", "worst"),
    ("Against reference", "differences"),
    ("Against labels", "labels"),
    ("Highest score", "score"),
    ("In file order", "name"),
]
_PLACEHOLDER_TEXT = (
    "Drop a directory of images or captures here, or open a long recording, to see the frames "
    "where the board differs from the reference.\n\n"
    "With COCO or YOLO labels, precision and recall are also shown."
)


class EvaluationTab(AnalysisView):
    def __init__(self, window: Window) -> None:
        super().__init__(window.session)
        self._window = window
        self._opened_inputs: CaseInputs | None = None
        self.runner = EvaluationRunner(self.session, self)
        self.grid, self.scores, self._legend = (
            ThumbnailGrid(),
            ScorePanel(self._set_conf),
            ThumbnailLegend(),
        )
        self.headline, self.notes, self.placeholder_label = (
            create_readout(),
            create_readout(),
            create_placeholder(),
        )
        self.banner = Banner()
        self.rerun_button = create_button("Run again", self._run_again)
        self.banner.button_layout.addWidget(self.rerun_button)

        labels = QPushButton("Labels")
        labels.setMenu(menu := QMenu(labels))
        menu.addAction("COCO file…", self._prompt_for_coco)
        menu.addAction("Directory of YOLO files…", self._prompt_for_yolo)
        self.close_button = create_button(
            "Close directory",
            lambda: self.runner.set_directory(None, None),
            "Show the frames of the open case instead",
        )
        self.threshold = QDoubleSpinBox(decimals=3, maximum=1, singleStep=0.05)
        self.threshold.setKeyboardTracking(False)
        self.threshold.setAccessibleName("Threshold")
        self.code_label = create_label(muted=True)
        self.order_choice = ValueComboBox("Order of the frames", self._reorder, _ORDERS)
        self.order_choice.setMinimumContentsLength(11)
        self.errors_only_checkbox = QCheckBox("Only with errors")
        self._controls = create_panel(
            create_row(
                "Threshold",
                self.threshold,
                self.code_label,
                None,
                self.errors_only_checkbox,
                self.order_choice,
            )
        )

        frames = create_column(self._controls, self.grid, self._legend)
        frames.setStretch(1, 1)
        self._results = QSplitter(childrenCollapsible=False, handleWidth=10)
        self._results.addWidget(create_panel(frames))
        self._results.addWidget(self.scores)
        self._results.setStretchFactor(0, 1)
        self._results.setSizes([600, 460])
        self._body = QStackedWidget()
        self._body.addWidget(self.placeholder_label)
        self._body.addWidget(self._results)
        heading = create_row(
            create_button("Open a directory…", self.prompt_for_directory), labels, self.close_button
        )
        heading.addWidget(self.headline, 1)
        layout = create_column(heading, self.banner, self._body, self.notes, margin=6)
        layout.setStretchFactor(self._body, 1)
        self.setLayout(layout)

        self.runner.changed.connect(self.invalidate)
        window.case_cleared.connect(self.close_button.click)
        self.threshold.valueChanged.connect(self._set_conf)
        self.errors_only_checkbox.toggled.connect(lambda _: self._reorder())
        self.grid.opened.connect(self.open_frame)
        window.input_path_providers.append(self._get_input_paths)

    def _get_input_paths(self) -> list[Path]:
        directory = self.runner.directory
        return [
            path
            for path in (directory.path if directory else None, self.runner.labels_path)
            if path
        ]

    def open_dataset(
        self, path: Path | None, labels: Path | None = None, use_directory_model: bool = True
    ) -> None:
        """Open the directory `path`, the `labels`, or both.

        With `use_directory_model`, the directory's model and profile are loaded if none is open.
        """
        session = self.session

        def on_directory_opened(directory: DatasetDirectory) -> None:
            if not directory.path.is_relative_to(get_resource_path("assets")):
                session.close_example()  # the demo model does not apply to the user's images
            self.runner.set_directory(directory, labels or next(iter(directory.label_paths), None))
            if use_directory_model and directory.setting_paths and not session.case.inputs.model:
                session.add_files(directory.load_setting_files)

        if path:
            session.load_queue.enqueue(
                LoadRequest(
                    lambda: DatasetDirectory.open(path),
                    on_directory_opened,
                    self._window.show_error,
                )
            )
        elif labels:
            self.runner.set_labels(labels)

    def prompt_for_directory(self) -> None:
        self.open_dataset(self._window.prompt_directory("Open a directory of images or captures"))

    def open_frame(self, frame_index: int) -> None:
        assert self.runner.evaluation
        session, origin = (
            self.session,
            self.runner.evaluation.batch.frame_results[frame_index].origin,
        )

        def show_case(case: Case) -> None:
            self._opened_inputs = case.inputs
            session.open_case(case, origin.index)
            self._window.show_tab("boxes")

        case, group = session.case, origin.group
        if group is None:
            session.show_frame(origin.index)
            self._window.show_tab("boxes")
        elif (
            case.inputs is self._opened_inputs
            or not session.frame_count
            or self._window.confirm_close_case()
        ):
            self._window.load_replacement_case(lambda: open_group_case(case, group), show_case)

    def refresh(self) -> None:
        runner = self.runner
        runner.update_evaluation()
        evaluation = runner.evaluation
        self.close_button.setVisible(runner.directory is not None)
        self._body.setCurrentWidget(self._results if evaluation else self.placeholder_label)
        self.placeholder_label.setText(
            "Running the frames…"
            if runner.is_running
            else runner.error_message or _PLACEHOLDER_TEXT
        )
        message = (
            (runner.error_message or describe_incompleteness(evaluation)) if evaluation else ""
        )
        if runner.is_stale and not runner.is_running:
            message = "The settings or the frames have changed since this run."
        elif runner.error_message and not evaluation:
            message = "No frame was run."
        self.banner.show_message(message, "unsure")
        notes = " ".join(evaluation.notes) if evaluation else ""
        self.notes.setText(notes)
        self.notes.setToolTip(format_tooltip(notes))
        self.notes.setVisible(bool(notes))
        self.headline.setText(self._format_headline(evaluation))
        if evaluation:
            self._show_evaluation(evaluation, runner.conf)

    def _format_headline(self, evaluation: Evaluation | None) -> str:
        directory, labels = self.runner.directory, self.runner.labels_path
        if evaluation is None:
            return ", ".join(path.name for path in (directory and directory.path, labels) if path)
        parts = [
            f"{directory.path.name}: {format_headline(evaluation)}"
            if directory
            else format_headline(evaluation)
        ]
        if model := evaluation.batch.case.inputs.model:
            parts.append(f"model {model.name}")
        if evaluation.labels:
            parts.append(f"scored against “{evaluation.labels.path.name}”")
        return "; ".join(parts)

    def _show_evaluation(self, evaluation: Evaluation, conf: float) -> None:
        with QSignalBlocker(self.threshold):
            self.threshold.setValue(conf)
        code = evaluation.batch.compute_threshold_code(conf)
        self.code_label.setText("" if code is None else f"quantized {code}")
        order = evaluation.rank_frames(conf, cast(FrameOrder, self.order_choice.value))
        if self.errors_only_checkbox.isChecked():
            order = order[~evaluation.find_passing_frames(conf)[order]]
        self.grid.show_frames(evaluation, conf, order)
        self._legend.show_for(evaluation)
        self.scores.setVisible(evaluation.labels is not None)
        if evaluation.labels:
            self.scores.show_scores(evaluation, conf)

    def _set_conf(self, conf: float) -> None:
        self.session.edit_settings({"postprocess.conf": conf})
        if self.session.analysis.case is not self.session.case:
            self.invalidate()  # this view need not wait for the frame's analysis

    def _reorder(self) -> None:
        self.invalidate()
        self.grid.scrollToTop()

    def _run_again(self) -> None:
        if self.runner.directory:
            self.open_dataset(self.runner.directory.path, self.runner.labels_path)
        else:
            self.runner.run()
            self.invalidate()

    def _prompt_for_coco(self) -> None:
        for path in self._window.prompt_input_paths("Open COCO labels", "COCO (*.json)")[:1]:
            self.open_dataset(None, path)

    def _prompt_for_yolo(self) -> None:
        self.open_dataset(None, self._window.prompt_directory("Open a directory of YOLO labels"))
