"""Exports of the profile, the annotated image and the boxes."""

from collections.abc import Callable
from pathlib import Path

from inspector.core.files import write_bytes
from inspector.core.json_encoding import encode_json
from inspector.gui.jobs import SAVE_CHANNEL_PREFIX
from inspector.gui.window import Window
from inspector.report.image import render_boxes_png
from inspector.report.results import format_boxes_csv, serialize_frame


def _save_in_background(
    window: Window, path: Path | None, create_content: Callable[[], bytes]
) -> None:
    if path:
        window.jobs.submit(
            f"{SAVE_CHANNEL_PREFIX} {path}",
            lambda _: write_bytes(path, create_content()),
            lambda _: window.show_status(f"Saved {path}."),
        )


def save_profile(window: Window) -> None:
    case = window.session.case
    path = window.prompt_export_path("Save the profile", "profile.toml", "Profile (*.toml)")
    _save_in_background(window, path, lambda: case.to_profile().to_toml().encode())


def _has_result(window: Window) -> bool:
    """Return whether there is a result, else report it: an empty export would mean no boxes."""
    analysis = window.session.analysis
    has_result = bool(analysis.detections or analysis.classes or analysis.frame.boxes)
    if not has_result:
        window.show_error(f"There are no boxes to export yet. {analysis.error_message}")
    return has_result


def save_image(window: Window) -> None:
    analysis = window.session.analysis
    if not (analysis.frame.image or analysis.board_input is not None or _has_result(window)):
        return
    path = window.prompt_export_path("Export the image", "boxes.png", "Image (*.png)")
    _save_in_background(window, path, lambda: render_boxes_png(analysis))


def save_boxes(window: Window) -> None:
    if not _has_result(window):
        return
    analysis = window.session.analysis
    path = window.prompt_export_path("Export the boxes", "boxes.json", "JSON (*.json);;CSV (*.csv)")
    if path and path.suffix.lower() == ".csv":
        _save_in_background(window, path, lambda: format_boxes_csv([analysis]).encode("utf-8-sig"))
    else:
        _save_in_background(
            window, path, lambda: encode_json({"frames": [serialize_frame(analysis)]}).encode()
        )
