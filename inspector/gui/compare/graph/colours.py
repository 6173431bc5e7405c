"""The colours of the graph's nodes, and their legend."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QWidget

from inspector.compare.result import LayerStatus
from inspector.diagram.metrics import LayerMetric, format_quantity
from inspector.diagram.model import ModelDiagram
from inspector.diagram.nodes import NodeRole, format_shape
from inspector.gui.compare.colour_bar import ColourBar
from inspector.gui.plots import pg
from inspector.gui.widgets import create_label, create_panel, create_row
from inspector.sim.weighted import WEIGHTED_KINDS

# Every fill is light enough for black text, in both themes.
_SCALE_COLOURS = ("#EAF3F0", "#FFE9A3", "#FFB25E", "#FF6F4A")
_CATEGORY_COLOURS = {
    "weights": "#A9D3F5",
    "NPU": "#D9BCEB",
    "layout": "#DDE0E5",
    "other": "#B5E6CF",
}
_LAYOUT_KINDS = (
    *("RESHAPE", "TRANSPOSE", "CONCATENATION", "PAD", "SLICE", "STRIDED_SLICE", "SPLIT"),
    *("SPLIT_V", "PACK", "UNPACK", "SQUEEZE", "EXPAND_DIMS", "GATHER"),
)


@dataclass(frozen=True)
class NodeStyle:
    """`fill` is "" for a node without a value. `value` is drawn to the right of `subtitle`."""

    fill: str
    subtitle: str
    value: str = ""
    is_faulty: bool = False


def _get_category(kind: str) -> str:
    if kind == "ethos-u":
        return "NPU"
    return "weights" if kind in WEIGHTED_KINDS else "layout" if kind in _LAYOUT_KINDS else "other"


def create_node_styles(
    diagram: ModelDiagram, metric: LayerMetric | None, statuses: Sequence[str]
) -> list[NodeStyle]:
    """Colour by `metric`, or by the kind of operator. `statuses` is empty without a capture."""
    palette = pg.ColorMap(None, _SCALE_COLOURS).getLookupTable(nPts=33, alpha=False).tolist()
    scale_colours, styles = [QColor(*rgb).name() for rgb in palette], []
    for index, node in enumerate(diagram.layout.nodes):
        spec = diagram.graph.tensors[node.tensor]
        if node.role is not NodeRole.OPERATOR:
            styles.append(NodeStyle("", format_shape(spec), spec.type_name))
            continue
        subtitle, status = format_shape(spec), statuses[index] if statuses else ""
        if operations := diagram.npu_operations.get(index):
            subtitle = f"{len(operations):,} NPU ops"
        fill, text = "", status
        if metric is None:
            fill = _CATEGORY_COLOURS[_get_category(diagram.graph.operators[index].kind)]
        elif (value := metric.values[index]) is not None:
            fill, text = (
                scale_colours[round(32 * metric.get_level(value))],
                metric.format_value(value),
            )
        is_faulty = status == LayerStatus.FAULTY
        styles.append(
            NodeStyle(fill, subtitle, "" if is_faulty and text == status else text, is_faulty)
        )
    return styles


def _create_swatch(colour: str, name: str) -> QWidget:
    """Create a legend entry. Without `colour`, it has that of a node without a value."""
    swatch = QFrame()
    swatch.setFixedSize(12, 12)
    swatch.setStyleSheet(f"background: {colour or 'palette(button)'}; border: 1px solid gray")
    return create_panel(create_row(swatch, create_label(name, muted=True)))


class GraphLegend(QWidget):
    """A colour bar with the metric's values, or the colours of the operator categories."""

    def __init__(self) -> None:
        super().__init__()
        self.colour_bar = ColourBar(_SCALE_COLOURS)
        self.colour_bar.setToolTip("The colour follows the square root of the value")
        self._no_value = _create_swatch("", "no value")
        swatches = (_create_swatch(colour, name) for name, colour in _CATEGORY_COLOURS.items())
        self._categories = create_panel(create_row(*swatches, None))
        self.setLayout(create_row(self.colour_bar, self._no_value, self._categories))
        self.setFixedHeight(self.colour_bar.height())

    def show_metric(self, metric: LayerMetric | None) -> None:
        self._categories.setVisible(metric is None)
        self.colour_bar.setVisible(metric is not None)
        self._no_value.setVisible(metric is not None and None in metric.values)
        if metric:
            middle = format_quantity(metric.scale / 4)
            self.colour_bar.set_labels("0", middle, metric.format_value(metric.scale))
