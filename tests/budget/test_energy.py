"""The energy model and the sending policy, against independently calculated values."""

import numpy as np
import pytest
from pytest import approx

from inspector.budget.energy.lora import compute_airtime
from inspector.budget.energy.parameters import PARAMETERS, EnergyParameters, resolve_parameters
from inspector.budget.energy.report import build_energy_report
from inspector.budget.energy.sending import (
    FrameConfidences,
    build_sending_report,
    compute_frame_confidence,
    evaluate_policies,
)
from inspector.budget.limits import BudgetLimits
from inspector.budget.timing import collect_samples
from inspector.core.errors import InspectorError
from inspector.core.frame import Timings


def compute_energy_json(samples=None, **settings):
    return build_energy_report(
        *resolve_parameters(settings, samples), BudgetLimits(), samples
    ).to_json()


def get_parameter_sources(result):
    return {row["key"]: (row["value"], row["source"]) for row in result["parameters"]}


@pytest.mark.parametrize(("size", "factor", "ms"), [(23, 9, 205.8), (25, 9, 205.8), (63, 7, 118.0)])
def test_airtime(size, factor, ms):
    assert round(1000 * compute_airtime(size, factor), 1) == ms


@pytest.mark.parametrize(
    ("stated", "key", "expected"),
    [
        ({}, "asleep_ua", 80.2),
        ({}, "event_mas", 175.0),
        ({"link": "lte"}, "event_mas", 1145.1),
        ({"link": "wifi"}, "event_mas", 708.5),
        ({}, "heartbeat_mas", 52.4),
        ({"link": "wifi"}, "heartbeat_mas", 52.4),
        ({}, "daily_mah", 4.7),
        ({}, "days", 403),
        ({"cells": 2, "temperature": -20}, "days", 414),
        ({"sleep": "stop"}, "days", 41),
        ({}, "days_in_stop", 41),
        ({}, "december_mah", 194),
        ({}, "june_mah", 1944),
        ({"temperature": 85}, "asleep_ua", round(149 * 1.8 / (3.6 * 0.85) + 27, 1)),
    ],
)
def test_camera_results_match_the_reference_calculation(stated, key, expected):
    assert (
        round(compute_energy_json(**stated)[key], 1 if isinstance(expected, float) else 0)
        == expected
    )


def test_a_model_update_by_lora():
    rows = {row["spreading_factor"]: row for row in compute_energy_json()["lora"]}
    assert {row["update_frames"] for row in rows.values()} == {67_259}
    assert [round(rows[factor]["update_days"], 1) for factor in (7, 12)] == [9.2, 217.5]


def test_a_sensor_node_is_the_same_model_with_other_parameters():
    zeroed_keys = ("boot_s", "exposure_s", "npu_s", "wifi_s", "heartbeats", "motion_ua", "rest_ua")
    node = dict.fromkeys(zeroed_keys, 0) | {
        "link": "wifi",
        "rail_v": 3.6,
        "efficiency_percent": 100,
    }
    result = compute_energy_json(
        **node, run_ma=8.5, postprocess_s=0.03, events=86_400 / 5, standby_ua=2.5
    )
    assert round(result["average_ua"], 1) == 53.5


def test_no_solar_charge_is_counted_below_freezing():
    assert "balance of +188" in " ".join(compute_energy_json()["notes"])
    assert "solar charge is ignored" in " ".join(compute_energy_json(temperature=-20)["notes"])


def test_phase_charges_sum_to_the_daily_charge():
    result = compute_energy_json(link="lte", events=300)
    assert sum(row["daily_mah"] for row in result["phases"]) == approx(2700 / result["days"])


def test_events_that_exceed_a_day_are_rejected():
    with pytest.raises(InspectorError, match="room for"):
        compute_energy_json(events=50_000)


def test_every_parameter_changes_some_result():
    frames = FrameConfidences.from_frames([(0.1, 1000, None)])

    def compute_all_results(**changed):
        result = []
        for choices in (
            {"temperature": 0},
            {"link": "lte", "temperature": 50},
            {"link": "wifi"},
            {"downlink": "uhf"},
            {"downlink": "s-band"},
        ):
            energy_json = compute_energy_json(**choices, **changed) | {"parameters": None}
            result += (
                energy_json,
                build_sending_report(
                    frames, EnergyParameters(**choices, **changed), BudgetLimits()
                ).to_json(),
            )
        return result

    baseline = compute_all_results()
    for key in PARAMETERS:
        value = getattr(EnergyParameters(), key)
        assert compute_all_results(**{key: type(value)(value * 0.8) or 5}) != baseline, key


def test_an_edited_datasheet_value_is_an_estimate_unless_its_source_is_given():
    datasheet = {
        key
        for key, (_, source) in get_parameter_sources(compute_energy_json()).items()
        if source == "datasheet"
    }
    assert datasheet == {"run_ma", "sleep_ma", "stop_ma", "standby_ua", "standby_hot_ua"}
    result = get_parameter_sources(compute_energy_json(run_ma=90, npu_ma=150, measured=["npu_ma"]))
    assert (result["run_ma"], result["npu_ma"]) == ((90, "estimate"), (150, "measured"))


def test_measured_phases_override_estimates_but_not_user_values():
    frames = [Timings("us", {"boot": 2e5, "npu": npu, "op000": 9}, None) for npu in (2e4, 4e4)]
    result = get_parameter_sources(compute_energy_json(collect_samples(frames), boot_s=0.5))
    assert result["npu_s"] == (approx(0.03), "measured")
    assert (result["boot_s"], result["exposure_s"]) == ((0.5, "estimate"), (1, "estimate"))


@pytest.mark.parametrize(("unit", "clock"), [("cycles", None), ("instructions", 400)])
def test_cycle_and_instruction_counts_keep_the_estimates_with_a_note(unit, clock):
    result = compute_energy_json(collect_samples([Timings(unit, {"npu": 1e6}, None)], clock))
    assert get_parameter_sources(result)["npu_s"] == (0.1, "estimate")
    assert f"counts {unit}" in result["notes"][-1]


def test_sending_matches_the_published_satellite_results():
    """The published 14.23 % of 5,400 frames lies between 768 and 769 frames."""
    frames = FrameConfidences.from_frames(
        [(0.3 if n < 768 else 0.9, 12_288, None) for n in range(5400)]
    )
    result = build_sending_report(
        frames, EnergyParameters(downlink="s-band"), BudgetLimits()
    ).to_json()
    assert (round(result["total_bytes"] / 1e6, 1), round(result["sent_bytes"] / 1e6, 2)) == (
        66.4,
        9.44,
    )
    assert (result["share"], result["saved"]) == approx((0.1423, 0.8577), abs=1e-4)
    assert result["link_seconds"] == approx(768 * 12_288 * 8 / 256_000)
    by_uhf = build_sending_report(frames, EnergyParameters(downlink="uhf"), BudgetLimits())
    assert "13.1 passes of 10 minutes" in by_uhf.notes[1].text


def test_accuracy_and_life_follow_the_threshold():
    frames = [(0.2, 4000, False), (0.5, 2000, True), (0.7, 100, False), (0.9, 100, True)]
    confidences = FrameConfidences.from_frames([*frames, (0.95, 100, None)])
    none, one, two = evaluate_policies(confidences, EnergyParameters(link="lte"), [0, 0.5, 0.6])
    assert [(policy.sent_fraction, policy.sent_bytes) for policy in (one, two)] == [
        (0.2, 4000),
        (0.4, 6000),
    ]
    assert [policy.accuracy for policy in (none, one, two)] == [0.5, 0.75, 0.75]
    assert [policy.kept_accuracy for policy in (none, one, two)] == [0.5, approx(2 / 3), 0.5]
    # Ten of the day's 50 events send 4,000 bytes at 300 kbit/s, with the core in sleep.
    extra_mah = 10 * 32 / 300 * (120 + 80.9 * 1.8 / 3.06) / 3600
    assert one.days == approx(2700 / (2700 / compute_energy_json(link="lte")["days"] + extra_mah))


def test_confidence_is_high_for_an_empty_frame_and_low_near_the_threshold():
    assert compute_frame_confidence(np.array([]), 0.5) == 1
    assert compute_frame_confidence(np.array([0.95, 0.45]), 0.5) == approx(0.55)
    assert compute_frame_confidence(np.array([0.6, 0.1]), 0.5) == approx(0.6)
