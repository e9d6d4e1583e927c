"""The GPU that a program's launches go to: its settings, and what has run on it."""

import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from bittrue.base import files
from bittrue.base.demangle import split_signature
from bittrue.base.text import counted, printable
from bittrue.errors import ExecutionError
from bittrue.host.allocations import Allocations
from bittrue.isa.launch import Launch
from bittrue.isa.targets import TARGETS, GpuTarget
from bittrue.listing.launch_file import check_threads
from bittrue.listing.source import Source

if TYPE_CHECKING:
    from bittrue.sim.machine.kernel import LoadedKernel, Outcome
    from bittrue.sim.microcode.footprint import Footprint

DEFAULT_GPU = "sm_90"
_CUDA_BARRIER = "__syncthreads()"
_LIBRARIES = ("bittrue", "triton", "torch", "contextlib")
Buffers = Mapping[str, NDArray[Any]]
TypeCheck = Callable[[Buffers, Mapping[str, "Footprint"], "LoadedKernel"], None]


@lru_cache(maxsize=8)
def _decoded(text: str, isa: str, launch: Launch, banks: tuple[Any, ...], _: str) -> "LoadedKernel":
    """Decode a kernel, with a cache. The key includes the launch as text, since 0.0 == -0.0."""
    from bittrue.sim.run import load

    return load(text, isa, launch, dict(banks))


def _caller() -> str:
    """Returns the file and line of the user's code that is launching a kernel."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename.removeprefix(f'{Path.cwd()}{os.sep}')}:{line}"
    return "an unknown place"


@dataclass(eq=False)
class VirtualGpu:
    """Runs each launch at once, with every hazard check on."""

    target: GpuTarget = TARGETS[DEFAULT_GPU]  # what programs are to compile for
    seeds: range = range(1)  # each launch runs in each schedule, and the first gives its results
    max_steps: int | None = None
    chosen: bool = False  # whether the target was asked for by name
    launches: Counter[str] = field(default_factory=Counter)  # by the kernel's name
    instructions: int = 0
    hazards: list[ExecutionError] = field(default_factory=list)
    checks_off: dict[str, None] = field(default_factory=dict)
    current: ClassVar["VirtualGpu | None"] = None

    @contextmanager
    def made_current(self) -> Iterator["VirtualGpu"]:
        outer, VirtualGpu.current = VirtualGpu.current, self
        try:
            yield self
        finally:
            VirtualGpu.current = outer

    def load(self, source: Source, isa: str, memory: Allocations) -> "LoadedKernel":
        check_threads(launch := replace(source.launch, indirect=tuple(memory.named)))
        banks = tuple((source.banks or {}).items())
        with files.blaming(split_signature(launch.kernel)[0]):
            return _decoded(source.text, isa, launch, banks, repr(launch))

    def run(
        self,
        symbol: str,
        kernel: "LoadedKernel",
        memory: Allocations,
        types: TypeCheck | None = None,
        barrier: str = _CUDA_BARRIER,
    ) -> "Outcome":
        """Run a launch and write its results to the host's memory, or raise and change nothing.

        `barrier` is how the kernel's language spells a block barrier, for a hazard's advice.
        """
        name = split_signature(symbol)[0]
        addresses = {each: kernel.address(each) or 0 for each in memory.named}
        buffers, outcomes = memory.for_kernel(addresses), list["Outcome"]()
        footprints = kernel.empty_footprints(buffers) if types else {}
        self.launches[name] += 1
        for seed in self.seeds:
            hazard = None
            try:
                outcome = kernel.run(buffers, None, None, self.max_steps, footprints, seed)
                outcomes = outcomes or [outcome]
            except ExecutionError as error:
                hazard = error
            if seed == self.seeds[0]:
                print(kernel.printed, end="")
                if types:  # report a wrong type first: it may have caused the hazard
                    types(buffers, footprints, kernel)
            if hazard:
                report = str(hazard).replace(_CUDA_BARRIER, barrier)
                lines = [f"{name}: FAIL", report, f"launched at {_caller()}"]
                lines += [f"repeat this schedule with --seed {seed}"] if seed else []
                self.hazards.append(ExecutionError("\n  ".join(map(printable, lines))))
                raise self.hazards[-1]
        memory.take_back(outcomes[0].buffers, addresses)
        self.instructions += outcomes[0].instructions
        self.checks_off |= dict.fromkeys(kernel.checks_off)
        return outcomes[0]

    def __str__(self) -> str:
        count = self.launches.total()
        if not count:
            return "no kernel was launched"
        work = f"{count:,} launch{'es' if count > 1 else ''}"
        work += f" of {counted(len(self.launches), 'kernel')}"
        found = counted(len(self.hazards), "hazard") if self.hazards else "no hazard"
        off = (f"check off: {check}" for check in self.checks_off)
        return "\n  ".join([f"{work}, {found}", *off])
