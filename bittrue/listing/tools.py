"""Runs the vendors' compilers and disassemblers."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bittrue.errors import ToolError


def capture(
    command: Sequence[str | Path],
    seconds: int,
    env: Mapping[str, str] | None = None,
    folder: str | None = None,
) -> subprocess.CompletedProcess[str]:
    """Return what it printed and its exit code. Only a tool that cannot finish is an error."""
    try:
        return subprocess.run(
            command,
            env=env,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"{Path(command[0]).name} failed: {error}") from None
