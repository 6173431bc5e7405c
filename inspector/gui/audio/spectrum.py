"""The spectrum and measurements of a test tone."""

from PySide6.QtWidgets import QWidget

from inspector.audio.tone import ToneMeasurement
from inspector.gui.audio.scores import SIDEBAR_WIDTH_PX
from inspector.gui.audio.waveform import AXIS_WIDTH_PX
from inspector.gui.plots import ThemedPlot
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import Banner, create_column, create_label, create_panel, create_row


class SpectrumView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot = ThemedPlot("Hz", "dBFS")
        self.metrics = create_label(wrap=True)
        self.verdict = Banner()
        self.plot.setAccessibleName("Spectrum")
        self.plot.plotItem.getAxis("left").setWidth(AXIS_WIDTH_PX + 8)
        self._curve = self.plot.plotItem.plot(antialias=False)
        sidebar = create_panel(create_column(self.metrics, None))
        sidebar.setFixedWidth(SIDEBAR_WIDTH_PX)
        layout = create_column(self.verdict, create_row(self.plot, sidebar))
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def show_tone(self, measurement: ToneMeasurement | str) -> None:
        """Show `measurement`, or an error message if it is a string."""
        if isinstance(measurement, str):
            self._curve.setData([], [])
            self.metrics.clear()
            self.verdict.show_message(measurement)
            return
        self._curve.setData(
            measurement.frequencies, measurement.spectrum_db, pen=get_role_colour("accent", self)
        )
        self.plot.plotItem.setYRange(max(measurement.spectrum_db.min(), -160), 0)
        self.metrics.setText(
            "\n".join(measurement.format_metrics()) if measurement.is_dominant else ""
        )
        faults = measurement.list_faults()
        severity = "unsure" if not measurement.is_dominant else "bad" if faults else "good"
        self.verdict.show_message(" ".join(faults) or "The microphone path has no fault.", severity)
