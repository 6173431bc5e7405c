"""Controls for the type and layout that a compiler gave the model's input."""

from collections.abc import Callable

from inspector.case.board_input import BoardInput, BoardInputSettings, create_input_mapping
from inspector.core.errors import InspectorError
from inspector.gui.session import WindowSession
from inspector.gui.widgets import ValueComboBox, create_label, create_row

_MODEL_DEFAULT = ("as the model has it", "model")


class BoardInputChoice:
    """Shows and sets the case's [board_input] keys."""

    def __init__(self, session: WindowSession, on_change: Callable[[], object]) -> None:
        self._session, self._on_change = session, on_change
        types = [_MODEL_DEFAULT, *((name, name) for name in ("int8", "uint8", "float32"))]
        orders = [
            _MODEL_DEFAULT,
            ("channels last (NHWC)", "nhwc"),
            ("channels first (NCHW)", "nchw"),
        ]
        self.dtype = ValueComboBox("Type of the board's input", self._store_choices, types)
        self.channels = ValueComboBox("Order of the board's input", self._store_choices, orders)
        for choice in (self.dtype, self.channels):
            choice.setMinimumContentsLength(17)
        self.layout = create_row("Type", self.dtype, "Order", self.channels, None)
        self.status = create_label(wrap=True, muted=True)

    @property
    def value(self) -> BoardInput:
        return self._session.case.inputs.board_input

    def _store_choices(self) -> None:
        inputs = self._session.case.inputs
        self._session.set_inputs(
            inputs.with_table_values(
                "board_input", type=self.dtype.value, layout=self.channels.value
            )
        )
        self._on_change()

    def validate(self) -> bool:
        """Show the board's input format or an error, and return whether it is valid."""
        inputs = self._session.case.inputs
        try:
            settings = inputs.profile.get_table("board_input", BoardInputSettings)
            self.dtype.show_value(settings.type)
            self.channels.show_value(settings.layout)
            if (model := inputs.model) is None:
                raise InspectorError("Open the model and an image first.")
            spec = create_input_mapping(model, self.value).deployed
        except InspectorError as error:
            self.status.setText(str(error))
            return False
        self.status.setText(
            f"{model.name} will be given {spec.describe()}, {spec.nbytes:,} bytes. The compiler's "
            "report says what the board takes."
        )
        return True
