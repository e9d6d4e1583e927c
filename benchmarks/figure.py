"""What a benchmark reports, and the tools that benchmarks share."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import bittrue

ROOT = Path(__file__).resolve().parent.parent
BITTRUE = Path(sys.executable).with_name("bittrue")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        too_high = self.at_most is not None and self.value > self.at_most
        return not (too_low or too_high)

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        goals = ", ".join(
            f"{kind} {bound:,}" for kind, bound in bounds.items() if bound is not None
        )
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        verdict = f"{'ok' if self.met else 'MISSED'} ({goals})" if goals else ""
        return f"  {self.name:<58}{value:>11} {self.unit:<9}{verdict}".rstrip()


def seconds(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> float:
    """The wall time of a command, which must succeed."""
    started = time.perf_counter()
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{command} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started


def square_conv(size: int, inputs: int, outputs: int) -> bittrue.Conv2d:
    """A 3x3 SAME convolution with a bias, zero points and per-channel scales."""
    random = np.random.default_rng(0)
    return bittrue.Conv2d(
        (1, size, size, inputs),
        random.integers(-127, 128, (outputs, 3, 3, inputs)),
        bittrue.Requant.from_scale(random.uniform(0.001, 0.002, outputs) / np.sqrt(inputs)),
        bias=random.integers(-5000, 5000, outputs),
        padding="same",
        input_zero_point=-3,
        output_zero_point=5,
    )
