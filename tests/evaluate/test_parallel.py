import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import closing

import pytest

from inspector.evaluate.parallel import map_in_order

pytestmark = pytest.mark.filterwarnings("error")


def test_a_short_job_runs_in_this_process():
    assert set(map_in_order(lambda _: os.getpid(), range(50), 50, None)) == {os.getpid()}


def test_workers_return_results_in_order_and_then_exit():
    results = list(map_in_order(lambda task: (task, os.getpid()), range(200), 200, 2))
    assert [task for task, _ in results] == list(range(200))
    assert os.getpid() not in {pid for _, pid in results[1:]}
    assert not multiprocessing.active_children()


def test_tasks_are_read_lazily_and_closing_terminates_blocked_workers():
    def run_task(task):
        if task > 1:
            time.sleep(600)
        return task

    tasks = iter(range(10_000))
    with closing(map_in_order(run_task, tasks, 10_000, 2)) as results:
        assert [next(results), next(results)] == [0, 1]
    assert next(tasks) < 20
    assert not multiprocessing.active_children()


def test_overlapping_jobs_do_not_disturb_each_other():
    first, second = (map_in_order(function, range(30), 30, 2) for function in (str, hex))
    assert list(zip(first, second, strict=True)) == [(str(n), hex(n)) for n in range(30)]


def test_workers_exit_when_their_parent_dies():
    program = (
        "import os, time\n"
        "from inspector.evaluate.parallel import map_in_order\n"
        "results = map_in_order(time.sleep, [0, 0, 600, 600], 4, 2)\n"
        "next(results), next(results), os._exit(7)"
    )
    # The workers inherit standard output, so this returns only after they have exited.
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert result.returncode == 7
