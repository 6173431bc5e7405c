"""The main window, to which the features add their menu actions, tabs and docks."""

import gc
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QByteArray, QSettings, Qt, QTimer, Signal
from PySide6.QtGui import (
    QAction,
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QKeySequence,
    QShowEvent,
)
from PySide6.QtWidgets import (
    QApplication,
    QDockWidget,
    QFileDialog,
    QInputDialog,
    QMainWindow,
    QMessageBox,
    QSizePolicy,
    QStackedWidget,
    QTabWidget,
    QToolBar,
    QWidget,
)

from inspector import gui
from inspector.case.case import Case
from inspector.case.input_file import load_input_files
from inspector.case.input_paths import create_write_guard
from inspector.core.errors import InspectorError
from inspector.diagnose.result import Stage
from inspector.gui.icons import create_icon
from inspector.gui.jobs import JobScheduler
from inspector.gui.load_queue import LoadRequest
from inspector.gui.session import WindowSession
from inspector.gui.status import JobProgressIndicator
from inspector.gui.theme import apply_theme
from inspector.gui.toolbar import MainToolbar
from inspector.gui.widgets import (
    Banner,
    create_column,
    create_panel,
    create_tool_button,
    iter_tab_stops,
)
from inspector.model.containers import ContainedModel

APPLICATION_TITLE = "M55 Inspector"
T = TypeVar("T")


@dataclass(frozen=True)
class TabDescription:
    """What navigation needs to know of a tab. `is_tool` marks a view of the Tools menu."""

    title: str
    icon: str
    stages: tuple[Stage, ...]
    is_tool: bool


class _LazyTabPage(QWidget):
    """A tab page that creates its content on first use."""

    def __init__(self, create_content: Callable[[], QWidget]) -> None:
        super().__init__()
        self._create_content = create_content
        self._content: QWidget | None = None

    def get_content(self) -> QWidget:
        if self._content is None:
            self._content = self._create_content()
            layout = create_column(self._content)
            self.setLayout(layout)
            self._content.show()
            layout.setGeometry(self.rect())  # no resize event follows a show event
        return self._content

    def showEvent(self, event: QShowEvent) -> None:
        self.get_content()


class Window(QMainWindow):
    """The main window and its extension points.

    A function in `open_handlers` returns True if it handled the paths; otherwise they are added to
    the case. A function in `close_guards` returns False to keep the case open.
    `input_path_providers` list the files in use besides those of the case. `banners` is the layout
    above the tabs. `stage_selected` is emitted after `show_stage` has opened the stage's view.
    `header` is the layout that spans the window above the docks. After `case_cleared`
    (File → New), a view must keep nothing of the earlier case.
    """

    closing = Signal()
    paths_opened = Signal(list)
    stage_selected = Signal(object)
    navigation_changed = Signal()
    case_cleared = Signal()

    def __init__(self, settings: QSettings) -> None:
        apply_theme(str(settings.value("theme", "system")))
        super().__init__()
        self.settings = settings
        self.jobs = JobScheduler(self)
        self.session = WindowSession(self.jobs)
        self.session.model_selector = self.prompt_model
        self.open_handlers: list[Callable[[Sequence[Path]], bool]] = []
        self.close_guards: list[Callable[[], bool]] = []
        self.input_path_providers: list[Callable[[], Sequence[Path]]] = []
        self.case_path: Path | None = None
        self._pages: dict[str, _LazyTabPage] = {}
        self.tab_descriptions: dict[str, TabDescription] = {}
        self.setWindowTitle(f"{APPLICATION_TITLE}[*]")
        self.setAcceptDrops(True)

        titles = ("&File", "&Edit", "&View", "&Device", "&Tools", "De&mo", "&Help")
        self.menus = {title.replace("&", ""): self.menuBar().addMenu(title) for title in titles}
        self.toolbar = MainToolbar()
        self.addToolBar(self.toolbar)
        self.header = create_column()
        self.header.setSpacing(0)
        self._header_bar = QToolBar("Header", movable=False)
        self._header_bar.setObjectName("Header")
        self._header_bar.toggleViewAction().setVisible(False)
        header_panel = create_panel(self.header)
        header_panel.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._header_bar.addWidget(header_panel)
        self.addToolBarBreak()
        self.addToolBar(self._header_bar)
        self._error_channel: str | None = None
        self.message_bar = Banner()
        self.message_bar.button_layout.addWidget(
            create_tool_button("✕", self.message_bar.hide, "Dismiss")
        )
        self.banners = create_column(self.message_bar)
        self.banners.setSpacing(1)
        self.tabs = QTabWidget()
        self.tabs.setDocumentMode(True)
        self.tabs.tabBar().hide()  # the pipeline strip selects the tabs
        self._body = QStackedWidget()
        self._body.addWidget(self.tabs)
        body = create_column(self.banners, self._body)
        body.setStretch(1, 1)
        self._central_panel = create_panel(body)
        self.setCentralWidget(self._central_panel)
        self.progress_indicator = JobProgressIndicator(self.jobs)
        self.statusBar().addPermanentWidget(self.progress_indicator)
        self.jobs.error_reported.connect(self.show_error)
        self.jobs.job_succeeded.connect(self._hide_resolved_error)
        self.session.inputs_changed.connect(self.message_bar.hide)
        self.session.inputs_changed.connect(self._select_page_for_case)
        self.case_cleared.connect(self._reset_tabs)

        self._install_features()
        self.tabs.currentChanged.connect(self._build_current_tab)
        self._build_current_tab()
        self._start_gc_timer()
        self._restore_layout()
        self._select_page_for_case()

    @property
    def current_tab_id(self) -> str:
        current_page = self.tabs.currentWidget()
        return next(tab_id for tab_id, page in self._pages.items() if page is current_page)

    @property
    def is_start_page_current(self) -> bool:
        return self._body.currentWidget() is not self.tabs

    def set_start_page(self, create_content: Callable[[], QWidget]) -> None:
        """Set the page that replaces the tabs while the case is empty."""
        self._body.addWidget(_LazyTabPage(create_content))

    def set_start_page_current(self, is_current: bool) -> None:
        self._body.setCurrentIndex(is_current)
        self._header_bar.setVisible(not (is_current and self._is_case_empty()))
        self.navigation_changed.emit()

    def add_tab(
        self,
        tab_id: str,
        title: str,
        create_content: Callable[[], QWidget],
        visible: bool = True,
        *,
        icon: str = "application-outline",
        stages: Sequence[Stage] = (),
    ) -> None:
        """Add a tab that code, findings and lessons refer to by `tab_id`. Users see `title`.

        The pipeline strip opens it for `stages`, unless an earlier visible tab also names them.
        """
        self.tab_descriptions[tab_id] = TabDescription(title, icon, tuple(stages), is_tool=False)
        self._pages[tab_id] = page = _LazyTabPage(create_content)
        self.tabs.setTabVisible(self.tabs.addTab(page, title), visible)

    def add_tool_view(
        self,
        tab_id: str,
        title: str,
        create_content: Callable[[], QWidget],
        *,
        icon: str,
        stages: Sequence[Stage] = (),
        shortcut: str = "",
    ) -> QAction:
        """Add a tab that is hidden until its Tools action or `set_tab_visible` shows it."""
        self.add_tab(tab_id, title, create_content, visible=False)
        self.tab_descriptions[tab_id] = TabDescription(title, icon, tuple(stages), is_tool=True)
        return self.add_action("Tools", title, lambda: self.show_tab(tab_id), shortcut, icon=icon)

    def is_tab_visible(self, tab_id: str) -> bool:
        return self.tabs.isTabVisible(self.tabs.indexOf(self._pages[tab_id]))

    def find_stage_tab(self, stage: Stage) -> str | None:
        """Return the first visible tab that serves `stage`, else a hidden non-tool tab."""
        tabs = {key: tab for key, tab in self.tab_descriptions.items() if stage in tab.stages}
        fallback = next((tab_id for tab_id, tab in tabs.items() if not tab.is_tool), None)
        return next(filter(self.is_tab_visible, tabs), fallback)

    def show_stage(self, stage: Stage) -> None:
        if tab_id := self.find_stage_tab(stage):
            self.show_tab(tab_id)
        self.stage_selected.emit(stage)

    def set_tab_visible(self, tab_id: str, visible: bool) -> None:
        index = self.tabs.indexOf(self._pages[tab_id])
        if self.tabs.isTabVisible(index) != visible:
            if self.tabs.currentIndex() == index and self.tabs.isTabVisible(0):
                self.tabs.setCurrentIndex(0)
            self.tabs.setTabVisible(index, visible)
            self.navigation_changed.emit()

    def set_primary_tab_visible(self, tab_id: str, visible: bool) -> None:
        """Set a tab's visibility. When it appears, select it if the first tab is current."""
        becomes_visible = visible and not self.is_tab_visible(tab_id)
        self.set_tab_visible(tab_id, visible)
        if becomes_visible and self.tabs.currentIndex() == 0:
            self.show_tab(tab_id)

    def show_tab(self, tab_id: str) -> QWidget:
        """Make a tab visible and current, and return its content widget."""
        self.set_tab_visible(tab_id, True)
        self.tabs.setCurrentWidget(self._pages[tab_id])
        if self.is_start_page_current:
            self.set_start_page_current(False)
        return self._pages[tab_id].get_content()

    def add_dock(
        self, dock_id: str, title: str, widget: QWidget, area: Qt.DockWidgetArea
    ) -> QDockWidget:
        """Add a dock. `dock_id` is its key in users' saved layouts, so it must not change."""
        dock = QDockWidget(title, self)
        dock.setObjectName(dock_id)
        dock.setWidget(widget)
        self.addDockWidget(area, dock)
        self.menus["View"].addAction(dock.toggleViewAction())
        return dock

    def add_action(
        self,
        menu: str,
        text: str,
        on_trigger: Callable[[], object],
        shortcut: str = "",
        *,
        icon: str = "",
    ) -> QAction:
        """Add a menu action. Pass it to `toolbar.add_button` to show it in the toolbar too."""
        action = self.menus[menu].addAction(text)
        if icon:
            action.setIcon(create_icon(icon))
        action.setShortcut(QKeySequence(shortcut))
        action.triggered.connect(lambda: on_trigger())
        return action

    def show_error(self, error_message: str) -> None:
        """Show `error_message`. A job's error is hidden when its channel next succeeds."""
        self._error_channel = self.jobs.failed_channel
        self.message_bar.show_message(error_message, "bad")

    def show_status(self, text: str) -> None:
        self.statusBar().showMessage(text, 8000)

    def open_paths(self, paths: Sequence[Path]) -> None:
        self.paths_opened.emit(list(paths))
        if not any(handler(paths) for handler in self.open_handlers):
            self.session.add_files(lambda: load_input_files(paths))

    def clear_case(self) -> None:
        self.session.open_case(Case())
        self.case_cleared.emit()

    def confirm_close_case(self) -> bool:
        """Prompt about unsaved changes, and return whether the case may be closed or replaced."""
        question = "Pasted data is still loading and has not been saved. Discard it?"
        if self.session.load_queue.has_pending_paste and not self.prompt_yes_no(question):
            return False
        return self._run_close_guards()

    def load_replacement_case(
        self,
        load: Callable[[], T],
        on_loaded: Callable[[T], object],
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Run `load` in the background for an `on_loaded` that replaces the open case.

        Call `confirm_close_case` first. Earlier loads are cancelled, and later ones are applied to
        the new case. If the user edits the open case meanwhile, the close guards run again.
        """

        def get_user_edits() -> tuple[object, ...]:
            case = self.session.case
            return case.notes, case.edits, case.inputs.outputs, case.inputs.tables

        def apply_result(result: T) -> None:
            if get_user_edits() == initial_edits or self._run_close_guards():
                on_loaded(result)

        initial_edits = get_user_edits()
        self.session.load_queue.cancel_pending()
        self.session.load_queue.enqueue(
            LoadRequest(load, apply_result, on_error or self.show_error)
        )

    def _run_close_guards(self) -> bool:
        return all(guard() for guard in self.close_guards)

    def prompt_yes_no(self, question: str) -> bool:
        """Return whether the user answers Yes to `question`. The default button is No."""
        button = QMessageBox.StandardButton
        answer = QMessageBox.question(
            self, APPLICATION_TITLE, question, button.Yes | button.No, button.No
        )
        return answer == button.Yes

    def prompt_model(
        self, models: Sequence[ContainedModel], file_name: str
    ) -> ContainedModel | None:
        """Return the model in `file_name` that the user selects, or None if they cancel."""
        items = [model.describe() for model in models]
        item, is_accepted = QInputDialog.getItem(
            self, file_name, "This file holds several models. Open:", items, editable=False
        )
        return models[items.index(item)] if is_accepted else None

    def prompt_input_paths(self, title: str, file_filter: str = "") -> list[Path]:
        names, _ = QFileDialog.getOpenFileNames(
            self, title, self._get_last_directory(), file_filter
        )
        return [self._record_last_directory(name) for name in names]

    def prompt_directory(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self, title, self._get_last_directory())
        return self._record_last_directory(name) if name else None

    def prompt_export_path(self, title: str, default_name: str, file_filter: str) -> Path | None:
        """Return an export's path, or None if the user cancels or `check_output` rejects it."""
        path = self.prompt_output_path(title, default_name, file_filter)
        return path if path and self.check_output(path) else None

    def prompt_output_path(
        self, title: str, default_name: str, file_filter: str, confirm_overwrite: bool = True
    ) -> Path | None:
        """Prompt for a path. A name without an extension gets that of the selected filter."""
        initial_path, option = f"{self._get_last_directory()}/{default_name}", QFileDialog.Option
        options = option(0) if confirm_overwrite else option.DontConfirmOverwrite
        name, selected_filter = QFileDialog.getSaveFileName(
            self, title, initial_path, file_filter, "", options
        )
        if name and not Path(name).suffix and (suffix := re.search(r"\*(\.\w+)", selected_filter)):
            name += suffix[1]
            if confirm_overwrite and Path(name).exists():
                return self.prompt_output_path(
                    title, self._record_last_directory(name).name, file_filter
                )
        return self._record_last_directory(name) if name else None

    def check_output(self, path: Path, allow_case_file: bool = False) -> bool:
        """Return whether `path` may be written. If not, show the reason in the message bar."""
        paths = [file for get_paths in self.input_path_providers for file in get_paths()]
        if self.case_path and not allow_case_file:
            paths.append(self.case_path)
        try:
            create_write_guard(self.session.case.inputs.files, paths).check_output(path)
        except InspectorError as error:
            self.show_error(str(error))
            return False
        return True

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Order the focus chain as the toolbar, the header, the current view and the docks."""
        panels = self.toolbar, self._header_bar, self._central_panel
        for first, second in pairwise(stop for panel in panels for stop in iter_tab_stops(panel)):
            self.setTabOrder(first, second)
        return super().focusNextPrevChild(forward)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.open_paths([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.confirm_close_case():
            event.ignore()
            return
        self.closing.emit()
        self.settings.setValue("geometry", self.saveGeometry())
        self.settings.setValue("docks", self.saveState())
        self.jobs.shutdown()
        gc.enable()

    def _install_features(self) -> None:
        names = [module.name for module in pkgutil.iter_modules(gui.__path__) if module.ispkg]
        features = [import_module(f"{gui.__name__}.{name}") for name in names]
        for feature in sorted(features, key=lambda feature: feature.ORDER):
            feature.install(self)

    def _build_current_tab(self) -> None:
        if isinstance(page := self.tabs.currentWidget(), _LazyTabPage):
            page.get_content()
        self.navigation_changed.emit()

    def _is_case_empty(self) -> bool:
        inputs = self.session.case.inputs
        return not (inputs.files or inputs.tables) and inputs.external_frames is None

    def _select_page_for_case(self) -> None:
        """Show the start page for an empty case, unless a tool that needs no case is current."""
        is_first_tab = self.tabs.currentIndex() == 0
        self.set_start_page_current(self._is_case_empty() and is_first_tab)

    def _reset_tabs(self) -> None:
        for tab_id, tab in self.tab_descriptions.items():
            if tab.is_tool:
                self.set_tab_visible(tab_id, False)
        self.tabs.setTabVisible(0, True)
        self.tabs.setCurrentIndex(0)
        self.statusBar().clearMessage()
        self._select_page_for_case()

    def _hide_resolved_error(self, channel: str) -> None:
        if channel == self._error_channel and self.message_bar.colour_role == "bad":
            self._error_channel = None
            self.message_bar.hide()

    def _start_gc_timer(self) -> None:
        """Collect garbage on the GUI thread only: destroying a Qt object on a worker crashes."""
        gc.disable()
        timer = QTimer(self, interval=1000)
        timer.timeout.connect(lambda: gc.collect(2 if gc.get_count()[2] > 60 else 1))
        timer.start()

    def _restore_layout(self) -> None:
        self.resize(1366, 768)
        available_geometry = self.screen().availableGeometry()
        on_screen = QApplication.platformName() != "offscreen"  # screenshots have a fixed size
        if on_screen and (available_geometry.width() < 1366 or available_geometry.height() < 800):
            self.setWindowState(Qt.WindowState.WindowMaximized)
        for key, restore in (("geometry", self.restoreGeometry), ("docks", self.restoreState)):
            if isinstance(saved := self.settings.value(key), QByteArray):
                restore(saved)

    def _get_last_directory(self) -> str:
        return str(self.settings.value("folder", str(Path.cwd())))

    def _record_last_directory(self, name: str) -> Path:
        self.settings.setValue("folder", str(Path(name).parent))
        return Path(name)
