import os

import pytest

from inspector.core.errors import InspectorError
from inspector.core.write_guard import WriteGuard


@pytest.fixture
def input_file(tmp_path):
    (tmp_path / "dataset" / "images").mkdir(parents=True)
    (path := tmp_path / "dataset" / "images" / "a.jpg").write_bytes(b"input")
    return path


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
@pytest.mark.parametrize("is_directory_input", [False, True])
def test_an_input_is_refused_under_any_name(input_file, tmp_path, create_link, is_directory_input):
    create_link(input_file, tmp_path / "link")
    guard = WriteGuard((tmp_path / "dataset" if is_directory_input else input_file,))
    for output_path in (input_file, tmp_path / "link"):
        with pytest.raises(InspectorError, match=r"would overwrite the input .*a\.jpg"):
            guard.check_output(output_path)
        with pytest.raises(InspectorError, match="would overwrite the input"):
            guard.check_derived_output(output_path, lambda _: True)


def test_a_symlink_cycle_in_an_input_directory_terminates(input_file, tmp_path):
    (input_file.parent / "cycle").symlink_to(tmp_path / "dataset")
    (tmp_path / "report.html").write_text("previous")
    assert WriteGuard((tmp_path / "dataset",)).find_input(tmp_path / "report.html") is None


def test_a_derived_output_replaces_only_a_previous_export(input_file):
    WriteGuard().check_derived_output(input_file, lambda path: path.read_bytes() == b"input")
    with pytest.raises(InspectorError, match="not named as an output"):
        WriteGuard().check_derived_output(input_file)


def test_an_unwritable_path_is_refused_in_advance(tmp_path):
    with pytest.raises(InspectorError, match="is a directory"):
        WriteGuard().check_output(tmp_path)
    with pytest.raises(InspectorError, match="no directory"):
        WriteGuard().check_output(tmp_path / "missing" / "a.png")
