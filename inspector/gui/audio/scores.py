"""Class scores over a sliding window, with the threshold and the keywords that pass it."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QDoubleSpinBox, QWidget

from inspector.audio.analysis import ClipScan, Keyword
from inspector.case.background import get_class_colour
from inspector.gui.audio.waveform import AXIS_WIDTH_PX
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.session import WindowSession
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import (
    create_column,
    create_label,
    create_panel,
    create_readout,
    create_row,
)

SIDEBAR_WIDTH_PX = 270
_MAX_CURVE_COUNT = 12


class KeywordScoresView(QWidget):
    def __init__(self, session: WindowSession) -> None:
        super().__init__()
        self._session = session
        self._scan: ClipScan | None = None
        self._curves: list[pg.PlotDataItem] = []
        self.keywords: list[Keyword] = []
        self.plot, self.readout = ThemedPlot("time, s", "score"), create_readout()
        self.plot.setAccessibleName("Scores over time")
        self.plot.setToolTip("Scores are plotted at each window's centre. Drag the threshold line.")
        self.plot.plotItem.getAxis("left").setWidth(AXIS_WIDTH_PX)
        self.plot.plotItem.setMouseEnabled(y=False)
        self.plot.plotItem.setYRange(0, 1, padding=0.05)
        self.threshold_line = pg.InfiniteLine(angle=0, movable=True, bounds=(0, 1))
        self.plot.plotItem.addItem(self.threshold_line)
        self.threshold = QDoubleSpinBox(decimals=2, maximum=1, singleStep=0.05)
        self.threshold.setKeyboardTracking(False)
        self.threshold.setAccessibleName("Keyword threshold")
        self.table = LazyTable(
            {"Keyword": "a long word", "Score": "0.000", "Time, s": ""}, numeric_columns=[1, 2]
        )
        self.table.setAccessibleName("Keywords")
        sidebar = create_panel(
            create_column(
                create_row(create_label("Threshold", bold=True), self.threshold, None), self.table
            )
        )
        sidebar.setFixedWidth(SIDEBAR_WIDTH_PX)
        self.setLayout(create_row(create_column(self.plot, self.readout), sidebar))

        self.threshold_line.sigDragged.connect(
            lambda: self.show_threshold(self.threshold_line.value())
        )
        self.threshold_line.sigPositionChangeFinished.connect(
            lambda: self._set_threshold(self.threshold_line.value())
        )
        self.threshold.valueChanged.connect(self._set_threshold)
        self.table.row_selected.connect(
            lambda index: session.edit_settings({"audio.start": self.keywords[index].start})
        )
        self.plot.scene().sigMouseMoved.connect(self._on_hover)

    def show_scan(self, scan: ClipScan | None, message: str = "") -> None:
        self._scan = scan
        self.readout.setText(message)
        while self._curves:
            self.plot.plotItem.removeItem(self._curves.pop())
        if scan:
            centres = scan.starts + scan.window_duration_s / 2
            for index in scan.scores.max(0).argsort()[-_MAX_CURVE_COUNT:].tolist():
                pen = pg.mkPen(get_role_colour("plain", self), dash=[3, 3])
                if scan.is_keyword(index):
                    pen = pg.mkPen(self._get_class_colour(index), width=2)
                curve = self.plot.plotItem.plot(
                    centres, scan.scores[:, index], pen=pen, antialias=len(centres) < 300
                )
                self._curves.append(curve)
        self._show_keywords([])
        self.show_threshold(self._session.case.pipeline.postprocess.conf)

    def show_threshold(self, threshold: float) -> None:
        with QSignalBlocker(self.threshold), QSignalBlocker(self.threshold_line):
            self.threshold.setValue(threshold)
            self.threshold_line.setValue(threshold)
        self.threshold_line.setPen(get_role_colour("bad", self), width=2)
        self.threshold_line.setHoverPen(get_role_colour("bad", self), width=4)
        keywords = self._scan.find_keywords(threshold) if self._scan else []
        if keywords != self.keywords:
            self._show_keywords(keywords)

    def _show_keywords(self, keywords: list[Keyword]) -> None:
        self.keywords = keywords
        half_window_s = self._scan.window_duration_s / 2 if self._scan else 0

        def build_row(index: int) -> LazyTableRow:
            keyword = keywords[index]
            cells = [keyword.label, f"{keyword.score:.3f}", f"{keyword.start + half_window_s:.1f}"]
            return LazyTableRow(cells, swatch_colour=self._get_class_colour(keyword.class_index))

        self.table.show_rows(len(keywords), build_row)

    def _get_class_colour(self, class_index: int) -> str:
        """Return the class colour, darkened on a light theme, where it would be too pale."""
        is_light_theme = self.palette().window().color().lightness() >= 128
        return QColor(get_class_colour(class_index)).darker(135 if is_light_theme else 100).name()

    def _set_threshold(self, threshold: float) -> None:
        self._session.edit_settings({"postprocess.conf": round(threshold, 2)})

    def _on_hover(self, scene_position: object) -> None:
        if scan := self._scan:
            centres = scan.starts + scan.window_duration_s / 2
            window = abs(
                centres - self.plot.plotItem.vb.mapSceneToView(scene_position).x()
            ).argmin()
            scores = scan.scores[window]
            best = (f"{scan.labels[i]} {scores[i]:.3f}" for i in (-scores).argsort()[:3])
            self.readout.setText(f"{centres[window]:.1f} s: {', '.join(best)}")
