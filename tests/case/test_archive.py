import base64
import io
import re
import subprocess
import sys
import zipfile
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from inspector.case.analysis import analyse
from inspector.case.archive import load_case, remove_models, save_case
from inspector.case.case import Case
from inspector.case.input_file import InputFile, create_input_file
from inspector.core.errors import InspectorError
from inspector.core.profile import Output
from inspector.demo.examples import load_recorded_case, load_teaching_case
from inspector.demo.injection.captures import create_fault_captures
from inspector.report.html import render_html_report
from tests.cli.runner import MODEL, SCENE, run_cli

FORMAT_1_CASE = Path(__file__).parents[1] / "compatibility" / "format_1" / "without-models.m55case"


def test_a_format_1_case_loads_completely():
    case = load_case(FORMAT_1_CASE)
    assert [(file.name, file.kind) for file in case.inputs.files] == [
        ("shapes of the model", "signature"),
        ("profile.toml", "profile"),
        ("deer.png", "source"),
        ("output.npz", "capture"),
        ("uart.log", "capture"),
    ]
    assert (case.notes, case.edits) == (
        "Hirsch über dem Weg\nsecond line",
        {"postprocess.conf": 0.5},
    )
    assert case.inputs.profile.tables == {"energy": {"cells": 2}}
    analysis = analyse(case)
    assert [analysis.pipeline.get_label(box.class_index) for box in analysis.detections.boxes] == [
        "animal"
    ]
    assert [match.difference for match in analysis.matches] == ["same"]


def test_a_round_trip_keeps_all_fields_and_needs_no_referenced_file(tmp_path):
    (tmp_path / "names.txt").write_text("a\nb\nc\n")
    (tmp_path / "p.toml").write_text('labels = "names.txt"\n[input]\nfit = "crop"')
    case = Case.open([MODEL, SCENE, tmp_path / "p.toml"], {"head.anchors": [[[1, 2]]]})
    inputs = case.inputs.with_table_values("capture", frame_size=[4, 4])
    inputs = replace(inputs, outputs=(Output((1, 7, 336), 0.5, -3),))
    case = replace(case, inputs=inputs, notes="<b>заметка</b>", frame_index=3)
    save_case(case, tmp_path / "ошибка 1.m55case")
    (tmp_path / "names.txt").unlink()

    loaded = load_case(tmp_path / "ошибка 1.m55case")
    assert (loaded.pipeline, loaded.pipeline.origins) == (case.pipeline, case.pipeline.origins)
    assert (loaded.notes, loaded.frame_index, loaded.inputs.profile) == (
        case.notes,
        3,
        inputs.profile,
    )
    assert [file.content for file in loaded.inputs.files[:2]] == [
        MODEL.read_bytes(),
        SCENE.read_bytes(),
    ]
    assert str(tmp_path).encode() not in zipfile.ZipFile(tmp_path / "ошибка 1.m55case").read(
        "m55case.json"
    )


def test_a_case_gives_the_verdict_of_its_files(tmp_path):
    (capture,) = create_fault_captures(load_teaching_case("person-by-car"), 0, "input-bgr")[:1]
    (tmp_path / capture.name).write_bytes(capture.content)
    files = (tmp_path / capture.name, "--model", MODEL, "--image", SCENE)
    assert run_cli("save", *files, "--out", tmp_path / "bug").status == 0
    from_files, from_archive = (
        run_cli("diagnose", *files, "--json"),
        run_cli("diagnose", tmp_path / "bug", "--json"),
    )
    assert (from_archive.status, from_archive.json) == (1, from_files.json)
    assert from_archive.json["findings"][0]["cause"] == "input-bgr"


def test_a_copy_without_models_decodes_and_contains_no_weights_or_layers(tmp_path):
    case = load_teaching_case("person-by-car")
    buffer = io.BytesIO()
    np.savez(buffer, op050=analyse(case).outputs[0].values)
    save_case(
        remove_models(case.with_files([create_input_file("o.npz", buffer.getvalue())])),
        tmp_path / "c",
    )
    stripped = load_case(tmp_path / "c")
    assert (stripped.inputs.model, stripped.inputs.signature.layers) == (None, ())
    assert analyse(stripped).detections.boxes == analyse(case).detections.boxes


def test_a_kill_during_saving_leaves_the_old_case(tmp_path):
    path = tmp_path / "bug.m55case"
    save_case(replace(load_recorded_case("coffee"), notes="old"), path)
    program = f"""
import os, pathlib, time
from inspector.case.case import Case
from inspector.case.archive import save_case
from inspector.case.input_file import InputFile
def stall_saving(done, total, description):
    if done == 2:
        print("writing", flush=True)
        time.sleep(100)
files = [InputFile(name, "capture", os.urandom(1 << 20)) for name in "ab"]
save_case(Case(notes="new").with_files(files), pathlib.Path(r"{path}"), stall_saving)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"writing"
        process.kill()
    assert load_case(path).notes == "old"


@given(st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_a_corrupt_case_is_rejected_or_loads_intact(
    tmp_path_factory, offset, xor_mask, is_truncated
):
    content, path = (
        bytearray(FORMAT_1_CASE.read_bytes()),
        tmp_path_factory.getbasetemp() / "bad.m55case",
    )
    content[offset % len(content)] ^= xor_mask
    path.write_bytes(content[: offset % len(content)] if is_truncated else content)
    try:
        files = load_case(path).inputs.files
    except InspectorError as error:
        assert "bad.m55case" in str(error)
    else:
        assert [i.content for i in files] == [
            i.content for i in load_case(FORMAT_1_CASE).inputs.files
        ]


def test_an_oversized_or_newer_case_is_rejected_before_extraction(tmp_path):
    for manifest, size, message in (
        ('{"format": 1}', 3 << 30, "over the limit"),
        ('{"format": 2}', 0, "later release"),
    ):
        with zipfile.ZipFile(tmp_path / "c", "w") as archive:
            archive.writestr("m55case.json", manifest)
            archive.writestr("files/0", b"")
            archive.getinfo("files/0").file_size = size
        with pytest.raises(InspectorError, match=message):
            load_case(tmp_path / "c")


class ParsedHtmlPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def decode_image(self):
        (link,) = self.links
        return Image.open(io.BytesIO(base64.b64decode(link.removeprefix("data:image/png;base64,"))))


def test_labels_notes_names_and_logs_stay_text_in_a_report():
    markup = "<script>alert(1)</script>"
    profile = create_input_file("p", f'labels = ["{markup}1", "b", "c"]'.encode())
    log = InputFile(
        f"{markup}2", "capture", f"{markup}3\nBOX cls=0 q=1 x=1 y=1 w=9 h=9\nDONE\n".encode()
    )
    case = replace(load_teaching_case("walker").with_files([profile, log]), notes=f"{markup}4")
    page = ParsedHtmlPage(render_html_report(analyse(case), with_log=True))
    assert "script" not in page.tags
    assert set(re.findall(re.escape(markup) + r"(\d)", page.text)) == set("1234")


def test_a_report_includes_the_image_only_with_the_flag(tmp_path):
    run_cli("emulate", MODEL, SCENE, "--log", tmp_path / "board.log")
    pages = []
    for flags in ((), ("--photos",)):
        run_cli(
            "report", tmp_path / "board.log", MODEL, SCENE, "--out", tmp_path / "r.html", *flags
        )
        pages.append(ParsedHtmlPage((tmp_path / "r.html").read_text("utf-8")))
    assert [len(page.decode_image().getcolors(1 << 24)) > 2000 for page in pages] == [False, True]
    assert len(pages[0].text) < 20_000  # the log's input tensor alone is 65,000 characters
    assert "svg" in pages[0].tags
    assert "51 exact" in pages[0].text


def test_saving_replaces_no_file_but_a_case(tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(MODEL.read_bytes())
    assert run_cli("save", SCENE, model, "--no-models", "--out", model).status == 2
    assert model.read_bytes() == MODEL.read_bytes()
    assert [run_cli("save", model, "--out", tmp_path / "case").status for _ in range(2)] == [0, 0]
