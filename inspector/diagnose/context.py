"""What a segment's check receives, and what it yields."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from inspector.captures.runtime_errors import RuntimeErrorLine
from inspector.core.frame import Frame
from inspector.core.pipeline import Pipeline
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Array, Tensor
from inspector.diagnose.front_end import FrontEnd
from inspector.diagnose.result import (
    Finding,
    InconclusiveReason,
    Remark,
    Stage,
    StageResult,
    StageStatus,
)
from inspector.model.graph import Graph
from inspector.preprocess.transform import ResizeTransform
from inspector.sim.support import why_not_simulated


@dataclass(frozen=True, eq=False)
class BoardRun:
    """What is known of the board's inference. A check yields a new one to inform later checks.

    `tensors` are by key, bound to the model. `input_values` is the board's complete input, captured
    or reproduced exactly. `input_transform` is where the image lies in that input, if it is not
    where the settings put it. `reference_outputs` stand in for outputs that were not captured.
    """

    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    input_values: Array | None = None
    input_transform: ResizeTransform | None = None
    reference_outputs: tuple[Tensor, ...] = ()


CheckResult = Finding | StageResult | InconclusiveReason | Remark | BoardRun
CheckResults = Iterator[CheckResult]


@dataclass(frozen=True, eq=False)
class DiagnosisContext:
    """One frame, its neighbours, and the results of the earlier segments.

    `pipeline` includes the edits of earlier remarks. `models` are all open forms of `model`.
    `outputs` are the board's. `decodable_outputs` are a detector's: the board's, or else the
    simulator's. `previous_frames` are nearest first, and `other_frames` are the capture's first
    frames with None for this one. Unless `thorough`, no input or runtime fault is searched for by
    running the network, and unless `measures_noise`, no benign variant is either.
    `has_front_end_graph` says that the front end built `model` from the profile.
    """

    frame: Frame
    pipeline: Pipeline
    model: Graph | None = None
    models: tuple[Graph, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    decodable_outputs: tuple[Tensor, ...] = ()
    previous_frames: tuple[Frame, ...] = ()
    other_frames: tuple[Frame | None, ...] = ()
    crash_message: str = ""
    thorough: bool = True
    has_front_end_graph: bool = False
    front_end: FrontEnd = field(default_factory=FrontEnd)
    progress: Progress = ignore_progress
    runtime_error: RuntimeErrorLine | None = None
    measures_noise: bool = True
    board: BoardRun = field(default_factory=BoardRun)
    results: tuple[CheckResult, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return [result for result in self.results if isinstance(result, Finding)]

    @property
    def inconclusive_reasons(self) -> list[InconclusiveReason]:
        return [result for result in self.results if isinstance(result, InconclusiveReason)]

    def get_stage_result(self, stage: Stage) -> StageResult | None:
        """Return the stage's first finding, else its last pass, else its first omission."""
        if finding := next((finding for finding in self.findings if finding.stage is stage), None):
            return StageResult(stage, StageStatus.FAULTY, f"{finding.title}.")
        rows = [row for row in self.results if isinstance(row, StageResult) and row.stage is stage]
        passed = [row for row in rows if row.status is StageStatus.OK]
        return passed[-1] if passed else next(iter(rows), None)

    def has_passed(self, stage: Stage) -> bool:
        result = self.get_stage_result(stage)
        return result is not None and result.status is StageStatus.OK

    @cached_property
    def unsupported_reason(self) -> str | None:
        """Why the network cannot be simulated from one input."""
        if self.model is None:
            return "No model is open."
        if len(self.model.inputs) != 1:
            return "The model has several inputs."
        return why_not_simulated(self.model)
