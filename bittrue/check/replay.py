"""The shell command that repeats a run."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from bittrue.golden.importers.load import cut_at


def command(name: str, target: object, flags: Mapping[str, object]) -> str | None:
    """Return the command, or None if the run used objects that no file holds.

    A flag whose value is None or False is left out.
    """
    words = [_program(), name, *([] if target is None else [_not_a_flag(target)])]
    for flag, value in [*(("until", tensor) for tensor in cut_at(target)), *flags.items()]:
        words += _words(f"--{flag}", value)
    if not all(map(_is_text, words)):
        return None
    return shlex.join(map(str, words))


def option_flag(options: Mapping[str, object] | None) -> str | None:
    """Return the value of --option."""
    return ",".join(f"{key}={value}" for key, value in (options or {}).items()).lower() or None


def _program() -> object:
    beside_python = Path(sys.executable).with_name("bittrue")
    return "bittrue" if shutil.which("bittrue") or not beside_python.exists() else beside_python


def _words(flag: str, value: object) -> Iterator[object]:
    if value is True:
        yield flag
    elif flag == "--dut" and isinstance(value, list):
        yield from (flag, *map(_not_a_flag, value))
    elif _is_dashed(value):
        yield f"{flag}={value}"
    elif value is not None and value is not False:
        yield from (flag, value)


def _not_a_flag(path: object) -> object:
    return f"./{path}" if _is_dashed(path) else path


def _is_dashed(word: object) -> bool:
    return _is_text(word) and str(word).startswith("-")


def _is_text(word: object) -> bool:
    return isinstance(word, str | int | float | os.PathLike)
