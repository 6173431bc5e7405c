"""The results of a diagnosis: of one check, of one segment, and of a frame."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from inspector.core.formatting import format_names
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict


class Stage(StrEnum):
    """The stages of the pipeline, in the order in which findings are reported."""

    CAPTURE = "capture"
    INPUT = "input"
    LAYER = "layer"
    OUTPUT = "output"
    MODEL = "model"
    DECODE = "decode"
    NMS = "nms"
    MAPPING = "mapping"


class StageStatus(StrEnum):
    OK = "ok"
    FAULTY = "faulty"
    UNCHECKED = "unchecked"


class FrameState(StrEnum):
    """The result for one frame of a capture, in order from worst to best.

    `DAMAGED` is an undecided frame of which part was lost in the capture.
    """

    FAULTY = "faulty"
    DAMAGED = "damaged"
    UNDECIDED = "undecided"
    UNCHECKED = "unchecked"
    HEALTHY = "healthy"


class NextCapture(StrEnum):
    """The requests for more evidence that several checks make."""

    SOURCE = "The image or clip that the board processed, or its input tensor, with this output."
    INPUT = "The board's input tensor for the same frame, copied before the inference."
    LAYERS = "Every layer's output for the same frame, with the input tensor."
    OUTPUT = "The board's output tensor for the same frame."
    COMPLETE_FRAME = "The same frame again, complete."


def format_sentence(text: str) -> str:
    """Capitalize `text`, unless it starts with a file name, and end it with a full stop."""
    first = text[:1] if "." in text.partition(" ")[0] else text[:1].upper()
    return f"{first}{text[1:].rstrip('.')}."


@dataclass(frozen=True, eq=False)
class ViewTarget:
    """Where the window shows a finding. `pixels` is the network's input in RGB."""

    view: Literal["input", "layers", "output", "boxes", "audio", "lidar"]
    pixels: Array | None = field(default=None, repr=False)
    layer: int | None = None
    channel: int | None = None
    anchor: int | None = None


@dataclass(frozen=True)
class Finding:
    """A fault. `parameters` holds the fitted numbers that `message` states.

    `proven` means that replaying the cause gives the board's boxes, its bytes exactly, or one
    isolated layer to within 1 LSB. Anything less is likely.
    """

    cause: str
    stage: Stage
    title: str
    message: str
    fix: str
    proven: bool
    layer: int | None = None
    view_target: ViewTarget | None = field(default=None, compare=False, repr=False)
    parameters: Mapping[str, Any] = field(default_factory=dict, compare=False)
    is_root: bool = False
    is_secondary: bool = False

    @property
    def label(self) -> str:
        return "Proven" if self.proven else "Likely"


@dataclass(frozen=True)
class Cause:
    """A row of the catalogue.

    A root cause explains any other finding, and is reported first. A secondary cause is often the
    consequence of a fault that another frame shows.
    """

    id: str
    stage: Stage
    title: str
    fix: str
    is_secondary: bool = False
    is_root: bool = False

    def create_finding(
        self,
        message: str,
        proven: bool,
        view_target: ViewTarget | None = None,
        layer: int | None = None,
        **parameters: Any,
    ) -> Finding:
        sentence = format_sentence(message)
        return Finding(
            self.id,
            self.stage,
            self.title,
            sentence,
            self.fix,
            proven,
            layer,
            view_target,
            parameters,
            self.is_root,
            self.is_secondary,
        )


@dataclass(frozen=True)
class StageResult:
    """A stage that passed is exact if the reference reproduces it, and otherwise statistical."""

    stage: Stage
    status: StageStatus
    detail: str
    is_exact: bool = True

    @classmethod
    def create_passed(cls, stage: Stage, detail: str, is_exact: bool = True) -> "StageResult":
        return cls(stage, StageStatus.OK, format_sentence(detail), is_exact)

    @classmethod
    def create_unchecked(cls, stage: Stage, detail: str) -> "StageResult":
        return cls(stage, StageStatus.UNCHECKED, format_sentence(detail))


@dataclass(frozen=True)
class InconclusiveReason:
    """What prevents a healthy verdict, and the capture that would decide it.

    An undecided verdict leads with the first primary reason, or else with the first reason. A
    weak reason says that the frame agrees with the reference but holds too little to prove it.
    """

    message: str
    next_capture: NextCapture | str
    is_primary: bool = False
    is_weak: bool = False


@dataclass(frozen=True)
class Remark:
    """Something that is not a fault. `edits` are the profile keys that describe the board."""

    message: str
    edits: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Diagnosis:
    """`findings` are in pipeline order, so the first is the first faulty stage.

    `next_capture` is the one thing to add that would decide most. `profile_edits` are the inferred
    settings by dotted key. `frame_counts` is set when this diagnosis stands for a capture.
    `is_consistent` marks an undecided frame that agrees with the reference in what little it holds.
    """

    verdict: Verdict
    headline: str
    stages: tuple[StageResult, ...]
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    next_capture: str | None = None
    profile_edits: Mapping[str, object] = field(default_factory=dict)
    frame_counts: Mapping[FrameState, int] = field(default_factory=dict)
    frame_index: int = 0
    is_consistent: bool = False

    def __repr__(self) -> str:
        causes = format_names(finding.cause for finding in self.findings)
        return (
            f"<Diagnosis frame_index={self.frame_index} verdict='{self.verdict}' causes={causes}>"
        )

    @property
    def is_exact(self) -> bool:
        """Whether the verdict rests on exact replay alone, and on no statistical test."""
        if self.findings:
            return self.findings[0].proven
        return self.verdict is Verdict.HEALTHY and all(stage.is_exact for stage in self.stages)

    @property
    def worst_frame_state(self) -> FrameState:
        states = (state for state in FrameState if self.frame_counts.get(state))
        return next(states, FrameState(self.verdict))

    @property
    def label(self) -> str:
        """One word to go before the headline."""
        return self.findings[0].label if self.findings else self.verdict.capitalize()

    def format_frame_counts(self) -> str:
        """Return a sentence such as "4 frames: 3 damaged, 1 healthy.", or "" for one frame."""
        counts, total = self.frame_counts, sum(self.frame_counts.values())
        parts = [f"{counts[state]:,} {state}" for state in FrameState if counts.get(state)]
        return f"{total:,} frames: {', '.join(parts)}." if total > 1 else ""

    def format_profile_edits(self) -> str:
        return ", ".join(
            f"{key} = {json.dumps(value)}" for key, value in self.profile_edits.items()
        )

    def format_text(self) -> str:
        """Return the output of `inspector diagnose`."""
        lines = list(filter(None, [self.format_frame_counts()]))
        if not self.findings:
            lines.append(f"{self.label}. {self.headline}")
        for finding in self.findings:
            lines += (
                f"{finding.label} ({finding.cause}). {finding.message}",
                f"  Fix: {finding.fix}",
            )
        lines += "", *(f"  {row.stage:<8} {row.status:<10} {row.detail}" for row in self.stages), ""
        lines += (f"Note: {note}" for note in self.notes)
        if self.profile_edits:
            lines.append(f"Inferred settings: {self.format_profile_edits()}")
        if self.next_capture:
            lines.append(f"Add next: {self.next_capture}")
        return "\n".join(lines).rstrip()

    def to_json(self) -> dict[str, Any]:
        """Return the object that `inspector diagnose --json` prints."""
        finding_keys = (
            "cause",
            "stage",
            "title",
            "message",
            "fix",
            "proven",
            "layer",
            "parameters",
        )
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "exact": self.is_exact,
            "stages": [
                {
                    "stage": row.stage,
                    "checked": row.status is not StageStatus.UNCHECKED,
                    "status": row.status,
                    "detail": row.detail,
                }
                for row in self.stages
            ],
            "findings": [
                {key: getattr(finding, key) for key in finding_keys} for finding in self.findings
            ],
            "notes": list(self.notes),
            "next_capture": self.next_capture,
            "profile_edits": dict(self.profile_edits),
            "frame_counts": {state.value: self.frame_counts.get(state, 0) for state in FrameState},
        }
