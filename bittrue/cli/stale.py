"""Remove an earlier run's reports, so that none is mistaken for this run's, however it ends."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bittrue.base import overwrite_guard
from bittrue.cli.common import complain
from bittrue.errors import InputError

OUTPUT_MARK = b"bittrue --output"  # the comment of its zip archive

# Patterns that recognize a report that bittrue wrote. Launch files, baselines and manifests do not
# match.
_RESULTS = {
    "--json": rb'\A\{\n  "format": \d+,\n(.*\n)*?  "(passed|macs|lut|tools|mutants)": ',
    "--junit": rb'\A<\?xml [^>]*>\n<testsuites name="[^"]*" tests="\d+" failures="\d+" errors=',
    "--html": rb"<title>.* - bittrue \w+</title>",
    "--output": OUTPUT_MARK + rb"\Z",
    "--out": rb"(?s)\A\x7fELF.*\0bittrue\0",  # asm's cubin; for other commands --out is a folder
}
_SNIFFED = 2**20  # the bytes searched at each end of a file


@contextmanager
def withdrawn_results(words: Sequence[str]) -> Iterator[None]:
    """Empty the earlier reports that the command line names, and remove any that stay empty.

    Emptying keeps a file's mode and any link to it. This works on the unparsed words, so that a
    usage error leaves no stale report either.
    """
    emptied = []
    for path in () if {"-h", "--help"} & set(words) else _earlier_results(words):
        from bittrue.base import files  # slow to import

        with suppress(InputError):  # the run reports this error when it writes the file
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
    """Tell whether an argument names `path`, directly or inside a .toml file."""
    if word.lower().endswith(".toml") and Path(word).is_file():
        return os.fsencode(path.name) in Path(word).read_bytes()
    return os.path.realpath(word) == os.path.realpath(path)
