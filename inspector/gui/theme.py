"""The light and dark themes, and the colours of status text."""

from string import Template
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from inspector.core.files import get_resource_path

THEMES = ("system", "light", "dark")

_Role = QPalette.ColorRole
_PALETTE_COLOURS = {  # light, dark
    _Role.Window: ("#F4F5F8", "#1E2126"),
    _Role.Base: ("#FFFFFF", "#16181C"),
    _Role.AlternateBase: ("#F7F8FA", "#1B1E22"),
    _Role.Button: ("#FFFFFF", "#30343C"),
    _Role.ToolTipBase: ("#FFFFFF", "#32363D"),
    _Role.Highlight: ("#2269C4", "#3574C4"),
    _Role.Accent: ("#2269C4", "#5C9DF0"),
    _Role.HighlightedText: ("#FFFFFF", "#FFFFFF"),
    _Role.Link: ("#1A5DB4", "#7DB4F7"),
    _Role.PlaceholderText: ("#646B75", "#9AA1AC"),
    _Role.Mid: ("#D0D5DD", "#414650"),
    **dict.fromkeys(
        (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText), ("#1B1E23", "#E6E8EC")
    ),
}
_ROLE_COLOURS = {  # light, dark
    "good": ("#0B7A57", "#3FC79A"),
    "bad": ("#C2410C", "#FF8557"),
    "unsure": ("#8F6400", "#E9B949"),
    "plain": ("#646B75", "#9AA1AC"),
    "accent": ("#2269C4", "#5C9DF0"),
}
_STYLE_SHEET_COLOURS = {  # light, dark
    "surface": ("#FFFFFF", "#272B32"),
    "hover": ("#E9ECF1", "#3A3F49"),
    "selected": ("#DCE8F9", "#27415F"),
    "handle": ("#B9BFC9", "#555B66"),
    "window": _PALETTE_COLOURS[_Role.Window],
    "base": _PALETTE_COLOURS[_Role.Base],
    "button": _PALETTE_COLOURS[_Role.Button],
    "border": _PALETTE_COLOURS[_Role.Mid],
    "muted": _ROLE_COLOURS["plain"],
    "accent": _ROLE_COLOURS["accent"],
}


def _create_style_sheet(is_dark: bool) -> str:
    directory = get_resource_path("assets") / "theme"
    colours = {name: pair[is_dark] for name, pair in _STYLE_SHEET_COLOURS.items()}
    template = Template((directory / "widgets.qss").read_text("utf-8"))
    return template.substitute(colours, directory=directory.as_posix())


def apply_theme(name: str) -> None:
    """Set the application's palette and style sheet to `name`, one of `THEMES`."""
    is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    is_dark = name == "dark" or (name == "system" and is_system_dark)
    application, style_sheet = (
        cast(QApplication, QApplication.instance()),
        _create_style_sheet(is_dark),
    )
    if application.styleSheet() == style_sheet:
        return
    # Without this attribute, a style sheet stops widgets from inheriting fonts and palettes.
    application.setAttribute(Qt.ApplicationAttribute.AA_UseStyleSheetPropagationInWidgetStyles)
    application.setStyleSheet("")  # styled widgets ignore a new application palette
    palette = QPalette(
        QColor(_PALETTE_COLOURS[_Role.Button][is_dark]),
        QColor(_PALETTE_COLOURS[_Role.Window][is_dark]),
    )
    for role, colours in _PALETTE_COLOURS.items():
        palette.setColor(role, QColor(colours[is_dark]))
    for role in (_Role.WindowText, _Role.Text, _Role.ButtonText):
        palette.setColor(
            QPalette.ColorGroup.Disabled, role, QColor(("#9AA0A8", "#6B717A")[is_dark])
        )
    if QApplication.style().name() != "fusion":
        QApplication.setStyle("fusion")  # the only style that uses the palette on every platform
    QApplication.setPalette(palette)
    palette.setColor(_Role.Base, QColor(("#FFFFFF", "#474C55")[is_dark]))  # unchecked box contrast
    QApplication.setPalette(palette, "QCheckBox")  # type: ignore[arg-type]
    application.setStyleSheet(style_sheet)


def get_role_colour(colour_role: str, widget: QWidget | None = None) -> QColor:
    """Return the theme's text colour for `good`, `bad`, `unsure`, `plain` or `accent`."""
    palette = widget.palette() if widget else QApplication.palette()
    return QColor(_ROLE_COLOURS[colour_role][palette.color(_Role.Window).lightness() < 128])
