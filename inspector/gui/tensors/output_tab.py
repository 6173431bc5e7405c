"""The Output tab, which shows the raw output tensors."""

from collections.abc import Callable

import numpy as np

from inspector.core.tensor import Array, Tensor
from inspector.detect.decode_trace import find_anchor_for_value
from inspector.detect.field_table import FieldTable, build_field_table
from inspector.gui.session import WindowSession
from inspector.gui.tensors.axes_view import AxesArrayView, ColourScale
from inspector.gui.widgets import (
    AnalysisView,
    ValueComboBox,
    create_column,
    create_panel,
    create_placeholder,
    create_readout,
    create_row,
)

_TOP_CLASS_COUNT = 10


class OutputTab(AnalysisView):
    """Shows a detector's output with one row per field and one column per anchor.

    Any other tensor is in memory order: columns are its last axis, and rows all other axes.
    """

    def __init__(self, session: WindowSession, show_boxes: Callable[[], object]) -> None:
        super().__init__(session)
        self._show_boxes = show_boxes
        self._tensor: Tensor | None = None
        self._content_key: object = None
        self._flat_indices: Array = np.empty((0, 0), np.intp)
        self.row_names: list[str] = []
        self.output = ValueComboBox("Output", self.refresh)
        self.output.setMinimumContentsLength(20)
        class_entries = [(f"The {_TOP_CLASS_COUNT} highest classes", False), ("All classes", True)]
        self.class_selector = ValueComboBox("Classes", self.refresh, class_entries)
        scales = [("Automatic scale", None), ("Linear scale", False), ("Logarithmic scale", True)]
        self.scale_selector = ValueComboBox("Colour scale", self.refresh, scales)
        self.class_selector.setMinimumContentsLength(16)
        self.scale_selector.setMinimumContentsLength(13)
        self.summary, self.readout = create_readout(), create_readout()
        self.placeholder = create_placeholder("Add the board's output, or a model and an image.")
        self.array_view = AxesArrayView(square_pixels=False)
        self.array_view.setAccessibleName("Output tensor")
        self.array_view.hovered.connect(self._show_cell_value)
        self.array_view.clicked.connect(self._select_cell_anchor)
        selectors = create_row(self.output, self.class_selector, self.scale_selector, None)
        content = create_column(selectors, self.summary, self.array_view, self.readout)
        content.setStretch(2, 1)
        self._content = create_panel(content)
        self.setLayout(create_column(self._content, self.placeholder, margin=6))

    def refresh(self) -> None:
        analysis = self.session.analysis
        outputs, detections = analysis.outputs, analysis.detections
        self.output.set_entries(
            (f"{t.spec.key}: {t.spec.describe()}", n) for n, t in enumerate(outputs)
        )
        self._content.setVisible(bool(outputs))
        self.placeholder.setVisible(not outputs)
        self._tensor = tensor = outputs[self.output.currentIndex()] if outputs else None
        options = self.class_selector.value, self.scale_selector.value, analysis.pipeline.labels
        content_key = tensor, detections and detections.anchors, options
        if tensor is None:
            self.array_view.show_image(None)
        elif content_key != self._content_key:
            self._show_tensor(tensor)
        self._content_key = content_key

    def _show_tensor(self, tensor: Tensor) -> None:
        analysis, shape = self.session.analysis, tensor.spec.shape or (1,)
        real_values = np.array(tensor.dequantize(), np.float64).ravel()
        if tensor.valid is not None:
            real_values[~tensor.valid.ravel()] = np.nan
        detections = analysis.detections
        table = detections and build_field_table(detections, self.output.currentIndex())
        self.class_selector.setVisible(bool(table and len(table.class_rows) > _TOP_CLASS_COUNT))
        if table:
            rows = self._select_rows(table, real_values)
            self._flat_indices = table.flat_indices[rows]
            self.row_names = [table.field_names[row] for row in rows]
            self.array_view.set_axes("anchor", "field", self.row_names)
        elif analysis.classes and shape[-1] == tensor.spec.size:
            self._flat_indices = np.arange(shape[-1])[:, None]
            self.row_names = list(map(analysis.pipeline.get_label, range(shape[-1])))
            self.array_view.set_axes("batch index", "class", self.row_names)
        else:
            self._flat_indices = np.arange(tensor.spec.size).reshape(-1, shape[-1])
            self.row_names = []
            self.array_view.set_axes("index on the last axis", "flat index on the other axes")
        real_values, choice = real_values[self._flat_indices], self.scale_selector.value
        scale = ColourScale.from_values(real_values, None if choice is None else bool(choice))
        values = tensor.values.ravel()[self._flat_indices]
        self.array_view.show_heat_map(values, real_values, scale, "real value")
        summary = "From the board" if analysis.from_board else "Simulated"
        if (quantization := tensor.spec.quantization) and not quantization.is_per_channel:
            summary += f", scale {quantization.scale:.6g}, zero point {quantization.zero_point}"
        self.summary.setText(summary + (". Blank: not captured" * (not tensor.is_complete)) + ".")
        self.readout.setText("Zoom in to read the stored values. Click a value to show its box.")

    def _select_rows(self, table: FieldTable, real_values: Array) -> list[int]:
        """Return the rows of `table`, by default without the classes that have the lowest peaks."""
        rows = range(len(table.field_names))
        if self.class_selector.value:
            return list(rows)
        peaks = np.nan_to_num(real_values[table.flat_indices], nan=-np.inf).max(axis=1)
        omitted = set(sorted(table.class_rows, key=lambda row: -peaks[row])[_TOP_CLASS_COUNT:])
        return [row for row in rows if row not in omitted]

    def _find_anchor(self, y: int, x: int) -> int | None:
        detections = self.session.analysis.detections
        flat_index = int(self._flat_indices[y, x])
        return (
            find_anchor_for_value(detections, self.output.currentIndex(), flat_index)
            if detections
            else None
        )

    def _show_cell_value(self, y: int, x: int) -> None:
        tensor, flat_index = self._tensor, int(self._flat_indices[y, x])
        assert tensor
        index = tuple(map(int, np.unravel_index(flat_index, tensor.spec.shape)))
        text = f"{self.row_names[y]} " if self.row_names else ""
        text += f"{list(index)}, offset {flat_index * tensor.spec.dtype.itemsize}: "
        quantization, value = tensor.spec.quantization, tensor.values[index]
        if tensor.valid is not None and not tensor.valid[index]:
            text += "not captured"
        elif quantization and not quantization.is_per_channel:
            text += f"quantized {value} = {quantization.dequantize(np.asarray(value)):.5g}"
        else:
            text += f"{value:.6g}"
        anchor = self._find_anchor(y, x)
        self.readout.setText(text if anchor is None else f"{text}, of anchor {anchor}")

    def _select_cell_anchor(self, y: int, x: int) -> None:
        if (anchor := self._find_anchor(y, x)) is not None:
            self.session.select_anchor(anchor)
            self._show_boxes()
