"""The Open recent menu."""

import json
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu

from inspector.gui.window import Window

_MAX_ENTRY_COUNT = 10


def format_entry(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths[:4]) + ", …" * (len(paths) > 4)


class RecentFiles(QObject):
    """Each entry holds all files of one case, even if they were added separately."""

    def __init__(self, window: Window, menu: QMenu) -> None:
        super().__init__(window)
        self._window, self._menu = window, menu
        self._is_load_pending = False
        window.paths_opened.connect(self._record_opened_paths)
        window.session.inputs_changed.connect(self._record_case_files)
        menu.aboutToShow.connect(self._populate_menu)

    def list_entries(self) -> list[list[Path]]:
        """Return the paths of each recent case, the newest first."""
        return [list(map(Path, entry)) for entry in self._read_entries()]

    def _read_entries(self) -> list[list[str]]:
        entries: list[list[str]] = json.loads(str(self._window.settings.value("recent", "[]")))
        return entries

    def _record_opened_paths(self, paths: list[Path]) -> None:
        self._is_load_pending = True
        self._add_entry(paths)

    def _record_case_files(self) -> None:
        session = self._window.session
        files = session.case.inputs.files
        if self._is_load_pending and files:
            self._is_load_pending = False
            # A file that was opened through its directory is named "directory/file".
            paths = [
                file.path.parent if "/" in file.name else file.path for file in files if file.path
            ]
            if paths and not session.is_example:
                self._add_entry(paths)

    def _add_entry(self, paths: list[Path]) -> None:
        entry, entries = list(dict.fromkeys(str(p.absolute()) for p in paths)), self._read_entries()
        if not (entries and set(entry) <= set(entries[0])):
            others = [other for other in entries if not set(other) <= set(entry)]
            self._window.settings.setValue(
                "recent", json.dumps([entry, *others][:_MAX_ENTRY_COUNT])
            )

    def reopen_entry(self, paths: list[Path]) -> None:
        """Replace the open case, whose captures and settings would affect the verdict."""
        window = self._window
        if missing_paths := [path for path in paths if not path.exists()]:
            window.show_error(
                f"{missing_paths[0]} no longer exists; open the files from their new location."
            )
        elif window.confirm_close_case():
            window.clear_case()
            window.open_paths(paths)

    def _populate_menu(self) -> None:
        self._menu.clear()
        for paths in self.list_entries():
            text = f"{format_entry(paths)}  ({paths[0].parent.name})".replace("&", "&&")
            self._menu.addAction(text, partial(self.reopen_entry, paths))
        if self._menu.isEmpty():
            self._menu.addAction("No recent files").setEnabled(False)
