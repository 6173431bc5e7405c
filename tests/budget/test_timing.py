import statistics

import pytest

from inspector.budget.limits import BudgetLimits
from inspector.budget.timing import build_time_report, collect_samples
from inspector.core.frame import Timings


def build_report(frames, unit="us", clock_hz=None, **limits):
    limits = BudgetLimits(**limits)
    timings = [Timings(unit, spans, clock_hz) for spans in frames]
    return build_time_report(collect_samples(timings, limits.clock_mhz), limits)


HUNDRED_FRAMES = [{"frame": 1000 * ms} for ms in range(100, 0, -1)]


def test_percentiles_are_by_nearest_rank_and_jitter_is_the_standard_deviation():
    values = build_report(HUNDRED_FRAMES).values
    assert [values[key] / 1000 for key in ("min", "p50", "p90", "p99", "max")] == [
        1,
        50,
        90,
        99,
        100,
    ]
    assert values["jitter"] == pytest.approx(1000 * statistics.pstdev(range(100)))


@pytest.mark.parametrize(
    ("limits", "late", "fails"),
    [
        ({"frame_ms": 100}, 0, False),
        ({"frame_ms": 99}, 1, True),
        ({"frame_ms": 99, "percentile": 99}, 1, False),
        ({"frame_ms": 98, "percentile": 99}, 2, True),
    ],
)
def test_the_deadline_applies_to_the_given_percentile(limits, late, fails):
    report = build_report(HUNDRED_FRAMES, **limits)
    assert report.values["late_frames"] == late
    assert bool(report.failures) == report.metrics[0].failed == fails


def test_a_keyword_spotter_that_takes_just_its_9_2_ms_passes():
    assert not build_report([{"frame": 3_680_000}], "cycles", 400_000_000, frame_ms=9.2).failures
    assert build_report([{"frame": 3_680_001}], "cycles", 400_000_000, frame_ms=9.2).failures


def test_a_millisecond_deadline_is_undecided_for_cycles_without_a_clock():
    frames = [{"frame": 5_000_000}]
    assert build_report(frames, "cycles", frame_ms=9).undecided
    assert build_report(frames, "cycles", frame_ms=9, clock_mhz=400).failures
    assert build_report(frames, "cycles", frame_count=4_999_999).failures


def test_a_frame_without_a_total_counts_no_layer_twice():
    layers = {"op000": 30, "op001": 60, "postprocess": 5}
    assert build_report([layers]).values["max"] == 95
    assert build_report([layers | {"npu": 100}]).values["max"] == 105


def test_frames_at_another_clock_are_ignored():
    samples = collect_samples([Timings("cycles", {"frame": 9}, hz) for hz in (100, 200, 200)])
    assert (len(samples.frames), samples.ignored_count, samples.seconds_per_unit) == (2, 1, 1 / 200)
