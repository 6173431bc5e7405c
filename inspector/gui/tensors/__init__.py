"""The Input and Output tabs, which show the network's input and output tensors."""

from PySide6.QtWidgets import QWidget

from inspector.diagnose.result import Stage
from inspector.gui.window import Window

ORDER = 30


def install(window: Window) -> None:
    session = window.session

    def create_input_tab() -> QWidget:
        from inspector.gui.tensors.input_tab import InputTab

        return InputTab(session)

    def create_output_tab() -> QWidget:
        from inspector.gui.tensors.output_tab import OutputTab

        return OutputTab(session, lambda: window.show_tab("boxes"))

    def update_input_tab_visibility() -> None:
        analysis = session.analysis
        has_image = bool(analysis.frame.image and analysis.input_size)
        window.set_tab_visible("input", has_image or analysis.board_input is not None)

    window.add_tab("input", "Input", create_input_tab, visible=False, stages=[Stage.INPUT])
    window.add_tab("output", "Output", create_output_tab, stages=[Stage.OUTPUT])
    session.analysed.connect(update_input_tab_visibility)
