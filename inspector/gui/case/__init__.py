"""The File menu actions that save and open a case and export its report."""

from inspector.gui.case.document import CaseDocument
from inspector.gui.case.report_export import export_report
from inspector.gui.window import Window

ORDER = 5


def install(window: Window) -> None:
    document = CaseDocument(window)
    window.add_action("File", "Export a report…", lambda: export_report(window))
    window.menus["File"].addSeparator()
    save_action = window.add_action(
        "File", "&Save the case", document.save, "Ctrl+S", icon="content-save-outline"
    )
    window.toolbar.add_button("file", save_action, "Save")
    window.add_action("File", "Save the case &as…", document.save_as, "Ctrl+Shift+S")
    window.add_action("File", "Save a copy &without the models…", document.save_without_models)
