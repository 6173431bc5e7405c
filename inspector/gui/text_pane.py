"""Read-only rich text that follows the theme."""

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QTextBrowser

from inspector.gui.theme import get_role_colour


class TextPane(QTextBrowser):
    """An HTML pane whose links only emit `anchorClicked`.

    The CSS classes `good`, `bad` and `plain` select the colour roles of the same names.
    """

    def __init__(self, name: str) -> None:
        super().__init__(openLinks=False)
        self.setTabChangesFocus(True)
        self.setAccessibleName(name)
        self._html = ""
        self._apply_theme()

    def show_html(self, html: str) -> None:
        """Display `html`, in which text from a user or a board must already be escaped."""
        if html != self._html:
            self._html = html
            self.setHtml(html)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and "_html" in vars(self):
            self._apply_theme()

    def _apply_theme(self) -> None:
        rules = {".good": "good", ".bad": "bad", ".plain": "plain", "a": "accent"}
        style_sheet = "".join(
            f"{selector} {{ color: {get_role_colour(role).name()} }}"
            for selector, role in rules.items()
        )
        self.document().setDefaultStyleSheet(style_sheet)
        self.setHtml(self._html)
