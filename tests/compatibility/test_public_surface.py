"""Every name in public_surface.json is a promise to users. Names may be added, never removed."""

import json
from pathlib import Path

import pytest

from tests.compatibility.surface import COLLECTORS, JSON_COMMANDS, collect_json_keys

SNAPSHOT = json.loads(Path(__file__).with_name("public_surface.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", COLLECTORS)
def test_public_names_still_exist(kind):
    assert set(SNAPSHOT[kind]) - set(COLLECTORS[kind]()) == set()


@pytest.mark.parametrize("group", JSON_COMMANDS)
def test_json_keys_still_exist(group, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    actual = collect_json_keys(group, tmp_path, corpus)
    assert set(SNAPSHOT["json_keys"][group]) - set(actual) == set()
