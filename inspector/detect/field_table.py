"""An output tensor arranged by what its values mean: one row per field, one column per anchor."""

from dataclasses import dataclass, replace

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.detections import Detections
from inspector.detect.head import Head


@dataclass(frozen=True, eq=False)
class FieldTable:
    """`flat_indices` [fields, anchors] index the flat tensor. `class_rows` hold class scores."""

    flat_indices: Array
    field_names: tuple[str, ...]
    class_rows: range


def build_field_table(detections: Detections, output_index: int) -> FieldTable | None:
    """Return the table of output `output_index`, or None if it does not hold anchor fields."""
    head = detections.anchors.head
    for group in head.groups:
        labels = map(detections.pipeline.get_label, range(head.first_class, 1 << 30))
        box_names = iter(head.box_fields)
        named_columns = [(box, [next(box_names) for _ in range(box.count)]) for box in group.box]
        for columns, name in (
            (group.objectness, "objectness" if group.classes else "score"),
            (group.class_index, "class"),
            (group.best_class, "best score"),
        ):
            named_columns += [(columns, [name])] if columns else []
        if classes := group.classes:
            named_columns.append((classes, [next(labels) for _ in range(classes.count)]))
        if extras := group.extras:
            named_columns.append((extras, [_name_extra(head, i) for i in range(extras.count)]))
        named_columns = [entry for entry in named_columns if entry[0].output == output_index]
        if not named_columns:
            continue
        layout = replace(named_columns[0][0], start=0, stop=None)
        names = [f"field {index}" for index in range(layout.width)]
        for columns, column_names in named_columns:
            names[columns.start : columns.start + len(column_names)] = column_names
        class_rows = range(0)
        if classes and classes.output == output_index:
            class_rows = range(classes.start, classes.start + classes.count)
        flat_indices = np.arange(detections.anchors.outputs[output_index].spec.size)
        return FieldTable(layout.extract(flat_indices).T, tuple(names), class_rows)
    return None


def _name_extra(head: Head, index: int) -> str:
    if head.keypoints is None:
        return f"mask {index}"
    keypoint_index, field_index = divmod(index, head.keypoints.field_count)
    return f"keypoint {keypoint_index} {('x', 'y', 'visibility')[min(field_index, 2)]}"
