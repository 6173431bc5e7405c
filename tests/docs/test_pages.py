"""What the README and the docs show must work."""

import doctest
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import click
import pytest

from inspector.cli import inspector
from tests.cli.runner import run_cli
from tests.docs.example_files import create_example_files

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = inspector.list_commands(click.Context(inspector))


@dataclass
class Example:
    """A command in a code block. In a console block, `output` is the text that follows it."""

    arguments: list[str]
    status: int | None
    output: str = ""


def extract_commands(page):
    """A comment follows a # or two spaces, and may state an exit status other than 0."""
    examples = []
    text = re.sub(r"\s*\\\n\s*", " ", page.read_text("utf-8"))
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for line in block.splitlines():
            command = re.split(r"\s\s|\s#", line.removeprefix("$ "))[0]
            if re.match(r"inspector( |$)", command):
                status = re.search(r"exit status (\d)", line)
                examples.append(Example(shlex.split(command)[1:], status and int(status[1])))
            elif language == "console" and examples:
                examples[-1].output += f"{line}\n"
    return examples


def get_page_name(page):
    return page.name


@pytest.mark.parametrize("page", [*filter(extract_commands, PAGES)], ids=get_page_name)
def test_every_command_shown_runs(page, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in extract_commands(page):
        arguments = example.arguments
        create_example_files(arguments, tmp_path, corpus)
        command_name = next(iter(arguments), "open")
        is_window = command_name in ("open", "demo") and "--export" not in arguments
        if command_name in COMMANDS and not is_window:
            result = run_cli(*arguments)
            assert result.status == (example.status or 0), (arguments, result.out, result.err)
            assert result.out
            expected = example.output or "..."
            assert doctest.OutputChecker().check_output(expected, result.out, doctest.ELLIPSIS)
            continue
        screenshot_arguments = (
            [] if {"--screenshot", "--list"} & set(arguments) else ["--screenshot", "window.png"]
        )
        process = subprocess.run(
            [sys.executable, "-m", "inspector", *arguments, *screenshot_arguments],
            capture_output=True,
        )
        assert process.returncode == 0 and b"Traceback" not in process.stderr, (
            arguments,
            process.stderr,
        )


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_commands_and_flags_named_in_the_text_exist(page):
    context = click.Context(inspector)
    flags = {
        command: {
            flag
            for parameter in inspector.get_command(context, command).params
            for flag in parameter.opts + parameter.secondary_opts
        }
        for command in COMMANDS
    }
    for command, arguments in re.findall(
        r"`inspector ([a-z][a-z-]*)( [^`]*)?`", page.read_text("utf-8")
    ):
        assert command in flags
        assert set(re.findall(r"--[a-z0-9-]+", arguments)) <= flags[command] | {"--help"}, (
            command,
            arguments,
        )


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_link_targets_exist(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_and_the_command_page_every_command():
    readme, commands = (
        (ROOT / path).read_text("utf-8") for path in ("README.md", "docs/commands.md")
    )
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
    assert [command for command in COMMANDS if f"`{command}" not in commands] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```py" in page.read_text("utf-8")], ids=get_page_name
)
def test_the_python_examples_give_the_results_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_example_files(["assets"], tmp_path, None)
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted and not result.failed
