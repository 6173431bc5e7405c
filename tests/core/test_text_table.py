import subprocess
import sys

import pytest

from inspector.core.text_table import format_table


def test_columns_are_aligned_by_display_width():
    rows = [("class", "count", "note"), ("鹿", 1200, ""), ("fox", 7, "rare"), ("", "", "")]
    assert format_table(rows, right_aligned=[1], indent=1) == [
        " class  count  note",
        " 鹿      1200",
        " fox        7  rare",
        "",
    ]


@pytest.mark.parametrize("text", ["[bold]a[/bold]", "[/x]", "\\[1]", ":smile:", "[link=x]y"])
def test_markup_is_plain_text(text):
    assert format_table([(text, "x")]) == [f"{text}  x"]


def test_control_characters_cannot_add_lines_or_escape_sequences():
    assert format_table([("a\nb\t\x1b[2J\u2028c", "x")]) == ["a\ufffdb\ufffd\ufffd[2J\ufffdc  x"]


def test_a_long_cell_is_complete_and_does_not_widen_other_rows(monkeypatch):
    for name, value in {"COLUMNS": "20", "TERM": "dumb", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    name = " ".join(["operator"] * 500)
    long_line, short_line = format_table([("1", name, "end"), ("22", "main", "end")], [0])
    assert long_line == f" 1  {name}  end"
    assert short_line.split() == ["22", "main", "end"] and len(short_line) < 80


def test_rich_is_imported_only_for_a_table_with_rows():
    program = (
        "import sys, inspector.budget.report, inspector.evaluate.summary\n"
        "from inspector.core.text_table import format_table\n"
        "print(format_table([]), 'rich' in sys.modules, 'joblib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] False False\n"
