"""Real compilers' output in the interpreters, with every check on."""

import ctypes
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from figure import BITTRUE, ROOT, Figure, seconds
from release import RELEASE, release_environment
from stopwatch import best_in_turn, stopwatch

import bittrue
from bittrue.base.array_files import read_arrays
from bittrue.isa.compile import CompiledKernel, compile_plan
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.launch import Buffer
from bittrue.isa.targets import ISAS
from bittrue.listing.launch_file import read_launch
from bittrue.listing.source import ISA_BY_SUFFIX
from bittrue.sim.run import load, run

CONV = ROOT / "tests" / "silicon" / "bench-conv"
MACS = 32 * 32 * 32 * 32 * 3 * 3
LISTINGS = ("kernel.ptx", "kernel.clang.ptx", "kernel.sass", "kernel.gfx1100.s", "kernel.gfx1030.s")
NATIVE = Path(__file__).with_name("native_conv.cpp")


def measure() -> Iterator[Figure]:
    yield from _throughput()
    for isa in ISAS:
        for length, goal in ((100, 10), (2000, 50)):
            name = f"{isa}, {length:,} instructions parsed and run"
            yield Figure(name, 1000 * _latency(isa, length), "ms", at_most=goal)
    for isa in ISAS:
        yield Figure(f"{isa}, the whole of a small bittrue run", _start_up(isa), "s", at_most=0.7)


def _throughput() -> Iterator[Figure]:
    launch, _ = read_launch(CONV / "launch.json")
    inputs, expected = read_arrays(CONV / "inputs.npz"), read_arrays(CONV / "expected.npz")["y"]
    native = _native(launch, inputs, expected)
    with (
        stopwatch("listing") as ours,
        stopwatch("listing", environment=release_environment()) as old,
    ):
        for name in LISTINGS:
            timers = native, partial(ours, CONV / name), partial(old, CONV / name)
            by_gcc, now, then = best_in_turn(timers)
            yield Figure(f"bench-conv's {name}, one core, AVX2", MACS / now / 1e6, "M MAC/s")
            yield Figure("  gcc -O2 is faster by", now / by_gcc, "times", at_most=10)
            yield Figure(f"  faster than {RELEASE} by", then / now, "times", at_least=1)
            if (os.cpu_count() or 1) > 1:
                gain = _gain_from_two_cores(name, launch, inputs, expected)
                yield Figure("  two cores, with the same bytes, are faster by", gain, "times")


def _gain_from_two_cores(name: str, launch, inputs, expected) -> float:
    kernel = load((CONV / name).read_text(), ISA_BY_SUFFIX[Path(name).suffix], launch)

    def on(cores: int) -> float:
        started = time.perf_counter()
        np.testing.assert_array_equal(kernel.run(inputs, cores=cores).buffers["y"], expected)
        return time.perf_counter() - started

    one, two = best_in_turn([partial(on, 1), partial(on, 2)])
    return one / two


def _native(launch, inputs, expected) -> Callable[[], float]:
    """Compile the kernel's source with gcc, and return a timer of it."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "conv.so")
        # The header's GPU half is left out, and the rest is compiled as it stands.
        header = (CONV.parent / "portable.h").read_text()
        types = header[: header.index("#ifndef __NVCC__")].replace("#pragma once", "")
        clamps = header[header.index("template <class T> DEV") : header.index("#if defined(")]
        requantize = header[header.index("DEV int requantize") :]
        source = (CONV / "kernel.cu").read_text().replace('#include "portable.h"', "")
        Path(folder, "kernel.h").write_text(types + clamps + requantize + source)
        seconds("g++", "-O2", "-shared", "-fPIC", f"-I{folder}", NATIVE, "-o", library)
        function = ctypes.CDLL(str(library)).launch
    buffers = {name: array.copy() for name, array in inputs.items()}
    arguments = [
        buffers[arg.name].ctypes if isinstance(arg, Buffer) else arg.value for arg in launch.args
    ]

    def timer() -> float:
        started = time.process_time()
        function(launch.grid[0], *arguments)
        taken = time.process_time() - started
        np.testing.assert_array_equal(buffers["y"], expected)
        return taken

    return timer


def _latency(isa: str, length: int) -> float:
    """The median CPU time over different kernels, so that no cache has seen the text before."""
    buffers = {name: np.arange(128, dtype=np.int32) for name in "xy"}

    def execute(program: CompiledKernel) -> int:
        return run(program.text, isa, program.launch, buffers).instructions // 4  # waves

    steps = length  # ISAs differ in how many instructions a step takes
    for _ in range(3):
        steps = round(steps * length / execute(_straight_line(isa, steps, seed=0)))
    times = []
    for seed in range(1, 8):
        program, started = _straight_line(isa, steps, seed), time.process_time()
        executed = execute(program)
        times.append((time.process_time() - started) * length / executed)
    return statistics.median(times)


def _straight_line(isa: str, steps: int, seed: int) -> CompiledKernel:
    rng, k = random.Random(seed), LayerBuilder("straight", 128)
    x, y = k.array("x", Element.INT32), k.array("y", Element.INT32, writable=True)
    with k.each_thread() as thread:
        live = [k.load(x, thread), *(thread + n for n in range(1, 12))]
        for _ in range(steps):
            a, b = live.pop(0), rng.choice(live)
            live.append(
                rng.choice(
                    [
                        lambda a, b: a + b,
                        lambda a, b: a * b + rng.getrandbits(20),
                        lambda a, b: a ^ (b >> rng.randrange(1, 32)),
                        lambda a, b: (a < b).select(a - b, b),
                        lambda a, b: a.max(k.load(x, b & 127)),
                    ]
                )(a, b)
            )
        k.store(y, thread, sum(live[1:], live[0]))
    return compile_plan(k.plan(), isa)


def _start_up(isa: str) -> float:
    """Wall time, from a new process to its verdict."""
    with tempfile.TemporaryDirectory() as folder:
        listing = bittrue.generate("linear", isa, folder)[0]
        flags = ["--launch", "launch.json", "--inputs", "inputs.npz", "--expect", "expected.npz"]
        return min(seconds(BITTRUE, "run", listing, *flags, cwd=Path(folder)) for _ in range(5))
