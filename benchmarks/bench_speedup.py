"""A campaign and MobileNetV2 on all five backends, against the previous release, on two cores."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from figure import Figure
from release import RELEASE, release_environment

from bittrue.base.cache import cache_root

EXAMPLES = 800  # four shards, in which two fixed designs are built
SEED = random.getrandbits(32)  # or a second run would find its fixed designs in the cache
# Builds and starts each of the programmable designs that a campaign uses.
_WARM_UP = (
    "import bittrue, bittrue.fuzzing.campaign as campaign; campaign.SHARD_SIZE = 25;"
    "assert bittrue.fuzz('rtl', examples=75) and bittrue.fuzz('ptx', examples=1)"
)
# Draws the campaign's examples again, and prints each one's layers and MACs.
_SIZES = f"""
from bittrue.fuzzing.campaign import SHARD_SIZE
from bittrue.fuzzing.shard import Shard, draw

def show(drawn):
    steps = getattr(drawn, "integer", drawn).steps  # the release drew no float model beside it
    print(len(steps), sum(layer.macs for layer, _ in steps))

for number in range({EXAMPLES} // SHARD_SIZE):
    draw(Shard({SEED}, number, SHARD_SIZE, ()), show)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all the processes
    megabytes: float  # the peak of their summed resident sizes


def measure() -> Iterator[Figure]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield from _campaign()
        yield from _mobilenet()
    finally:
        os.sched_setaffinity(0, cores)


def _campaign() -> Iterator[Figure]:
    command = ["-m", "bittrue", "fuzz", f"--examples={EXAMPLES}", f"--seed={SEED}"]
    costs = []
    for environment in (release_environment(), os.environ):
        _cost(["-c", _WARM_UP], environment)
        costs.append(_cost(command, environment))
    for name, cost in zip((RELEASE, "now"), costs, strict=True):
        yield Figure(f"fuzzing, {name}", EXAMPLES / cost.seconds, "a second")
    yield from _ratios(*costs)
    then, now = _mean_size(release_environment()), _mean_size(os.environ)
    for what, ratio in zip(("layers", "MACs"), now / then, strict=True):
        yield Figure(f"  {what} in an example, against {RELEASE}", ratio, "times")


def _mean_size(environment: Mapping[str, str]) -> np.ndarray:
    printed = subprocess.check_output([sys.executable, "-P", "-c", _SIZES], env=environment)
    return np.loadtxt(printed.splitlines()).mean(axis=0)


def _mobilenet() -> Iterator[Figure]:
    model = Path(os.environ.get("BITTRUE_MODELS", ""), "public", "mobilenet_v2.tflite").absolute()
    if not model.is_file():
        print("  MobileNetV2 was not timed: $BITTRUE_MODELS has no public/mobilenet_v2.tflite")
        return
    command = ["-m", "bittrue", "sim", str(model), "--lanes=128"]
    costs = [_built_cost(command, each) for each in (release_environment(), os.environ)]
    for name, cost in zip((RELEASE, "now"), costs, strict=True):
        yield Figure(f"MobileNetV2, {name}", cost.seconds, "s")
    yield from _ratios(*costs)
    yield Figure("  peak memory of all its processes", costs[1].megabytes, "MB", at_most=1000)


def _ratios(then: Cost, now: Cost) -> Iterator[Figure]:
    yield Figure("  faster by", then.seconds / now.seconds, "times", at_least=2.5)
    yield Figure("  faster in CPU time by", then.cpu_seconds / now.cpu_seconds, "times")
    for name, cost in ((RELEASE, then), ("now", now)):
        yield Figure(f"  cores kept busy, {name}", cost.cpu_seconds / cost.seconds, "")


def _built_cost(arguments: list[str], environment: Mapping[str, str]) -> Cost:
    """Return the cost with the simulator built, which takes a second run if the first built it."""
    before = {*cache_root().glob("*/*/")}
    cost = _cost(arguments, environment)
    return _cost(arguments, environment) if {*cache_root().glob("*/*/")} - before else cost


def _cost(arguments: list[str], environment: Mapping[str, str]) -> Cost:
    """Run Python in an empty folder. It must succeed."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        started, cpu, peak = time.perf_counter(), _children_cpu(), 0
        process = psutil.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.25)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{arguments} failed:\n{log.read()}")
    return Cost(seconds, _children_cpu() - cpu, peak / 1e6)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system
