"""Running tasks in worker processes, if the job is long enough to repay starting them."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from inspector.core.internal_errors import attach_traceback

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
R = TypeVar("R")

# Starting a worker takes about half a second, so shorter jobs run in this process.
_MIN_PARALLEL_DURATION_S = 2.0
_MIN_SAMPLE_DURATION_S = 0.1
_BATCH_DURATION_S = 0.1
_MAX_BATCH_SIZE = 64
_BATCHES_PER_WORKER = 3

# joblib has one pool per process, and starting a second job would shut down the first one's.
_pool_lock = threading.Lock()
_worker_function: Callable[[Any], Any]


def map_in_order(
    function: Callable[[T], R], tasks: Iterable[T], task_count: int, worker_count: int | None
) -> Generator[R, None, None]:
    """Yield `function(task)` for each of the `task_count` tasks, in order.

    `worker_count` is the number of processes; None uses every CPU if the job is long enough.
    `tasks` is consumed lazily, possibly on another thread. Closing the generator terminates the
    workers. Raises `BrokenExecutor` if a worker dies.
    """
    pending = iter(tasks)
    elapsed_s = 0.0
    for index, task in enumerate(pending):
        start = time.perf_counter()
        result = function(task)
        if index:  # the first task also prepares the model, so its duration is not typical
            elapsed_s += time.perf_counter() - start
        yield result

        task_s, remaining_count = elapsed_s / max(index, 1), task_count - index - 1
        is_long = (
            elapsed_s > _MIN_SAMPLE_DURATION_S
            and task_s * remaining_count > _MIN_PARALLEL_DURATION_S
        )
        process_count = min(worker_count or (_count_cpus() if is_long else 1), remaining_count)
        if process_count > 1 and _pool_lock.acquire(blocking=False):
            batch_size = min(int(_BATCH_DURATION_S / task_s) + 1, _MAX_BATCH_SIZE) if task_s else 1
            try:
                yield from _map_in_workers(function, pending, process_count, batch_size)
            finally:
                _pool_lock.release()
            return


@cache
def _count_cpus() -> int:
    from joblib import cpu_count

    return int(cpu_count())


def _map_in_workers(
    function: Callable[[T], R], tasks: Iterator[T], worker_count: int, batch_size: int
) -> Iterator[R]:
    from concurrent.futures import CancelledError
    from multiprocessing import Pipe

    from joblib import Parallel, delayed
    from joblib.externals.loky import get_reusable_executor

    reader, writer = Pipe(duplex=False)
    with reader, writer:
        results = Parallel(
            worker_count,
            backend="loky",  # spawns its workers on every platform
            return_as="generator",
            batch_size=batch_size,
            pre_dispatch=_BATCHES_PER_WORKER * worker_count * batch_size,
            max_nbytes=None,  # no arrays in temporary files
            initializer=_initialize_worker,
            initargs=(reader, function),  # sent once, so each worker parses the model once
        )(map(delayed(_run_task), tasks))
        try:
            # `yield from` would forward close(), for which joblib prints a warning.
            for result in results:  # noqa: UP028
                yield result
        finally:
            with suppress(CancelledError):
                results.throw(CancelledError())
            # joblib would keep idle workers, each with a copy of the model, for five minutes.
            get_reusable_executor(reuse=True).shutdown()


def _initialize_worker(parent_pipe: "Connection", function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl+C
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _exit_with_parent(parent_pipe: "Connection") -> None:
    """Block until `parent_pipe` is closed, which happens even if the parent is killed."""
    with suppress(EOFError, OSError):
        parent_pipe.recv_bytes()
    os._exit(1)


def _run_task(task: object) -> object:
    try:
        return _worker_function(task)
    except Exception as error:
        attach_traceback(error)
        raise
