"""Wait for another program in a thread, while the main thread does other work."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import Self, TypeVar

from bittrue.base import interrupts, progress

T = TypeVar("T")

_running: list[object] = []  # the tasks, each of which keeps a core busy


def free_cores() -> int:
    """Return how many cores this process may use, less those that background tasks are using."""
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, usable - len(_running))


class Background:
    """A context manager with one thread. Leaving it cancels the running task, and waits for it.

    A cancelled task gets a KeyboardInterrupt from its next `interrupts.check_cancelled()`, and so
    cleans up as it would after Ctrl-C in the main thread.
    """

    def __init__(self) -> None:
        self._cancelled = Event()
        self._pool = ThreadPoolExecutor(1, "background", interrupts.cancel_on, (self._cancelled,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown()

    def start(self, status: str, task: Callable[[], T]) -> Future[T]:
        """Start `task`. While it runs, `status` is shown beside the main thread's."""

        def run() -> T:
            _running.append(task)
            try:
                with progress.alongside(status):
                    return task()
            finally:
                _running.remove(task)

        return self._pool.submit(run)
