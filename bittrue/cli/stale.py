"""Withdraw an earlier run's results, so that none is taken for this run's, however it ends."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bittrue.base import overwrite_guard
from bittrue.cli.common import complain
from bittrue.errors import InputError

OUTPUT_MARK = b"bittrue --output"  # the comment of its zip archive

# What tells bittrue's own result from any other file. A launch, a baseline or a manifest is none.
_RESULTS = {
    "--json": rb'\A\{\n  "format": \d+,\n(.*\n)*?  "(passed|macs|lut|tools|mutants)": ',
    "--junit": rb'\A<\?xml [^>]*>\n<testsuites name="[^"]*" tests="\d+" failures="\d+" errors=',
    "--html": rb"<title>.* - bittrue \w+</title>",
    "--output": OUTPUT_MARK + rb"\Z",
    "--out": rb"(?s)\A\x7fELF.*\0bittrue\0",  # of asm; the others are folders
}
_SNIFFED = 2**20  # bytes at each end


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
                    complain(f"removed {path}, which an earlier run wrote")


def _earlier_results(words: Sequence[str]) -> Iterator[Path]:
    split = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    pairs = list(zip(["", *split], split, strict=False))
    others = [word for flag, word in pairs if flag not in _RESULTS]
    for flag, word in pairs:
        with suppress(OSError, ValueError):
            path = Path(word)
            if flag in _RESULTS and path.is_file() and not overwrite_guard.is_stream(path):
                with path.open("rb") as stream:
                    ends = stream.read(_SNIFFED)
                    stream.seek(max(path.stat().st_size - _SNIFFED, len(ends)))
                    is_result = re.search(_RESULTS[flag], ends + stream.read())
                if is_result and not any(_leads_to(other, path) for other in others):
                    yield path


def _leads_to(word: str, path: Path) -> bool:
    """Whether an argument names `path`, itself or as the weights of a layer file."""
    if word.lower().endswith(".toml") and Path(word).is_file():
        return os.fsencode(path.name) in Path(word).read_bytes()
    return os.path.realpath(word) == os.path.realpath(path)
