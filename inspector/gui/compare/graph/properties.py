"""The properties of the selected node, and the operations of an NPU node."""

from collections.abc import Sequence
from html import escape

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QTextBrowser, QWidget

from inspector.diagram.npu import NPU_TITLES, describe_npu_operation, format_npu_row
from inspector.diagram.properties import Property, PropertyGroup
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.widgets import create_column, create_label
from inspector.sim.ethosu.listing import OperationSummary


class NodeProperties(QTextBrowser):
    """Selectable text. Tab moves between its links, and `node_activated` emits a followed one."""

    node_activated = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Properties")
        self.setOpenLinks(False)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.anchorClicked.connect(self._follow_link)

    def show_groups(self, groups: Sequence[PropertyGroup]) -> None:
        muted = self.palette().placeholderText().color().name()
        shade = self.palette().window().color().name()

        def format_row(row: Property) -> str:
            value = escape(row.value)
            value = value if row.node is None else f'<a href="node:{row.node}">{value}</a>'
            name = f'<td style="color: {muted}; white-space: nowrap">{escape(row.name)}</td>'
            return f'<tr>{name}<td width="100%">{value}</td></tr>'

        rows = (
            f'<tr><td colspan="2" bgcolor="{shade}"><b>{escape(group.title)}</b></td></tr>'
            + "".join(map(format_row, group.rows))
            for group in groups
        )
        self.setHtml(f'<table width="100%" cellspacing="0" cellpadding="2">{"".join(rows)}</table>')

    def _follow_link(self, url: QUrl) -> None:
        self.node_activated.emit(int(url.path()))


class NpuOperations(QWidget):
    """A table of operations, with all operands of the selected one below it."""

    def __init__(self) -> None:
        super().__init__()
        self._operations: Sequence[OperationSummary] = ()
        samples = (
            "0000",
            "DEPTHWISE 0×0",
            "000×000×00",
            "constants+0x000000",
            "SHRAM+0x000000",
            "",
        )
        self.table = LazyTable(dict(zip(NPU_TITLES, samples, strict=True)), (0, 5))
        self.table.setAccessibleName("NPU operations")
        self.description = create_label(wrap=True, muted=True)
        self.description.setMinimumHeight(2 * self.fontMetrics().height())
        self.setLayout(create_column(self.table, self.description, margin=4))
        self.table.row_selected.connect(self._describe_operation)

    def show_operations(self, operations: Sequence[OperationSummary]) -> None:
        if operations is not self._operations:
            self._operations = operations
            self.table.show_rows(
                len(operations), lambda i: LazyTableRow(format_npu_row(operations[i]))
            )
            self.description.setText("Select an operation to see all of its operands.")

    def _describe_operation(self, index: int) -> None:
        self.description.setText(describe_npu_operation(self._operations[index]))
