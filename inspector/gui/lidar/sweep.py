"""A top view of the sweep with points coloured by status, and the point count per status."""

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor

from inspector.core.tensor import Array
from inspector.gui.plots import ZoomableView, pg
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.widgets import create_column, create_label, create_panel, create_readout
from inspector.lidar.analysis import POINT_STATUS_LABELS, SweepSummary

_STATUS_COLOURS = ("#56B4E9", "#6B717A", "#FF5A1F", "#F0E442", "#CC79A7")
_BACKGROUND_COLOUR = "#1A1C20"


class SweepView:
    """Two widgets, `map_panel` and `counts_panel`, that the tab lays out separately."""

    def __init__(self) -> None:
        self.image_view, self._image = ZoomableView(), pg.ImageItem()
        self.image_view.setAccessibleName("Top view of the sweep")
        self.image_view.setToolTip("Top view, with x to the right and y upwards. Scroll to zoom.")
        self.image_view.view_box.invertY(False)
        self.image_view.view_box.addItem(self._image)
        self.summary = create_label()
        self.table = LazyTable({"Points": "▇ 10,000,000", "Status": ""}, numeric_columns=[0])
        self.table.setAccessibleName("Point count per status")
        title = create_readout()
        title.setText("Point cloud")
        title.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.map_panel = create_panel(create_column(title, self.image_view))
        self.counts_panel = create_panel(create_column(self.summary, self.table))

    def show_sweep(self, sweep: SweepSummary, status_map: Array, extent: tuple[float, ...]) -> None:
        palette = np.array(
            [QColor(name).getRgb() for name in (*_STATUS_COLOURS, _BACKGROUND_COLOUR)], np.uint8
        )
        self._image.setImage(palette[status_map], levels=(0, 255), rect=QRectF(*extent))
        self.summary.setText(f"{sweep.describe()}.")
        rows = [
            LazyTableRow([f"{count:,}", POINT_STATUS_LABELS[status]], swatch_colour=colour)
            for (status, count), colour in zip(
                sweep.status_counts.items(), _STATUS_COLOURS, strict=True
            )
        ]
        self.table.show_rows(len(rows), rows.__getitem__)
