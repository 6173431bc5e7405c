"""The actions that add files and clipboard contents to the case, or clear it."""

from itertools import count
from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QGuiApplication

from inspector.case.input_file import InputFile, create_input_file
from inspector.demo.examples import DEMOS
from inspector.gui.window import Window


def clear_case(window: Window) -> None:
    if window.confirm_close_case():
        window.clear_case()


def open_demo(window: Window, title: str) -> None:
    if window.confirm_close_case():
        window.load_replacement_case(
            DEMOS[title], lambda case: window.session.open_case(case, is_example=True)
        )


def open_files(window: Window) -> None:
    if paths := window.prompt_input_paths("Open a model, an image, a capture or a case"):
        window.open_paths(paths)


def open_directory(window: Window) -> None:
    if directory := window.prompt_directory("Open a directory of layers, images or captures"):
        window.open_paths([directory])


def paste_clipboard(window: Window) -> None:
    clipboard = QGuiApplication.clipboard()
    urls = mime_data.urls() if (mime_data := clipboard.mimeData()) else []
    if paths := [Path(url.toLocalFile()) for url in urls if url.isLocalFile()]:
        window.open_paths(paths)
        return
    content = clipboard.text().encode(errors="replace")
    if not clipboard.image().isNull() and not content.strip():
        buffer = QBuffer()
        clipboard.image().save(buffer, "PNG")  # type: ignore[call-overload]
        content = bytes(buffer.data().data())
    if not content.strip():
        window.show_error("The clipboard is empty; copy a dump, an image or some files first.")
        return

    def create_files() -> list[InputFile]:
        # Named after the earlier loads have finished, since an equal name replaces a capture.
        used_names = {input_file.name for input_file in window.session.case.inputs.files}
        name = next(name for number in count(1) if (name := f"paste {number}") not in used_names)
        return [create_input_file(name, content)]

    window.session.add_files(create_files, is_paste=True)
