import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from inspector.case.archive import load_case
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY, run_cli

OTHER_SCENE = TEACHING_DIRECTORY / "scenes" / "deer.jpg"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    shutil.copy(MODEL, "m.tflite")
    shutil.copy(SCENE, "photos/a.jpg")
    Path("out.bin").write_bytes(np.random.default_rng(0).bytes(7 * 336))
    shutil.copy("out.bin", "out2.bin")
    Path("names.txt").write_text("person\nanimal\nvehicle\n")
    Path("p.toml").write_text('labels = "names.txt"\n')
    Path("uart.log").write_text("boot\n")
    Path("symlink").symlink_to("m.tflite")
    os.link("photos/a.jpg", "hardlink")
    assert run_cli("save", "out.bin", "--model", "m.tflite", "--out", "bug.m55case").status == 0


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(*args, message):
    before = read_files()
    result = run_cli(*args)
    assert (result.status, message in result.err) == (2, True), result
    assert read_files() == before


@pytest.mark.parametrize(
    "command",
    [
        "report bug.m55case --out bug.m55case",
        "report out.bin --model m.tflite --out bug.m55case",
        "save bug.m55case --no-models --force --out bug.m55case",
        "cut m.tflite --at 3 --out symlink",
        "convert out.bin --model m.tflite --out out.bin",
        "decode out.bin --model m.tflite --profile p.toml --png names.txt",
        "simulate m.tflite photos/a.jpg --out new.npz --png hardlink",
        "emulate m.tflite photos/a.jpg --log symlink",
        "evaluate photos --model m.tflite --detections hardlink",
        "evaluate photos --model m.tflite --labels names.txt --detections names.txt",
        "monitor uart.log --model m.tflite --record m.tflite",
        "monitor uart.log --record uart.log",
        "elf out.bin --extract out.bin",
        "export-input m.tflite photos/a.jpg --out hardlink",
        "open photos --screenshot photos/a.jpg",
    ],
)
def test_an_output_never_replaces_an_input_or_a_case(command):
    assert_refused(*command.split(), message="would overwrite")


def test_two_outputs_cannot_share_a_file():
    assert_refused("simulate", MODEL, SCENE, "--out", "a", "--png", "a", message="both name")


def test_replacing_a_case_with_different_content_needs_force():
    args = ("save", "out.bin", "--model", "m.tflite", "--out", "bug.m55case")
    assert run_cli(*args).status == 0
    assert run_cli("save", "bug.m55case", "--out", "bug.m55case").status == 0
    assert_refused(*args, "--notes", "new", message="--force")
    assert run_cli(*args, "--notes", "new", "--force").status == 0
    assert load_case(Path("bug.m55case")).notes == "new"


def test_numbered_images_replace_only_those_of_the_same_series():
    args = ("decode", "out.bin", "out2.bin", "--model", "m.tflite", "--png")
    assert run_cli("decode", "out.bin", "--model", "m.tflite", "--png", "a-2.png").status == 0
    assert_refused(*args, "a.png", message="a-2.png already exists")
    assert [run_cli(*args, "b.png").status for _ in range(2)] == [0, 0]
    assert Path("b-2.png").is_file()


@pytest.mark.parametrize("name", ["input.bin", "input.expected.npz"])
def test_an_export_replaces_only_its_own_unchanged_sidecar_files(name):
    options = ("--out", "input.gdb", "--address", "0x20000000")
    Path(name).write_bytes(b"a dump")
    assert_refused("export-input", MODEL, SCENE, *options, message=f"{name} already exists")
    Path(name).unlink()
    assert run_cli("export-input", MODEL, SCENE, *options).status == 0
    first_content = Path(name).read_bytes()
    assert run_cli("export-input", MODEL, OTHER_SCENE, *options).status == 0
    assert Path(name).read_bytes() != first_content
    Path(name).write_bytes(b"a later dump")
    assert_refused("export-input", MODEL, SCENE, *options, message=f"{name} already exists")


@pytest.mark.parametrize("name", ["input.bin", "proof.npz", "build02_to_7.tflite"])
def test_a_new_bisection_keeps_existing_files(name):
    Path("photos", name).write_bytes(b"unrelated")
    assert_refused("bisect", "photos", "--model", MODEL, "--input", SCENE, message="already exists")
