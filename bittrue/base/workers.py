"""Run tasks in this process, on this machine's cores, or on a Dask cluster."""

import io
import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from bittrue.base import interrupts
from bittrue.base.background import free_cores
from bittrue.base.text import pip_install
from bittrue.errors import ToolError

T = TypeVar("T")

MAX_JOBS = 1024
MAX_HELPERS = 4  # one process hands out their tasks, and could not keep more of them busy
CONNECT_SECONDS = 10

_one_at_a_time = threading.Lock()


class _Here(Executor):
    def submit(self, function: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*args, **options))
        return future


class _Forked(ProcessPoolExecutor):
    def submit(self, function: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        with warnings.catch_warnings():
            # The other thread is the progress display, and a helper takes none of its locks.
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            return super().submit(function, *args, **options)


class _Cluster(Executor):
    """Runs tasks on a Dask cluster, which reschedules the task of a worker that dies."""

    def __init__(self, client: Any) -> None:
        self._executor: Executor = client.get_executor(pure=False)

    def submit(self, function: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        return self._executor.submit(_alone, partial(function, *args, **options))


def _alone(task: Callable[[], T]) -> T:
    """Run one task at a time in a Dask worker, whose threads would otherwise share simulators."""
    with _one_at_a_time:
        return task()


@contextmanager
def workers(jobs: int, scheduler: str | None) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """Yield an executor, and a function that says how many tasks it can run at once right now."""
    if scheduler:
        with _connect(scheduler) as client:
            # A cluster's workers come and go.
            yield _Cluster(client), lambda: len(client.nthreads())
    elif jobs == 1:
        yield _Here(), lambda: 1
    else:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(jobs, context, _start_worker) as pool:
            yield pool, lambda: jobs


@contextmanager
def helpers() -> Iterator[Executor | None]:
    """Yield a pool of copies of this process, one for each core, or None if there can be none.

    They are forked at the first task, and so start with whatever this process has loaded by then.
    """
    cores = free_cores() if sys.platform == "linux" else 1  # elsewhere, forking is not safe
    if cores < 2 or multiprocessing.current_process().daemon:
        yield None
        return
    context = multiprocessing.get_context("fork")
    with _Forked(min(cores, MAX_HELPERS), context, _start_helper) as pool:
        yield pool


def _start_helper() -> None:
    sys.stdout = sys.stderr = io.StringIO()  # the progress display may have held their locks
    _start_worker()


def _start_worker() -> None:
    interrupts.defer_in_worker()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent does. Otherwise a worker would wait forever after it is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ToolError(f"--scheduler needs Dask: {pip_install('bittrue[dask]')}") from None
    try:
        # A default client would also receive the caller's own Dask work.
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
