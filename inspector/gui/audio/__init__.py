"""The Audio tab, which appears with a clip or an [audio] profile."""

from PySide6.QtWidgets import QWidget

from inspector.core.frame import AudioClip
from inspector.diagnose.result import Stage
from inspector.gui.window import Window

ORDER = 22


def install(window: Window) -> None:
    session = window.session

    def create_tab() -> QWidget:
        from inspector.gui.audio.tab import AudioTab

        return AudioTab(session)

    def update_tab_visibility() -> None:
        analysis = session.analysis
        has_audio = isinstance(analysis.frame.source, AudioClip) or analysis.pipeline.has_audio
        window.set_primary_tab_visible("audio", has_audio)

    window.add_tool_view("audio", "Audio", create_tab, icon="waveform", stages=[Stage.INPUT])
    session.analysed.connect(update_tab_visibility)
