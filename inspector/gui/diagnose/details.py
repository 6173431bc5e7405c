"""The full diagnosis: all findings with their fixes, the status of each stage and the notes."""

from collections.abc import Callable
from html import escape

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from inspector.diagnose.result import Diagnosis, StageStatus
from inspector.gui.diagnose.appearance import STAGE_TITLES, get_stage_appearance
from inspector.gui.text_pane import TextPane

_STATUS_SYMBOLS = {StageStatus.OK: "✓", StageStatus.FAULTY: "✗", StageStatus.UNCHECKED: "–"}
_VISIBLE_LINE_COUNT = 18


class DiagnosisDetailsPane(TextPane):
    """Covers the top of `parent`, so that opening it moves no control and needs no height."""

    def __init__(
        self, parent: QWidget, show_finding: Callable[[int], object], close: Callable[[], object]
    ) -> None:
        super().__init__("Verdict details")
        self.setParent(parent)
        self.setObjectName("VerdictDetails")
        self.document().setDocumentMargin(8)
        parent.installEventFilter(self)
        shortcut = QShortcut(QKeySequence.StandardKey.Cancel, self, close)
        shortcut.activatedAmbiguously.connect(close)  # presenter mode also uses Escape
        self.anchorClicked.connect(lambda link: show_finding(int(link.path())))

    def show_diagnosis(self, diagnosis: Diagnosis | None, heading: str) -> None:
        """Show `heading`, and below it `diagnosis` if there is one."""
        rows = _list_rows(diagnosis) if diagnosis else []
        cells = "".join(
            f"<tr><td style='white-space: pre'>{name}   </td><td>{text}</td></tr>"
            for name, text in rows
        )
        position = self.verticalScrollBar().value()
        prefix = f"<div class='plain'>{escape(heading)}</div>" if heading else ""
        self.show_html(f"{prefix}<table cellspacing='2'>{cells}</table>")
        self.verticalScrollBar().setValue(position)
        self._update_geometry()
        self.raise_()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and watched is self.parent():
            self._update_geometry()
        return super().eventFilter(watched, event)

    def _update_geometry(self) -> None:
        parent = self.parentWidget()
        assert parent
        height = min(_VISIBLE_LINE_COUNT * self.fontMetrics().lineSpacing(), parent.height())
        self.setGeometry(0, 0, parent.width(), height)


def _list_rows(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """Return the table's rows as pairs of HTML cells."""
    rows = [] if diagnosis.findings else [(f"<b>{diagnosis.label}</b>", escape(diagnosis.headline))]
    for index, finding in enumerate(diagnosis.findings):
        link = f" <a href='show:{index}'>Show</a>" if finding.view_target else ""
        rows.append((f"<b class='bad'>{finding.label}</b>", escape(finding.message) + link))
        rows.append(("<b>Fix</b>", escape(finding.fix)))
    if diagnosis.next_capture:
        rows.append(("<b>Add next</b>", escape(diagnosis.next_capture)))
    if diagnosis.profile_edits:
        rows.append(("<b>Inferred</b>", escape(diagnosis.format_profile_edits())))
    for row in diagnosis.stages:
        colour_role = get_stage_appearance(diagnosis, row.stage).colour_role
        name = f"{_STATUS_SYMBOLS[row.status]} {STAGE_TITLES[row.stage]}"
        rows.append((f"<span class='{colour_role}'>{name}</span>", escape(row.detail)))
    return rows + [("Note", escape(note)) for note in diagnosis.notes]
