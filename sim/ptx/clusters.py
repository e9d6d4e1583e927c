"""PTX clusters: their barrier, and the addresses of other blocks' shared memory."""

import re
from dataclasses import replace
from functools import cache

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.ptx.syntax import Function, Instruction
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import U32, Type, Value, report
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import TYPES
from bittrue.sim.semantics import clusters
from bittrue.sim.semantics.spaces import cluster_shared, is_cluster_shared

_BARRIER = re.compile(r"(arrive(\.release|\.relaxed)?|wait(\.acquire)?)(\.aligned)?")
_MAPPING = re.compile(r"(mapa|getctarank)(\.shared::cluster)?\.(u32|u64)")


def clustered(launch: Launch, kernel: Function) -> Launch:
    """Return the launch with the cluster that the kernel requires, if it has one."""
    if required := kernel.tuning.get("reqnctapercluster"):
        launch = launch.with_required_cluster(required)
    elif "explicitcluster" in kernel.tuning and launch.cluster is None:
        raise InputError(f"{kernel.name} is .explicitcluster, so the launch must give a cluster")
    x, y, z = launch.cluster or (1, 1, 1)
    if (most := kernel.tuning.get("maxclusterrank")) and x * y * z > most[0]:
        raise InputError(f"{kernel.name} allows {most[0]} blocks in a cluster, not {x * y * z}")
    if "blocksareclusters" in kernel.tuning:
        width, height, depth = launch.grid
        launch = replace(launch, grid=(width * x, height * y, depth * z))
    return launch


def barrier(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    scope.need(Feature.CLUSTERS, instruction)
    rest = instruction.opcode.removeprefix("barrier.cluster.")
    if not (_BARRIER.fullmatch(rest) and scope.cluster_barrier):
        raise scope.program.unsupported(f"unknown combination of modifiers in {instruction.opcode}")
    scope.operands(instruction, 0)
    if rest.startswith("wait"):
        scope.cluster_barrier.wait(guard)
    else:
        scope.cluster_barrier.arrive(guard, releases="relaxed" not in rest)


@cache
def _mapping(name: str, type: Type, generic: bool, cluster: clusters.Shape) -> Definition:
    def offset(address: Value) -> Value:
        if generic:
            report(~is_cluster_shared(address), "needs the generic address of shared memory")
        return address.to(U32)

    def map_address(address: Value, rank: Value) -> Value:
        there = clusters.in_block(offset(address), rank, cluster)
        return (cluster_shared(there) if generic else there).to(type)

    if name == "mapa":
        return Definition(map_address, (type, U32), (type,))
    return Definition(lambda address: clusters.owner(offset(address), cluster), (type,), (U32,))


def map_address(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """Decodes mapa and getctarank."""
    program = scope.program
    scope.need(Feature.CLUSTERS, instruction)
    if not (found := _MAPPING.fullmatch(instruction.opcode)):
        raise program.unsupported(f"unknown combination of modifiers in {instruction.opcode}")
    definition = _mapping(found[1], TYPES[found[3]], not found[2], program.cluster)
    dst, *src = scope.operands(instruction, 1 + len(definition.src))
    sources = [scope.source(*pair) for pair in zip(src, definition.src, strict=True)]
    program.emit(definition, [scope.target(dst, definition.dst[0])], sources, guard)
