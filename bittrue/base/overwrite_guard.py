"""Refuse to use one file as both an input and an output, even if only another input names it."""

import itertools
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from bittrue.errors import InputError

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


@dataclass
class _Output:
    option: str
    path: str  # with symbolic links resolved
    is_input: bool = False


_outputs: ContextVar[tuple[_Output, ...]] = ContextVar("outputs", default=())


def distinct(paths: Mapping[str, str | os.PathLike[str] | None]) -> list[_Output]:
    """Return the outputs that these options name, and refuse two that name the same file."""
    outputs = [
        _Output(option, os.path.realpath(path))
        for option, path in paths.items()
        if path is not None and not is_stream(Path(path))
    ]
    for one, other in itertools.combinations(outputs, 2):
        if one.path == other.path:
            raise InputError(f"{one.option} and {other.option} both name {paths[one.option]}")
    return outputs


@contextmanager
def for_output(paths: Mapping[str, str | os.PathLike[str] | None]) -> Iterator[None]:
    """Declare these files as outputs within the block, so that reading them is refused."""
    outputs = distinct(paths)
    token = _outputs.set((*_outputs.get(), *outputs))
    try:
        yield
    finally:
        _outputs.reset(token)


def check(path: Path, reading: bool) -> None:
    """Refuse to read a declared output, and refuse to write one that the run has tried to read.

    The second matters because some runs carry on after an input that they could not read.
    """
    for output in _outputs.get():
        if output.path == os.path.realpath(path) and (reading or output.is_input):
            output.is_input = True
            raise InputError(f"{path} is an input of this run, so it cannot be an output too")


def is_stream(path: Path) -> bool:
    """Tell whether `path` is a pipe, a device, or a descriptor such as /dev/stdout."""
    try:
        return not stat.S_ISREG(path.stat().st_mode) or bool(_DESCRIPTOR.fullmatch(str(path)))
    except OSError:
        return False
