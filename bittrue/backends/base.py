"""The interface of a backend: its settings, and the result of running it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from bittrue.base.progress import Status, silent
from bittrue.golden.graph import Node, Tensors
from bittrue.golden.quant import validate
from bittrue.isa.plans import SharedPlans
from bittrue.isa.targets import DEFAULT_ARCH, named_targets
from bittrue.listing.device.card import Card
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.external.compiler import Compiled
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth.parts import Part

if TYPE_CHECKING:
    from bittrue.sim.run import LoadedKernel
    from bittrue.tb.dut.design import Dut
    from bittrue.tb.portable import Portable
    from bittrue.tb.simulator import Simulator


@dataclass(frozen=True)
class Generated:
    writable: bool = False  # upload the model to the programmable core


@dataclass(frozen=True)
class Folder:
    """A generated folder, as its user has edited it."""

    path: Path


@dataclass(frozen=True)
class Netlist:
    """Yosys's netlist of a generated design or of an edited folder."""

    of: Generated | Folder
    part: Part


RtlSource: TypeAlias = "Generated | Folder | Netlist | Dut"


@dataclass(frozen=True)
class Settings:
    rtl: Options = field(default_factory=Options)
    arch: str = DEFAULT_ARCH
    seed: int = 0
    source: RtlSource = field(default_factory=Generated)
    simulator_name: str | None = None  # for generated RTL, if not Verilator
    waves: Path | None = None
    stress: bool = True  # repeat the RTL's first sample under resets and stalls
    status: Status = silent
    card: Card | None = None  # runs the kernels in place of the interpreter
    path: str | None = None  # the GPU kernel to take wherever it suits, however small the layer
    live: "Callable[[Design], Simulator | Portable] | None" = None  # one that outlasts the run
    kernel: "LoadedKernel | None" = None  # runs in place of a one-layer model's
    plans: SharedPlans | None = None  # the kernel IR, if several GPU backends are to share it

    def __post_init__(self) -> None:
        validate.integer("seed", self.seed, (0, 2**63 - 1))
        object.__setattr__(self, "arch", ",".join(each.name for each in named_targets(self.arch)))

    @property
    def folder(self) -> Path | None:
        """The user's folder, if the RTL or its netlist comes from one."""
        source = self.source.of if isinstance(self.source, Netlist) else self.source
        return source.path if isinstance(source, Folder) else None

    @property
    def has_dut(self) -> bool:
        return not isinstance(self.source, Generated | Folder | Netlist)

    def simulator(self, design: Design) -> "AbstractContextManager[Simulator | Portable]":
        return nullcontext(self.live(design)) if self.live else self.new_simulator(design)

    def new_simulator(self, design: Design, chunked: bool = False) -> "Simulator | Portable":
        from bittrue.tb.simulator import Simulator  # generating does not need cocotb

        if self.simulator_name:
            from bittrue.tb.portable import Portable

            return Portable(design, self.simulator_name, self.seed, self.waves)
        return Simulator(design, seed=self.seed, waves=self.waves, chunked=chunked)


@dataclass(frozen=True)
class Execution:
    tensors: Tensors  # without those that a fused kernel never stores
    cycles: int | None = None  # for one sample
    instructions: int | None = None  # for one sample
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    plan: Plan | Compiled | None = None  # if its cycle model describes the run
    features: Sequence[str] = ()  # what was exercised, for a campaign's coverage
    outputs_only: bool = False  # the other tensors could not be seen
    # Says what stored a wrong element, given its node, its sample and its flat index.
    stored_by: Callable[[Node, int, int], str] | None = None


class Backend(Protocol):
    """A model as generated for one backend.

    `golden` gives the model's inputs. Its other tensors serve only as test vectors and to choose
    what an output buffer holds before a run.
    """

    def files(self, golden: Tensors) -> Mapping[str, bytes]: ...

    def run(self, golden: Tensors) -> Execution: ...
