"""The bar that injects a known fault into the open case, to show its effect and diagnosis."""

import random

from PySide6.QtWidgets import QSpinBox

from inspector.case.case import Case
from inspector.demo.injection import INJECTABLE_CAUSES
from inspector.demo.injection.cases import (
    can_inject_fault,
    create_faulty_example,
    with_injected_fault,
)
from inspector.gui.widgets import Banner, ValueComboBox, create_button, create_tool_button
from inspector.gui.window import Window


class FaultInjectionBar(Banner):
    """Replaces the case's captures with faulty ones. "Remove fault" restores the originals."""

    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window, self._session = window, window.session
        self._original_case: Case | None = None
        self._injected_inputs: object = None
        causes = [
            (f"{cause.stage}: {cause.title}", cause.id) for cause in INJECTABLE_CAUSES.values()
        ]
        self.cause = ValueComboBox("Fault", self._update_layer_field, causes)
        self.cause.setMinimumContentsLength(30)
        self.cause.setMaxVisibleItems(len(causes))
        self.layer = QSpinBox(minimum=-1, maximum=99_999, value=-1, prefix="layer ")
        self.layer.setSpecialValueText("any layer")
        self.layer.setAccessibleName("Layer")
        self.inject_button = create_button("Inject fault", self._inject_fault)
        self.remove_button = create_button(
            "Remove fault", self._remove_fault, "Restore the original captures"
        )
        for widget in (self.cause, self.layer, self.inject_button, self.remove_button):
            self.button_layout.addWidget(widget)
        self.button_layout.addWidget(create_tool_button("✕", self.hide, "Close"))
        window.banners.insertWidget(0, self)
        self._session.inputs_changed.connect(self._update_controls)
        self._update_controls()
        self._update_layer_field()

    def _update_controls(self) -> None:
        if self._session.case.inputs is not self._injected_inputs:
            self._original_case = None
        self.remove_button.setEnabled(self._original_case is not None)
        self.text_label.setText("Choose a fault to generate the captures of a board that has it.")

    def _update_layer_field(self) -> None:
        self.layer.setEnabled(INJECTABLE_CAUSES[str(self.cause.value)].stage == "layer")

    def _inject_fault(self) -> None:
        original_case, index = self._original_case or self._session.case, self._session.frame_index
        initial_inputs = self._session.case.inputs
        cause, seed = str(self.cause.value), random.randrange(1000)
        layer = self.layer.value() if self.layer.isEnabled() and self.layer.value() >= 0 else None
        uses_open_case = can_inject_fault(original_case) and not self._session.is_example
        captures = original_case.inputs.get_files("capture")
        replaces_paste = self._original_case is None and any(
            capture.path is None for capture in captures
        )
        if (replaces_paste or not uses_open_case) and not self._window.confirm_close_case():
            return

        def create_cases() -> tuple[Case, Case]:
            if uses_open_case:
                return original_case, with_injected_fault(original_case, index, cause, seed, layer)
            return create_faulty_example(cause, seed, layer)

        def show_faulty_case(cases: tuple[Case, Case]) -> None:
            if uses_open_case and self._session.case.inputs is not initial_inputs:
                return
            self._original_case, self._injected_inputs = cases[0], cases[1].inputs
            if uses_open_case:
                self._session.has_injected_fault = True
                self._session.set_inputs(cases[1].inputs, 0)
            else:
                self._session.open_case(cases[1], is_example=True)

        if uses_open_case:
            self._window.jobs.submit(
                "injecting the fault",
                lambda _: create_cases(),
                show_faulty_case,
                self.text_label.setText,
            )
        else:
            self._window.load_replacement_case(
                create_cases, show_faulty_case, self.text_label.setText
            )

    def _remove_fault(self) -> None:
        if self._original_case:
            self._session.has_injected_fault = False
            self._session.set_inputs(self._original_case.inputs)
