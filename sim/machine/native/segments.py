"""Runs optimised segments, the fast tier for arithmetic that a whole wave does on defined values.

`machine/segments.py` makes them. A segment's operations have the ALU's definitions, but need no
lane mask and follow no undefined bits, since its first operations check that there are none.
"""

from collections.abc import Callable
from functools import reduce
from inspect import signature
from operator import or_

from bittrue.sim.machine.native.alu import ALU, cut, transposed
from bittrue.sim.machine.native.builder import Block, Word
from bittrue.sim.machine.native.core import MICRO_OP_BYTES, entry, routine
from bittrue.sim.machine.native.order import Order
from bittrue.sim.machine.native.quick_loads import QuickLoads
from bittrue.sim.machine.native.tensor import Tensor
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    SEGMENT_MICRO_OPS,
    SegmentField,
    SegmentOp,
    State,
    Tag,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Op

_RECORD_BYTES = 8 * len(SegmentField)
_LOW_WORD = 0xFFFF_FFFF


def _on_words(op: Op, *, signed: bool) -> Callable[[Word, Word], Word]:
    """Fuse a micro-op with the moves that extend its sources from 32 bits."""
    sign = signed << 31
    return lambda a, b: ALU[op](cut(a, _LOW_WORD, sign), cut(b, _LOW_WORD, sign))


_COMPUTED: dict[int, Callable[..., Word]] = {
    **{op: ALU[op] for op in sorted(SEGMENT_MICRO_OPS)},
    SegmentOp.JOIN: lambda low, high: low & _LOW_WORD | high << 32,
    SegmentOp.MUL_WORDS: _on_words(Op.MUL, signed=False),
    SegmentOp.MUL_SIGNED_WORDS: _on_words(Op.MUL, signed=True),
    SegmentOp.UNEQUAL_WORDS: _on_words(Op.UNEQUAL, signed=False),
    SegmentOp.LESS_WORDS: _on_words(Op.LESS, signed=False),
    SegmentOp.LESS_SIGNED_WORDS: _on_words(Op.LESS_SIGNED, signed=True),
}
# These are common enough for a second version, which leaves out the sign extension.
_COMMON = {*(op for op in Op if op <= Op.BLEND), *SegmentOp}
_COMMONEST = {
    *(Op.MOVE, Op.ADD, Op.SHIFT_RIGHT, SegmentOp.JOIN, SegmentOp.MUL_WORDS),
    *(SegmentOp.REQUIRE_DEFINED, SegmentOp.FINISH_AND_BRANCH, SegmentOp.FINISH_AND_LOAD),
    *(SegmentOp.FINISH, SegmentOp.LESS_WORDS),
}


def _true_lanes(row: Word) -> Word:
    """Return a lane mask. With AVX2, four lanes at a time are quicker than a whole row."""
    masks = (
        (row.pick(range(first, first + 4)) << 63).signed_less(0).as_bits() << first
        for first in range(0, LANES, 4)
    )
    return reduce(or_, masks)


class Segments:
    def __init__(
        self, order: Order, undefined: Undefined, loads: QuickLoads, tensor: Tensor
    ) -> None:
        self.core, self.code, self._order = order.core, order.code, order
        self._undefined, self._loads, self._tensor = undefined, loads, tensor

    def try_shortcut(self) -> None:
        """Run the segment that starts at the present micro-op, if there is one and it applies."""
        core, code, segment = self.core, self.code, self.core.field("segment")
        with code.when(segment.differs(0)):
            in_step = core.active.get() & ~self._undefined.doubtful.get()
            lanes = core.field("op").equals(Op.BEGIN).choose(core.running.get(), in_step)
            with code.when((lanes & core.running.get()).equals(ALL_LANES)):
                done = self._run(segment, core.micro_op.get(), core.rows.get(), core.tags.get())
                with code.when(done.differs(0)):
                    core.active.set(done & ALL_LANES)
                    self._undefined.doubtful.set(0)
                    core.micro_op.add(done.signed_shift(LANES) * MICRO_OP_BYTES)
                    code.jump(core.dispatch)

    def _must_schedule(self) -> Word:
        """Test whether a jump would pause the run, end the wave's turn or look for spinning."""
        core, work = self.core, self.core.work()
        due = core[State.PAUSE_AT].signed_less(work) | (work + 1 >= core[State.TURN_END])
        return due | core.wave(Wave.POLL).get().differs(0)

    @routine
    def _meet(self) -> Word:
        """Return 0 if the clock cannot tick, which the plain loop then reports."""
        self._order.meet_lanes()
        return self.code.word(1)

    @routine
    def _run(self, first: Word, micro_op: Word, rows: Word, tags: Word) -> Word:
        """Return how many micro-ops further on it has come, above the lanes left active, or 0."""
        code, following, done = self.code, self.code.holding(first), self.code.holding(0)
        dispatch, cases = code.block(), dict[int, Block]()
        code.jump(dispatch)
        code.start(dispatch)
        record = following.get()
        following.add(_RECORD_BYTES)

        def field(name: SegmentField) -> Word:
            return record.word(name).get()

        def source(name: SegmentField) -> Word:
            return rows.row(field(name)).get()

        def address(name: SegmentField) -> Word:
            return rows + field(name) * (8 * LANES)

        def case(op: int, *signed: int) -> None:
            code.start(block := code.block())
            cases.update({2 * op + each: block for each in signed or (0, 1)})

        def write(result: Word, *, keeps: bool = True, extends: bool = True) -> None:
            keep, sign = field(SegmentField.KEEP), field(SegmentField.SIGN)
            row = field(SegmentField.DST)
            rows.row(row).set(cut(result, keep, sign if extends else 0) if keeps else result)
            entry(tags, row, Tag.LANES).set(0)
            code.jump(dispatch)

        def require(condition: Word) -> None:
            with code.rarely(~condition):
                code.finish(done.get().equals(0).choose(0, done.get() << LANES | ALL_LANES))
            code.jump(dispatch)

        def count_work() -> None:
            done.add(field(SegmentField.B))
            self.core.state(State.COUNT).add(field(SegmentField.C))

        a, b, c = sources = SegmentField.A, SegmentField.B, SegmentField.C
        for op, function in _COMPUTED.items():
            used = sources[: len(signature(function).parameters)]
            for signed in [(0,), (1,)] if op in _COMMON else [(0, 1)]:
                case(op, *signed)
                write(function(*map(source, used)), extends=1 in signed)
        case(Op.READ_LANE)
        write(address(a).permuted(address(b)))
        case(Op.TILE_PRODUCT)
        formats = field(SegmentField.SIGN)
        write(self._tensor.product(address(a), address(b), address(c), formats), keeps=False)
        case(SegmentOp.MEET)
        require(self._meet().differs(0))
        case(Op.TRANSPOSE)
        write(transposed(source(a)), keeps=False)
        case(Op.BALLOT)
        write(_true_lanes(source(a)))
        case(SegmentOp.CONSTANT)
        write(field(SegmentField.KEEP), keeps=False)
        case(SegmentOp.REQUIRE_DEFINED)
        named = (entry(tags, field(name), Tag.LANES).get() for name in list(SegmentField)[1:])
        require(reduce(or_, named).equals(0))
        case(SegmentOp.REQUIRE_TRUE)
        require(~(~source(a) & 1).any_bits())
        case(SegmentOp.FINISH)
        count_work()
        code.finish(done.get() << LANES | ALL_LANES)
        case(SegmentOp.FINISH_GUARDED)
        count_work()
        active = _true_lanes(source(a))
        done.add(active.equals(0).choose(field(SegmentField.DST), 0))
        code.finish(done.get() << LANES | active)
        case(SegmentOp.FINISH_AND_BRANCH)
        count_work()
        taken, loop = source(a) & 1, field(SegmentField.KEEP)
        with code.when(taken.any_bits()):
            with code.rarely((taken ^ 1).any_bits() | self._must_schedule()):
                code.finish(done.get() << LANES | _true_lanes(source(a)))
            self.core.state(State.OVERHEAD).add(1)
            self.core.wave(Wave.MOVED).set(1)
            done.add(field(SegmentField.DST))
            with code.when(loop.differs(0)):
                done.add(1)
                following.set(loop)
                code.jump(dispatch)
        done.add(1)
        following.set(self.core.field("segment", micro_op + done.get() * MICRO_OP_BYTES))
        require(following.get().differs(0))
        case(SegmentOp.FINISH_AND_LOAD)
        count_work()
        loaded = self._loads.load(micro_op + done.get() * MICRO_OP_BYTES, rows, tags)
        done.add(loaded)
        following.set(field(SegmentField.KEEP))
        require(loaded.differs(0))
        code.start(dispatch)
        code.switch(field(SegmentField.KIND), cases, {2 * op for op in _COMMONEST})
        code.start(code.block())
        return code.word(0)
