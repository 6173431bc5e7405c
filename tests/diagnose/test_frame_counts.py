"""A capture's verdict covers all its frames."""

import pytest

from inspector.case import diagnosis
from tests.cli.runner import MODEL, SCENE, run_cli
from tests.diagnose.frame_logs import HEALTHY, SWAPPED_CHANNELS, TRUNCATED, write_log


@pytest.mark.parametrize(
    ("outputs", "flags", "status", "frame_number", "counts"),
    [
        ([HEALTHY] * 3, [], 0, 1, {"healthy": 3}),
        ([HEALTHY, *[TRUNCATED] * 3], [], 3, 2, {"damaged": 3, "healthy": 1}),
        ([HEALTHY] * 250 + [SWAPPED_CHANNELS], [], 1, 251, {"faulty": 1, "healthy": 250}),
        ([TRUNCATED] * 5 + [SWAPPED_CHANNELS] * 2, [], 1, 6, {"faulty": 2, "damaged": 5}),
        (
            [SWAPPED_CHANNELS] + [HEALTHY] * 205,
            [],
            1,
            1,
            {"faulty": 1, "unchecked": 5, "healthy": 200},
        ),
        ([HEALTHY, TRUNCATED], ["--frame", 1], 0, 1, {"unchecked": 1, "healthy": 1}),
    ],
)
def test_json_counts_every_frame(tmp_path, outputs, flags, status, frame_number, counts):
    result = run_cli("diagnose", write_log(tmp_path, outputs), MODEL, SCENE, "--json", *flags)
    assert (result.status, result.json["frame"]) == (status, frame_number)
    assert {state: n for state, n in result.json["frame_counts"].items() if n} == counts


def test_text_leads_with_the_worst_state(tmp_path):
    result = run_cli("diagnose", write_log(tmp_path, [HEALTHY, TRUNCATED, HEALTHY]), MODEL, SCENE)
    assert result.out.startswith("Frame 2 of 3.\n3 frames: 1 damaged, 2 healthy.\nUndecided.")


def test_repeated_frame_is_diagnosed_once(tmp_path, monkeypatch):
    calls, diagnose_frame = [], diagnosis.diagnose_frame

    def record_call(*args, **kwargs):
        calls.append(args)
        return diagnose_frame(*args, **kwargs)

    monkeypatch.setattr(diagnosis, "diagnose_frame", record_call)
    assert run_cli("diagnose", write_log(tmp_path, [HEALTHY] * 20), MODEL, SCENE).status == 0
    assert len(calls) == 1


@pytest.mark.parametrize("flags", [[], ["--frame", 1]])
def test_report_leads_with_the_worst_frame(tmp_path, flags):
    log, page = write_log(tmp_path, [HEALTHY, TRUNCATED]), tmp_path / "report.html"
    assert run_cli("report", log, MODEL, SCENE, "--out", page, *flags).status == 0
    expected = "<h1 class='undecided'>2 frames: 1 damaged, 1 healthy. Frame 2: "
    assert expected in page.read_text("utf-8")
