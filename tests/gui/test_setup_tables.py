from inspector.gui.app import wait_until_idle
from inspector.gui.bisection.export_dialog import ExportDialog
from inspector.gui.inputs.settings import SettingsForm
from tests.cli.runner import MODEL, SCENE
from tests.cli.test_board_input import CODES, PIXELS, write_dumps
from tests.cli.test_profile_conflicts import STALE_OUTPUT
from tests.gui.actions import drop_files, select_option, trigger_action


def test_a_conflict_is_shown_and_resolved_in_setup(window, tmp_path):
    (profile := tmp_path / "profile.toml").write_text(STALE_OUTPUT)
    drop_files(window, MODEL, SCENE, profile)
    choice = window.findChild(SettingsForm).combo_boxes["On conflict"]
    assert (
        "conflicts with the model" in window.session.analysis.error_message and choice.isVisible()
    )
    select_option(choice, "use the model")
    wait_until_idle(window)
    assert window.session.analysis.outputs[0].spec.quantization.scale == 1 / 256


def test_the_board_type_applies_to_captures_and_to_the_export(window, tmp_path):
    drop_files(window, MODEL, SCENE, *write_dumps(tmp_path, PIXELS))
    select_option(window.findChild(SettingsForm).combo_boxes["Board type"], "uint8")
    wait_until_idle(window)
    assert (window.session.analysis.frame.tensors["input"].values == CODES).all()
    trigger_action(window, "Device", "Export the input")
    assert window.findChild(ExportDialog).board_input.dtype.currentText() == "uint8"
