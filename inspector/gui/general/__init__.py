"""General actions: the start page, themes, demos, help and Quit."""

from functools import partial

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMessageBox, QWidget

from inspector import __version__
from inspector.demo.examples import DEMOS
from inspector.gui.files.opening import open_demo
from inspector.gui.theme import THEMES, apply_theme
from inspector.gui.window import APPLICATION_TITLE, Window

ORDER = 90


def install(window: Window) -> None:
    window.menus["File"].addSeparator()
    window.add_action("File", "&Quit", window.close, "Ctrl+Q")
    _add_themes(window)
    _add_start_page(window)
    for title in DEMOS:
        window.add_action("Demo", title, partial(open_demo, window, title))
    manual_action = window.add_action(
        "Help", "&Manual", lambda: _show_manual(window), "Shift+F1", icon="help-circle-outline"
    )
    window.toolbar.add_button("learn", manual_action, "Help")
    window.add_action("Help", "&Keys and mouse", lambda: _show_keys(window), "F1")
    window.add_action("Help", "&About", lambda: _show_about(window))


def _add_start_page(window: Window) -> None:
    def create_page() -> QWidget:
        from inspector.gui.general.start_page import StartPage

        return StartPage(window)

    def toggle_page() -> None:
        window.set_start_page_current(not window.is_start_page_current)

    window.set_start_page(create_page)
    action = window.add_action("View", "Start page", toggle_page, "Alt+Home", icon="home-outline")
    window.toolbar.add_button("start", action, "Start")


def _show_manual(window: Window) -> None:
    from inspector.gui.general.manual import show_manual

    show_manual(window)


def _add_themes(window: Window) -> None:
    def select_theme(name: str) -> None:
        window.settings.setValue("theme", name)
        apply_theme(name)

    window.menus["View"].addSeparator()
    menu, group = window.menus["View"].addMenu("&Theme"), QActionGroup(window)
    for name in THEMES:
        action = menu.addAction(name.capitalize(), partial(select_theme, name))
        action.setCheckable(True)
        action.setChecked(name == window.settings.value("theme", "system"))
        group.addAction(action)


def _show_message_box(window: Window, title: str, html: str) -> None:
    box = QMessageBox(QMessageBox.Icon.NoIcon, title, html, parent=window)
    box.finished.connect(box.deleteLater)
    box.open()


def _show_keys(window: Window) -> None:
    keys = [
        (action.shortcut().toString(), action.text().replace("&", "").rstrip("…"))
        for menu in window.menus.values()
        for action in menu.actions()
        if not action.shortcut().isEmpty()
    ]
    keys += [
        ("Ctrl+1 to 8", "Open a stage of the pipeline"),
        ("Ctrl+Tab", "Next view"),
        ("Wheel, drag, double click", "Zoom, pan, fit"),
    ]
    keys += [("Tab to the image, arrows, Enter", "Click at the crosshair")]
    cells = [f"<td><b>{key}</b>&nbsp;</td><td>{text}&nbsp;&nbsp;</td>" for key, text in keys]
    row_count = (len(cells) + 1) // 2  # two columns fit a screen that is 768 pixels high
    rows = "".join(f"<tr>{''.join(cells[row::row_count])}</tr>" for row in range(row_count))
    _show_message_box(window, "Keys and mouse", f"<table style='white-space: pre'>{rows}</table>")


def _show_about(window: Window) -> None:
    _show_message_box(
        window,
        f"About {APPLICATION_TITLE}",
        f"<h3>{APPLICATION_TITLE} {__version__}</h3>"
        "<p>Finds out why an int8 detector on a microcontroller draws wrong boxes.</p>"
        "<p>Demo images: a coffee cup by Rachel Michetti (CC0), and Eileen Collins by NASA "
        "(public domain).</p>",
    )
