"""Bulk and tensor copies, which NVIDIA calls TMA.

One thread starts a copy, and all the lanes of its wave perform it, 8 bytes each at a time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.tensor_map import ELEMENT_BYTES
from bittrue.sim.microcode.layout import Queue
from bittrue.sim.microcode.memory import MAX_SHARED
from bittrue.sim.microcode.microops import LANES, Flag, Row
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, Program, move
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    BOOL,
    U8,
    U16,
    U32,
    U64,
    Slot,
    Value,
    blend,
    constant,
    lane_id,
    only_if,
    report,
    select,
)
from bittrue.sim.semantics import asynchronous, clusters, mbarrier
from bittrue.sim.semantics.asynchronous import (
    IN_ASYNC_PROXY,
    each_lane,
    enlist,
    flagged_load,
    flagged_store,
    group_name,
    repeated,
)
from bittrue.sim.semantics.reductions import reduced, types_of
from bittrue.sim.semantics.spaces import cluster_shared, same_region
from bittrue.sim.semantics.tensor_boxes import UNIT, Box

_REDUCING = IN_ASYNC_PROXY | Flag.STRONG | Flag.OPAQUE
Combine = Callable[[Value, Value], Value]


class Copy(NamedTuple):
    """The kind of a copy."""

    signals: bool  # an mbarrier, as one into shared memory does. Any other joins a group
    coordinates: int = 0  # how many, if it is a tensor copy
    by_rows: bool = False  # gather4 or scatter4
    reduction: str = ""  # such as add
    type: str = ""  # of a reduction, unless the tensor map gives it


def _thread() -> Value:
    return Slot(current().extra("row", Row.WAVE)).read(U32) * LANES + lane_id()


@contextmanager
def _each_unit(size: Value) -> Iterator[tuple[Value, Value]]:
    """Give each lane an offset into the copy, and say whether the copy reaches that far."""
    with repeated((size + (LANES * UNIT - 1)) // (LANES * UNIT)) as index:
        offset = (index * LANES + lane_id().to(U64)) * UNIT
        yield offset, offset < size


def _pieces(inside: Value, wanted: Value) -> Iterator[tuple[Value, Value]]:
    """For each size of access, enlist the lanes that need it. Give its offset and a mask."""
    for type in (U64, U32, U16, U8):
        enlist(wanted & (inside & type.size != 0))
        yield inside & -2 * type.size, constant(type.mask, type)


def _load_part(address: Value, inside: Value, wanted: Value, flags: int) -> Value:
    word = constant(0, U64)
    for offset, mask in _pieces(inside, wanted):
        word |= flagged_load(address + offset, mask.type, flags).to(U64) << offset * 8
    return word


def _store_part(address: Value, word: Value, inside: Value, wanted: Value, flags: int) -> None:
    for offset, mask in _pieces(inside, wanted):
        flagged_store(address + offset, (word >> offset * 8).to(mask.type), flags)


def _linear(to: Value, source: Value, size: Value, combine: Combine | None) -> None:
    report(size & 15 != 0, lambda n: f"copies {n} bytes, which is not a multiple of 16", size)
    report(size > MAX_SHARED, lambda n: f"copies {n:,} bytes, more than shared memory holds", size)
    report((to | source) & 15 != 0, "copies from or to an address that is not aligned to 16 bytes")
    with _each_unit(size) as (offset, wanted):
        enlist(wanted)
        word = flagged_load(source + offset, U64, IN_ASYNC_PROXY)
        if combine:
            word = combine(flagged_load(to + offset, U64, _REDUCING), word)
        flagged_store(to + offset, word, _REDUCING if combine else IN_ASYNC_PROXY)


def _load_box(box: Box) -> None:
    with _each_unit(box.bytes) as (offset, wanted):
        place = box.place(offset)
        word = _load_part(place.in_memory, place.inside, wanted, IN_ASYNC_PROXY)
        enlist(wanted)
        filled = blend((1 << place.inside * 8) - 1, word, box.fill)
        flagged_store(place.in_shared, filled, IN_ASYNC_PROXY)


def _store_box(box: Box, reduction: str) -> None:
    box.check_store()
    codes = {list(ELEMENT_BYTES).index(name): name for name in types_of(reduction)}
    if reduction:
        known = constant(sum(1 << code for code in codes), U64) >> box.element
        report(known & 1 == 0, f"has a tensor map of a type that .{reduction} does not take")
    with _each_unit(box.bytes) as (offset, wanted):
        place = box.place(offset)
        enlist(wanted & (place.inside != 0))
        word = data = flagged_load(place.in_shared, U64, IN_ASYNC_PROXY)
        flags = _REDUCING if reduction else IN_ASYNC_PROXY
        if reduction:
            old = _load_part(place.in_memory, place.inside, wanted, flags)
            for code, name in codes.items():
                word = select(box.element == code, reduced(reduction, name, old, data), word)
        _store_part(place.in_memory, word, place.inside, wanted, flags)


def _perform(copy: Copy, to: Value, source: Value, completion: Value, *extent: Value) -> None:
    """A tensor's map stands for its address. `completion` is an mbarrier, or a group's number."""
    if copy.signals:
        mbarrier.check_place(completion)
        report(~same_region(to, completion), "signals an mbarrier outside the block that it writes")
    queues = () if copy.signals else (Queue.BULK_LOADS, Queue.BULK_STORES)
    with each_lane() as broadcast:
        name = asynchronous.start(*(group_name(queue, _thread(), completion) for queue in queues))
        if copy.coordinates:
            map, shared = (source, to) if copy.signals else (to, source)
            box = Box(broadcast, map, extent, shared, by_rows=copy.by_rows)
            size = box.bytes
            if copy.signals:
                _load_box(box)
            else:
                _store_box(box, copy.reduction)
        else:
            size = broadcast(extent[0]).to(U64)
            combine = partial(reduced, copy.reduction, copy.type) if copy.reduction else None
            _linear(broadcast(to), broadcast(source), size, combine)
        if copy.signals:
            mbarrier.update_in_turn(completion, bytes=-size, operation=name)


@cache
def _definition(copy: Copy, cluster: clusters.Shape | None) -> Definition:
    """With a cluster, it first takes a mask of blocks and one rank, and copies to that block."""
    types = (U64, U64, U64, *[U32] * (copy.coordinates or 1))
    if cluster is None:
        return Definition(partial(_perform, copy), types)

    def multicast(
        mask: Value, rank: Value, to: Value, source: Value, signal: Value, *extent: Value
    ) -> None:
        report(mask >> math.prod(cluster) != 0, "has a mask that names a block outside the cluster")
        only_if((mask >> rank).to(BOOL))
        to, signal = (cluster_shared(clusters.in_block(at, rank, cluster)) for at in (to, signal))
        _perform(copy, to, source, signal, *extent)

    return Definition(multicast, (U16, U32, *types))


@cache
def _wait(queue: Queue) -> Definition:
    def wait(done: Value, closed: Value, newest: Value, has_copied: Value) -> Value:
        only_if(has_copied)
        with each_lane():
            return asynchronous.finish_groups(queue, _thread(), done, closed, newest)

    return Definition(wait, (U32, U32, U32, BOOL), (U32,))


class BulkCopies:
    """Emits a program's copies, and keeps each thread's count of groups."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def start(
        self,
        copy: Copy,
        places: Sequence[Operand],
        extent: Sequence[Operand],
        guard: Operand | None,
        mask: Operand | None = None,
    ) -> None:
        """`places` are the destination, the source and any mbarrier.

        `extent` is the size or the coordinates, and `mask` has the blocks of a multicast.
        """
        program = self._program
        if not copy.signals:
            places = [*places, program.state("bulk groups")]
            program.emit(move(BOOL), [program.state("has copied")], [program.constant(1)], guard)
        if mask is None:
            program.emit(_definition(copy, None), (), [*places, *extent], guard)
            return
        for rank in range(math.prod(program.cluster)):
            sources = [mask, program.constant(rank), *places, *extent]
            program.emit(_definition(copy, program.cluster), (), sources, guard)

    def commit(self, guard: Operand | None) -> None:
        closed = self._program.state("bulk groups")
        self._program.emit(asynchronous.COMMIT, [closed], [closed], guard)

    def wait(self, newest: int, guard: Operand | None, *, only_loads: bool) -> None:
        program = self._program
        counts = [program.state("bulk groups"), program.constant(newest)]
        for queue in (Queue.BULK_LOADS, Queue.BULK_STORES)[: 2 - only_loads]:
            done = program.state(queue)
            program.emit(_wait(queue), [done], [done, *counts, program.state("has copied")], guard)


def store_and_signal(to: Value, signal: Value, *words: Value, reduction: str = "") -> None:
    """Perform st.async or red.async, which use no proxy."""
    mbarrier.check_place(signal)
    report(~same_region(to, signal), "signals an mbarrier outside the block that it writes")
    type, size = words[0].type, words[0].type.size * len(words)
    flags = _REDUCING & ~Flag.ASYNC_PROXY if reduction else Flag.ASYNC
    with each_lane():
        name = asynchronous.start()
        for n, word in enumerate(words):
            at = to + n * type.size
            if reduction:
                old, kind = flagged_load(at, type, flags), f"{'us'[type.signed]}{type.bits}"
                new = reduced(reduction, kind, old.to(U64), word.to(U64)).to(type)
            flagged_store(at, new if reduction else word, flags, None if n else size)
        mbarrier.update_in_turn(signal, bytes=-size, operation=name)
