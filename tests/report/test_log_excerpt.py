"""A dump can hold a camera image, so no report may quote one."""

import pytest

from inspector.case.input_file import InputFile
from inspector.report.log_excerpt import extract_log_messages
from tests.captures.samples import PRINTERS, WRAPPERS, make_codes

MESSAGES = ["boot: camera ready", "inference took 31 ms", "BOX cls=0 q=63 x=0 y=0 w=190 h=190"]


def extract_messages(content):
    return list(extract_log_messages([InputFile("uart.log", "capture", content)]))


@pytest.mark.parametrize("wrapper", ["none", "minicom", "esp-idf", "zephyr"])
@pytest.mark.parametrize("width", [4, 8, 16])
def test_no_form_of_dump_is_quoted(wrapper, width):
    for name, printer in PRINTERS.items():
        lines = extract_messages(WRAPPERS[wrapper](printer(make_codes(960), width)))
        assert len(lines) <= 3 and sum(map(len, lines)) < 250, (name, lines[:4])


def test_no_debuggers_dump_is_quoted(corpus):
    for path in (corpus / "forms").iterdir():
        assert len(extract_messages(path.read_bytes())) < 12, path.name


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_board_messages_are_quoted(wrapper):
    text = "\n".join(extract_messages(WRAPPERS[wrapper]("\n".join(MESSAGES) + "\n")))
    assert [message for message in MESSAGES if message not in text] == []
