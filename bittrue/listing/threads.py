"""Trace the instructions of one thread, and find which thread stored a byte."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bittrue.base.files import Arrays
from bittrue.base.text import printable
from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.sim.machine.probes import Probes, Traced

if TYPE_CHECKING:
    from bittrue.sim.machine.kernel import LoadedKernel

_PLACE = r"\d{1,20}(?:,\d{1,20}){0,2}"
Triple = tuple[int, int, int]


@dataclass(frozen=True)
class TraceStep:
    line: int
    text: str
    active: bool  # false if a predicate or a mask kept the thread out
    writes: dict[str, int | None]  # each register's bits, or None if some are uninitialised

    @classmethod
    def of(cls, traced: Traced) -> "TraceStep":
        writes = {str(w.register): w.value if w.defined else None for w in traced.writes}
        return cls(traced.source.line, " ".join(traced.source.text.split()), traced.active, writes)

    def __str__(self) -> str:
        written = ", ".join(
            f"{name} = {'uninitialised' if bits is None else hex(bits)}"
            for name, bits in self.writes.items()
        )
        effect = written or ("" if self.active else "skipped")
        return printable(f"{self.line:>6}  {self.text:<56}  {effect}".rstrip())


def choose_thread(choice: int | str, launch: Launch) -> tuple[Triple, int]:
    """Parse "BLOCK:THREAD", or a thread's number in the grid, into a block and a thread in it."""
    size = math.prod(launch.block)
    found = re.fullmatch(rf"({_PLACE}):({_PLACE})|(\d{{1,30}})", str(choice).replace(" ", ""))
    if not found:
        raise InputError(
            f"the thread to trace is a number, or BLOCK:THREAD such as 2,1:17, not {choice!r}"
        )
    block, thread = map(str, divmod(int(found[3]), size)) if found[3] else found.group(1, 2)
    return (
        _coordinates(_number("block", block, launch.grid), launch.grid),
        _number("thread", thread, launch.block),
    )


def last_store(
    kernel: "LoadedKernel",
    buffers: Arrays,
    name: str,
    byte: int,
    budget: int | None = None,
    seed: int = 0,
) -> str:
    """Describe the last store to a byte. This reruns the kernel, so a pass costs nothing."""
    probes, store = Probes(watch=(name, byte)), None
    if kernel.address(name) is not None:  # or it is a variable that this kernel does not use
        store = kernel.run(buffers, budget=budget, probes=probes, seed=seed).last_store
    if store is None:
        return "never stored by any thread"
    x, y, z = store.block
    return (
        f"stored by {store.source}: block ({x}, {y}, {z}), wave {store.wave}, lane {store.lane}; "
        f"follow it with bittrue run --trace {x},{y},{z}:{store.thread}"
        + (f" --seed {seed}" if seed else "")
    )


def _number(what: str, written: str, shape: Triple) -> int:
    """Parse a flat index or x,y,z coordinates into a flat index, with x varying fastest."""
    place = [int(part) for part in written.split(",")]
    limits = shape if len(place) > 1 else (math.prod(shape),)
    if any(at >= limit for at, limit in zip(place, limits, strict=False)):
        extent = " x ".join(map(str, shape))
        raise InputError(f"there is no {what} {written} to trace among the {extent} {what}s")
    return sum(at * math.prod(shape[:axis]) for axis, at in enumerate(place))


def _coordinates(number: int, shape: Triple) -> Triple:
    rest, x = divmod(number, shape[0])
    z, y = divmod(rest, shape[1])
    return x, y, z
