"""Render a picture of the manual from the real window: `python -m scripts.make_screenshot NAME`."""

import os
import sys
from pathlib import Path

from inspector.case.case import Case
from inspector.case.input_file import create_input_file
from inspector.demo.example_files import create_example_files
from inspector.demo.examples import create_wrong_boxes_case
from inspector.gui.app import run_application, wait_until_idle
from inspector.gui.window import Window


def create_getting_started_case() -> Case:
    contents = create_example_files()
    names = ("uart.log", "model.tflite", "photo.jpg")
    return Case().with_files(create_input_file(name, contents[name]) for name in names)


CASE_FACTORIES = {"window": create_wrong_boxes_case, "getting-started": create_getting_started_case}


def render_picture(name: str) -> None:
    def initialize_window(window: Window) -> None:
        window.session.open_case(CASE_FACTORIES[name](), is_example=True)
        window.show()
        wait_until_idle(window)
        detections = window.session.analysis.detections
        assert detections
        window.session.select_anchor(detections.boxes[0].anchor)

    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    run_application(initialize_window, Path(__file__).parent.parent / "docs" / f"{name}.png")


if __name__ == "__main__":
    render_picture(sys.argv[1] if sys.argv[1:] else "window")
