"""Times the programs in `timed/`, each in a process of its own, on one core with AVX2 alone."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROUNDS = 7


@contextmanager
def stopwatch(
    *module: str, environment: Mapping[str, str] = os.environ
) -> Iterator[Callable[..., float]]:
    """Start a program that answers each line of its input with the CPU time of one run."""
    command = [sys.executable, "one_avx2_core.py", *module]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    folder = Path(__file__).with_name("timed")
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:

        def seconds(request: object) -> float:
            print(request, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise SystemExit(f"{' '.join(module)} failed on {request}")
            return float(answer)

        yield seconds
    if process.returncode:
        raise SystemExit(f"{' '.join(module)} failed")


def best_in_turn(timers: Sequence[Callable[[], float]]) -> list[float]:
    """Return each timer's best. They take turns, so that a busy machine slows them alike."""
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]
