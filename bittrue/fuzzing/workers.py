"""Where shards run: in this process, on this machine's cores, or on a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from bittrue.errors import ToolError
from bittrue.fuzzing import interrupts

T = TypeVar("T")

CONNECT_SECONDS = 10


class _Here(Executor):
    def submit(self, function: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*args, **options))
        return future


@contextmanager
def workers(jobs: int, scheduler: str | None) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """An executor, and how many tasks it can take at once just now."""
    if scheduler:
        with _connect(scheduler) as client:
            # A farm's workers come and go. Dask gives a lost worker's task to another.
            yield client.get_executor(pure=False), lambda: sum(client.nthreads().values())
    elif jobs == 1:
        yield _Here(), lambda: 1
    else:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(jobs, context, _start_worker) as pool:
            yield pool, lambda: jobs


def _start_worker() -> None:
    interrupts.defer()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever for a campaign that was killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ToolError("--scheduler needs Dask: pip install 'bittrue[dask]'") from None
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
