"""Compile a graph to its kernels for one ISA, fusing chains of elementwise layers."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bittrue.base.files import blaming
from bittrue.base.progress import Status, silent
from bittrue.golden.graph import Node
from bittrue.golden.importers.load import Target, load
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import FloatElementwise
from bittrue.golden.ops.movement import Reshape
from bittrue.isa.compile import CompiledKernel, compile_layer, compile_plan
from bittrue.isa.kernels.floats import fused
from bittrue.isa.plans import SharedPlans
from bittrue.isa.regalloc import OutOfRegistersError
from bittrue.isa.targets import DEFAULT_ARCH, target_for


@dataclass(frozen=True)
class Stage:
    """One kernel. It stores the last node's output alone; the others' stay in registers."""

    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]  # the tensor behind each of the program's inputs
    program: CompiledKernel

    @property
    def node(self) -> Node:
        return self.nodes[-1]


def compile(
    target: Target,
    isa: str,
    arch: str = DEFAULT_ARCH,
    registers: int | None = None,
    status: Status = silent,
    prefer: str | None = None,
    shared: SharedPlans | None = None,
) -> list[Stage]:
    """Return the kernels, in an order in which each reads only what earlier ones wrote.

    Equal layers share one program. A reshape inside the model has none: its readers read its input.
    """
    graph, plans = load(target), shared or SharedPlans()
    stored = {*graph.outputs, *(each.update for each in graph.state)}
    programs: dict[int, CompiledKernel] = {}
    sources: dict[int, int] = {}  # for each reshape's output, the tensor that holds its bytes

    def alone(layer: Layer) -> CompiledKernel:
        if (key := plans.key(layer)) not in programs:
            programs[key] = compile_layer(
                layer, isa, arch, registers=registers, prefer=prefer, shared=shared
            )
        return programs[key]

    stages: list[Stage] = []
    for group in _groups(graph.nodes, stored):
        if isinstance((node := group[-1]).layer, Reshape) and node.output not in stored:
            sources[node.output] = sources.get(node.inputs[0], node.inputs[0])
            continue
        status(f"{isa}: generating {node}")
        with blaming(node):
            stages += _fitted(group, alone, partial(_fused, isa, arch, registers))
    return [replace(s, inputs=tuple(sources.get(t, t) for t in s.inputs)) for s in stages]


def _groups(nodes: Sequence[Node], stored: Collection[int]) -> list[tuple[Node, ...]]:
    """Group nodes into kernels. A node joins the kernel of all its readers, unless it is stored."""
    readers: dict[int, list[Node]] = defaultdict(list)
    last_of: dict[int, int] = {}  # for each node's output, that of its kernel
    for node in reversed(nodes):
        kernels = {last_of[reader.output] for reader in readers[node.output]}
        joins = len(kernels) == 1 and all(_fuses(node, each) for each in readers[node.output])
        last_of[node.output] = kernels.pop() if joins and node.output not in stored else node.output
        for tensor in node.inputs:
            readers[tensor].append(node)
    members: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        members[last_of[node.output]].append(node)
    return [tuple(members[node.output]) for node in nodes if node.output in members]


def _fuses(writer: Node, reader: Node) -> bool:
    """Tell whether each thread of `reader` reads only the element that it computes for `writer`."""
    reads = zip(reader.inputs, reader.layer.input_shapes, strict=True)
    shapes = {shape for tensor, shape in reads if tensor == writer.output}
    return (
        isinstance(writer.layer, FloatElementwise)
        and isinstance(reader.layer, FloatElementwise)
        and shapes == {writer.layer.output_shape} == {reader.layer.output_shape}
    )


def _fitted(
    group: tuple[Node, ...],
    alone: Callable[[Layer], CompiledKernel],
    together: Callable[[tuple[Node, ...]], Stage | None],
) -> Iterator[Stage]:
    """Yield one kernel for the group, or split it if it has too many buffers or live values."""
    if len(group) == 1:
        yield Stage(group, group[0].inputs, alone(group[0].layer))
    elif stage := together(group):
        yield stage
    else:
        crossing = {tensor for node in group[len(group) // 2 :] for tensor in node.inputs}
        stored = crossing & {node.output for node in group[: len(group) // 2]}
        for part in _groups(group, stored):
            yield from _fitted(part, alone, together)


def _fused(isa: str, arch: str, registers: int | None, group: tuple[Node, ...]) -> Stage | None:
    written = {node.output for node in group}
    inputs = tuple(dict.fromkeys(t for node in group for t in node.inputs if t not in written))
    if len(inputs) + 1 > target_for(isa, arch).max_buffers:
        return None
    try:
        return Stage(group, inputs, compile_plan(fused(group, inputs), isa, arch, registers))
    except OutOfRegistersError:
        return None
