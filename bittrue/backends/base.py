"""What a backend is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bittrue.base import schema
from bittrue.base.progress import Status, silent
from bittrue.golden.graph import Node, Tensors
from bittrue.golden.quant import validate
from bittrue.isa.rdna.target import TARGETS
from bittrue.listing.device.card import Card
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth.parts import Simulation

if TYPE_CHECKING:
    from bittrue.backends.dut import Dut
    from bittrue.rtlgen.emit.design import Design
    from bittrue.tb.simulator import Simulator


@dataclass(frozen=True)
class Settings:
    rtl: Options = field(default_factory=Options)
    arch: str = "gfx1100"
    seed: int = 0
    waves: Path | None = None
    status: Status = silent
    netlist: Simulation | None = None  # run Yosys's output in place of the RTL
    edited: Path | None = None  # a generated folder to run in place of fresh RTL
    dut: "Dut | None" = None  # the user's own design, to run in place of fresh RTL
    card: Card | None = None  # runs the kernels in place of the interpreter
    path: str | None = None  # the GPU kernel to take wherever it suits, however small the layer
    writable: bool = False  # upload the model to the general RTL design
    live: "Callable[[Design], Simulator] | None" = None  # gives a simulator that outlasts the run

    def __post_init__(self) -> None:
        validate.integer("seed", self.seed, (0, 2**63 - 1))
        object.__setattr__(self, "arch", schema.choose("arch", self.arch, TARGETS))


@dataclass(frozen=True)
class Execution:
    tensors: Tensors  # without those that a fused kernel never stores
    cycles: int | None = None  # for one sample
    instructions: int | None = None  # for one sample
    notes: Sequence[str] = ()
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
