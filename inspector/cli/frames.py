"""Printing the boxes of a case's frames, as decode, simulate and emulate do."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.case.analysis import Analysis
from inspector.case.case import Case
from inspector.case.input_paths import create_write_guard
from inspector.cli.output import print_json, print_lines
from inspector.core.errors import InspectorError
from inspector.core.files import write_bytes
from inspector.report.results import format_frame_lines, serialize_frame


def _get_numbered_path(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}-{number}")


def _explain_empty_prefix(analysis: Analysis) -> str:
    """Return an error message if no box was found in only the first values of an output."""
    if analysis.frame.losses or analysis.detections is None or analysis.detections.boxes:
        return ""
    for tensor in analysis.outputs:
        if tensor.valid is not None and (count := int(tensor.valid.sum())):
            return (
                f"{analysis.frame.name} holds only {count:,} of the {tensor.spec.size:,} values of "
                f"{tensor.spec.key}, and they give no box; capture the complete tensor, or check "
                "this part with `inspector diagnose`."
            )
    return ""


class FramePrinter:
    """Prints frames one at a time, so that a long recording is never fully in memory."""

    def __init__(self, as_json: bool, png_path: Path | None = None, frame_count: int = 1) -> None:
        self._as_json, self._png_path, self._frame_count = as_json, png_path, frame_count
        self._results: list[dict[str, Any]] = []
        self._pending_lines: list[str] = []
        self._first_error_message = ""
        self._added_count = self._usable_count = 0

    def add_frame(self, analysis: Analysis) -> None:
        if error_message := _explain_empty_prefix(analysis):
            analysis = replace(analysis, detections=None, error_message=error_message)
        self._added_count += 1
        self._usable_count += bool(
            not analysis.error_message or (analysis.frame.boxes and not analysis.outputs)
        )
        self._first_error_message = self._first_error_message or analysis.error_message
        if self._as_json:
            self._results.append(serialize_frame(analysis))
        else:
            # Buffer until a frame is usable: if none is, only the error is printed.
            self._pending_lines += format_frame_lines(analysis)
            if self._usable_count:
                print_lines(self._pending_lines)
                self._pending_lines.clear()
        if self._png_path and self._usable_count:
            from inspector.report.image import render_boxes_png

            if self._frame_count > 1:
                content = render_boxes_png(analysis, series_name=self._png_path.name)
                write_bytes(_get_numbered_path(self._png_path, self._added_count), content)
            else:
                write_bytes(self._png_path, render_boxes_png(analysis))

    def check_png_paths(self, case: Case) -> None:
        """Refuse numbered files that exist, unless a run with the same --png name wrote them."""
        if self._png_path is None or self._frame_count < 2:
            return
        from inspector.report.image import is_series_png

        guard, series_name = create_write_guard(case.inputs.files), self._png_path.name
        for number in range(1, self._frame_count + 1):
            guard.check_derived_output(
                _get_numbered_path(self._png_path, number),
                lambda path: is_series_png(path, series_name),
            )

    def require_result(self) -> None:
        if not self._usable_count:
            raise InspectorError(
                self._first_error_message or "There is no frame; give a capture or an image."
            )

    def finish(self, extra_fields: dict[str, Any] | None = None, lines: Sequence[str] = ()) -> None:
        if not self._as_json:
            print_lines([*self._pending_lines, *lines])
            return
        result = {**(extra_fields or {}), "frames": self._results}
        if self._results and "classes" in self._results[0]:
            result["classes"] = self._results[0]["classes"]
        print_json(result)
