"""Find backends by name, and decide which part of a model each runs."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from bittrue.backends.base import Backend, Settings
from bittrue.backends.table import BACKENDS
from bittrue.base import schema
from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.golden.ops.floats import HalfLinear
from bittrue.golden.partition import Parts, split_at_edges
from bittrue.isa.targets import DEFAULT_ARCH, ISAS, Feature


class _Module(Protocol):
    def create(self, name: str, graph: Graph, settings: Settings) -> Backend: ...

    def bins(self, name: str) -> list[str]:
        """Return the backend's coverage bins: the features that a campaign aims to reach."""


def module(name: str) -> _Module:
    return import_module(f"{__package__}.{BACKENDS[name].module}")


def refusal(name: str, graph: Graph, arch: str = DEFAULT_ARCH) -> str | None:
    """Return the reason that a backend cannot run the model, or None if it can."""
    traits = BACKENDS[name]
    for node in graph.float_nodes:
        if not traits.floats:
            return f"the {name.upper()} is integer-only, so it cannot run {node}"
        if isinstance(node.layer, HalfLinear) and not traits.half_products:
            able = " or ".join(each for each, its in BACKENDS.items() if its.half_products)
            return f"only {able} has a tensor-core kernel for {node}, not {name}"
    return _architecture_refusal(name, graph, arch) if name in ISAS else None


def _architecture_refusal(isa: str, graph: Graph, arch: str) -> str | None:
    from bittrue.isa.compile import generated_target  # the RTL does without the kernels

    try:
        target = generated_target(isa, arch)
    except InputError as error:
        return str(error)
    for node in graph.float_nodes:
        if isinstance(node.layer, HalfLinear) and not target.has(Feature.HALF_MMA):
            return f"{target.name} lacks the tensor-core instruction for {node}"
    return None


def split(name: str, graph: Graph, host_softmax: bool = False) -> Parts:
    """Divide a model between a backend and the host. Raise if the backend cannot run it."""
    if reason := refusal(name, graph):
        raise InputError(reason)
    return split_at_edges(graph, host_softmax)


def split_for_dut(graph: Graph) -> Parts:
    """Divide a model between a DUT and the host, which computes any final softmax."""
    return split("rtl", graph, host_softmax=True)


def core_of(parts: Parts) -> Graph:
    if parts.core is None:
        layers = ", ".join(map(str, (*parts.before, *parts.after)))
        raise InputError(f"there is nothing to check, as the host would run it all: {layers}")
    return parts.core


def named(names: str | Sequence[str]) -> set[str]:
    """Validate backend names, given as a list or as a string such as "rtl,ptx"."""
    listed = names.split(",") if isinstance(names, str) else names
    return {schema.choose("backend", name, (*BACKENDS, "all", "golden")) for name in listed}


def select(names: str | Sequence[str]) -> list[str]:
    """Return the named backends in report order. "all" is every one, and "golden" adds none."""
    chosen = named(names)
    if not chosen:
        raise InputError("no backend was named")
    return [name for name in BACKENDS if chosen & {name, "all"}]


def inapplicable(
    names: str | Sequence[str], graph: Graph, arch: str = DEFAULT_ARCH
) -> dict[str, str]:
    """Return why each backend of "all" that cannot run the model is left out.

    Raise if such a backend was asked for by name.
    """
    reasons = {name: why for name in select(names) if (why := refusal(name, graph, arch))}
    for name, reason in reasons.items():
        if name in named(names):
            raise InputError(reason)
    return reasons
