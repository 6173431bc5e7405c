import json

import pytest

from inspector.case.input_file import create_input_file
from inspector.core.errors import ProfileError
from inspector.core.files import decode_text
from inspector.core.labels import parse_label_file, parse_labels

NAMES = ("person", "traffic light", "Käfer")


@pytest.mark.parametrize(
    "text",
    [
        "person, traffic light, Käfer\n",
        repr(list(NAMES)),
        repr(dict(enumerate(NAMES))),
        json.dumps(NAMES, indent=1),
        json.dumps({"stride": 32, "names": dict(enumerate(NAMES)), "imgsz": [192, 192]}),
        "path: ../x\nnames: # three\n  0: person\n  1: traffic light # red\n  2: Käfer\nnc: 3\n",
        "nc: 3\r\nnames:\r\n- person\r\n- 'traffic light'\r\n- Käfer\r\ntest: a\r\n",
        "names: [person, traffic light,\n  'Käfer']  # class names\nroboflow:\n  url: a=b\n",
        '#include "a.h"\nconst char *n[3] =\n{\n "person", // 0\n "traffic light",\n "Käfer",\n};',
        "".join(
            f'item {{\n name: "/m/0"\n id: {i}\n display_name: "{n}"\n}}\n'
            for i, n in enumerate(NAMES)
        ),
    ],
)
def test_every_label_format_gives_the_same_names(text):
    assert parse_labels(text) == NAMES


def test_names_may_start_with_a_number_or_hold_a_comma():
    assert parse_labels("30 km/h\n50 km/h\n") == ("30 km/h", "50 km/h")
    assert parse_labels("tench, Tinca\ngoldfish\n") == ("tench, Tinca", "goldfish")


def test_numbered_labels_keep_their_numbers():
    assert parse_labels("0 person\n2: 'car'\n") == ("person", "class 1", "car")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("names: [no, on, null, 007, 1e3, ~]", ("no", "on", "null", "007", "1e3", "~")),
        ("names:\n- 'driver''s seat'\n- \"a\\u00e4\"", ("driver's seat", "aä")),
        ("names:\n- traffic\n  light\n- >-\n  stop\n  sign", ("traffic light", "stop sign")),
        ("base: &base [cat, dog]\nnames: *base", ("cat", "dog")),
        ("base: &base {0: cat}\nnames:\n  <<: *base\n  1: dog", ("cat", "dog")),
        ("dataset:\n  names: [cat, dog]", ("cat", "dog")),
        ("{nc: 2, names: [cat, dog]}", ("cat", "dog")),
        ("---\n- cat # pet\n- dog", ("cat", "dog")),
        ("[cat, dog]", ("cat", "dog")),
        ("names:\n  2: dog", ("class 0", "class 1", "dog")),
        ('{"dog": 1, "cat": 0}', ("cat", "dog")),
        ('CLASSES = (\n    "cat",  # pet\n    "dog",\n)', ("cat", "dog")),
        ("/*\n" + " * (licence)\n" * 99 + ' */\nchar *n[] = {"a]", "b", NULL};', ("a]", "b")),
        ('"tench, Tinca", goldfish', ("tench, Tinca", "goldfish")),
    ],
)
def test_a_label_document_is_parsed_by_its_grammar(text, expected):
    assert parse_labels(text) == expected


ALIAS_CHAIN = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nc: 2\nnames:\n\t- cat", "correct line 3"),
        ("names: coco.names", "no list of class names"),
        ('{"width": 320, "height": 240}', "no list of class names"),
        ("names: !!python/name:math.pi", "could not determine a constructor"),
        ("names: &names [*names]", "unbounded nesting"),
        (f"a0: &a0 {{0: cat}}\n{ALIAS_CHAIN}names: *a40", "aliases expanded"),
    ],
)
def test_an_invalid_label_document_is_rejected_with_its_cause(text, message):
    with pytest.raises(ProfileError, match=f"data.yaml .*{message}"):
        parse_label_file(text, "data.yaml")
    assert parse_labels(text) == ()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Käfer\n", "latin-1"),
        ("café\nthé\n", "latin-1"),
        ("niño\nárbol\ncoche\n", "latin-1"),
        ("Fußgänger\nStraße\nAuto\n", "latin-1"),
        ("行人\n动物\n车辆\n", "gbk"),
        ("\n".join(["человек", "машина", "собака"]), "cp1251"),
        ("人\n車\n自転車\nねこ\n", "shift_jis"),
        ("???\n", "ascii"),
        ("a±°\n", "utf-8"),
        ("Käfer\n", "utf-8-sig"),
        ("cat\ndog\n", "utf-16"),
        ("cat\ndog\n", "utf-16-le"),
        pytest.param("cat\n" * 60_000 + "Käfer", "utf-8", id="late-non-ascii"),
    ],
)
def test_a_label_file_is_decoded_in_its_own_encoding(text, encoding):
    assert decode_text(text.encode(encoding)) == text


def test_a_data_yaml_is_never_opened_as_a_capture():
    assert create_input_file("data.yaml", b"names: [007, no]").labels == ("007", "no")
    assert create_input_file("data.yaml", b"names: [007, no]").kind == "labels"
    with pytest.raises(ProfileError, match=r"data\.yaml is not valid YAML"):
        create_input_file("data.yaml", b"names:\n\t- cat")
