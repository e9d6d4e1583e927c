"""Wait for another program in a thread, while the main thread does other work."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import Self, TypeVar

from bittrue.base import interrupts, progress

T = TypeVar("T")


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
            with progress.alongside(status):
                return task()

        return self._pool.submit(run)
