"""The features for boards with an NPU: input export, the Bisect tab and model pairing advice."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from inspector.bisection import PROGRESS_FILE
from inspector.gui.widgets import Banner, create_button, create_tool_button
from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.bisection.tab import BisectTab

ORDER = 70
TAB_ID = "bisection"

# Files with these suffixes are added to the case even if dropped on the tab.
_NON_DUMP_SUFFIXES = (".tflite", ".onnx", ".toml", ".elf", ".png", ".jpg", ".jpeg", ".bmp")


def install(window: Window) -> None:
    def build_tab() -> "BisectTab":
        from inspector.gui.bisection.tab import BisectTab

        return BisectTab(window)

    def show_tab() -> "BisectTab":
        return cast("BisectTab", window.show_tab(TAB_ID))

    def open_export_dialog() -> None:
        from inspector.gui.bisection.export_dialog import ExportDialog

        ExportDialog(window).open()

    def open_progress_or_dumps(paths: Sequence[Path]) -> bool:
        if len(paths) == 1 and _is_bisection(paths[0]):
            show_tab().open_bisection(paths[0])
            return True
        is_current_tab = window.current_tab_id == TAB_ID
        are_dumps = paths and not any(path.suffix.lower() in _NON_DUMP_SUFFIXES for path in paths)
        if is_current_tab and are_dumps and show_tab().is_awaiting_dumps:
            show_tab().add_dumps(paths)
            return True
        return False

    window.add_tab(TAB_ID, "Bisect", build_tab, visible=False, icon="content-cut")
    window.case_cleared.connect(lambda: window.set_tab_visible(TAB_ID, False))
    window.open_handlers.insert(0, open_progress_or_dumps)
    window.menus["Device"].addSeparator()
    window.add_action("Device", "Export the &input…", open_export_dialog)
    window.add_action("Device", "Bisect a model on an &NPU…", lambda: show_tab().reopen_last())
    _add_model_advice_banner(window)


def _is_bisection(path: Path) -> bool:
    return path.suffix == Path(PROGRESS_FILE).suffix or (path / PROGRESS_FILE).is_file()


def _add_model_advice_banner(window: Window) -> None:
    banner, shown_advice = Banner(), [""]

    def choose_model() -> None:
        if paths := window.prompt_input_paths("Add the model", "Models (*.tflite *.onnx)"):
            window.open_paths(paths)

    def show_advice() -> None:
        inputs = window.session.case.inputs
        if shown_advice[0] != inputs.model_advice or inputs.rejection_message:
            shown_advice[0] = inputs.model_advice
            banner.show_message(shown_advice[0], "bad" if inputs.rejection_message else "unsure")

    banner.button_layout.addWidget(create_button("Add the model…", choose_model))
    banner.button_layout.addWidget(create_tool_button("✕", banner.hide, "Dismiss"))
    window.banners.addWidget(banner)
    window.session.inputs_changed.connect(show_advice)
