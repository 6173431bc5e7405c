"""The Boxes tab: the image with its boxes, the decode stages and the trace of each box."""

from inspector.diagnose.result import Stage
from inspector.gui.detect.tab import BoxesTab
from inspector.gui.window import Window

ORDER = 20


def install(window: Window) -> None:
    window.add_tab(
        "boxes",
        "Boxes",
        lambda: BoxesTab(window),
        icon="vector-rectangle",
        stages=(Stage.DECODE, Stage.NMS, Stage.MAPPING),
    )

    def show_boxes_tab() -> BoxesTab:
        tab = window.show_tab("boxes")
        assert isinstance(tab, BoxesTab)
        return tab

    window.menus["View"].addSeparator()
    for text, on_trigger, shortcut in (
        ("Raise the threshold a step", lambda: show_boxes_tab().threshold.step_by(1), "]"),
        ("Lower the threshold a step", lambda: show_boxes_tab().threshold.step_by(-1), "["),
        ("Next NMS step", lambda: show_boxes_tab().stage_bar.step_by(1), "."),
        ("Previous NMS step", lambda: show_boxes_tab().stage_bar.step_by(-1), ","),
        ("Trace boxes", lambda: show_boxes_tab().trace_button.click(), "Ctrl+Shift+T"),
        ("Zoom to fit", lambda: show_boxes_tab().canvas.fit_to_view(), "Ctrl+0"),
        ("Zoom in", lambda: show_boxes_tab().canvas.zoom(1.25), "Ctrl+="),
        ("Zoom out", lambda: show_boxes_tab().canvas.zoom(0.8), "Ctrl+-"),
    ):
        window.add_action("View", text, on_trigger, shortcut)
