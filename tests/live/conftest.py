import pytest

from tests.live.emulated_session import LiveRig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.link.recorder.get_recordings_directory", lambda: tmp_path)
    with LiveRig(tmp_path) as rig:
        yield rig
