"""A list of captioned previews, of which the user selects one."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem


class PreviewList(QListWidget):
    def __init__(self, preview_size: QSize) -> None:
        super().__init__()
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setIconSize(preview_size)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setGridSize(preview_size + QSize(20, 44))
        self.setWordWrap(True)

    def add_preview(self, pixmap: QPixmap, caption: str) -> None:
        preview = pixmap.scaled(
            self.iconSize(),
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        icon = QIcon(preview)
        icon.addPixmap(preview, QIcon.Mode.Selected)  # the selection tint would alter colours
        self.addItem(QListWidgetItem(icon, caption))
