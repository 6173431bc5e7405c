"""The console's first row: the source, its settings, line control and counters."""

import math
import time
from collections import deque

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QIntValidator
from PySide6.QtWidgets import QCheckBox, QComboBox, QSizePolicy, QWidget

from inspector.gui.live.controller import LiveController
from inspector.gui.live.elided_label import ElidedLabel
from inspector.gui.widgets import (
    ValueComboBox,
    create_button,
    create_row,
)
from inspector.link.base import LinkSettings, ResetMethod
from inspector.link.files import ReplayLink
from inspector.live.sources import EMULATOR

_BAUD_RATES = (9600, 57600, 115200, 230400, 460800, 921600, 2000000)
_OTHER_SOURCES = (
    (EMULATOR, "the open model on an emulated Cortex-M55"),
    ("tcp:localhost:4444", "pyOCD's semihosting"),
    ("tcp:localhost:19021", "RTT"),
)
_RESET_METHODS = [(f"by {method}", method) for method in ResetMethod]
_REPLAY_SPEEDS = (
    ("Paused", 0.0),
    *((f"{speed:g}× speed", speed) for speed in (0.25, 0.5, 1.0, 2.0, 5.0, 20.0)),
    ("Fastest", math.inf),
)
_DESCRIPTION_SEPARATOR = "  —  "
_STATE_LABELS = {"opening": "Opening", "waiting": "Waiting for the board", "ended": "Disconnected"}


class _SourceComboBox(QComboBox):
    """A source selector that lists the serial ports each time it opens."""

    def __init__(self) -> None:
        super().__init__(editable=True, minimumContentsLength=22)
        self.setAccessibleName("Source")
        self.setToolTip("A serial port, tcp:HOST:PORT, emulator, qemu:FILE.elf or a log file")
        self.setInsertPolicy(self.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.textActivated.connect(lambda _: self.setEditText(self.source))

    @property
    def source(self) -> str:
        return self.currentText().partition(_DESCRIPTION_SEPARATOR)[0].strip()

    def showPopup(self) -> None:
        from inspector.link.serial_port import list_serial_ports

        typed_text = self.currentText()
        ports = [(port.device, port.description or "serial port") for port in list_serial_ports()]
        with QSignalBlocker(self):
            self.clear()
            self.addItems(
                [_DESCRIPTION_SEPARATOR.join(entry) for entry in (*ports, *_OTHER_SOURCES)]
            )
            self.setEditText(typed_text)
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()


def _find_single_board_port() -> str:
    from inspector.link.serial_port import list_serial_ports

    board_ports = [port.device for port in list_serial_ports() if port.identity]
    return board_ports[0] if len(board_ports) == 1 else ""


class LinkBar(QWidget):
    """While connected, it hides the controls that do not apply to the link."""

    def __init__(self, live: LiveController) -> None:
        super().__init__()
        self._live, self._settings = live, live.window.settings
        self._byte_count_samples: deque[tuple[float, int]] = deque(maxlen=40)
        self.source = _SourceComboBox()
        self.source.setEditText(str(self._settings.value("link/source", "")))
        self.baud = QComboBox(editable=True, minimumContentsLength=8)
        self.baud.setAccessibleName("Baud rate")
        self.baud.addItems([str(baud) for baud in _BAUD_RATES])
        self.baud.setValidator(QIntValidator(1, 100_000_000, self))
        self.baud.setEditText(str(self._settings.value("link/baud", LinkSettings.baud)))
        self.dtr, self.rts = QCheckBox("DTR"), QCheckBox("RTS")
        self.dtr.setToolTip("Some USB boards stay silent without it")
        self.rts.setToolTip("It resets some boards")
        self.dtr.setChecked(bool(self._settings.value("link/dtr", LinkSettings.dtr, bool)))
        self.rts.setChecked(bool(self._settings.value("link/rts", LinkSettings.rts, bool)))
        self.connect_button = create_button("Connect", self._toggle_connection)
        self.release_button = create_button(
            "Release", self._toggle_release, "Free the port for flashing"
        )
        self.reset_button = create_button("Reset", live.reset_board, "Restart the board")
        self.reset_method = ValueComboBox("Reset signal", self._apply_reset_method, _RESET_METHODS)
        self.reset_method.setMinimumContentsLength(7)
        self.reset_method.setToolTip(
            "RTS resets an ESP32, DTR an Arduino, and a break a DAPLink board"
        )
        self.reset_method.select_value(self._settings.value("link/reset", ResetMethod.RTS))
        self.speed = ValueComboBox("Replay speed", self._apply_replay_speed, _REPLAY_SPEEDS)
        self.speed.setMinimumContentsLength(10)
        self.search_button = create_button(
            "Find the faulty layer",
            live.find_faulty_layer,
            "Compare checksums, then fetch only that layer",
        )
        self.counters = ElidedLabel(muted=True)
        bar = create_row(
            self.source,
            self.baud,
            self.dtr,
            self.rts,
            self.connect_button,
            self.release_button,
            self.reset_button,
            self.reset_method,
            self.speed,
            self.search_button,
        )
        bar.addWidget(self.counters, 1)
        self.setLayout(bar)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        if entry := self.source.lineEdit():
            entry.setPlaceholderText("Choose a port")
            entry.returnPressed.connect(self._toggle_connection)
        self.baud.editTextChanged.connect(self._apply_link_settings)
        self.dtr.toggled.connect(self._apply_control_lines)
        self.rts.toggled.connect(self._apply_control_lines)
        live.connected.connect(self._on_connected)
        live.refreshed.connect(self._refresh)
        self._apply_link_settings()
        self._refresh()

    def _apply_link_settings(self) -> None:
        baud = int("0" + "".join(filter(str.isdecimal, self.baud.currentText())))
        self._live.settings = LinkSettings(baud, self.dtr.isChecked(), self.rts.isChecked(), True)

    def _apply_control_lines(self) -> None:
        self._apply_link_settings()
        self._live.apply_control_lines()

    def _apply_reset_method(self) -> None:
        self._live.reset_method = ResetMethod(str(self.reset_method.value))
        self._settings.setValue("link/reset", self._live.reset_method.value)

    def _apply_replay_speed(self) -> None:
        link, speed = self._live.session and self._live.session.connection.link, self.speed.value
        if isinstance(link, ReplayLink) and isinstance(speed, float):
            link.speed = speed

    def _toggle_connection(self) -> None:
        if self._live.state != "ended":
            self._live.disconnect_link()
        elif source := self.source.source or _find_single_board_port():
            self._live.connect_to(source)
        else:
            self.source.showPopup()

    def _toggle_release(self) -> None:
        assert self._live.session
        self._live.session.connection.set_released(self._live.state != "released")

    def _on_connected(self) -> None:
        self.speed.show_value(1.0)
        self._byte_count_samples.clear()
        self.source.setEditText(self._live.source)
        self._settings.setValue("link/source", self._live.source)
        for name in ("baud", "dtr", "rts"):
            self._settings.setValue(f"link/{name}", getattr(self._live.settings, name))

    def _refresh(self) -> None:
        state, session = self._live.state, self._live.session
        link = session.connection.link if session and state not in ("ended", "opening") else None
        is_port = bool(link and link.baud)
        self.connect_button.setText("Connect" if state == "ended" else "Disconnect")
        for control in (self.source, self.baud):
            control.setEnabled(state == "ended")
        for setting in (self.baud, self.dtr, self.rts):
            setting.setVisible(is_port or link is None)
        for signal in (self.dtr, self.rts):
            signal.setEnabled(state != "opening")
        self.release_button.setText("Reconnect" if state == "released" else "Release")
        self.release_button.setVisible(is_port)
        self.reset_method.setVisible(is_port)
        self.reset_button.setVisible(is_port or bool(link and link.can_restart))
        self.reset_button.setEnabled(self._live.can_reset)
        self.speed.setVisible(isinstance(link, ReplayLink))
        self.search_button.setEnabled(self._live.can_search)
        if session is None:
            self.counters.clear()
            return
        counters = session.parser.counters
        self._byte_count_samples.append((time.monotonic(), counters.bytes))
        (first_time, first_bytes), (last_time, last_bytes) = (
            self._byte_count_samples[0],
            self._byte_count_samples[-1],
        )
        rate = f"{(last_bytes - first_bytes) / max(last_time - first_time, 0.5) / 1000:,.1f} kB/s"
        if isinstance(link, ReplayLink):
            rate = "Original times" if link.times else "No recorded times: paced by the baud rate"
        self.counters.setText(
            f"{rate if state == 'connected' else _STATE_LABELS.get(state, 'Released')}  ·  "
            f"{counters.lost:,} lost, {counters.damaged:,} damaged  ·  "
            f"{counters.text_lines:,} lines"
            + f", {counters.probe_lines:,} probe lines hidden"
            * bool(counters.probe_lines)
        )
