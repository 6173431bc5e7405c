import threading

from inspector.core.errors import InspectorError
from inspector.gui.app import wait_until_idle
from inspector.gui.keyed_job import KeyedJob


def test_the_result_for_an_earlier_key_is_not_delivered(window):
    results, released = [], threading.Event()
    job = KeyedJob(window.jobs, "test", results.append)
    assert job.update_key(1)
    job.submit(lambda _: released.wait(30) and "stale")
    assert not job.update_key(1) and job.is_running
    assert job.update_key(2) and not job.is_running
    released.set()
    wait_until_idle(window)
    assert results == []
    job.submit(lambda _: "current")
    wait_until_idle(window)
    assert results == ["current"] and not job.is_running


def test_a_failed_job_is_reported_and_repeated_only_after_a_reset(window):
    def fail(_progress):
        raise InspectorError("The model is missing.")

    job = KeyedJob(window.jobs, "test", print)
    assert job.update_key(None)
    job.submit(fail)
    wait_until_idle(window)
    assert window.message_bar.text_label.text() == "The model is missing."
    assert not job.is_running and not job.update_key(None)
    job.reset()
    assert job.update_key(None)
