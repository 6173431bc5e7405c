"""The form that shows and overrides the inferred model and input settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from inspector.case.analysis import Analysis
from inspector.case.board_input import BoardInputSettings
from inspector.core import setting_text
from inspector.core.errors import InspectorError
from inspector.core.notes import NoteKind
from inspector.core.pipeline import TABLES
from inspector.core.profile import ConflictSettings, Output
from inspector.core.tables import get_choices, read_table
from inspector.detect import HEAD_KINDS
from inspector.gui.widgets import ValueComboBox, create_button, create_label, format_tooltip
from inspector.gui.window import Window

_COMBO_BOX_KEYS = {
    "Head": "head.kind",
    "Anchor units": "head.anchor_units",
    "Box units": "head.box_units",
    "Score": "head.score",
    "Fit": "input.fit",
    "Resize": "input.resize",
    "Channels": "input.channels",
    "Rounding": "network.rounding",
}
_TABLE_COMBO_BOX_KEYS: dict[str, tuple[str, str, type]] = {
    "On conflict": ("conflicts", "prefer", ConflictSettings),
    "Board type": ("board_input", "type", BoardInputSettings),
    "Board layout": ("board_input", "layout", BoardInputSettings),
}
_VALUE_LABELS = {
    "prefer": {"neither": "stop", "model": "use the model", "profile": "use the profile"},
    "type": {"model": "the model's"},
    "layout": {"model": "the model's", "nhwc": "NHWC", "nchw": "NCHW"},
}
_TEXT_FIELD_KEYS = {
    "Anchors": ("head.anchors", "paste from the training run"),
    "Max score": ("head.score_max", "1"),
    "Input size": ("input.size", "192 × 192"),
    "Range": ("input.range", "0, 1"),
}
_OUTPUT_FIELD_EXAMPLES = {"Shape": "1, 5, 756", "Scale": "0.005", "Zero point": "-128"}
_FIELD_ORDER = (
    "On conflict",
    "Head",
    "Anchors",
    "Anchor units",
    "Box units",
    "Score",
    "Max score",
    *_OUTPUT_FIELD_EXAMPLES,
)
_FIELD_ORDER += ("Input size", "Fit", "Resize", "Channels", "Range", "Board type", "Board layout")
_FIELD_ORDER += ("Rounding",)
_ORIGIN_LABELS = {
    "default": "A default",
    "model": "From the model",
    "preset": "From the preset",
    "log": "From the board's log",
    "user": "From you or your profile",
}


class SettingsForm(QWidget):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window, self._session = window, window.session
        self._content_key: object = None
        self._outputs: tuple[Output, ...] = ()
        self.combo_boxes = {
            title: ValueComboBox(title, partial(self._apply_combo_box, title))
            for title in _COMBO_BOX_KEYS
        }
        for title, (table, name, schema) in _TABLE_COMBO_BOX_KEYS.items():
            entries = [
                (_VALUE_LABELS[name].get(option, option), option)
                for option in get_choices(schema, name)
            ]
            self.combo_boxes[title] = ValueComboBox(
                title, partial(self._set_table_key, title), entries
            )
            self.combo_boxes[title].setToolTip(format_tooltip(f"The profile's {table}.{name}"))
        self.text_fields: dict[str, QLineEdit] = {}
        for title, (_, example) in _TEXT_FIELD_KEYS.items():
            self._add_text_field(title, example, partial(self._apply_text_field, title))
        for title, example in _OUTPUT_FIELD_EXAMPLES.items():
            self._add_text_field(title, example, self._apply_output_fields)
        self._fields: dict[str, QWidget] = {**self.combo_boxes, **self.text_fields}
        self.camera_button = create_button("Read as a camera frame…", self._choose_camera_format)
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 6, 0, 0)
        self._form.setVerticalSpacing(4)
        self._form.addRow(self.camera_button)
        self._form.addRow(create_label("Settings", bold=True))
        for title in _FIELD_ORDER:
            self._form.addRow(title, self._fields[title])
        self._session.analysed.connect(self._refresh)
        self._session.opened.connect(self._handle_opened_case)
        window.case_cleared.connect(self._clear_text_fields)
        self._refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Escape replaces uncommitted text with the values in effect."""
        if event.key() == Qt.Key.Key_Escape:
            self._clear_text_fields()
        else:
            event.ignore()

    def _add_text_field(self, title: str, example: str, on_commit: Callable[[], None]) -> None:
        self.text_fields[title] = field = QLineEdit(placeholderText=example)
        field.setAccessibleName(title)
        field.editingFinished.connect(lambda: self._commit_text_field(field, on_commit))

    def _commit_text_field(self, field: QLineEdit, on_commit: Callable[[], None]) -> None:
        if not field.isModified():
            return
        field.setModified(False)
        try:
            on_commit()
            self._window.message_bar.hide()
        except InspectorError as error:
            field.setModified(True)  # keeps the text for correction
            self._window.show_error(str(error))

    def _handle_opened_case(self) -> None:
        """A user's first file replaces the demo with an empty case, which keeps the typed text."""
        self._clear_text_fields(keep_typing=not self._session.case.inputs.files)

    def _clear_text_fields(self, keep_typing: bool = False) -> None:
        self._content_key, self._outputs = None, ()
        for field in self.text_fields.values():
            if not (field.isModified() and keep_typing):
                field.setText("")
        self._refresh()

    def _refresh(self) -> None:
        analysis = self._session.analysis
        pipeline, inputs = analysis.pipeline, analysis.case.inputs
        content_key = (inputs, analysis.frame, pipeline.input, pipeline.head, pipeline.network)
        if (*content_key, analysis.kind, analysis.error_message) == self._content_key:
            return
        self._content_key = (*content_key, analysis.kind, analysis.error_message)
        inferred_values = _get_inferred_values(analysis)
        for title, key in _COMBO_BOX_KEYS.items():
            table, name = key.split(".")
            entries: list[tuple[str, object]] = [
                (option, option) for option in get_choices(TABLES[table], name) or HEAD_KINDS
            ]
            if table == "head":
                inferred_value = inferred_values.get(title) if pipeline.get(key) is None else None
                entries.insert(
                    0, (f"{inferred_value} (inferred)" if inferred_value else "infer", None)
                )
            self.combo_boxes[title].set_entries(entries)
            self.combo_boxes[title].show_value(pipeline.get(key))
        for title, (table, name, schema) in _TABLE_COMBO_BOX_KEYS.items():
            with suppress(InspectorError):  # an invalid value is reported as `analysis.problem`
                self.combo_boxes[title].show_value(
                    getattr(inputs.profile.get_table(table, schema), name)
                )
        for title, (key, _) in _TEXT_FIELD_KEYS.items():
            value = analysis.input_size if key == "input.size" else pipeline.get(key)
            if not self.text_fields[title].isModified():  # keep uncommitted text on a new frame
                self.text_fields[title].setText(setting_text.format_setting(key, value))
                self.text_fields[title].setCursorPosition(0)
        for title, key in (
            _COMBO_BOX_KEYS | {title: pair[0] for title, pair in _TEXT_FIELD_KEYS.items()}
        ).items():
            self._fields[title].setToolTip(
                format_tooltip(f"{_ORIGIN_LABELS[pipeline.get_origin(key)]}: {key}")
            )
        if (outputs := inputs.profile.outputs) != self._outputs:  # else keep partial input
            self._outputs = outputs
            for title, key in zip(
                _OUTPUT_FIELD_EXAMPLES, ("shape", "scale", "zero_point"), strict=True
            ):
                value = getattr(outputs[0], key) if outputs else None
                if not self.text_fields[title].isModified():
                    self.text_fields[title].setText(setting_text.format_setting("", value))
        relevant = _get_relevant_fields(analysis)
        for title, field in self._fields.items():
            self._form.setRowVisible(field, title in relevant)
        is_unparsed = bool(analysis.error_message) and not (
            analysis.frame.tensors or inputs.conflicts
        )
        is_raw_frame = "pixel_format" in inputs.profile.tables.get("capture", {}) or any(
            note.kind is NoteKind.GUESSED_PIXEL_FORMAT for note in analysis.frame.notes
        )
        self._form.setRowVisible(
            self.camera_button, bool(inputs.get_files("capture")) and (is_unparsed or is_raw_frame)
        )
        self.setVisible(bool(inputs.files) and not inputs.stage_graph)

    def _apply_combo_box(self, title: str) -> None:
        self._session.edit_settings({_COMBO_BOX_KEYS[title]: self.combo_boxes[title].value})

    def _set_table_key(self, title: str) -> None:
        table, name, _ = _TABLE_COMBO_BOX_KEYS[title]
        inputs = self._session.case.inputs
        self._session.set_inputs(
            inputs.with_table_values(table, **{name: self.combo_boxes[title].value})
        )

    def _apply_text_field(self, title: str) -> None:
        key, text = _TEXT_FIELD_KEYS[title][0], self.text_fields[title].text()
        case = self._session.case
        self._content_key = None
        self._session.set_case(
            case.edit({key: setting_text.parse_setting(key, text)})
            if text.strip()
            else case.reset_edits([key])
        )

    def _apply_output_fields(self) -> None:
        fields = [self.text_fields[title] for title in _OUTPUT_FIELD_EXAMPLES]
        shape, scale, zero_point = (field.text().strip() for field in fields)
        if not shape or bool(scale) != bool(zero_point):
            for field in fields:  # incomplete, so the text is still uncommitted
                field.setModified(bool(field.text()))
            return
        values: dict[str, object] = {"shape": setting_text.parse_numbers(shape)}
        if scale:
            values |= {
                "scale": setting_text.parse_number(scale),
                "zero_point": setting_text.parse_number(zero_point),
            }
        inputs = self._session.case.inputs
        if scale and inputs.profile.outputs and inputs.profile.outputs[0].scale:
            values["dtype"] = inputs.profile.outputs[0].dtype
        output = read_table(Output, "outputs", values)
        output.to_spec(0)
        for field in fields:
            field.setModified(False)
        self._session.set_inputs(replace(inputs, outputs=(output,)))

    def _choose_camera_format(self) -> None:
        from inspector.gui.inputs.camera_format import CameraFormatDialog

        if self._session.case.inputs.get_files("capture"):  # the button's visibility lags
            CameraFormatDialog(self._window).open()


def _get_inferred_values(analysis: Analysis) -> dict[str, str | None]:
    if analysis.detections is None:
        return {"Head": analysis.kind}
    anchors = analysis.detections.anchors
    return {"Head": analysis.kind, "Box units": anchors.units, "Score": anchors.score_rule}


def _get_relevant_fields(analysis: Analysis) -> set[str]:
    inputs, frame = analysis.case.inputs, analysis.frame
    head = analysis.detections.anchors.head if analysis.detections else None
    has_image = bool(frame.image) or analysis.board_input is not None
    conditions = {
        "On conflict": inputs.conflicts,
        **dict.fromkeys(
            ("Board type", "Board layout"),
            inputs.model and ("input" in frame.tensors or "board_input" in inputs.profile.tables),
        ),
        "Head": True,
        "Anchors": analysis.kind in ("yolov2", "yolov3"),
        "Anchor units": analysis.kind in ("yolov2", "yolov3"),
        "Box units": head and head.units is None,
        "Score": head and head.groups[0].objectness and head.groups[0].classes,
        "Max score": analysis.kind == "yolov5",
        "Input size": not inputs.model,
        "Fit": frame.image,
        "Rounding": inputs.model,
        **dict.fromkeys(("Resize", "Channels", "Range"), inputs.model and has_image),
        **dict.fromkeys(
            _OUTPUT_FIELD_EXAMPLES, not inputs.model and len(inputs.profile.outputs) < 2
        ),
    }
    return {title for title, relevant in conditions.items() if relevant}
