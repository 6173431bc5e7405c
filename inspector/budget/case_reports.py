"""Budget reports for a case. Slow results that depend on a single file are cached."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.budget.energy.parameters import EnergyParameters, resolve_parameters
from inspector.budget.firmware.memory import MemorySettings
from inspector.budget.limits import BudgetLimits
from inspector.budget.network.deployment import build_deployment_report
from inspector.budget.report import BudgetReport
from inspector.budget.timing import TimingSamples, build_time_report, collect_samples
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.frame import Timings
from inspector.core.progress import Progress, ignore_progress
from inspector.model import Graph

if TYPE_CHECKING:
    from inspector.budget.firmware.report import FirmwareAnalysis
    from inspector.budget.network.cost import ModelCost
    from inspector.budget.network.quantization import QuantizationLoss
    from inspector.case.analysis import Analysis
    from inspector.target.elf.file import Elf


def get_limits(inputs: CaseInputs) -> BudgetLimits:
    return inputs.profile.get_table("limits", BudgetLimits)


def get_deployed_model(inputs: CaseInputs) -> Graph | None:
    """Return the model that occupies the board's memory: the compiled one, if it is open."""
    return inputs.models.get("deployed") or inputs.model


@lru_cache(maxsize=2)
def _read_firmware_cached(elf: "Elf") -> "FirmwareAnalysis":
    from inspector.budget.firmware.report import read_firmware

    return read_firmware(elf)


def compute_firmware_budget(
    inputs: CaseInputs, baseline: "Elf | None" = None
) -> tuple["FirmwareAnalysis", BudgetReport]:
    """Report flash and RAM use and, if `baseline` is given, the change since that build."""
    from inspector.budget.firmware.report import build_firmware_report

    if inputs.elf is None:
        raise InspectorError("No firmware is open; add the ELF file that the linker wrote.")
    firmware = _read_firmware_cached(inputs.elf)
    return firmware, build_firmware_report(
        firmware,
        get_limits(inputs),
        inputs.profile.get_table("memory", MemorySettings),
        list(inputs.models.values()),
        _read_firmware_cached(baseline).footprint if baseline else None,
    )


def compute_cost_budget(
    inputs: CaseInputs, progress: Progress = ignore_progress, debug_database: Path | None = None
) -> tuple["ModelCost", BudgetReport]:
    """Report the model's cost. Runs Vela if memory.ethos_u or limits.cpu_operators is set."""
    from inspector.budget.network import vela
    from inspector.budget.network.cost import compute_model_cost
    from inspector.budget.network.ethos_u import add_npu_operations
    from inspector.budget.network.report import build_cost_report

    graph, limits = inputs.require_model(), get_limits(inputs)
    target: str = inputs.profile.get_table("memory", MemorySettings).ethos_u
    deployed, compilation = inputs.models.get("deployed"), None
    if target != "none" and not graph.is_compiled:
        compilation = vela.compile_model(graph, target, progress)
    elif deployed:
        compilation = vela.describe_compiled_model(deployed)
    elif limits.cpu_operators is not None:
        compilation = vela.compile_model(graph, vela.DEFAULT_TARGET, progress)
    cost = compute_model_cost(graph)
    deployed_cost = compute_model_cost(deployed) if deployed and deployed is not graph else cost
    report = build_cost_report(cost, deployed_cost, limits, compilation)
    report = add_npu_operations(report, inputs, debug_database)
    if inputs.deployment:
        report = build_deployment_report(inputs.deployment, limits, report)
    return cost, report


def compute_cost_report(
    inputs: CaseInputs, progress: Progress = ignore_progress, debug_database: Path | None = None
) -> BudgetReport:
    """As `compute_cost_budget`, where ST's deployment file suffices without the model."""
    if inputs.deployment and inputs.model is None:
        return build_deployment_report(inputs.deployment, get_limits(inputs))
    return compute_cost_budget(inputs, progress, debug_database)[1]


def compute_quantization_budget(
    analysis: "Analysis", progress: Progress = ignore_progress
) -> tuple["QuantizationLoss", BudgetReport]:
    """Report each int8 layer's error against the float model on the analysed frame."""
    from inspector.budget.network.quantization import measure_quantization_loss
    from inspector.budget.network.quantization_report import build_quantization_report

    inputs = analysis.case.inputs
    model, float_model = inputs.models.get("trained"), inputs.models.get("float")
    if model is None or float_model is None:
        raise InspectorError(
            "The int8 error requires an int8 model and its float source model, with the same "
            "inputs and outputs; add both."
        )
    error_analysis = measure_quantization_loss(
        model, analysis.simulate_layers(progress), float_model, progress
    )
    return error_analysis, build_quantization_report(
        error_analysis, analysis.pipeline, get_limits(inputs)
    )


class TimingCache:
    """Caches the timings of a case's frames, so that each call reads only the new frames."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._source: object = None
        self._read_frame_count = 0
        self._timings: list[Timings] = []

    def read_timings(
        self, inputs: CaseInputs, progress: Progress = ignore_progress
    ) -> list[Timings]:
        live_frames = inputs.external_frames
        source = (
            (inputs.get_files("capture"), inputs.tables.get("capture"))
            if live_frames is None
            else live_frames
        )
        with self._lock:
            if source is not self._source and (live_frames is not None or source != self._source):
                self._source, self._read_frame_count, self._timings = source, 0, []
            if live_frames is not None or not self._read_frame_count:
                self._read_new_frames(inputs, progress)
            return list(self._timings)

    def _read_new_frames(self, inputs: CaseInputs, progress: Progress) -> None:
        frames, new_timings = inputs.captured_frames, []
        frame_count = len(frames)
        for index in range(self._read_frame_count, frame_count):
            progress(index, frame_count, "Reading timings")
            frame = frames[index]
            # A frame that crashed ended early, so its duration is not representative.
            if frame.timings and not frame.fault_registers:
                new_timings.append(frame.timings)
        self._timings += new_timings
        self._read_frame_count = frame_count


def emulate_timings(analysis: "Analysis", progress: Progress = ignore_progress) -> list[Timings]:
    """Run the analysed frame in QEMU and return its instruction counts."""
    from inspector.case.emulation import emulate_frame

    timings = emulate_frame(analysis, progress, layers=False).frame.timings
    return [timings] if timings else []


def compute_time_budget(
    inputs: CaseInputs, timings: Sequence[Timings]
) -> tuple[TimingSamples, BudgetReport]:
    limits = get_limits(inputs)
    samples = collect_samples(timings, limits.clock_mhz)
    return samples, build_time_report(samples, limits, get_deployed_model(inputs))


def compute_energy_budget(
    inputs: CaseInputs, timings: Sequence[Timings] = ()
) -> tuple[EnergyParameters, BudgetReport]:
    """Report battery life, using the measured `timings` and the model's size for an update."""
    from inspector.budget.energy.report import build_energy_report

    limits, model = get_limits(inputs), get_deployed_model(inputs)
    samples = collect_samples(timings, limits.clock_mhz) if timings else None
    model_bytes = len(model.content) if model else None
    energy, sources = resolve_parameters(
        inputs.profile.tables.get("energy", {}), samples, model_bytes
    )
    return energy, build_energy_report(energy, sources, limits, samples)
