import pytest

from inspector.case.input_file import create_input_file
from inspector.core.errors import ProfileError
from inspector.core.labels import parse_label_file

NAMES = ("person", "traffic light", "cat")


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("a.txt", "cat 2\nperson 0\ntraffic light 1\n"),
        ("a.yaml", "cat: 2\nperson: 0\n'traffic light': 1\n"),
        ("a.csv", "cat,2\nperson,0\ntraffic light,1\n"),
        ("a.csv", "id,name\n2,cat\n0,person\n1,traffic light\n"),
        ("a.csv", 'Class Name;Label\ncat;2\nperson;0\n"traffic light";1\n'),
        ("a.csv", "index,mid,display_name\n0,/m/1,person\n1,/m/2,traffic light\n2,/m/3,cat\n"),
        ("a.csv", "sep=,\nClasses of v2\nid,name\n2,cat\n0,person\n1,traffic light\n"),
        ("a.csv", "name\nperson\ntraffic light\ncat\n"),
        ("a.tsv", "name\tcount\nperson\t1\ntraffic light\t0\ncat\t2\n"),
        ("a.json", '{"size": 1, "label2id": {"cat": 2, "person": 0, "traffic light": 1}}'),
        ("a.h", '#define TABLE const char* t[N] = {\\\n "person", "traffic" " light", "cat"}\n'),
        ("a.c", 'char *files[] = {"a"};\nchar labels[][20] = {"person", "traffic light", "cat"};'),
        ("a.c", 'const char *t[] = {[2] = "cat", [0] = "person", "traffic light"};'),
        ("a.cc", 'const std::vector<std::string> t = {"person", "traffic light", "cat",};'),
    ],
)
def test_each_format_gives_the_names_by_index(file_name, text):
    assert create_input_file(file_name, text.encode()).labels == NAMES
    assert create_input_file(file_name, text.encode()).kind == "labels"


def test_numbers_that_end_a_name_are_not_indices():
    assert parse_label_file("zone 1\nzone 2\n", "a.txt") == ("zone 1", "zone 2")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('char *a[] = {"x", "y"}; char *b[] = {"z"};', "several lists"),
        ("id,name\n0,cat\n0,dog\n", "repeats"),
    ],
)
def test_ambiguous_labels_are_rejected(text, expected_message):
    with pytest.raises(ProfileError, match=expected_message):
        parse_label_file(text, "labels")
