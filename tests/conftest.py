import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# Print the full traceback of an internal error.
os.environ.setdefault("INSPECTOR_DEBUG", "1")
# Test processes already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def home_of_our_own(tmp_path_factory):
    """Recordings and settings must not land among those of whoever runs the tests."""
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def corpus():
    """The directory of public models and dumps, which is not part of the project."""
    directory = os.environ.get("INSPECTOR_CORPUS")
    if not directory or not Path(directory).is_dir():
        pytest.skip("needs the corpus of real models and dumps: set INSPECTOR_CORPUS")
    return Path(directory).resolve()
