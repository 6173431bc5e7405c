"""The actions that control a live session, in the Device menu and the toolbar."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QInputDialog

from inspector.core.errors import InspectorError
from inspector.gui.live.controller import LiveController
from inspector.gui.window import Window
from inspector.live.sources import EMULATOR, QEMU_PREFIX, list_corruptible_layers

_LOG_FILTER = "Logs (*.log *.txt);;All files (*)"
_FILE_SOURCES = (
    ("Run my own ELF in &QEMU…", QEMU_PREFIX, "Firmware (*.elf *.axf *.out);;All files (*)"),
    ("&Follow a growing log…", "follow:", _LOG_FILTER),
    ("Re&play a recording…", "replay:", _LOG_FILTER),
)


def add_device_actions(
    window: Window, live: LiveController, focus_source: Callable[[], None]
) -> None:
    def start_corrupted_emulator() -> None:
        try:
            layers = list_corruptible_layers(window.session.case.inputs.require_model())
        except InspectorError as error:
            window.show_error(str(error))
            return
        names = [f"Layer {operator.index} ({operator.kind})" for operator in layers]
        question = "Damage this layer's weights in the board's memory:"
        name, is_accepted = QInputDialog.getItem(
            window, "Corrupt a layer", question, names, len(names) // 2, False
        )
        if is_accepted and names:
            live.connect_to(EMULATOR, layers[names.index(name)].index)

    def connect_to_file(title: str, scheme: str, name_filter: str) -> None:
        for path in window.prompt_input_paths(title.replace("&", "").rstrip("…"), name_filter)[:1]:
            live.connect_to(f"{scheme}{path}")

    def search_with_test_image() -> None:
        for path in window.prompt_input_paths("Test image")[:1]:
            live.find_faulty_layer(path)

    def show_recordings() -> None:
        from inspector.link.recorder import get_recordings_directory

        if not QDesktopServices.openUrl(QUrl.fromLocalFile(get_recordings_directory())):
            window.show_status(f"Recordings go to {get_recordings_directory()}")

    add_action = partial(window.add_action, "Device")
    menu = window.menus["Device"]
    menu.addSeparator()
    connect = add_action("Connect to a &serial port…", focus_source, "Ctrl+J", icon="serial-port")
    start_actions = [
        add_action("Start the emulated &board", lambda: live.connect_to(EMULATOR), icon="play"),
        add_action("Start it with a c&orrupted layer…", start_corrupted_emulator),
    ]
    qemu, follow, replay = (add_action(e[0], partial(connect_to_file, *e)) for e in _FILE_SOURCES)
    reset = add_action("&Reset the board", live.reset_board, "Ctrl+Shift+R", icon="restart")
    disconnect = add_action("&Disconnect", live.disconnect_link, icon="lan-disconnect")
    menu.addSeparator()
    search_actions = (
        add_action("Find the faulty &layer", live.find_faulty_layer),
        add_action("Find it on a &test image…", search_with_test_image),
    )
    recordings = add_action("Show the recordin&gs", show_recordings)
    for label, icon, actions in (
        ("Serial", "serial-port", [connect, follow, replay, recordings]),
        ("Emulator", "chip", [*start_actions, qemu]),
    ):
        toolbar_menu = window.toolbar.add_menu("device", label, icon)
        toolbar_menu.addActions(actions)
        toolbar_menu.addSeparator()
        toolbar_menu.addActions([reset, disconnect, search_actions[0]])

    def refresh() -> None:
        disconnect.setEnabled(live.state != "ended")
        reset.setEnabled(live.can_reset)
        for action in search_actions:
            action.setEnabled(live.can_search)

    live.refreshed.connect(refresh)
    refresh()
