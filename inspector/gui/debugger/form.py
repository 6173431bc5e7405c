"""The fields that describe a debugger capture."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from PySide6.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QLabel,
    QLineEdit,
    QRadioButton,
    QSpinBox,
    QWidget,
)

from inspector.case.case import Case
from inspector.case.input_file import FileKind, load_input_file
from inspector.core.errors import InspectorError
from inspector.debugger.emulator import DEFAULT_BOOT
from inspector.debugger.layout import AttachOptions, parse_arena_range
from inspector.debugger.target import FinalState
from inspector.demo.examples import load_teaching_case
from inspector.gui.widgets import ValueComboBox, create_button, create_column, create_row
from inspector.gui.window import Window
from inspector.live.sources import EMULATOR
from inspector.target.job import Boot

_SERVER_SETTING = "debugger/server"
_SERVER_TOOLTIP = "Ports: OpenOCD and pyOCD 3333, J-Link 2331, ST-LINK 61234, probe-rs 1337"
_FILE_FIELDS: Mapping[FileKind, tuple[str, str]] = {
    "elf": ("Firmware &ELF", "Firmware (*.elf *.axf *.out);;All files (*)"),
    "model": ("&Model", "Models (*.tflite *.onnx);;All files (*)"),
    "source": ("&Image", "Images and clips (*.jpg *.jpeg *.png *.bmp *.wav);;All files (*)"),
}
_SERVER_PLACEHOLDERS = {
    "elf": "the firmware that is running",
    "model": "optional if the firmware holds a .tflite",
    "source": "optional: the image that the board processes",
}
_EMULATOR_PLACEHOLDERS = {
    "elf": "the bundled firmware",
    "model": "the teaching model",
    "source": "an example scene",
}
_RUNTIMES = (
    ("Detect", None),
    ("TensorFlow Lite Micro", "tflm"),
    ("This project's runtime", "m55"),
    ("Any other, by its symbols", "generic"),
)
_FINAL_STATES = (("As it was found", None), ("Running", "running"), ("Halted", "halted"))


@dataclass(frozen=True)
class AttachRequest:
    """The form's values. The files in `paths` replace those of their kind in `case`."""

    server: str
    case: Case
    paths: Mapping[FileKind, Path]
    options: AttachOptions
    boot: Boot

    def load_case(self) -> Case:
        """Read the files. For the emulator, an example replaces a missing model or image."""
        files = [load_input_file(path, kind) for kind, path in self.paths.items()]
        case = self.case.with_files(files)
        if self.server == EMULATOR:
            example_files = load_teaching_case("person-by-car").inputs.files
            case = case.with_files(f for f in example_files if not case.inputs.get_files(f.kind))
        return case


class DebuggerForm(QWidget):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window = window
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

        self.uses_server = QRadioButton("&GDB server at")
        self.uses_server.setChecked(True)
        self.server = QLineEdit(str(window.settings.value(_SERVER_SETTING, "localhost:3333")))
        self.server.setPlaceholderText("HOST:PORT")
        self.server.setToolTip(_SERVER_TOOLTIP)
        self.server.setAccessibleName("GDB server")
        self.uses_emulator = QRadioButton("Em&ulated board with")
        faults = (("no fault", False), ("an interrupt that overwrites a tensor", True))
        self.emulator_fault = ValueComboBox("Emulated fault", lambda: None, faults)
        server_row = create_row(self.uses_server, self.server)
        emulator_row = create_row(self.uses_emulator, self.emulator_fault)
        emulator_row.setStretch(1, 1)
        self.uses_server.setMinimumWidth(self.uses_emulator.sizeHint().width())
        form.addRow("Target", server_row)
        form.addRow("", emulator_row)

        self.path_fields: dict[FileKind, QLineEdit] = {}
        self._browse_buttons = {kind: self._add_file_row(kind) for kind in _FILE_FIELDS}

        self.inject = QCheckBox("In&ject the image: write it to the input tensor first")
        self.all_layers = QCheckBox("Read all &layers, also after the first faulty one")
        self.check_weights = QCheckBox("Compare the weig&hts in memory with the model")
        self.check_weights.setChecked(True)
        self.find_writer = QCheckBox("Find the &writer: the line of code that overwrote a tensor")
        form.addRow(
            "Options",
            create_column(self.inject, self.all_layers, self.check_weights, self.find_writer),
        )

        self.runtime = ValueComboBox("Runtime", self.refresh, _RUNTIMES)
        form.addRow("&Runtime", self.runtime)
        self.function = QLineEdit(placeholderText="symbol or address; it runs one inference")
        self.input_location = QLineEdit(placeholderText="optional: symbol or address")
        self.output_locations = QLineEdit(placeholderText="symbols or addresses, with commas")
        self.arena = QLineEdit(placeholderText="ADDRESS:SIZE, only for an arena on the heap")
        form.addRow("&Function", self.function)
        form.addRow("In&put tensor", self.input_location)
        form.addRow("&Output tensors", self.output_locations)
        form.addRow("Are&na", self.arena)
        self.timeout = QSpinBox(minimum=1, maximum=3600, value=30, suffix=" s")
        self.timeout.setAccessibleName("Timeout")
        self.timeout.setToolTip("The maximum time to wait for an inference, and for each layer")
        self.final_state = ValueComboBox("Leave the core", lambda: None, _FINAL_STATES)
        self.final_state.setMinimumContentsLength(14)
        form.addRow("Timeout", create_row(self.timeout, None, "Leave the core", self.final_state))
        self.uses_server.toggled.connect(lambda: self.refresh())

    def refresh(self) -> None:
        """Show the fields that apply, and name the open file that an empty field stands for."""
        uses_server = self.uses_server.isChecked()
        for widget in (self.server, self.path_fields["elf"], self._browse_buttons["elf"]):
            widget.setEnabled(uses_server)
        self.emulator_fault.setEnabled(not uses_server)
        placeholders = _SERVER_PLACEHOLDERS if uses_server else _EMULATOR_PLACEHOLDERS
        for kind, field in self.path_fields.items():
            files = self._get_open_case().inputs.get_files(kind) if field.isEnabled() else []
            field.setPlaceholderText(f"{files[0].name} (open)" if files else placeholders[kind])
        for field in (self.function, self.input_location, self.output_locations):
            self._form.setRowVisible(field, self.runtime.value == "generic")
        self._form.setRowVisible(self.arena, self.runtime.value == "tflm")

    def create_request(self) -> AttachRequest:
        """Return the fields' values, or raise `InspectorError` for an invalid one."""
        server = self.server.text().strip() if self.uses_server.isChecked() else EMULATOR
        if not server:
            raise InspectorError("Type the GDB server's address, such as localhost:3333.")
        if server != EMULATOR:
            self._window.settings.setValue(_SERVER_SETTING, server)
        paths = {
            kind: Path(field.text().strip()).expanduser()
            for kind, field in self.path_fields.items()
            if field.isEnabled() and field.text().strip()
        }
        boot = replace(DEFAULT_BOOT, faulty_interrupt=bool(self.emulator_fault.value))
        return AttachRequest(server, self._get_open_case(), paths, self._create_options(), boot)

    def _create_options(self) -> AttachOptions:
        options = AttachOptions(
            runtime=cast("str | None", self.runtime.value),
            inject=self.inject.isChecked(),
            all_layers=self.all_layers.isChecked(),
            check_weights=self.check_weights.isChecked(),
            find_writer=self.find_writer.isChecked(),
            timeout=self.timeout.value(),
            final_state=cast("FinalState | None", self.final_state.value),
        )
        if options.runtime == "tflm" and self.arena.text().strip():
            return replace(options, arena=parse_arena_range(self.arena.text()))
        if options.runtime != "generic":
            return options
        outputs = map(str.strip, self.output_locations.text().split(","))
        return replace(
            options,
            function=self.function.text().strip() or None,
            input_location=self.input_location.text().strip() or None,
            output_locations=tuple(filter(None, outputs)),
        )

    def _get_open_case(self) -> Case:
        """Return the open case, unless it is an example that does not describe the target."""
        session = self._window.session
        can_emulate = self.uses_emulator.isChecked() and session.case.inputs.model
        if session.is_example and not can_emulate:
            return Case(notes=session.case.notes)
        return session.case

    def _add_file_row(self, kind: FileKind) -> QWidget:
        label, name_filter = _FILE_FIELDS[kind]
        name = label.replace("&", "")
        self.path_fields[kind] = field = QLineEdit()
        field.setAccessibleName(name)

        def prompt_path() -> None:
            for path in self._window.prompt_input_paths(name, name_filter)[:1]:
                field.setText(str(path))

        button = create_button("Browse…", prompt_path)
        button.setAutoDefault(False)
        buddy_label = QLabel(label)
        buddy_label.setBuddy(field)
        self._form.addRow(buddy_label, create_row(field, button))
        return button
