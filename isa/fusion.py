"""From a graph to its kernels for one ISA, with chains of elementwise layers fused."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bittrue.base.files import blaming
from bittrue.base.progress import Status, silent
from bittrue.golden.graph import Node
from bittrue.golden.importers.load import Target, load
from bittrue.golden.ops.floats import FloatElementwise
from bittrue.isa.compile import CompiledKernel, compile_layer, compile_plan
from bittrue.isa.kernels.floats import fused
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
) -> list[Stage]:
    """The kernels, in an order in which each reads only what earlier ones wrote."""
    graph = load(target)
    stages: list[Stage] = []
    for group in _groups(graph.nodes, graph.outputs):
        status(f"{isa}: generating {group[-1]}")
        with blaming(group[-1]):
            stages += _fitted(group, isa, arch, registers, prefer)
    return stages


def _groups(nodes: Sequence[Node], stored: Collection[int]) -> list[tuple[Node, ...]]:
    """A node joins the kernel that holds all its readers, unless its output must be `stored`."""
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
    """Whether each thread of `reader` wants just the element that it would compute for `writer`."""
    reads = zip(reader.inputs, reader.layer.input_shapes, strict=True)
    shapes = {shape for tensor, shape in reads if tensor == writer.output}
    return (
        isinstance(writer.layer, FloatElementwise)
        and isinstance(reader.layer, FloatElementwise)
        and shapes == {writer.layer.output_shape} == {reader.layer.output_shape}
    )


def _fitted(
    group: tuple[Node, ...], isa: str, arch: str, registers: int | None, prefer: str | None
) -> Iterator[Stage]:
    """One kernel or, with too many buffers or live values for that, those of each half."""
    if len(group) == 1:
        program = compile_layer(group[0].layer, isa, arch, registers=registers, prefer=prefer)
        yield Stage(group, group[0].inputs, program)
    elif stage := _fused(group, isa, arch, registers):
        yield stage
    else:
        crossing = {tensor for node in group[len(group) // 2 :] for tensor in node.inputs}
        stored = crossing & {node.output for node in group[: len(group) // 2]}
        for part in _groups(group, stored):
            yield from _fitted(part, isa, arch, registers, prefer)


def _fused(group: tuple[Node, ...], isa: str, arch: str, registers: int | None) -> Stage | None:
    written = {node.output for node in group}
    inputs = tuple(dict.fromkeys(t for node in group for t in node.inputs if t not in written))
    if len(inputs) + 1 > target_for(isa, arch).max_buffers:
        return None
    try:
        return Stage(group, inputs, compile_plan(fused(group, inputs), isa, arch, registers))
    except OutOfRegistersError:
        return None
