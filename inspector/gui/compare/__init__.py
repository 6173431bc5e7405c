"""The Layers tab: the model's graph, with the board's layers compared with the reference."""

from PySide6.QtWidgets import QWidget

from inspector.case.input_file import InputFile
from inspector.core.progress import Progress
from inspector.diagnose.result import Stage
from inspector.gui.window import Window

ORDER = 40


def install(window: Window) -> None:
    session = window.session
    previous_models: list[InputFile] = []

    def create_tab() -> QWidget:
        from inspector.gui.compare.tab import LayersTab

        return LayersTab(session, start_emulation)

    def start_emulation() -> None:
        analysis = session.analysis

        def run_emulation(progress: Progress) -> InputFile:
            from inspector.case.emulation import emulate_frame, to_capture_file

            return to_capture_file(emulate_frame(analysis, progress))

        def show_capture(log: InputFile) -> None:
            if session.case.inputs is analysis.case.inputs:
                session.show_last_frame(session.case.with_files([log]))
                window.show_tab("layers")

        window.jobs.submit("emulating", run_emulation, show_capture)

    def show_graph_of_lone_model() -> None:
        """Open the graph when a model arrives that has no image or capture to show instead."""
        nonlocal previous_models
        inputs = session.case.inputs
        models = inputs.get_files("model")
        has_data = inputs.get_files("capture") or inputs.get_files("source")
        is_new, previous_models = models != previous_models, models
        # A tool view, such as Evaluation, has its own data and may be waiting for this model.
        is_tool_current = window.tab_descriptions[window.current_tab_id].is_tool
        if (
            models
            and is_new
            and not (has_data or is_tool_current)
            and inputs.external_frames is None
        ):
            window.show_tab("layers")

    session.inputs_changed.connect(show_graph_of_lone_model)
    window.add_tab("layers", "Layers", create_tab, icon="layers-outline", stages=[Stage.LAYER])
    window.add_action("Device", "Run on the &emulated Cortex-M55", start_emulation, "Ctrl+R")
