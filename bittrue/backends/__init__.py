"""What a backend is given and gives back. Each is imported only when it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bittrue import schema
from bittrue.backend_table import BACKENDS as BACKENDS
from bittrue.device.card import Card
from bittrue.errors import InputError
from bittrue.golden import validate
from bittrue.golden.edges import Parts, split_at_edges
from bittrue.golden.floats import HalfLinear
from bittrue.golden.graph import Graph, Node, Tensors
from bittrue.isa.rdna.target import TARGETS
from bittrue.progress import Status, silent
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth.parts import Simulation

if TYPE_CHECKING:
    from bittrue.backends.own import Dut
    from bittrue.rtlgen.design import Design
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


class _Module(Protocol):
    def create(self, name: str, graph: Graph, settings: Settings) -> Backend: ...

    def bins(self, name: str) -> list[str]:
        """The features of its executions that a campaign is meant to reach."""


def module(name: str) -> _Module:
    return import_module(f"{__name__}.{BACKENDS[name].module}")


def refusal(name: str, graph: Graph) -> str | None:
    """Why a backend does not apply to the model, if it does not."""
    traits = BACKENDS[name]
    for node in graph.float_nodes:
        if not traits.floats:
            return f"the {name.upper()} is integer-only, so it cannot run {node}"
        if isinstance(node.layer, HalfLinear) and not traits.half_products:
            able = " or ".join(each for each, its in BACKENDS.items() if its.half_products)
            return f"only {able} has a tensor-core kernel for {node}, not {name}"
    return None


def split(name: str, graph: Graph) -> Parts:
    """Shares a model out between a backend, which must apply to it, and the host."""
    if reason := refusal(name, graph):
        raise InputError(reason)
    return split_at_edges(graph, BACKENDS[name].host_softmax)


def core_of(parts: Parts) -> Graph:
    if parts.core is None:
        layers = ", ".join(map(str, (*parts.before, *parts.after)))
        raise InputError(f"there is nothing to check, as the host would run it all: {layers}")
    return parts.core


def named(names: str | Sequence[str]) -> set[str]:
    """From a list or from "a,b"."""
    listed = names.split(",") if isinstance(names, str) else names
    return {schema.choose("backend", name, (*BACKENDS, "all", "golden")) for name in listed}


def select(names: str | Sequence[str]) -> list[str]:
    """The word "all" is every backend; "golden" adds none, as it always runs."""
    chosen = named(names)
    if not chosen:
        raise InputError("no backend was named")
    return [name for name in BACKENDS if chosen & {name, "all"}]
