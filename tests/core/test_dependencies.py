import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
SPECIFIERS = {
    requirement.name: requirement.specifier
    for requirement in map(Requirement, PROJECT["project"]["dependencies"])
}


def test_every_dependency_has_a_lower_bound():
    unbounded = [
        name
        for name, specifiers in SPECIFIERS.items()
        if not any(specifier.operator == ">=" for specifier in specifiers)
    ]
    assert unbounded == []


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("PySide6-Essentials", "6.9.1"),
        ("numpy", "2.1.3"),
        ("onnx", "1.16.2"),
        ("Pillow", "11.2.1"),
        ("ml_dtypes", "0.3.2"),
        ("soundfile", "0.11.0"),
        ("soxr", "0.3.7"),
        ("joblib", "1.6.0"),
    ],
)
def test_incompatible_version_is_excluded(name, version):
    assert version not in SPECIFIERS[name]
