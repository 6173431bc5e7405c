"""The cost and accuracy of sending only the frames whose confidence is below a threshold."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from inspector.budget import amounts
from inspector.budget.energy.battery import SECONDS_PER_DAY, SECONDS_PER_HOUR, BatteryModel
from inspector.budget.energy.parameters import LINK_TITLES, EnergyParameters
from inspector.budget.energy.report import check_battery_life
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    ReportColumn,
    ReportTable,
    check_limit,
)
from inspector.core.formatting import format_count
from inspector.core.tensor import Array


@dataclass(frozen=True, eq=False)
class FrameConfidences:
    """Per-frame arrays: `confidence`, `size_bytes` and `is_correct` (1, 0, or NaN if unlabelled).

    `unusable_count` is the number of excluded frames. `is_simulated` is true if the confidences
    come from the simulator and not from a board.
    """

    confidence: Array
    size_bytes: Array
    is_correct: Array
    unusable_count: int = 0
    is_simulated: bool = False

    @classmethod
    def from_frames(
        cls,
        frames: Sequence[tuple[float, int, bool | None]],
        unusable_count: int = 0,
        is_simulated: bool = False,
    ) -> "FrameConfidences":
        confidence, size_bytes, is_correct = np.array(frames, float).reshape(-1, 3).T
        return cls(confidence, size_bytes, is_correct, unusable_count, is_simulated)


def compute_frame_confidence(scores: Array, threshold: float) -> float:
    """Return the confidence of the frame's least certain decision; 1 if it has no candidate.

    That is the score for a box at or above `threshold`, and 1 − score for a box below it.
    """
    return float(np.where(scores >= threshold, scores, 1 - scores).min(initial=1.0))


@dataclass(frozen=True)
class SendingPolicy:
    """The result of sending the frames whose confidence is below `threshold`.

    `kept_accuracy` covers the labelled frames that are not sent. `accuracy` covers all labelled
    frames, assuming that the receiver classifies every sent frame correctly.
    """

    threshold: float
    sent_fraction: float
    sent_bytes: int
    link_seconds: float
    days: float
    kept_accuracy: float | None
    accuracy: float | None


def _get_frame_link(energy: EnergyParameters) -> str:
    return energy.link if energy.downlink == "same" else energy.downlink


def evaluate_policies(
    confidences: FrameConfidences, energy: EnergyParameters, thresholds: Sequence[float]
) -> list[SendingPolicy]:
    """Evaluate each of `thresholds`, assuming that every event produces a frame like these."""
    battery, frame_count = BatteryModel(energy), len(confidences.confidence)
    sizes = (
        np.full(frame_count, energy.frame_bytes) if energy.frame_bytes else confidences.size_bytes
    )
    unique_sizes, size_indices = np.unique(sizes, return_inverse=True)
    transfers = np.array(
        [battery.estimate_transfer(size, _get_frame_link(energy)) for size in unique_sizes.tolist()]
    )
    _, seconds, _, charge = transfers[size_indices].T
    order = np.argsort(confidences.confidence)
    columns = np.stack(
        [sizes, seconds, charge, ~np.isnan(confidences.is_correct), confidences.is_correct == 1]
    )
    cumulative_sums = np.pad(columns[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    labelled_count, correct_count = cumulative_sums[3:, -1].tolist()
    results = []
    for threshold in thresholds:
        sent_count = int(np.searchsorted(confidences.confidence[order], threshold))
        size, airtime_s, charge_mas, labelled_sent, correct_sent = cumulative_sums[
            :, sent_count
        ].tolist()
        kept_count, kept_correct = labelled_count - labelled_sent, correct_count - correct_sent
        results.append(
            SendingPolicy(
                threshold,
                sent_count / frame_count,
                round(size),
                airtime_s,
                battery.estimate_life_days(
                    energy.events * charge_mas / frame_count / SECONDS_PER_HOUR
                ),
                kept_correct / kept_count if kept_count else None,
                (kept_correct + labelled_sent) / labelled_count if labelled_count else None,
            )
        )
    return results


def build_sending_report(
    confidences: FrameConfidences, energy: EnergyParameters, limits: BudgetLimits
) -> BudgetReport:
    thresholds = [step / 20 for step in range(21)]
    selected, send_all, *sweep = evaluate_policies(
        confidences, energy, [energy.send_below, np.inf, *thresholds]
    )
    frame_count, saved_fraction = (
        len(confidences.confidence),
        1 - selected.sent_bytes / (send_all.sent_bytes or 1),
    )
    failures = [
        *check_limit(
            "The fraction sent",
            100 * selected.sent_fraction,
            limits.sent_percent,
            "{:.2f} %".format,
        ),
        *check_battery_life(selected.days, limits),
    ]
    notes = [
        *failures,
        BudgetNote(
            f"{round(selected.sent_fraction * frame_count):,} of "
            f"{format_count(frame_count, 'frame')} are under {selected.threshold:g}: "
            f"{amounts.format_data_volume(selected.sent_bytes)} of "
            f"{amounts.format_data_volume(send_all.sent_bytes)} is sent, "
            f"{100 * saved_fraction:.2f} % less. The "
            f"battery lasts {amounts.format_rounded(selected.days)} days, against "
            f"{amounts.format_rounded(send_all.days)} if every frame is sent."
        ),
        _describe_link_usage(selected, energy, frame_count),
        _describe_accuracy(selected, sweep[0]),
    ]
    if confidences.unusable_count:
        unusable_text = format_count(confidences.unusable_count, "unusable frame")
        notes.append(
            BudgetNote(f"Ignored: {unusable_text}, unreadable or without a capture.", "unsure")
        )
    if confidences.is_simulated:
        notes.append(
            BudgetNote("The confidences are the simulator's; no board output was supplied.")
        )
    columns = (
        ReportColumn("threshold", "Threshold", "{:.2f}".format),
        ReportColumn("share", "Sent", amounts.format_percent),
        ReportColumn("sent_bytes", "Bytes", amounts.format_data_volume),
        ReportColumn("link_seconds", "Airtime", amounts.format_duration),
        ReportColumn("days", "Days", amounts.format_rounded),
        ReportColumn("kept_accuracy", "Unsent accuracy", amounts.format_percent),
        ReportColumn("accuracy", "Overall accuracy", amounts.format_percent),
    )
    detail = f"of {format_count(frame_count, 'frame')}"
    return BudgetReport(
        [
            BudgetMetric(
                "Sent", amounts.format_percent(selected.sent_fraction), detail, bool(failures)
            )
        ],
        notes,
        [ReportTable("thresholds", "Thresholds", columns, [*map(astuple, sweep)])],
        dict(zip((column.key for column in columns), astuple(selected), strict=True))
        | {"frames": frame_count, "total_bytes": send_all.sent_bytes, "saved": saved_fraction},
        undecided=bool(confidences.unusable_count),
    )


def _describe_link_usage(
    selected: SendingPolicy, energy: EnergyParameters, frame_count: int
) -> BudgetNote:
    link, daily_airtime_s = (
        _get_frame_link(energy),
        selected.link_seconds / frame_count * energy.events,
    )
    text = f"That is {amounts.format_duration(selected.link_seconds)} on air by {LINK_TITLES[link]}"
    if energy.downlink != "same":
        pass_count = selected.link_seconds / (60 * energy.pass_minutes)
        text += (
            f", or {amounts.format_rounded(pass_count)} passes of {energy.pass_minutes:g} minutes"
        )
    text += f"; {amounts.format_duration(daily_airtime_s)} a day at {energy.events:,g} events"
    available_s = (
        SECONDS_PER_DAY * (energy.duty_percent / 100 - BatteryModel(energy).duty_cycle)
        if link == "lora"
        else SECONDS_PER_DAY
    )
    if daily_airtime_s > available_s:
        return BudgetNote(
            f"{text}, but the link allows only {amounts.format_duration(max(available_s, 0))}.",
            "unsure",
        )
    return BudgetNote(f"{text}.")


def _describe_accuracy(selected: SendingPolicy, send_none: SendingPolicy) -> BudgetNote:
    if selected.accuracy is None or send_none.accuracy is None:
        return BudgetNote("Add labels to see the accuracy at each threshold.")
    return BudgetNote(
        f"The board's accuracy is {amounts.format_percent(send_none.accuracy)} on the labelled "
        "frames. If the receiver corrects the sent frames, it is "
        f"{amounts.format_percent(selected.accuracy)}."
    )
