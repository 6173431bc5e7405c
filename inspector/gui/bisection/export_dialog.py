"""The dialog that exports the frame's exact input tensor for loading on the board."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit

from inspector.bisection.input_export import InputExport, export_input, parse_location
from inspector.core.progress import Progress
from inspector.gui.bisection.board_input import BoardInputChoice
from inspector.gui.widgets import ValueComboBox, create_button, create_label, create_row
from inspector.gui.window import Window

_FORMATS = [
    ("Raw bytes (.bin)", ".bin"),
    ("C array (.c)", ".c"),
    ("GDB script that restores it (.gdb)", ".gdb"),
    ("NumPy array (.npy)", ".npy"),
]
_DESCRIPTION = (
    "Run the board on exactly the reference's input bytes. If it is correct on them and wrong on "
    "its camera, the fault is before the network. The expected output is saved beside them."
)


class ExportDialog(QDialog):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setWindowTitle("Export the input")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._window = window
        self.file_format = ValueComboBox("Format", self._validate, _FORMATS)
        self.board_input = BoardInputChoice(window.session, self._validate)
        self.location = QLineEdit(
            placeholderText="for GDB: 0x34200000, or the input buffer's symbol"
        )
        self.location.textChanged.connect(self._validate)
        self.save_button = create_button("Save…", self._save)
        self.save_button.setDefault(True)
        form = QFormLayout(self)
        form.addRow(create_label(_DESCRIPTION, wrap=True))
        form.addRow("Format", self.file_format)
        form.addRow("Board input", self.board_input.layout)
        form.addRow("Address or symbol", self.location)
        form.addRow(self.board_input.status)
        form.addRow(create_row(None, self.save_button, create_button("Cancel", self.reject)))
        self._validate()
        self.resize(660, self.heightForWidth(660))

    def _validate(self) -> None:
        is_script = self.file_format.value == ".gdb"
        self.location.setEnabled(is_script)
        is_valid = self.board_input.validate()
        self.save_button.setEnabled(
            is_valid and (not is_script or bool(self.location.text().strip()))
        )

    def _save(self) -> None:
        window, suffix = self._window, str(self.file_format.value)
        path = window.prompt_export_path("Export the input", f"input{suffix}", f"Input (*{suffix})")
        if path is None:
            return
        output_path = path if path.suffix else path.with_suffix(suffix)
        analysis, board_input = window.session.analysis, self.board_input.value
        location_text = self.location.text() if self.location.isEnabled() else ""

        def write_export(progress: Progress) -> InputExport:
            location = parse_location(location_text)
            return export_input(analysis, output_path, board_input, location, progress)

        window.jobs.submit(
            f"saving {output_path}",
            write_export,
            lambda export: window.message_bar.show_message(
                " ".join((export.summary, *export.notes)), "good"
            ),
        )
        self.accept()
