"""The Evaluation tab: the frames of a directory or a recording, scored and ranked in a grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.evaluate.tab import EvaluationTab

ORDER = 45
TAB_ID = "evaluation"


def install(window: Window) -> None:
    def build_tab() -> "EvaluationTab":
        from inspector.gui.evaluate.tab import EvaluationTab

        return EvaluationTab(window)

    def show_tab() -> "EvaluationTab":
        return cast("EvaluationTab", window.show_tab(TAB_ID))

    def open_directories_and_labels(paths: Sequence[Path]) -> bool:
        if not any(path.is_dir() or path.suffix.lower() == ".json" for path in paths):
            return False
        from inspector.evaluate.dataset import contains_labels, contains_multiple_frames

        labels = [path for path in paths if contains_labels(path)]
        directories = [
            path for path in paths if path not in labels and contains_multiple_frames(path)
        ]
        if not labels and not directories:
            return False
        if len(directories) > 1:
            window.show_error("Only one directory of frames can be open; open their common parent.")
            return True
        if other_paths := [path for path in paths if path not in (*labels, *directories)]:
            window.open_paths(other_paths)
        show_tab().open_dataset(
            next(iter(directories), None),
            next(iter(labels), None),
            use_directory_model=not other_paths,
        )
        return True

    def show_tab_for_recordings() -> None:
        if window.session.frame_count > 1:
            window.set_tab_visible(TAB_ID, True)

    window.add_tool_view(TAB_ID, "Evaluation", build_tab, icon="view-grid-outline")
    window.session.analysed.connect(show_tab_for_recordings)
    window.open_handlers.append(open_directories_and_labels)
    window.add_action("File", "Evaluate a directory…", lambda: show_tab().prompt_for_directory())
