"""The Demo menu: lessons, presenter mode and fault injection."""

from functools import partial
from typing import TYPE_CHECKING

from inspector.demo.lessons import LESSONS
from inspector.gui.demo.dock_hider import DockHider
from inspector.gui.demo.presenter_mode import PresenterMode
from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.demo.fault_injection import FaultInjectionBar
    from inspector.gui.demo.lesson_bar import LessonBar

ORDER = 95


def install(window: Window) -> None:
    menu = window.menus["Demo"]
    menu.addSeparator()
    toolbar_menu = window.toolbar.add_menu("learn", "Lessons", "school-outline")
    for number, lesson in enumerate(LESSONS.values(), 1):
        action = window.add_action(
            "Demo", f"Lesson {number}: {lesson.title}", partial(start_lesson, window, lesson.name)
        )
        toolbar_menu.addAction(action)
    menu.addSeparator()
    window.add_action("Demo", "&Inject fault…", lambda: open_fault_injection_bar(window), "Ctrl+B")
    toolbar_menu.addSeparator()
    toolbar_menu.addAction(PresenterMode(window, DockHider(window)).action)


def start_lesson(window: Window, name: str, step_index: int = 0) -> "LessonBar":
    from inspector.gui.demo.lesson_bar import LessonBar

    lesson_bar = window.findChild(LessonBar) or LessonBar(window)
    if window.confirm_close_case():
        lesson_bar.start_lesson(LESSONS[name], step_index)
    return lesson_bar


def open_fault_injection_bar(window: Window) -> "FaultInjectionBar":
    from inspector.gui.demo.fault_injection import FaultInjectionBar

    bar = window.findChild(FaultInjectionBar) or FaultInjectionBar(window)
    bar.show()
    bar.cause.setFocus()
    return bar


def set_presenter_mode(window: Window, enabled: bool, uses_full_screen: bool = True) -> None:
    presenter = window.findChild(PresenterMode)
    assert presenter
    presenter.uses_full_screen = uses_full_screen
    presenter.action.setChecked(enabled)
