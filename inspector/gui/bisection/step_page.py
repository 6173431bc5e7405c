"""The page for one bisection step: the results so far and the next build."""

from PySide6.QtWidgets import QHBoxLayout, QWidget

from inspector.bisection import results
from inspector.bisection.state import BisectionStep
from inspector.core.verdict import Verdict
from inspector.gui.bisection.strip import STATUS_SEVERITIES, FaultProbabilityStrip
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.widgets import Banner, create_column, create_label, create_panel, create_readout


class StepPage(QWidget):
    def __init__(self, buttons: QHBoxLayout) -> None:
        super().__init__()
        self.verdict, self.strip = Banner(), FaultProbabilityStrip()
        self.heading, self.directory_label = create_label(bold=True), create_readout()
        self.instructions, self.notes = create_label(wrap=True), create_label(wrap=True, muted=True)
        self.fusion_warning = create_label(wrap=True, muted=True)
        self.outputs = LazyTable(
            {"File": "arena0000.bin", "Tensor": "float32 [1, 256, 256, 256]", "Bytes": "9,999,999"}
            | {"State": "drop it here"},
            numeric_columns=(2,),
        )
        self.history = LazyTable(
            {"Build": "99", "Tensor": "arena0000", "Operator": "CONCATENATION"}
            | {"Range tested": "100–200 (100)", "Error": "99.99", "Rounding": "9.99"}
            | {"Result": "within rounding"},
            numeric_columns=(0, 4, 5),
        )
        self.history.setToolTip("Mean errors in LSB: the board's, and that of rounding alone.")
        self._next_build_panel = create_panel(
            create_column(self.instructions, self.outputs, self.fusion_warning)
        )
        parts = self.verdict, self.strip, self.heading, self._next_build_panel, self.notes, buttons
        layout = create_column(*parts, self.history, self.directory_label, margin=8)
        layout.setStretchFactor(self.history, 1)
        self.setLayout(layout)

    def show_step(self, step: BisectionStep) -> None:
        assessment, specs, rows = (
            step.assessment,
            results.list_cut_outputs(step),
            results.list_segment_rows(step),
        )
        undecided_severity = "accent" if assessment.cut else "unsure"
        severity = {Verdict.FAULTY: "bad", Verdict.HEALTHY: "good"}.get(
            assessment.verdict, undecided_severity
        )
        self.verdict.show_message(assessment.message, severity)
        self.strip.show_assessment(assessment, results.get_step_noun(step.bisection.model))
        self.heading.setText(results.format_heading(step))
        self.directory_label.setText(f"Saved in {step.bisection.directory}")
        lines = enumerate(results.list_instructions(step), 1)
        self.instructions.setText("\n".join(f"{number}. {text}" for number, text in lines))
        self.notes.setText(" ".join(dict.fromkeys(step.notes)))
        self.notes.setVisible(bool(step.notes))
        self.fusion_warning.setText(results.get_cut_warning(step.bisection.model))
        self.fusion_warning.setVisible(step.cut_file is not None)
        self._next_build_panel.setVisible(assessment.cut is not None)

        def build_output_row(number: int) -> LazyTableRow:
            spec = specs[number]
            state, severity = (
                ("drop it here", "") if spec.key in step.missing_keys else ("received", "good")
            )
            return LazyTableRow(
                (f"{spec.key}.bin", spec.describe(), f"{spec.nbytes:,}", state),
                colour_role=severity,
            )

        def build_history_row(number: int) -> LazyTableRow:
            row, segment = rows[number], rows[number].segment
            noise_text = f"{segment.noise_mean:.2f}" if segment.noise_mean else ""
            cells = (
                str(row.build),
                segment.key,
                row.op,
                row.layer_range,
                f"{segment.difference.mean_error:.2f}",
                noise_text,
            )
            severity = (
                ""
                if STATUS_SEVERITIES[segment.status] == "good"
                else STATUS_SEVERITIES[segment.status]
            )
            return LazyTableRow(
                (*cells, results.STATUS_LABELS[segment.status]), colour_role=severity
            )

        self.outputs.show_rows(len(specs), build_output_row)
        header, vertical_header = self.outputs.horizontalHeader(), self.outputs.verticalHeader()
        self.outputs.setFixedHeight(
            header.sizeHint().height()
            + min(len(specs), 6) * vertical_header.defaultSectionSize()
            + 4
        )
        self.history.show_rows(len(rows), build_history_row)
        if rows:
            worst_index = max(range(len(rows)), key=lambda number: rows[number].segment.error_ratio)
            self.history.scrollTo(self.history.model().index(worst_index, 0))
