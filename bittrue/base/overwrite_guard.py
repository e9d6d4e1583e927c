"""Keeps a run from overwriting what it reads, even a file that only another input names."""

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
    path: str  # without links
    is_input: bool = False


_outputs: ContextVar[tuple[_Output, ...]] = ContextVar("outputs", default=())


def distinct(paths: Mapping[str, str | os.PathLike[str] | None]) -> list[_Output]:
    """Refuses two options that name one file."""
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
    """Within this, the files that these options name may be written, but not read."""
    outputs = distinct(paths)
    token = _outputs.set((*_outputs.get(), *outputs))
    try:
        yield
    finally:
        _outputs.reset(token)


def check(path: Path, reading: bool) -> None:
    """Writing is refused too, as some runs carry on after an input that they could not read."""
    for output in _outputs.get():
        if output.path == os.path.realpath(path) and (reading or output.is_input):
            output.is_input = True
            raise InputError(f"{path} is an input of this run, so it cannot be an output too")


def is_stream(path: Path) -> bool:
    """A pipe or a device, or /dev/stdout, wherever that leads."""
    try:
        return not stat.S_ISREG(path.stat().st_mode) or bool(_DESCRIPTOR.fullmatch(str(path)))
    except OSError:
        return False
