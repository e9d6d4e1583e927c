"""Follows undefined bits from row to row. Rows that have none cost only a look at their tags."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bittrue.sim.machine.native.alu import ALU
from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.microcode.layout import (
    FROM_MESSAGE,
    ORIGIN_STEP,
    Note,
    State,
    Stop,
    Tag,
    Tolerance,
)
from bittrue.sim.microcode.microops import ALL_LANES, DOTS, JUNK, LANES, Flag, Op


class Bits(NamedTuple):
    value: Word
    unknown: Word

    @property
    def least(self) -> Word:
        return self.value & ~self.unknown

    @property
    def most(self) -> Word:
        return self.value | self.unknown


Rule = Callable[[Bits, Bits, Bits], Word]


def _lowest(bits: Word) -> Word:
    return bits & ~bits + 1


def _all_if(bits: Word) -> Word:
    return bits.differs(0).choose(-1, 0)


def _scaled(a: Bits, b: Bits) -> Word:
    """What the unknown bits of a can change in a * b."""
    shifts = b.unknown.equals(0) & _lowest(b.value).equals(b.value)
    first = _lowest(a.unknown) * _lowest(b.most)
    return shifts.choose(a.unknown * b.value, ~first + 1)


def _shift(op: Op) -> Rule:
    return lambda a, n, _: n.unknown.equals(0).choose(ALU[op](a.unknown, n.value), _all_if(a.most))


def _equal(a: Bits, b: Bits, _: Bits) -> Word:
    unknown = a.unknown | b.unknown
    return (unknown.differs(0) & ((a.value ^ b.value) & ~unknown).equals(0)).as_number()


def _less(a: Bits, b: Bits, _: Bits) -> Word:
    return (a.least < b.most).as_number() ^ (a.most < b.least).as_number()


def _biased(a: Bits) -> Bits:
    return Bits(a.value ^ 1 << 63, a.unknown)


def _blend(mask: Bits, a: Bits, b: Bits) -> Word:
    return mask.most & a.unknown | ~mask.least & b.unknown | mask.unknown & (a.value ^ b.value)


def _dot(a: Bits, b: Bits, c: Bits) -> Word:
    """A byte that is known to be zero cancels the unknown one that it is multiplied by."""

    def nonzero_bytes(bits: Word) -> Word:
        return ((bits & 0x7F7F_7F7F) + 0x7F7F_7F7F | bits) & 0x8080_8080

    tainted = nonzero_bytes(a.unknown) & nonzero_bytes(b.most)
    tainted |= nonzero_bytes(b.unknown) & nonzero_bytes(a.most)
    return _all_if(tainted) | ~_lowest(c.unknown) + 1


def _leading_zeros(a: Bits, *_: Bits) -> Word:
    return a.least.leading_zeros().differs(a.most.leading_zeros()).choose(127, 0)


# The unknown bits of a result. For any other micro-op, one unknown bit makes all unknown.
RULES: dict[Op, Rule] = {
    Op.MOVE: lambda a, b, c: a.unknown,
    Op.ADD: lambda a, b, c: a.unknown | b.unknown | (a.least + b.least) ^ (a.most + b.most),
    Op.SUB: lambda a, b, c: a.unknown | b.unknown | (a.least - b.most) ^ (a.most - b.least),
    Op.MUL: lambda a, b, c: _scaled(a, b) | _scaled(b, a),
    Op.AND: lambda a, b, c: a.unknown & b.most | b.unknown & a.most,
    Op.OR: lambda a, b, c: a.unknown & ~b.least | b.unknown & ~a.least,
    Op.XOR: lambda a, b, c: a.unknown | b.unknown,
    **{op: _shift(op) for op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.SHIFT_RIGHT_SIGNED)},
    Op.EQUAL: _equal,
    Op.UNEQUAL: _equal,
    Op.LESS: _less,
    Op.LESS_SIGNED: lambda a, b, c: _less(_biased(a), _biased(b), c),
    Op.SELECT: lambda a, b, c: _blend(Bits(_all_if(a.value & 1), _all_if(a.unknown & 1)), b, c),
    Op.BLEND: _blend,
    **dict.fromkeys(DOTS, _dot),
    Op.POPCOUNT: lambda a, b, c: _all_if(a.unknown) & 127,
    Op.LEADING_ZEROS: _leading_zeros,
    Op.REVERSE_BITS: lambda a, b, c: a.unknown.intrinsic("bitreverse"),
}


class Undefined:
    def __init__(self, core: Core) -> None:
        self.core, code = core, core.code
        self.lanes = code.variable()  # where the result has unknown bits,
        self.exact = code.variable()  # whether `bits` says which, rather than all of them,
        self.bits = code.variable(row=True)
        self.origin = code.variable()  # and their origin, or 0 for that of a source
        self.doubtful = code.variable()  # the lanes whose guard is undefined
        self.doubt_origin = code.variable()

    def tag(self, name: str, field: Tag = Tag.LANES) -> Cell:
        return entry(self.core.tags.get(), self.core.field(name), field)

    def shadow(self, name: str) -> Cell:
        return (self.core.rows.get() + self.core[State.SHADOW]).row(self.core.field(name))

    def of(self, name: str) -> Word:
        """A source's unknown bits."""
        tag = self.tag(name).get()
        code = self.core.code

        def bits() -> Word:
            whole = tag.as_lanes().choose(-1, 0)
            return (tag >> LANES).as_lanes().choose(self.shadow(name).get(), whole)

        return code.either(tag.equals(0), lambda: code.row_of(0), bits)

    def origin_of(self, name: str) -> Word:
        origin, core = self.tag(name, Tag.ORIGIN).get(), self.core
        return origin.equals(0).choose(
            (core.field("step") + 1) << ORIGIN_STEP | core.field(name), origin
        )

    def lanes_of(self, name: str, mask: Word | int) -> Word:
        """The lanes in which a source has unknown bits under the mask."""
        lanes = self.core.code.variable()
        lanes.set(0)
        with self.core.code.when(self.tag(name).get().differs(0)):
            lanes.set((self.of(name) & mask).differs(0).as_bits())
        return lanes.get()

    def _use(self, reason: Stop, lanes: Word, origin: Callable[[], Word]) -> None:
        """Stops if undefined bits matter in any lanes. A tolerant run only notes the block."""
        core, code = self.core, self.core.code
        with code.rarely(lanes.differs(0)):
            found, block = origin(), core[State.BLOCK]
            # No library starts to compute on a partial tile by using a register as it is.
            careless = (found >> ORIGIN_STEP).equals(core.field("step") + 1)
            careless &= core[State.JUNK_END].equals(0)
            with code.when(
                core[State.TOLERANCE] < careless.choose(Tolerance.ALL, Tolerance.COMPUTED)
            ):
                core.stop(reason, lanes, found)
            for name, count in (
                (State.JUNK_FROM_END, core[State.BLOCKS] - block),
                (State.JUNK_END, block + 1),
            ):
                core.state(name).set(count.at_least(core[name]))

    def require(self, name: str, mask: Word | int, lanes: Word, reason: Stop) -> None:
        self._use(reason, self.lanes_of(name, mask) & lanes, partial(self.origin_of, name))

    def _padding(self, lanes: Word, among: Word, bits: Word, offsets: Word) -> Word:
        """Which of these lanes, that copy whole undefined bytes, may be copying padding.

        Padding recurs from lane to lane, which the ragged end of an array does not. It does not
        start a struct, and a whole word of it needs a struct of more than two.
        """
        core, code, padding = self.core, self.core.code, self.core.code.holding(0)
        first = among.lowest_lane()
        following = (among & among - 1).lowest_lane() % LANES
        stride = offsets.lane(following) - offsets.lane(first)
        stride = stride.at_most(~stride + 1)
        alone = among.population() < 2
        # A store of padding alone lies within a struct's own alignment.
        unit = offsets.lane(first).has(3).choose(4, 8)
        within = offsets.lane(first).has(7) & ~stride.has(unit - 1) & (unit < stride)
        may_lead = core.flag(Flag.FOLLOWS) | within & ~alone
        with code.distinct(bits, core.flag(Flag.FLOAT).choose(0, lanes)) as (gap, alike):
            everywhere = alike.equals(among)
            recurs = everywhere | (alike.population() >= 2)
            member = (gap.population() >= 32) & everywhere & ~alone & stride.equals(8)
            with code.when(recurs & ~member & (may_lead | ~gap.has(0xFF))):
                padding.set(padding.get() | alike)
                core.note(Note.PADDING)
        return padding.get()

    def require_data(self, lanes: Word, offsets: Word) -> None:
        """What a store sends to a buffer must be defined, but for the padding of a struct."""
        core, code, keep = self.core, self.core.code, self.core.field("keep")
        bad = code.holding(self.lanes_of("c", keep) & lanes)
        with code.when(bad.get().differs(0) & (core[State.TOLERANCE] < Tolerance.ALL)):
            bits = self.of("c") & keep
            copied = ((bits & 0x0101_0101_0101_0101) * 0xFF).equals(bits)
            copied &= ~(core.source("c") ^ JUNK).has(bits)
            made = self.origin_of("c").has(FROM_MESSAGE)  # by a shuffle or a division
            candidates = made.choose(0, copied.as_bits() & bad.get())
            bad.set(bad.get() & ~self._padding(candidates, lanes, bits, offsets))
            status = core[State.POLLS].differs(0) & core.flag(Flag.STRONG) & ~core.flag(Flag.UPDATE)
            with code.when(bad.get().has(copied.as_bits()) & ~status):
                core.stop(Stop.COPIED_JUNK, bad.get() & copied.as_bits(), self.origin_of("c"))
            self._use(Stop.UNDEFINED_DATA, bad.get(), partial(self.origin_of, "c"))

    def require_guard(self, lanes: Word | int = ALL_LANES) -> None:
        self._use(Stop.UNDEFINED_BRANCH, self.doubtful.get() & lanes, self.doubt_origin.get)

    def clear(self) -> None:
        for cell in (self.lanes, self.exact, self.origin):
            cell.set(0)

    def set(self, bits: Word) -> None:
        self.bits.set(bits)
        self.exact.set(1)

    def guard(self) -> None:
        core, unsure = self.core, self.lanes_of("a", 1)
        possible = core.active.get() | self.doubtful.get()
        holds = (core.source("a") & 1).differs(0).as_bits()
        self.doubtful.set(possible & unsure | self.doubtful.get() & holds)
        with core.code.when((possible & unsure).differs(0)):
            self.doubt_origin.set(self.origin_of("a"))

    def before_alu(self) -> None:
        core, code = self.core, self.core.code
        tags = self.tag("a").get() | self.tag("b").get() | self.tag("c").get()
        self.clear()
        self.lanes.set(tags)
        # Divergence leaves many registers unwritten in inactive lanes, which needs no rule.
        with code.when((tags & (core.active.get() | ALL_LANES << LANES)).differs(0)):
            a, b, c = (Bits(core.source(name), self.of(name)) for name in "abc")
            done, other = code.block(), code.block()
            blocks = {rule: code.block() for rule in dict.fromkeys(RULES.values())}
            code.switch(
                core.field("op"), {op: blocks[RULES[op]] if op in RULES else other for op in ALU}
            )
            for rule, block in blocks.items():
                code.start(block)
                self.set(rule(a, b, c))
                code.jump(done)
            code.start(other)
            self.set(_all_if((a.unknown | b.unknown | c.unknown) & core.field("width")))
            code.jump(done)
            code.start(done)

    def write(self, lanes: Word, cut: Callable[[Word], Word]) -> None:
        """Updates the destination's tag, for a write in `lanes`."""
        core, code = self.core, self.core.code
        tag, added = self.tag("dst"), code.variable()
        doubtful = self.doubtful.get() & ~core.field("force")
        added.set(self.lanes.get() & lanes)
        with code.when((self.exact.get() | added.get() | doubtful).differs(0)):
            with code.when(self.exact.get().differs(0)):
                bits, shadow = cut(self.bits.get()), self.shadow("dst")
                shadow.set(lanes.as_lanes().choose(bits, shadow.get()))
                some = bits.differs(0).as_bits() & lanes
                added.set(some | (some & bits.differs(-1).as_bits() & ~doubtful) << LANES)
            with code.when((added.get() | doubtful).differs(0)):
                self._inherit(added.get() & ALL_LANES)
            added.set(added.get() | doubtful)
        changed = lanes | doubtful
        tag.set(tag.get() & ~(changed | changed << LANES) | added.get())

    def _inherit(self, lanes: Word) -> None:
        active = lanes & self.core.active.get()
        origin = self.doubt_origin.get()
        for wanted in (ALL_LANES, active):
            for name in "cba":
                found = (self.tag(name).get() & wanted).differs(0)
                origin = found.choose(self.origin_of(name), origin)
        given = self.origin.get()
        self.tag("dst", Tag.ORIGIN).set(given.differs(0).choose(given, origin))
