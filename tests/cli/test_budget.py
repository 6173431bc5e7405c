"""The budget's commands, as a CI job runs them."""

import shutil

import pytest

from testkit.firmware_builds import (
    BUNDLED_ELF,
    FLOAT_MODEL,
    get_camera_firmwares,
    read_binutils_size,
)
from testkit.timed_logs import CYCLES, build_timed_log
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY, run_cli

SCENE_SIZES = [path.stat().st_size for path in (TEACHING_DIRECTORY / "scenes").iterdir()]


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "uart.log"
    path.write_bytes(
        build_timed_log({"npu": 1000 * ms, "postprocess": 2000} for ms in (20, 30, 40))
    )
    return path


@pytest.mark.parametrize(
    ("command", "key", "passing_limit", "failing_limit"),
    [
        (["elf", BUNDLED_ELF], "flash", '"32.5 KB"', '"8 KB"'),
        (["elf", BUNDLED_ELF], "ram", '"1M"', 4096),
        (["cost", MODEL], "arena", '"128K"', '"64K"'),
        (["cost", MODEL], "weights", '"128K"', '"64K"'),
        (["cost", MODEL], "multiply_adds", 13_000_000, 12_000_000),
        (["quant", MODEL, FLOAT_MODEL, SCENE], "error_steps", 0.7, 0.3),
        (["timing", "recording"], "frame_ms", 42, 41.9),
        (["energy"], "days", 400, 410),
        (["send", TEACHING_DIRECTORY, "--model", MODEL], "sent_percent", 50, 1),
    ],
)
def test_a_limit_in_the_profile_sets_the_exit_status(
    tmp_path, recording, command, key, passing_limit, failing_limit
):
    command = [recording if argument == "recording" else argument for argument in command]
    profile = tmp_path / "board.toml"
    profile.write_text(f"[limits]\n{key} = {passing_limit}\n")
    passing = run_cli(*command, "--profile", profile, "--json")
    assert (passing.status, passing.json["failures"]) == (0, [])
    profile.write_text(f"[limits]\n{key} = {failing_limit}\n")
    failing = run_cli(*command, "--profile", profile)
    assert failing.status == 1 and failing.out.count("FAILED: ") == 1


def test_a_misspelt_limit_is_rejected():
    result = run_cli("elf", BUNDLED_ELF, "--set", "limits.flsh=1")
    assert result.status == 2 and "did you mean flash" in result.err


def test_elf_prints_what_size_counts_and_may_reach_its_limit():
    text, data, bss = read_binutils_size(get_camera_firmwares()[1])
    result = run_cli(
        "elf", get_camera_firmwares()[1], "--json", "--set", f"limits.flash={text + data}"
    )
    assert (result.json["flash_bytes"], result.json["ram_bytes"]) == (text + data, data + bss)
    assert result.status == 0
    assert result.json["symbols"][0] == {
        "bytes": 900_000,
        "section": ".bss",
        "name": "tensor_arena",
    }


def test_elf_compares_builds_and_extracts_the_model(tmp_path):
    old, new = get_camera_firmwares()
    result = run_cli("elf", new, "--against", old, "--extract", tmp_path / "m.tflite", "--json")
    assert result.json["ram_change"] == 300_000
    assert (tmp_path / "m.tflite").read_bytes() == MODEL.read_bytes()
    assert run_cli("elf", old, "--extract", tmp_path / "none.tflite").status == 2
    assert [run_cli("elf", new, "--model", model).status for model in (MODEL, FLOAT_MODEL)] == [
        0,
        1,
    ]


def test_elf_takes_regions_from_a_script_a_map_or_the_profile(tmp_path):
    image = get_camera_firmwares()[0]
    for suffix in (".ld", ".map"):
        result = run_cli("elf", image, "--regions", image.with_suffix(suffix), "--json")
        assert [region["name"] for region in result.json["regions"]] == ["ROM", "RAM", "XSPI2"]
    (profile := tmp_path / "p.toml").write_text(
        '[memory]\nregions = [{name = "ROM", start = 0x34000000, size = "1M"},\n'
        '{name = "RAM", start = 0x34100000, size = "512K"}]'
    )
    result = run_cli("elf", image, "--profile", profile)
    assert result.status == 1 and "RAM (512 KiB) overflows" in result.out
    assert run_cli("elf", image, "--profile", profile, "--board", "STM32N6").status == 0


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"", "not an ELF"),
        (b":020000040800F2", "not an ELF"),
        (BUNDLED_ELF.read_bytes()[:999], "corrupt"),
    ],
    ids=["empty", "hex", "cut"],
)
def test_elf_refuses_other_files_in_one_sentence(tmp_path, content, expected_text):
    (tmp_path / "app.elf").write_bytes(content)
    result = run_cli("elf", tmp_path / "app.elf")
    assert result.status == 2 and expected_text in result.err and result.err.count("\n") == 1


def test_cost_does_not_pass_several_models_by_checking_one():
    result = run_cli("cost", FLOAT_MODEL, MODEL, "--set", "limits.arena=131072")
    assert result.status == 2 and "once for each" in result.err


def test_a_limit_on_cpu_operators_runs_vela(corpus):
    result = run_cli(
        "cost", corpus / "models" / "resnet_float.tflite", "--set", "limits.cpu_operators=0"
    )
    assert result.status == 1 and "On the CPU of an Ethos-U" in result.out


def test_timing_counts_in_qemu_what_emulate_counts():
    result = run_cli("timing", MODEL, SCENE, "--json").json
    assert result["p50"] == pytest.approx(
        run_cli("emulate", MODEL, SCENE, "--json").json["instructions"], rel=0.01
    )
    assert (result["unit"], result["spans"][0]["op"]) == ("instructions", "CONV_2D")


def test_cycles_need_a_clock_for_a_deadline_and_for_energy(tmp_path):
    (log := tmp_path / "uart.log").write_bytes(build_timed_log([{"frame": 8_000_000}], CYCLES))
    assert run_cli("timing", log, "--deadline", 15).status == 3
    assert [run_cli("timing", log, "--deadline", 15, "--clock", c).status for c in (400, 800)] == [
        1,
        0,
    ]
    assert "give the clock" in run_cli("energy", log).out
    assert "Measured: Inference 20.0 ms" in run_cli("energy", log, "--clock", 400).out


def test_energy_takes_its_flags_and_a_recording(recording):
    assert round(run_cli("energy", "--json").json["days"]) == 403
    assert (
        round(run_cli("energy", "--cells", 2, "--temperature", -20, "--json").json["days"]) == 414
    )
    phases = run_cli("energy", recording, "--json").json["phases"]
    assert [row["seconds"] for row in phases[2:4]] == pytest.approx([0.03, 0.002])


@pytest.mark.parametrize(
    ("flag", "typed", "plain"),
    [
        ("--link", "LTE-M", "lte"),
        ("--link", "Wi-Fi", "wifi"),
        ("--temperature", "−20", "-20"),
        ("--events", "2,5", "2.5"),
        ("--events", "1,000.0", "1000"),
    ],
)
def test_flags_accept_display_names_and_localized_numbers(flag, typed, plain):
    assert (
        run_cli("energy", flag, typed, "--json").json
        == run_cli("energy", flag, plain, "--json").json
    )


@pytest.mark.parametrize(
    ("typed", "expected_text"),
    [("1,500", "1500 or 1.500"), ("many", "not a number"), ("-1", ">= 0"), ("nan", "not a")],
)
def test_an_ambiguous_or_invalid_number_is_rejected(typed, expected_text):
    result = run_cli("energy", "--events", typed)
    assert result.status == 2 and expected_text in result.err


def test_send_uses_the_file_sizes_of_a_labelled_directory():
    result = run_cli("send", TEACHING_DIRECTORY, "--model", MODEL, "--link", "lte", "--json").json
    assert (result["frames"], result["total_bytes"]) == (len(SCENE_SIZES), sum(SCENE_SIZES))
    assert result["sent_bytes"] in SCENE_SIZES and result["accuracy"] == 1
    fractions, days = ([row[key] for row in result["thresholds"]] for key in ("share", "days"))
    assert (
        fractions == sorted(fractions) and days == sorted(days, reverse=True) and days[0] > days[-1]
    )


def test_classifier_labels_come_from_directory_names(corpus, tmp_path):
    model = corpus / "models" / "resnet.tflite"
    options = "--profile", model.with_suffix(".toml"), "--json"
    top_classes = run_cli("simulate", model, SCENE, *options).json["classes"]
    for entry in top_classes[:2]:
        (tmp_path / entry["label"]).mkdir()
        shutil.copy(SCENE, tmp_path / entry["label"] / f"{entry['label']}.jpg")
    result = run_cli("send", tmp_path, "--model", model, "--below", 0, *options).json
    assert (result["frames"], result["accuracy"]) == (2, 0.5)
