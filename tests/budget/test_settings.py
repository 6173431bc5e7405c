"""Budget settings persist, and timings from a live board accumulate."""

from inspector.budget.case_reports import (
    TimingCache,
    compute_energy_budget,
    compute_firmware_budget,
)
from inspector.budget.settings import with_settings
from inspector.case.archive import load_case, save_case
from inspector.case.case import Case
from inspector.case.inputs import CaseInputs
from inspector.core.frame import Frame, Timings
from testkit.firmware_builds import BUNDLED_ELF


def test_edits_survive_a_saved_case_and_a_saved_profile(tmp_path):
    inputs = Case.open([BUNDLED_ELF]).inputs
    for table, values in {
        "limits": {"flash": "8 KB", "days": "500"},
        "memory": {"regions": [{"name": "ROM", "start": "0x0", "size": "0x1000"}]},
        "energy": {"link": "Wi-Fi", "npu_ma": "150,5", "measured": ["npu_ma"]},
    }.items():
        inputs = with_settings(inputs, table, values)
    save_case(Case(inputs), tmp_path / "saved.case")
    (tmp_path / "saved.toml").write_text(inputs.profile.to_toml(), "utf-8")

    def compute_results(inputs):
        return [
            compute_budget(inputs)[1].to_json()
            for compute_budget in (compute_firmware_budget, compute_energy_budget)
        ]

    expected = compute_results(inputs)
    assert all(entry["failures"] for entry in expected)
    assert compute_results(load_case(tmp_path / "saved.case").inputs) == expected
    assert compute_results(Case.open([BUNDLED_ELF, tmp_path / "saved.toml"]).inputs) == expected


def test_live_timings_are_appended_and_exclude_crashed_frames():
    def make_frame(us, **fields):
        return Frame(timings=Timings("us", {"frame": us}, None), **fields)

    frames, cache = [make_frame(10)], TimingCache()
    inputs = CaseInputs(external_frames=frames)
    assert len(cache.read_timings(inputs)) == 1
    frames += make_frame(1, fault_registers={"cfsr": 1}), make_frame(30)
    assert [entry.spans["frame"] for entry in cache.read_timings(inputs)] == [10, 30]
