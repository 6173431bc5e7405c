"""A lesson step. It specifies the complete view state, so any step can be shown first."""

from dataclasses import dataclass
from typing import Literal

from inspector.case.case import Case

FocusTarget = Literal[
    "canvas", "trace", "table", "threshold", "nms", "stages", "playback", "verdict"
]

_TABS_WITH_A_VERDICT = ("layers", "audio", "lidar")


@dataclass(frozen=True)
class LessonStep:
    """The caption `text` and the view state of one step. Numbers in `text` come from `case`.

    `anchor` is the box to select, `point` a click position in input pixels, and `focus` the control
    to outline. `alternative` names the settings to compare with. `show_finding` presses Show in the
    verdict bar. `live_action` connects to a board with one faulty layer, or searches for that
    layer. `source_code` is shown below the caption. `shows_all_layers` selects the Layers view's
    table and plot, instead of one layer's values.
    """

    text: str
    case: Case
    tab_id: str = "boxes"
    focus: FocusTarget | None = None
    stage: str = "kept"
    nms_step: int | None = None
    anchor: int | None = None
    point: tuple[float, float] | None = None
    heat_map_grid: int | None = None
    alternative: str | None = None
    show_finding: bool = False
    live_action: Literal["connect", "search"] | None = None
    source_code: str = ""
    shows_all_layers: bool = False

    @property
    def shows_verdict(self) -> bool:
        """Whether the verdict bar is visible. A step that shows only a symptom hides it."""
        is_explained = self.show_finding or self.focus == "verdict" or bool(self.source_code)
        return is_explained or self.tab_id in _TABS_WITH_A_VERDICT
