"""Icons that follow the theme, from the Material Design Icons font that QtAwesome ships.

Importing `qtawesome` and loading its twelve fonts adds 0.1 s to every start, so this module loads
the one font itself. `qta-browser` lists the names, under the prefix `mdi6`.
"""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QIconEngine, QPainter, QPixmap
from PySide6.QtWidgets import QApplication

from inspector.gui.theme import get_role_colour


@cache
def _load_icon_font() -> tuple[str, dict[str, str]]:
    """Return the font's family, and the hexadecimal code point of each icon name."""
    package = find_spec("qtawesome")
    assert package and package.origin
    directory = Path(package.origin).with_name("fonts")
    (font_path,) = directory.glob("materialdesignicons6-*.ttf")
    (charmap_path,) = directory.glob("materialdesignicons6-*.json")
    font_id = QFontDatabase.addApplicationFont(str(font_path))
    return QFontDatabase.applicationFontFamilies(font_id)[0], json.loads(charmap_path.read_bytes())


def draw_icon(painter: QPainter, rectangle: QRect, name: str, colour: QColor) -> None:
    """Draw the icon `name` in the centre of `rectangle`."""
    family, code_points = _load_icon_font()
    font = QFont(family)
    font.setPixelSize(max(min(rectangle.width(), rectangle.height()), 1))
    font.setStyleStrategy(
        QFont.StyleStrategy.NoFontMerging | QFont.StyleStrategy.NoSubpixelAntialias
    )
    painter.save()
    painter.setFont(font)
    painter.setPen(colour)
    painter.drawText(rectangle, Qt.AlignmentFlag.AlignCenter, chr(int(code_points[name], 16)))
    painter.restore()


class _GlyphIconEngine(QIconEngine):
    def __init__(self, name: str, colour_role: str | None) -> None:
        super().__init__()
        self._name, self._colour_role = name, colour_role

    def clone(self) -> QIconEngine:
        return _GlyphIconEngine(self._name, self._colour_role)

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        role = self._colour_role
        colour = get_role_colour(role) if role else QApplication.palette().text().color()
        if mode == QIcon.Mode.Disabled:
            colour.setAlpha(90)
        draw_icon(painter, rect, self._name, colour)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        pixmap = QPixmap(size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            self.paint(painter, pixmap.rect(), mode, state)
        return pixmap


def create_icon(name: str, colour_role: str | None = None) -> QIcon:
    """Create the icon `name`, such as "folder-open-outline", in the text colour or a role's."""
    if name not in _load_icon_font()[1]:
        raise ValueError(f"Material Design Icons 6 has no icon named {name!r}")
    return QIcon(_GlyphIconEngine(name, colour_role))
