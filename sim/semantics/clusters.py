"""Clusters of blocks: a block's place in its cluster, and the barrier of the whole cluster."""

import math
from functools import cache, partial

from bittrue.errors import InputError
from bittrue.sim.microcode.layout import CLUSTER_BARRIERS
from bittrue.sim.microcode.mbarrier_word import initial_word
from bittrue.sim.microcode.microops import Flag, Row
from bittrue.sim.microcode.operands import NOWHERE, Operand
from bittrue.sim.microcode.program import Definition, Program, move
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import BOOL, U32, U64, Slot, Value, branch, report, select
from bittrue.sim.semantics import mbarrier
from bittrue.sim.semantics.spaces import peer_offset, rank_of
from bittrue.sim.semantics.sync import fence_step

MAX_CLUSTERS = 1 << 24
Shape = tuple[int, int, int]


def _block_id(axis: int) -> Value:
    return Slot(current().extra("row", Row(Row.BLOCK_X + axis))).read(U32)


def _ravel(coordinates: list[Value], shape: Shape) -> Value:
    x, y, z = (each.to(U64) for each in coordinates)
    return x + (y + z * shape[1]) * shape[0]


def own_rank(cluster: Shape) -> Value:
    return _ravel([_block_id(n) % size for n, size in enumerate(cluster)], cluster).to(U32)


@cache
def rank_operand(cluster: Shape) -> Operand:
    return NOWHERE.map(lambda zero: own_rank(cluster).view(zero.type))


def in_block(offset: Value, rank: Value, cluster: Shape) -> Value:
    """Return the offset that stands for the same place in the shared memory of another block."""
    size = math.prod(cluster)
    report(rank >= size, partial(_no_such_rank, size), rank)
    plain = offset.to(U32) & 0xFF_FFFF
    return select(rank == own_rank(cluster), plain, peer_offset(plain, rank))


def _no_such_rank(size: int, rank: int) -> str:
    return f"names the block of rank {rank}, but the launch's clusters have {size}"


def owner(offset: Value, cluster: Shape) -> Value:
    """Return the rank of the block that an offset into the cluster's shared memory belongs to."""
    return rank_of(offset, own_rank(cluster))


@cache
def _word_of(start: int, grid: Shape, cluster: Shape) -> Operand:
    def address(_: Value) -> Value:
        width, height, depth = (blocks // size for blocks, size in zip(grid, cluster, strict=True))
        place = [_block_id(n) // size for n, size in enumerate(cluster)]
        return _ravel(place, (width, height, depth)) * 8 + start

    return NOWHERE.map(address)


def _arrive(word: Value, arrived: Value) -> None:
    report(arrived, "arrives at the cluster's barrier again before it has waited there")
    mbarrier.update(word, 1)


def _wait(word: Value, arrived: Value, parity: Value, again: Value) -> None:
    report(~arrived, "waits at the cluster's barrier, but has not arrived there: a deadlock")
    branch(again, ~mbarrier.has_ended(word, parity))


def _leave(word: Value, arrived: Value, parity: Value) -> None:
    counted = arrived & (mbarrier.phase(word) == parity.to(U64))
    mbarrier.update(word, ~counted, dropped=1)


_ARRIVE, _WAIT = Definition(_arrive, (U64, BOOL)), Definition(_wait, (U64, BOOL, BOOL, U64))
_LEAVE = Definition(_leave, (U64, BOOL, BOOL))
_FLIP = Definition(lambda parity: ~parity, (BOOL,), (BOOL,))


class ClusterBarrier:
    """It is an mbarrier for each cluster, in memory that the kernel cannot see."""

    def __init__(self, program: Program) -> None:
        self._program, grid, cluster = program, program.launch.grid, program.cluster
        count = math.prod(grid) // math.prod(cluster)
        if count > MAX_CLUSTERS:
            raise InputError(f"the launch has {count:,} clusters, over {MAX_CLUSTERS:,}")
        word = initial_word(math.prod(program.launch.block) * math.prod(cluster))
        words = word.to_bytes(8, "little") * count
        start = program.memory.add_data(CLUSTER_BARRIERS, words, writable=True)
        self._word = _word_of(start, tuple(grid), cluster)
        self._arrived, self._parity = program.state("has arrived"), program.state("cluster phase")

    def arrive(self, guard: Operand | None, *, releases: bool) -> None:
        program = self._program
        program.relaxes_cluster_barrier |= not releases
        if releases:
            program.emit(fence_step(Flag.RELEASE | Flag.NARROW), guard=guard)
        program.emit(_ARRIVE, (), [self._word, self._arrived], guard)
        program.emit(move(BOOL), [self._arrived], [program.constant(1)], guard)

    def wait(self, guard: Operand | None) -> None:
        program, label = self._program, ("cluster wait", self._program.step)
        program.place(label)
        sources = [self._word, self._arrived, self._parity, program.label(label)]
        program.emit(_WAIT, (), sources, guard)
        program.emit(fence_step(Flag.ACQUIRE | Flag.NARROW), guard=guard)
        program.emit(move(BOOL), [self._arrived], [program.constant(0)], guard)
        program.emit(_FLIP, [self._parity], [self._parity], guard)

    def leave(self, guard: Operand | None) -> None:
        """Comes before an exit, as the barrier waits only for the threads that have not exited."""
        self._program.emit(fence_step(Flag.RELEASE | Flag.NARROW), guard=guard)
        self._program.emit(_LEAVE, (), [self._word, self._arrived, self._parity], guard)
