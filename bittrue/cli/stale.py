"""Withdraw an earlier run's results, so that none is taken for this run's, however it ends."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bittrue.base import overwrite_guard
from bittrue.errors import InputError


def _is_json_result(content: bytes) -> bool:
    """A launch, a baseline, a saved case or a manifest is an input, whatever option names it."""
    return bool({"passed", "macs", "tools", "mutants"} & set(json.loads(content)))


_IS_RESULT: dict[str, Callable[[bytes], bool]] = {
    "--json": _is_json_result,
    "--junit": lambda content: b"<testsuite" in content,
    "--html": lambda content: b"<html" in content,
    "--output": lambda content: content.startswith(b"PK"),
    "--out": lambda content: content.startswith(b"\x7fELF"),  # of asm; the others are folders
}
_SNIFFED = 2**26  # bytes


@contextmanager
def withdrawn_results(words: Sequence[str]) -> Iterator[None]:
    """Works on the raw words, as a usage error must leave no stale result either.

    Each file is emptied first, which keeps its mode and any link to it, and is removed at the end
    if this run has not written it.
    """
    emptied = []
    for path in () if {"-h", "--help"} & set(words) else _earlier_results(words):
        from bittrue.base import files  # which waits for numpy

        with suppress(InputError):  # the run reports that when it comes to write
            files.write(path, b"")
            emptied.append(path)
    try:
        yield
    finally:
        for path in emptied:
            with suppress(OSError):
                if not path.stat().st_size:
                    path.resolve().unlink()


def _earlier_results(words: Sequence[str]) -> Iterator[Path]:
    split = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    pairs = list(zip(["", *split], split, strict=False))
    others = [word for flag, word in pairs if flag not in _IS_RESULT]
    for flag, word in pairs:
        with suppress(OSError, ValueError, TypeError):
            path = Path(word)
            if flag in _IS_RESULT and path.is_file() and not overwrite_guard.is_stream(path):
                with path.open("rb") as stream:
                    is_result = _IS_RESULT[flag](stream.read(_SNIFFED))
                if is_result and not any(_leads_to(other, path) for other in others):
                    yield path


def _leads_to(word: str, path: Path) -> bool:
    """Whether an argument names `path`, itself or as the weights of a layer file."""
    if word.lower().endswith(".toml") and Path(word).is_file():
        return os.fsencode(path.name) in Path(word).read_bytes()
    return os.path.realpath(word) == os.path.realpath(path)
