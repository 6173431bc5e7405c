import json

import numpy as np

from inspector.cli.output import print_json
from tests.cli.runner import run_cli


def parse_strict_json(text):
    def reject_constant(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(text, parse_constant=reject_constant)


def test_numpy_and_non_finite_values_print_as_strict_json(capsys):
    print_json(
        {
            "scalars": (np.True_, np.int8(-3), np.float32(0.5)),
            "non_finite": [float("nan"), np.float64("inf"), np.array([1, -np.inf], np.float32)],
            "keys": {np.int64(2): "é"},
        }
    )
    assert parse_strict_json(capsys.readouterr().out) == {
        "scalars": [True, -3, 0.5],
        "non_finite": [None, None, [1.0, None]],
        "keys": {"2": "é"},
    }


def test_diagnose_prints_a_finding_that_numpy_computed(corpus):
    result = run_cli(
        *("diagnose", corpus / "regressions/tflm/isr-overwrite.log", "--json"),
        *("--model", corpus / "models/yolo_lc_192.tflite", "--image", corpus / "images/person.bmp"),
        *("--profile", corpus / "models/yolo_lc_192.toml"),
    )
    assert result.status == 1
    assert parse_strict_json(result.out)["verdict"] == "faulty"
