"""Saying what a long run is doing, on standard error."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Status = Callable[[str], None]

TERMINAL_SECONDS = (2.0, 0.2)  # before the first line, and between lines
PIPE_SECONDS = (10.0, 10.0)
_ERASE_LINE = "\r\x1b[K"


def silent(_: str) -> None:
    """A status that nobody sees."""


@contextmanager
def showing(wanted: bool) -> Iterator[Status]:
    """Shows the latest status: redrawn in place on a terminal, and otherwise as plain lines."""
    if not wanted:
        yield silent
        return
    stream, started, stopped = sys.stderr, time.monotonic(), threading.Event()
    terminal, latest = stream.isatty(), "reading the model"

    def status(text: str) -> None:
        nonlocal latest
        latest = text

    def show() -> None:
        quiet, interval = TERMINAL_SECONDS if terminal else PIPE_SECONDS
        if stopped.wait(quiet):
            return
        while True:
            line = f"[{time.monotonic() - started:.0f} s] {latest}"
            fitted = _ERASE_LINE + line[: shutil.get_terminal_size().columns - 1]
            print(fitted if terminal else f"{line}\n", end="", file=stream, flush=True)
            if stopped.wait(interval):
                break
        print(_ERASE_LINE * terminal, end="", file=stream, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield status
    finally:
        stopped.set()
        thread.join()
