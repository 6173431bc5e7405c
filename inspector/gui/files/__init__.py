"""The File menu: opening, pasting, reloading and exporting."""

from inspector.gui.files import exports, opening
from inspector.gui.files.recent import RecentFiles
from inspector.gui.files.watcher import InputFileWatcher
from inspector.gui.window import Window

ORDER = 0


def install(window: Window) -> None:
    menu = window.menus["File"]
    window.add_action("File", "&New", lambda: opening.clear_case(window), "Ctrl+N")
    open_action = window.add_action(
        "File",
        "&Open files…",
        lambda: opening.open_files(window),
        "Ctrl+O",
        icon="folder-open-outline",
    )
    window.toolbar.add_button("file", open_action, "Open")
    window.add_action(
        "File", "Open a &directory…", lambda: opening.open_directory(window), "Ctrl+Shift+O"
    )
    RecentFiles(window, menu.addMenu("Open &recent"))
    window.add_action(
        "File", "&Paste a dump or an image", lambda: opening.paste_clipboard(window), "Ctrl+V"
    )
    window.add_action("File", "Re&load", InputFileWatcher(window).reload_all, "F5")
    menu.addSeparator()
    window.add_action("File", "Save &the profile…", lambda: exports.save_profile(window))
    window.add_action("File", "Export the &image…", lambda: exports.save_image(window))
    window.add_action("File", "Export the &boxes…", lambda: exports.save_boxes(window))
