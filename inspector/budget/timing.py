"""Frame and layer timings reported by a board, checked against a deadline."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.budget import amounts
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    ReportColumn,
    ReportTable,
)
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.frame import Timings
from inspector.core.signature import format_layer_key
from inspector.core.tensor import Array
from inspector.model import Graph

FRAME_SPAN = "frame"
_LAYER_SPAN = re.compile(r"op(\d{3,9})")


def parse_layer_index(span: str) -> int | None:
    match = _LAYER_SPAN.fullmatch(span)
    return int(match[1]) if match else None


@dataclass(frozen=True, eq=False)
class TimingSamples:
    """Durations in `unit`: one per frame in `frames`, and by span name in `spans`.

    `seconds_per_unit` is None if the clock is unknown. `ignored_count` is the number of frames
    whose unit or clock differs from the last frame's.
    """

    unit: str
    frames: Array
    spans: Mapping[str, Array]
    seconds_per_unit: float | None
    ignored_count: int = 0

    @property
    def is_measured(self) -> bool:
        """Whether the samples convert to real time, which instruction counts do not."""
        return self.unit != "instructions" and self.seconds_per_unit is not None

    @property
    def layers(self) -> dict[int, Array]:
        indexed_spans = ((parse_layer_index(name), values) for name, values in self.spans.items())
        return {index: values for index, values in indexed_spans if index is not None}

    def format_amount(self, amount: float) -> str:
        if self.seconds_per_unit is None:
            return amounts.format_si_count(amount)
        return amounts.format_duration(amount * self.seconds_per_unit)

    def compute_deadline(self, limits: BudgetLimits) -> float | None:
        """Return the strictest applicable limit in `unit`, or None."""
        bounds: list[float | None] = [limits.frame_count] if self.unit != "us" else []
        if limits.frame_ms and self.seconds_per_unit:
            bounds.append(round(limits.frame_ms / 1e3 / self.seconds_per_unit, 6))
        return min((bound for bound in bounds if bound is not None), default=None)


def collect_samples(timings: Sequence[Timings], clock_mhz: float | None = None) -> TimingSamples:
    """Group `timings` by span name. A frame without a total gets the sum of its spans."""
    if not timings:
        raise InspectorError(
            "No frame has timings; add a recording whose board calls probe_time, or a model and "
            "an image to run in QEMU."
        )
    last = timings[-1]
    comparable = [
        timing for timing in timings if (timing.unit, timing.clock_hz) == (last.unit, last.clock_hz)
    ]
    spans: dict[str, list[float]] = {}
    for timing in comparable:
        for name, value in timing.spans.items():
            spans.setdefault(name, []).append(value)
    spans.pop(FRAME_SPAN, None)
    clock_hz = 1e6 if last.unit == "us" else last.clock_hz or (clock_mhz and clock_mhz * 1e6)
    return TimingSamples(
        last.unit,
        np.array([_compute_frame_total(timing.spans) for timing in comparable], float),
        {name: np.array(values, float) for name, values in spans.items()},
        1 / clock_hz if clock_hz else None,
        len(timings) - len(comparable),
    )


def _compute_frame_total(spans: Mapping[str, float]) -> float:
    if FRAME_SPAN in spans:
        return spans[FRAME_SPAN]
    # Layer spans are nested in the inference span, so they must not be added to it.
    has_inference_span = "npu" in spans or "inference" in spans
    return sum(
        value
        for name, value in spans.items()
        if not (has_inference_span and _LAYER_SPAN.fullmatch(name))
    )


def compute_percentile(values: Array, percent: float) -> float:
    """Return the nearest-rank percentile, which is always an element of `values`."""
    return float(np.percentile(values, percent, method="inverted_cdf"))


def build_time_report(
    samples: TimingSamples, limits: BudgetLimits, graph: Graph | None = None
) -> BudgetReport:
    frames, deadline, format_amount = (
        samples.frames,
        samples.compute_deadline(limits),
        samples.format_amount,
    )
    statistics = {f"p{percent}": compute_percentile(frames, percent) for percent in (50, 90, 99)}
    statistics |= {
        "min": float(frames.min()),
        "max": float(frames.max()),
        "jitter": float(frames.std()),
    }
    late_count = int((frames > deadline).sum()) if deadline is not None else None
    failed = deadline is not None and compute_percentile(frames, limits.percentile) > deadline
    notes = [
        BudgetNote(_summarize_samples(samples, statistics)),
        *_describe_limitations(samples, limits),
    ]
    if deadline is not None:
        message = (
            f"{late_count:,} of {len(frames):,} frames missed" if late_count else "No frame missed"
        )
        message += f" the deadline of {format_amount(deadline)};"
        message += f" the slowest took {format_amount(statistics['max'])}."
        notes.insert(
            0, BudgetNote(message, "bad" if failed else "unsure" if late_count else "good")
        )
    if samples.is_measured:
        detail = f"at worst {format_amount(statistics['max'])}"
    else:
        detail = samples.unit if samples.seconds_per_unit is None else "estimate"
    values = {"unit": samples.unit, "seconds_each": samples.seconds_per_unit, "frames": len(frames)}
    return BudgetReport(
        [BudgetMetric("Time", format_amount(statistics["p50"]), detail, failed)],
        notes,
        [_build_span_table(samples, graph)],
        values | statistics | {"deadline": deadline, "late_frames": late_count},
        undecided=deadline is None and (limits.frame_ms, limits.frame_count) != (None, None),
    )


def _summarize_samples(samples: TimingSamples, statistics: Mapping[str, float]) -> str:
    format_amount, unit = (
        samples.format_amount,
        "" if samples.seconds_per_unit else f" {samples.unit}",
    )
    if len(samples.frames) == 1:
        return f"One frame: {format_amount(statistics['p50'])}{unit}."
    return (
        f"{len(samples.frames):,} frames: median {format_amount(statistics['p50'])}{unit}, "
        f"90 % within {format_amount(statistics['p90'])}, "
        f"99 % within {format_amount(statistics['p99'])}. "
        f"Jitter is {format_amount(statistics['jitter'])} (standard deviation), "
        f"{format_amount(statistics['max'] - statistics['min'])} from fastest to slowest."
    )


def _describe_limitations(samples: TimingSamples, limits: BudgetLimits) -> Iterator[BudgetNote]:
    if samples.seconds_per_unit is None:
        text = f"These are {samples.unit}; give the clock (limits.clock_mhz) to see them as time."
        yield BudgetNote(text, "unsure" if limits.frame_ms else "plain")
    elif samples.unit == "instructions":
        yield BudgetNote(
            f"An estimate, at one instruction a cycle and {1e-6 / samples.seconds_per_unit:g} MHz: "
            "QEMU models no wait states, caches or multi-cycle instructions.",
            "unsure",
        )
    elif samples.unit == "us" and limits.frame_count is not None:
        yield BudgetNote("The board reports time, so limits.frame_count does not apply.", "unsure")
    if samples.ignored_count:
        frames = format_count(samples.ignored_count, "frame")
        yield BudgetNote(f"Ignored: {frames} timed in another unit or at another clock.", "unsure")


def _compute_p99_and_jitter(values: Array) -> tuple[float | None, float | None]:
    return (
        (compute_percentile(values, 99), float(values.std())) if len(values) > 1 else (None, None)
    )


def _build_span_table(samples: TimingSamples, graph: Graph | None) -> ReportTable:
    kinds = {format_layer_key(op.index): op.kind for op in graph.operators} if graph else {}
    frame_median = compute_percentile(samples.frames, 50) or 1
    rows = [
        (name, kinds.get(name), median, median / frame_median, *_compute_p99_and_jitter(values))
        for name, values in samples.spans.items()
        for median in [compute_percentile(values, 50)]
    ]
    columns = (
        ReportColumn("name", "Span"),
        ReportColumn("op", "Operator"),
        ReportColumn("p50", "Median", samples.format_amount),
        ReportColumn("share", "Fraction", amounts.format_percent),
        ReportColumn("p99", "99 %", samples.format_amount),
        ReportColumn("jitter", "Jitter", samples.format_amount),
    )
    return ReportTable(
        "spans", "Spans, slowest first", columns, sorted(rows, key=lambda row: -row[2])
    )
