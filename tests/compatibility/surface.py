"""Collect the public surface: commands, flags, JSON and profile keys, cause ids and API names."""

import dataclasses
import inspect
import pkgutil
import re
import shlex

import click

from inspector.cli import inspector
from inspector.core.files import get_resource_path
from inspector.core.pipeline import TABLES
from inspector.diagnose.catalogue.index import CAUSES
from tests.cli.runner import run_cli
from tests.docs.example_files import create_example_files

# The commands of one entry run in order, in one directory, on the example files of the docs.
JSON_COMMANDS = {
    "audio": [
        "audio kws.tflite kws.toml yes.wav input.bin",
        "audio --tone mic.pcm",
        "simulate kws.tflite yes.wav --profile kws.toml",
    ],
    "bisect": [
        "bisect work --model model.tflite --input photo.jpg",
        "bisect work op050.bin",
        "cut model.tflite --at 29 --out cut.tflite",
        "export-input model.tflite photo.jpg --out exported.bin",
    ],
    "boxes": [
        "decode uart.log --model model.tflite --image photo.jpg --set head.box_origin=corner",
        "convert gdb.txt --model model.tflite --out output.npy",
        "simulate model.tflite photo.jpg",
        "emulate model.tflite photo.jpg",
        "demo --list",
    ],
    "budget": [
        "elf firmware.elf --against old.elf",
        "cost model.tflite model_vela.tflite",
        "cost model.tflite --ethos-u ethos-u55-128",
        "quant model.tflite model_float.tflite photo.jpg",
        "timing model.tflite photo.jpg --clock 400 --deadline 100",
        "energy --link lora",
        "send photos --model model.tflite --labels labels --below 0.6 --downlink s-band",
    ],
    "cases": [
        "save output.bin --model model.tflite --image photo.jpg --out bug.m55case",
        "report bug.m55case --out bug.html",
    ],
    "diagnose": [
        "diagnose assets/demo/live-board.log --model model.tflite",
        "diagnose output.bin --model model.tflite --image photo.jpg --set input.channels=bgr",
        "compare model.tflite layers.npz --input photo.jpg",
    ],
    "diff": ["diff layers.npz output.bin --model model.tflite"],
    "evaluate": [
        "evaluate day1 --model model.tflite --set input.channels=bgr",
        "evaluate photos --labels labels --model model.tflite --min-ap50 0.6",
    ],
    "lidar": ["lidar car.toml dumps"],
    "monitor": [
        "monitor uart.log --model model.tflite",
        "monitor emulator --model model.tflite --image photo.jpg --corrupt-layer 1 --find-layer",
    ],
}

FUNCTIONS = [
    "inspector:diff_cases",
    "inspector:load_model",
    "inspector:simulate",
    "inspector.sim:simulate",
    "inspector.sim:resume",
    "inspector.sim:run_layer",
    "inspector.sim:trace_layer",
    "inspector.sim:why_not_simulated",
    "inspector.sim.run:kernel_of",
    "inspector.target.emulate:emulate",
    "inspector.target.emulate:live_board",
    "inspector.target.emulate:Emulation",
    "inspector.target.job:Boot",
    "inspector.target.pack:pack_model",
]


def collect_flags():
    context = click.Context(inspector)
    commands = {
        name: inspector.get_command(context, name) for name in inspector.list_commands(context)
    }
    return sorted(
        f"{name} {flag}"
        for name, command in commands.items()
        for parameter in command.params
        if isinstance(parameter, click.Option)
        for flag in parameter.opts + parameter.secondary_opts
    )


def iter_key_paths(value, prefix=""):
    if isinstance(value, list):
        for element in value:
            yield from iter_key_paths(element, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, element in value.items():
            yield f"{prefix}.{key}"
            yield from iter_key_paths(element, f"{prefix}.{key}")


def collect_json_keys(group, directory, corpus):
    """`directory` must be the working directory."""
    key_paths = set()
    for command in JSON_COMMANDS[group]:
        arguments = shlex.split(command)
        create_example_files(arguments, directory, corpus)
        result = run_cli(*arguments, "--json")
        assert result.status in (0, 1, 3), (command, result.err)
        key_paths.update(iter_key_paths(result.json, arguments[0]))
    return sorted(key_paths)


def collect_profile_keys():
    from inspector.budget.energy.parameters import EnergyParameters
    from inspector.budget.firmware.memory import MemorySettings
    from inspector.budget.limits import BudgetLimits
    from inspector.captures import CaptureOptions
    from inspector.core.profile import Output
    from inspector.lidar import settings as lidar

    tables = {
        **TABLES,
        "capture": CaptureOptions,
        "energy": EnergyParameters,
        "limits": BudgetLimits,
        "memory": MemorySettings,
        "outputs": Output,
        "lidar": lidar.LidarSettings,
        "lidar.voxelize": lidar.VoxelizeSettings,
        "lidar.scatter": lidar.ScatterSettings,
        "lidar.plan": lidar.PlanSettings,
        "lidar.pool": lidar.PoolSettings,
    }
    return sorted(
        f"{title}.{field.name}"
        for title, table in tables.items()
        for field in dataclasses.fields(table)
    )


def collect_cause_ids():
    return sorted(CAUSES)


def collect_python_parameters():
    return sorted(
        f"{name} {index} {parameter}"
        for name in FUNCTIONS
        for index, parameter in enumerate(inspect.signature(pkgutil.resolve_name(name)).parameters)
    )


def collect_c_names():
    firmware = get_resource_path("firmware")
    headers = (firmware / "probe" / "probe.h", firmware / "runtime" / "runtime.h")
    text = "".join(header.read_text("utf-8") for header in headers)
    return sorted(set(re.findall(r"\b(?:probe|runtime|PROBE)_\w+", text)))


COLLECTORS = {
    "flags": collect_flags,
    "profile_keys": collect_profile_keys,
    "cause_ids": collect_cause_ids,
    "python_parameters": collect_python_parameters,
    "c_names": collect_c_names,
}
