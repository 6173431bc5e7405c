"""The case file of the window: opening, saving and tracking unsaved changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMessageBox

from inspector.case.archive import SUFFIX, is_case_file, remove_models, save_case, split_saved_case
from inspector.case.case import Case
from inspector.case.input_file import InputFile, get_file_stat, load_input_files
from inspector.case.recording import add_recording
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.core.write_guard import WriteGuard
from inspector.gui.jobs import SAVE_CHANNEL_PREFIX
from inspector.gui.window import APPLICATION_TITLE, Window

_FILE_FILTER = f"Case (*{SUFFIX})"
_Button = QMessageBox.StandardButton


@dataclass(frozen=True)
class _CaseFileState:
    """The case file as last read or written, with the stored files that the session may lack."""

    file_stat: tuple[int, int] | None = None
    firmware: tuple[InputFile, ...] = ()
    recordings: tuple[InputFile, ...] = ()


class CaseDocument(QObject):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._window, self._session = window, window.session
        self._file_state = _CaseFileState()
        self._is_saving = False
        self._saved_case = self._session.case
        window.open_handlers.insert(0, self._try_open_case)
        window.close_guards.append(self._confirm_close)
        self._session.opened.connect(self._reset_file_state)
        self._session.changed.connect(self._update_modified_flag)

    @property
    def path(self) -> Path | None:
        return self._window.case_path

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether closing would lose data. Added disk files count only if the case has a file."""
        case, saved = self._session.case, self._saved_case
        if case.notes != saved.notes:
            return True
        if self._session.is_example:
            return False
        changed_files = set(case.inputs.files) ^ set(saved.inputs.files)
        has_pasted_data = any(
            input_file.path is None for input_file in changed_files & set(case.inputs.files)
        )
        user_settings = [(c.edits, c.inputs.outputs, c.inputs.tables) for c in (case, saved)]
        return (
            has_pasted_data
            or user_settings[0] != user_settings[1]
            or bool(self.path and changed_files)
        )

    def save(self) -> None:
        if path := self._confirm_output(self.path or self._prompt_path()):
            self._save_in_background(path)

    def save_as(self) -> None:
        if path := self._confirm_output(self._prompt_path()):
            self._save_in_background(path)

    def save_without_models(self) -> None:
        if path := self._confirm_output(self._prompt_path(), is_copy=True):
            build_case = self._create_case_builder()
            self._window.jobs.submit(
                f"{SAVE_CHANNEL_PREFIX} {path}",
                lambda progress: save_case(remove_models(build_case()), path, progress),
                lambda _: self._window.show_status(f"Saved {path}, without the models."),
            )

    def _prompt_path(self) -> Path | None:
        name = self.path.name if self.path else f"case{SUFFIX}"
        return self._window.prompt_output_path(
            "Save the case", name, _FILE_FILTER, confirm_overwrite=False
        )

    def _confirm_output(self, path: Path | None, is_copy: bool = False) -> Path | None:
        """Return `path` if it is new or would receive only the user's edits, or if they confirm."""
        if path is None or not self._window.check_output(path, allow_case_file=not is_copy):
            return None
        if not path.is_file():
            return path
        if not (self.path and WriteGuard((self.path,)).find_input(path)):
            reason = "already exists"
        elif self._session.has_injected_fault:
            reason = "would have its captures replaced by the injected fault"
        elif not self._is_saving and get_file_stat(path) != self._file_state.file_stat:
            reason = "was changed by another program"
        else:
            return path
        return (
            path if self._window.prompt_yes_no(f"The file {path} {reason}. Replace it?") else None
        )

    def _create_case_builder(self) -> Callable[[], Case]:
        """Return a function, for a worker thread, that builds the case to save.

        A live source adds its recording and removes none of the stored files.
        """
        from inspector.live.store import FrameStore

        case = replace(self._session.case, frame_index=self._session.frame_index)
        state = self._file_state
        frame_source = case.inputs.external_frames
        recording = frame_source.recording if isinstance(frame_source, FrameStore) else None
        restored = state.recordings
        if self._session.live_firmware in case.inputs.files:
            restored += state.firmware
        case = case.with_files(restored) if restored else case
        return lambda: add_recording(case, recording) if recording else case

    def _create_save_job(self, path: Path) -> Callable[[Progress], _CaseFileState]:
        build_case, files = self._create_case_builder(), set(self._session.case.inputs.files)

        def write_case(progress: Progress) -> _CaseFileState:
            save_case(case := build_case(), path, progress)
            recordings = [
                input_file
                for input_file in case.inputs.get_files("capture")
                if input_file not in files
            ]
            firmware = case.inputs.get_files("elf")
            return _CaseFileState(get_file_stat(path), tuple(firmware), tuple(recordings))

        return write_case

    def _save_in_background(self, path: Path) -> None:
        case, generation = self._session.case, self._session.generation

        def finish_save(state: _CaseFileState) -> None:
            self._is_saving = False
            # If the case was replaced meanwhile, the next Ctrl+S must not write to this file.
            if generation == self._session.generation:
                self._set_saved_state(path, case, state)
            self._window.paths_opened.emit([path])
            self._window.show_status(f"Saved {path}.")

        def report_error(message: str) -> None:
            self._is_saving = False
            self._window.show_error(message)

        self._is_saving = True
        write_case = self._create_save_job(path)
        self._window.jobs.submit(
            f"{SAVE_CHANNEL_PREFIX} {path}", write_case, finish_save, report_error
        )

    def _confirm_close(self) -> bool:
        if not self.has_unsaved_changes:
            return True
        buttons = _Button.Save | _Button.Discard | _Button.Cancel
        question = "This case has unsaved changes. Save it?"
        answer = QMessageBox.question(
            self._window, APPLICATION_TITLE, question, buttons, _Button.Save
        )
        if answer != _Button.Save:
            return answer == _Button.Discard
        if (path := self._confirm_output(self.path or self._prompt_path())) is None:
            return False
        try:  # synchronous, because the case must stay open until the save has succeeded
            state = self._create_save_job(path)(ignore_progress)
        except InspectorError as error:
            self._window.show_error(str(error))
            return False
        self._set_saved_state(path, self._session.case, state)
        return True

    def _try_open_case(self, paths: Sequence[Path]) -> bool:
        path = next(filter(is_case_file, paths), None)
        if path is None:
            return False

        def load() -> tuple[Case, Case, _CaseFileState]:
            file_stat = get_file_stat(path)
            case, other_paths = split_saved_case(paths)
            state = _CaseFileState(file_stat, tuple(case.inputs.get_files("elf")))
            return (
                case,
                case.with_files(load_input_files(other_paths)) if other_paths else case,
                state,
            )

        def open_loaded_case(result: tuple[Case, Case, _CaseFileState]) -> None:
            stored_case, case, state = result
            self._session.open_case(case, case.frame_index)
            self._set_saved_state(path, stored_case, state)

        if self._window.confirm_close_case():
            self._window.load_replacement_case(load, open_loaded_case)
        return True

    def _reset_file_state(self) -> None:
        # Inherited notes, such as those of a frame opened from a directory, are unsaved.
        self._set_saved_state(None, replace(self._session.case, notes=""), _CaseFileState())

    def _set_saved_state(self, path: Path | None, case: Case, state: _CaseFileState) -> None:
        self._window.case_path, self._saved_case, self._file_state = path, case, state
        if path:  # a saved demo is an ordinary case
            self._session.is_example = False
        self._window.setWindowTitle(
            f"{path.name}[*] – {APPLICATION_TITLE}" if path else f"{APPLICATION_TITLE}[*]"
        )
        self._update_modified_flag()

    def _update_modified_flag(self) -> None:
        self._window.setWindowModified(self.has_unsaved_changes)
