from PySide6.QtTest import QTest

from inspector.gui.inputs.capture_command import CaptureCommandDialog
from inspector.target.elf.file import load_elf
from tests.case.test_tensor_location import compile_program
from tests.cli.runner import MODEL
from tests.gui.actions import drop_files, select_option, trigger_action


def test_a_pointer_is_dereferenced_for_gdb_and_refused_for_other_debuggers(window, tmp_path):
    program = compile_program(tmp_path, "arm-none-eabi-gcc", "-g", "-nostdlib", "-Wl,-emain")
    drop_files(window, MODEL, program)
    trigger_action(window, "Device", "Command for a debugger")
    dialog = window.findChild(CaptureCommandDialog)
    QTest.keyClicks(dialog.location, "pointer")
    address = load_elf(program).get_symbol("pointer").address
    assert f".bin *(char**){address:#010x} " in dialog.command.text()
    select_option(dialog.tool, "J-Link")
    assert "is a pointer" in dialog.status.text()
    assert not dialog.copy_button.isEnabled()
