"""One channel of a layer as board, reference and difference maps, with charts of its error."""

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QCheckBox, QWidget

from inspector.compare.planes import LayerView, build_layer_view
from inspector.compare.result import Comparison
from inspector.core.progress import Progress
from inspector.gui.array_view import DIVERGING_COLOURS, LinkedArrayViews
from inspector.gui.compare.charts import ChannelErrorChart, ErrorHistogram
from inspector.gui.compare.colour_bar import ColourBar
from inspector.gui.jobs import JobScheduler
from inspector.gui.plots import pg
from inspector.gui.tensors.axes_view import AxesArrayView, ColourScale
from inspector.gui.widgets import (
    ValueComboBox,
    create_column,
    create_panel,
    create_readout,
    create_row,
)

_MAX_ASPECT_RATIO = 8  # a more elongated map is stretched to stay visible
_MAX_CHANNEL_COUNT = 2048
_MIN_FULL_HEIGHT = 400


class LayerDetail(QWidget):
    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self._jobs = jobs
        self._selection: tuple[Comparison, int] | None = None
        self.view: LayerView | None = None
        self.readout = create_readout()
        self.channel = ValueComboBox("Channel", self._show_channel)
        self.channel.setMinimumContentsLength(25)
        self.channel.setToolTip("Sorted by error, largest first")
        self.accumulated = QCheckBox("Accumulated")
        self.accumulated.setToolTip(
            "Compare with a full reference run, instead of running this layer on the board's inputs"
        )
        self.accumulated.toggled.connect(self._reload_layer)
        self.array_views = LinkedArrayViews(("Board", "Reference", "Difference"), AxesArrayView)
        self.array_views.hovered.connect(self._show_cell_value)
        self.value_bar = ColourBar(pg.colormap.get("viridis").getLookupTable(nPts=9, mode="qcolor"))
        self.error_bar = ColourBar(DIVERGING_COLOURS)
        self.channel_chart, self.histogram = ChannelErrorChart(), ErrorHistogram()
        self.channel_chart.channel_selected.connect(self._select_channel)
        self.chart_toggle = QCheckBox("Charts")
        self.chart_toggle.setToolTip("Show the error by channel and its histogram")
        self.chart_toggle.toggled.connect(self._arrange_panes)
        self.toolbar = create_row(self.channel, self.accumulated, self.chart_toggle, None)
        bars, charts = create_row(), create_row()
        for layout, wide, narrow in (
            (bars, self.value_bar, self.error_bar),
            (charts, self.channel_chart, self.histogram),
        ):
            layout.addWidget(wide, 2)
            layout.addWidget(narrow, 1)
        self.histogram.setMinimumWidth(210)
        self._charts = create_panel(charts)
        self._maps = create_panel(create_column(self.array_views, bars))
        column = create_column(self.toolbar, self._maps, self._charts, self.readout)
        column.setStretch(1, 3)
        column.setStretch(2, 2)
        self.setLayout(column)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_panes()

    def _arrange_panes(self) -> None:
        """Show the maps and the charts, or one of them if the height is too small for both."""
        has_charts = self.view is not None and self.view.errors is not None
        is_compact = has_charts and self.height() < _MIN_FULL_HEIGHT
        is_chart_selected = is_compact and self.chart_toggle.isChecked()
        self.chart_toggle.setVisible(is_compact)
        self._maps.setVisible(not is_chart_selected)
        self._charts.setVisible(is_chart_selected or (has_charts and not is_compact))

    def clear(self) -> None:
        self._jobs.discard("layer")
        self._selection = self.view = None
        self.channel.set_entries([])
        self.readout.clear()
        self._arrange_panes()
        for view in self.array_views.views:
            view.show_values(None)

    def _select_channel(self, channel: int) -> None:
        if self.view and self.view.is_spatial:
            self.channel.select_value(channel)

    def show_layer(self, comparison: Comparison, index: int, channel: int | None = None) -> None:
        self._selection, accumulated = (comparison, index), self.accumulated.isChecked()

        def compute_view(_: Progress) -> LayerView:
            return build_layer_view(comparison, index, accumulated)

        self._jobs.submit("layer", compute_view, lambda view: self._show_view(view, channel))

    def _reload_layer(self) -> None:
        if self._selection:
            self.show_layer(*self._selection)

    def _show_view(self, view: LayerView, channel: int | None) -> None:
        self.view = view
        entries: list[tuple[str, object]] = [
            (
                f"Channel {stats.channel}: up to {stats.max_error:.0f}, "
                f"{stats.differing_fraction:.0%} differ",
                stats.channel,
            )
            for stats in view.channels[:_MAX_CHANNEL_COUNT]
            if view.is_spatial
        ] or [
            (f"Channel {index}", index) for index in range(view.channel_count)[:_MAX_CHANNEL_COUNT]
        ]
        self.channel.set_entries(entries)
        self.channel.show_value(channel)
        self.channel.setVisible(view.channel_count > 1)
        for widget in (self.accumulated, self.error_bar, self.array_views.panes[2]):
            widget.setVisible(view.errors is not None)
        self.array_views.panes[0].setVisible(view.board is not None)
        self._arrange_panes()
        suffix = " (the board's values were not captured)" if view.board is None else ""
        self.array_views.titles[1].setText(f"Reference{suffix}")
        self.array_views.panes[1].setVisible(view.reference is not None)
        axis_titles = ("x", "y") if view.is_spatial else ("column", "row")
        for array_view in self.array_views.views:
            assert isinstance(array_view, AxesArrayView)
            array_view.set_axes(*axis_titles)
        if view.errors is not None:
            self.channel_chart.show_errors(view)
            self.histogram.show_errors(view)
        self._show_channel()

    def _get_channel(self) -> int:
        return value if isinstance(value := self.channel.value, int) else 0

    def _show_channel(self) -> None:
        view, channel = self.view, self._get_channel()
        assert view
        board, reference, errors, valid = (
            None if values is None else view.get_plane(values, channel)
            for values in (view.board, view.reference, view.errors, view.valid)
        )
        visible_values = [
            array.ravel()
            for array in (reference, board if valid is None or board is None else board[valid])
            if array is not None
        ]
        # Shared levels give equal values the same colour in both views.
        scale = ColourScale.from_values(np.concatenate(visible_values or [np.zeros(1)]), False)
        levels = scale.low, scale.high
        unit = "real value" if view.spec.dtype.kind == "f" else f"{view.spec.type_name} value"
        self.value_bar.set_labels(f"{scale.low:.4g}", unit, f"{scale.high:.4g}")
        max_abs_error = 1.0 if errors is None else max(float(np.abs(errors).max()), 1.0)
        shape = next((array.shape for array in (reference, board) if array is not None), (1, 1))
        self.array_views.set_square_pixels(
            view.is_spatial and max(shape) <= _MAX_ASPECT_RATIO * min(shape)
        )
        self.array_views.views[0].show_values(board, levels, valid)
        self.array_views.views[1].show_values(reference, levels)
        displayed_errors = (
            errors if errors is None or view.spec.dtype.kind == "f" else errors.astype(np.int64)
        )
        self.array_views.views[2].show_values(
            displayed_errors, (-max_abs_error, max_abs_error), valid, signed=True
        )
        self.error_bar.set_labels(f"−{max_abs_error:.3g}", "LSB", f"+{max_abs_error:.3g}")
        self.channel_chart.set_cursor_channel(channel)
        self.readout.setText("Hover over a cell to read its value. The wheel zooms all views.")

    def _show_cell_value(self, y: int, x: int) -> None:
        if self.view:
            self.readout.setText(self.view.describe_value(self._get_channel(), y, x))
