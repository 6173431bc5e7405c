"""What a debugger observed in the target's memory, stored with the tensors that it captured.

The record is the zip comment of the capture's .npz, which other readers ignore. It is therefore
saved, copied and removed together with that file.
"""

import io
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal
from weakref import WeakKeyDictionary

import msgspec
from cachetools import cached

from inspector.case.input_file import InputFile, create_layers_file
from inspector.case.inputs import CaseInputs
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict
from inspector.diagnose.catalogue.layers import MEMORY_OVERWRITE, WEIGHTS_CORRUPT
from inspector.diagnose.result import (
    Diagnosis,
    Finding,
    Stage,
    StageResult,
    StageStatus,
    ViewTarget,
)

_COMMENT_PREFIX = b"m55-debugger "
_MAX_COMMENT_BYTES = 0xFFFF
_CAUSES = {cause.id: cause for cause in (MEMORY_OVERWRITE, WEIGHTS_CORRUPT)}


@dataclass(frozen=True)
class RecordedFinding:
    """A proven fault. An empty `fix` stands for the catalogue's."""

    cause: Literal["memory-overwrite", "weights-corrupt"]
    message: str
    layer: int
    parameters: dict[str, int | str] = field(default_factory=dict)
    fix: str = ""

    def to_finding(self) -> Finding:
        view = ViewTarget("layers", layer=self.layer)
        finding = _CAUSES[self.cause].create_finding(self.message, True, view, self.layer)
        return replace(finding, fix=self.fix or finding.fix, parameters=self.parameters)


@dataclass(frozen=True)
class DebuggerRecord:
    """`error_message` is set if the capture ended early.

    `model_crc` identifies the model that the target was compared with. `tensor_crc`, of the last
    tensor read, identifies the frame among others.
    """

    findings: tuple[RecordedFinding, ...] = ()
    faulty_layer: int | None = None
    notes: tuple[str, ...] = ()
    error_message: str | None = None
    model_crc: int | None = None
    tensor_crc: int | None = None


def create_capture_file(
    name: str, tensors: Mapping[str, Array], record: DebuggerRecord
) -> InputFile:
    """Return an .npz capture of `tensors` that holds `record`."""
    import zipfile

    file = io.BytesIO(create_layers_file(name, tensors).content)
    record = replace(record, tensor_crc=zlib.crc32([*tensors.values()][-1].tobytes()))
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = _COMMENT_PREFIX + msgspec.json.encode(record)
    return InputFile(name, "capture", file.getvalue())


def read_record(file: InputFile) -> DebuggerRecord | None:
    """Return the record in a capture, or None if it has none."""
    start = file.content.rfind(_COMMENT_PREFIX, -_MAX_COMMENT_BYTES)
    if start < 0 or not file.content.startswith(b"PK"):
        return None
    try:
        return msgspec.json.decode(
            file.content[start + len(_COMMENT_PREFIX) :], type=DebuggerRecord
        )
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise CaptureError(
            f"The debugger's findings in {file.name} are corrupt; capture it again."
        ) from error


@cached(WeakKeyDictionary[CaseInputs, list[DebuggerRecord]](), key=lambda inputs: inputs)
def _list_records(inputs: CaseInputs) -> list[DebuggerRecord]:
    """Return the records that were made with one of the case's models, or all if it has none."""
    model_crcs = {graph.crc32 for graph in inputs.models.values()}
    records = filter(None, map(read_record, inputs.get_files("capture")))
    return [record for record in records if not model_crcs or record.model_crc in model_crcs]


def add_recorded_findings(diagnosis: Diagnosis, inputs: CaseInputs, frame: Frame) -> Diagnosis:
    """Return `diagnosis` with the record of `frame` applied, if a debugger captured it."""
    if inputs.external_frames is not None or not (records := _list_records(inputs)):
        return diagnosis
    crcs = {zlib.crc32(tensor.values.tobytes()) for tensor in frame.tensors.values()}
    for record in records:
        if inputs.frame_count == 1 or record.tensor_crc in crcs:
            return apply_record(diagnosis, record)
    return diagnosis


def apply_record(diagnosis: Diagnosis, record: DebuggerRecord) -> Diagnosis:
    """Direct evidence from the target's memory replaces what was inferred about its layers."""
    notes = filter(None, (*diagnosis.notes, record.error_message, *record.notes))
    diagnosis = replace(diagnosis, notes=tuple(dict.fromkeys(notes)))
    if not record.findings:
        if record.error_message and not diagnosis.findings:
            return replace(diagnosis, verdict=Verdict.UNDECIDED, headline=record.error_message)
        return diagnosis
    findings = [finding.to_finding() for finding in record.findings]
    row = StageResult(Stage.LAYER, StageStatus.FAULTY, findings[0].message)
    explained = {finding.layer for finding in findings} | {record.faulty_layer}
    causes = {finding.cause for finding in findings}
    findings += (
        finding
        for finding in diagnosis.findings
        if finding.stage is not Stage.LAYER
        or not (finding.layer in explained or finding.cause in causes)
    )
    findings.sort(key=lambda finding: [*Stage].index(finding.stage))
    return replace(
        diagnosis,
        verdict=Verdict.FAULTY,
        headline=findings[0].message,
        findings=tuple(findings),
        stages=tuple(row if old.stage is Stage.LAYER else old for old in diagnosis.stages),
        next_capture=None,
    )
