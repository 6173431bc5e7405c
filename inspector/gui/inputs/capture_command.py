"""The dialog that generates a debugger's dump command, and locates a tensor in a RAM dump."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit

from inspector.captures import TOOLS, build_capture_command
from inspector.captures.debugger_commands import PointerVariable
from inspector.case.tensor_location import resolve_symbol
from inspector.core.errors import InspectorError
from inspector.core.tensor import TensorSpec
from inspector.gui.widgets import ValueComboBox, create_button, create_label, create_row
from inspector.gui.window import Window

_INVALID_RANGE_NOTE = (
    "GDB reports an invalid range unless the variable is a large enough array or a non-null "
    "pointer to bytes."
)


class CaptureCommandDialog(QDialog):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setWindowTitle("Command for a debugger")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = window.session
        signature = self._session.case.inputs.board_signature
        roles = {"output": signature.outputs, "input": signature.inputs, "layer": signature.layers}
        specs = [
            (f"{role}: {spec.key}, {spec.describe()}", spec)
            for role, role_specs in roles.items()
            for spec in role_specs
        ]
        self.tool = ValueComboBox(
            "Debugger", self._update_command, [(name, key) for key, name in TOOLS.items()]
        )
        self.tensor = ValueComboBox("Tensor", self._update_command, specs)
        self.location = QLineEdit(placeholderText="0x34200000, or the name of its array")
        self.location.textChanged.connect(self._update_command)
        self.base_address = QLineEdit(
            placeholderText="only for a raw dump of RAM: its first address"
        )
        self.command = QLineEdit(readOnly=True)
        self.command.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.status = create_label(wrap=True, muted=True)
        self.copy_button = create_button(
            "Copy", lambda: QGuiApplication.clipboard().setText(self.command.text())
        )
        self.locate_button = create_button("Find it in the open dump", self._locate_tensor)
        form = QFormLayout(self)
        form.addRow("Debugger", self.tool)
        form.addRow("Tensor", self.tensor)
        form.addRow("Address or symbol", self.location)
        form.addRow("Command", create_row(self.command, self.copy_button))
        form.addRow(self.status)
        form.addRow("Dump base address", create_row(self.base_address, self.locate_button))
        form.addRow(create_row(None, create_button("Close", self.reject)))
        self.resize(720, 0)
        self._update_command()

    def _resolve_location(self, spec: TensorSpec) -> int | str | PointerVariable:
        text, elf = self.location.text().strip(), self._session.case.inputs.elf
        if not text:
            raise InspectorError("Type the tensor's address or, with the ELF open, its name.")
        if text[0].isdigit():
            return _parse_address(text)
        return resolve_symbol(elf, text, spec.nbytes) if elf else text

    def _update_command(self) -> None:
        try:
            if not isinstance(spec := self.tensor.value, TensorSpec):
                raise InspectorError("Open the model first: it gives the tensor's size.")
            location = self._resolve_location(spec)
            self.command.setText(build_capture_command(str(self.tool.value), spec, location))
            self.status.setText("Run it after inference completes, before any post-processing.")
            if not isinstance(location, int):
                self.status.setText(f"{self.status.text()} {_INVALID_RANGE_NOTE}")
        except InspectorError as error:
            self.command.clear()
            self.status.setText(str(error))
        self.copy_button.setEnabled(bool(self.command.text()))
        self.locate_button.setEnabled(bool(self.command.text()))

    def _locate_tensor(self) -> None:
        spec, inputs = self.tensor.value, self._session.case.inputs
        assert isinstance(spec, TensorSpec)
        try:
            location, base = self._resolve_location(spec), self.base_address.text().strip()
            if isinstance(location, PointerVariable):
                raise InspectorError(
                    f"{location.name} is a pointer; type the address that it holds."
                )
            location_keys = {
                "tensor": spec.key,
                "symbol" if isinstance(location, str) else "address": location,
            }
            capture = location_keys | ({"base": _parse_address(base)} if base else {})
        except InspectorError as error:
            self.status.setText(str(error))
            return
        self._session.set_inputs(inputs.with_table_values("capture", **capture))
        self.accept()


def _parse_address(text: str) -> int:
    """Parse `text` as hexadecimal with or without 0x, as debuggers print addresses."""
    try:
        return int(text, 16)
    except ValueError:
        raise InspectorError(f"{text!r:.40} is not an address; type one like 0x34200000.") from None
