"""Reloads input files that change on disk, such as a dump that a debugger rewrites."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from inspector.case.input_file import InputFile, get_file_stat, load_input_file
from inspector.gui.window import Window


class InputFileWatcher(QObject):
    """Polls, which keeps no file open and also works for replaced files and network shares."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._window = window
        self._polled_stats: dict[Path, tuple[int, int] | None] = {}
        self._attempted_stats: dict[Path, tuple[int, int] | None] = {}
        timer = QTimer(self, interval=400)
        timer.timeout.connect(self._poll_files)
        timer.start()

    def reload_all(self) -> None:
        self._reload_files([file for file in self._window.session.case.inputs.files if file.path])

    def _poll_files(self) -> None:
        """Reload each changed file once it has been stable for one interval, and so is complete."""
        files = self._window.session.case.inputs.files
        previous_stats = self._polled_stats
        self._polled_stats = {file.path: get_file_stat(file.path) for file in files if file.path}
        changed = [
            file
            for file in files
            if file.path
            and (file_stat := self._polled_stats[file.path])
            not in (None, file.file_stat, self._attempted_stats.get(file.path))
            and file_stat == previous_stats.get(file.path)
        ]
        if changed:
            self._attempted_stats |= {
                file.path: self._polled_stats[file.path] for file in changed if file.path
            }
            self._reload_files(changed)

    def _reload_files(self, files: list[InputFile]) -> None:
        session = self._window.session

        def replace_files(replacements: dict[InputFile, InputFile]) -> None:
            inputs = session.case.inputs
            if replacements.keys() & set(inputs.files):
                updated_files = tuple(replacements.get(file, file) for file in inputs.files)
                reloaded = replace(inputs, files=updated_files)
                # A key that changed in the profile overrides an earlier edit in the window.
                old, new = (replace(version, outputs=()).profile for version in (inputs, reloaded))
                if new.outputs != old.outputs:
                    reloaded = replace(reloaded, outputs=())
                keys = [
                    key for key, value in new.settings.items() if value != old.settings.get(key)
                ]
                session.set_case(replace(session.case.reset_edits(keys), inputs=reloaded))
                self._window.show_status(f"Reloaded {', '.join(file.name for file in files[:5])}.")

        session.jobs.submit(
            "reloading",
            lambda _: {
                old: load_input_file(old.path, old.kind, old.name) for old in files if old.path
            },
            replace_files,
        )
