"""Format text for the terminal: counts, suggestions and tables."""

import difflib
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

JSON_FORMAT = 1  # of every report


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" for the closest known name, or "" if none is close."""
    near = difflib.get_close_matches(name.lower(), known, n=1)
    return f"; did you mean {near[0]!r}?" if near else ""


def pip_install(*packages: str) -> str:
    """Return the command that installs into this Python, which need not be the one on PATH."""
    is_ours = Path(shutil.which("pip") or "").parent == Path(sys.executable).parent
    return shlex.join([*(() if is_ours else (sys.executable, "-m")), "pip", "install", *packages])


def printable(text: object) -> str:
    """Escape newlines and control characters, so that users' text cannot affect the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lay out rows in columns.

    `align` has a character for each column: "<" for left, ">" for right, or "+" for a column that
    continues the previous one after a single space.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "".join(
        f" {{:<{width}}}" if side == "+" else f"  {{:{side}{width}}}"
        for side, width in zip(align, widths, strict=True)
    )
    return [layout[2:].format(*row).rstrip() for row in rows]


def either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
