"""The graph with its search field, metric selector, legend and minimap."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QWidget

from inspector.diagram.metrics import LayerMetric
from inspector.diagram.model import ModelDiagram
from inspector.diagram.nodes import search_nodes
from inspector.gui.compare.graph.canvas import KEY_HELP, ZOOM_FACTOR, GraphCanvas, GraphMinimap
from inspector.gui.compare.graph.colours import GraphLegend, create_node_styles
from inspector.gui.compare.graph.painter import DiagramPainter
from inspector.gui.icons import create_icon
from inspector.gui.widgets import (
    ValueComboBox,
    create_column,
    create_label,
    create_row,
    create_tool_button,
    format_tooltip,
)

_OPERATOR_TYPE = "Operator type"


class GraphPane(QWidget):
    """`node_selected` emits the selections that the user makes here."""

    node_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.diagram: ModelDiagram | None = None
        self.metrics: Sequence[LayerMetric] = ()
        self._statuses: Sequence[str] = ()
        self._chosen_metric: object = None
        self.canvas, self.legend = GraphCanvas(), GraphLegend()
        self.minimap = GraphMinimap(self.canvas)
        self.search, self.match_label = QLineEdit(), create_label(muted=True)
        self.search.setPlaceholderText("Find (Ctrl+F)")
        self.search.setAccessibleName("Find a layer")
        self.search.setToolTip(
            format_tooltip(
                "A layer's number, operator, tensor name or shape. Enter goes to the next match, "
                "and Shift+Enter to the previous."
            )
        )
        self.match_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("00 of 00"))
        self.metric_selector = ValueComboBox("Colour by", self._choose_metric)
        self.metric_selector.setMinimumContentsLength(13)
        self.metric_selector.setToolTip("What the colour of a node shows")
        zoom_buttons = []
        for icon, on_click, tooltip in (
            ("magnify-plus-outline", lambda: self.canvas.zoom(ZOOM_FACTOR), "Zoom in (+)"),
            ("magnify-minus-outline", lambda: self.canvas.zoom(1 / ZOOM_FACTOR), "Zoom out (−)"),
            ("fit-to-screen-outline", self.canvas.fit_to_view, "Show the whole model (0)"),
        ):
            zoom_buttons.append(button := create_tool_button("", on_click, tooltip))
            button.setIcon(create_icon(icon))
            button.setAutoRaise(True)
        self.canvas.setWhatsThis(KEY_HELP)
        self.canvas.setStatusTip(KEY_HELP)
        body = create_row(self.canvas, self.minimap)
        body.setSpacing(1)
        layout = create_column(
            create_row(self.search, self.match_label, "Colour", self.metric_selector),
            body,
            create_row(self.legend, *zoom_buttons),
        )
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.canvas.node_selected.connect(self.node_selected)
        self.search.textEdited.connect(self._find_matches)
        self.search.returnPressed.connect(self._step_to_match)

    def install_find_shortcut(self, scope: QWidget) -> None:
        """Bind Ctrl+F while the focus is inside `scope`, since the log has a search of its own."""
        shortcut = QShortcut(QKeySequence(QKeySequence.StandardKey.Find), scope, self._focus_search)
        shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)

    def show_diagram(
        self,
        diagram: ModelDiagram | None,
        capture_metrics: Sequence[LayerMetric] = (),
        statuses: Sequence[str] = (),
    ) -> None:
        """Show `diagram`, coloured by the user's last choice, else by its first capture metric."""
        if diagram is not self.diagram:
            self.search.clear()
            self.match_label.clear()
            self._chosen_metric = None
        self.diagram, self._statuses = diagram, statuses
        self.metrics = [*capture_metrics, *(diagram.cost_metrics if diagram else ())]
        names = [_OPERATOR_TYPE, *(metric.kind.value for metric in self.metrics)]
        self.metric_selector.set_entries((name, name) for name in names)
        default_name = names[1] if capture_metrics else _OPERATOR_TYPE
        self.metric_selector.show_value(
            self._chosen_metric if self._chosen_metric in names else default_name
        )
        self._apply_metric()

    def _choose_metric(self) -> None:
        self._chosen_metric = self.metric_selector.value
        self._apply_metric()

    def _apply_metric(self) -> None:
        metric = next((m for m in self.metrics if m.kind == self.metric_selector.value), None)
        self.legend.show_metric(metric)
        painter = None
        if diagram := self.diagram:
            styles = create_node_styles(diagram, metric, self._statuses)
            painter = DiagramPainter(diagram.layout, styles, self.canvas)
        self.canvas.show_diagram(painter)

    def _focus_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def _find_matches(self, query: str) -> None:
        diagram = self.diagram
        matches = search_nodes(diagram.graph, diagram.layout.nodes, query) if diagram else []
        self.canvas.matches = matches
        self.canvas.update()
        self.match_label.setText("No match" if query.strip() else "")
        if matches:
            self._show_match(0)

    def _step_to_match(self) -> None:
        matches, selected = self.canvas.matches, self.canvas.selected_index
        if not matches:
            return
        step = -1 if QGuiApplication.keyboardModifiers() & Qt.KeyboardModifier.ShiftModifier else 1
        self._show_match(
            (matches.index(selected) + step) % len(matches) if selected in matches else 0
        )
        if len(matches) == 1:
            self.canvas.setFocus()

    def _show_match(self, position: int) -> None:
        matches = self.canvas.matches
        self.match_label.setText(f"{position + 1} of {len(matches)}")
        self.canvas.select_node(matches[position], centre=True)
        self.node_selected.emit(matches[position])
