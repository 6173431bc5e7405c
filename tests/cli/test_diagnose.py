import json

import numpy as np
import pytest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.demo.examples import load_teaching_case
from inspector.demo.injection.captures import create_fault_captures
from tests.cli.runner import MODEL, SCENE, run_cli

FAULT_DIRECTORIES = """
    bias-missing candidate-cap channel-scale channel-tail decode-corner decode-scale
    decode-transposed decode-unsigned decode-xy-swap healthy-boxes healthy-other-rounding
    healthy-own-resize input-bgr input-bgr-own-resize input-fit input-flip input-pitch input-planar
    input-range input-rgb565-swap input-sign nms-agnostic nms-missing output-unwritten padding
    shared-scale shift stale-lines weight-layout weights-erased zero-point-ignored
""".split()  # noqa: SIM905


def test_every_fault_directory_is_listed(corpus):
    assert sorted(path.name for path in (corpus / "faults").iterdir()) == sorted(FAULT_DIRECTORIES)


@pytest.mark.parametrize("name", FAULT_DIRECTORIES)
def test_an_independently_injected_fault_is_the_first_finding(corpus, name):
    directory = corpus / "faults" / name
    expected = json.loads((directory / "expected.json").read_text())
    model = ["--model", corpus / "models" / f"{expected['model']}.tflite"] * bool(expected["model"])
    result = run_cli(
        "diagnose",
        *(directory / capture_name for capture_name in expected["captures"]),
        *model,
        *("--image", *directory.glob("image.*")),
        *("--profile", directory / "profile.toml"),
        "--json",
    )
    verdict, findings = result.json["verdict"], result.json["findings"]
    if expected["cause"] is None:
        assert (result.status, verdict, findings) == (0, "healthy", [])
        return
    assert (result.status, verdict) == (1, "faulty")
    assert [(f["cause"], f["layer"]) for f in findings] == [(expected["cause"], expected["layer"])]
    assert findings[0]["proven"] == (name != "stale-lines")


def write_faulty_captures(directory, cause):
    for file in create_fault_captures(Case.open([MODEL, SCENE]), 0, cause):
        (directory / file.name).write_bytes(file.content)
    return sorted(directory.iterdir())


def test_the_text_leads_with_the_cause_and_its_fix(tmp_path):
    result = run_cli("diagnose", *write_faulty_captures(tmp_path, "input-bgr"), MODEL, SCENE)
    first, second, *_ = result.out.splitlines()
    assert result.status == 1
    assert first.startswith("Proven (input-bgr). Red and blue") and "2,352 output bytes" in first
    assert second.startswith("  Fix: Swap the channels")


def test_insufficient_data_exits_3_and_names_the_next_capture(tmp_path):
    result = run_cli(
        "diagnose", *write_faulty_captures(tmp_path, "input-bgr"), "--model", MODEL, "--json"
    )
    assert (result.status, result.json["verdict"]) == (3, "undecided")
    assert "input tensor" in result.json["next_capture"]
    assert {s["stage"] for s in result.json["stages"] if not s["checked"]} >= {"input", "layer"}


def test_one_frame_can_be_chosen(tmp_path):
    files = *write_faulty_captures(tmp_path, "output-stale"), MODEL
    assert run_cli("diagnose", *files, "--json").json["frame"] == 2
    assert run_cli("diagnose", *files, "--frame", 1).status == 0
    out_of_range = run_cli("diagnose", *files, "--frame", 3)
    assert out_of_range.status == 2 and "no frame 3" in out_of_range.err


def test_a_report_on_a_late_frame_uses_the_previous_frames(tmp_path):
    scenes = ["walker", "fox", "bear", "pickup", "deer", "crowd", "trailhead", "far-away"]
    analyses = [analyse(load_teaching_case(scene)) for scene in scenes]
    outputs = [analysis.outputs[0].values for analysis in (*analyses[:-1], analyses[-2])]
    for index, (analysis, output) in enumerate(zip(analyses, outputs, strict=True)):
        np.savez(tmp_path / f"{index}.npz", input=analysis.compute_input(), output=output)
    files, page = sorted(tmp_path.glob("*.npz")), tmp_path / "report.html"
    assert run_cli("report", MODEL, *files, "--frame", 8, "--out", page).status == 0
    assert "output-stale" in page.read_text("utf-8")
