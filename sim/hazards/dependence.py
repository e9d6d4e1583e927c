"""Follows loaded values along every path of a kernel, to what they are used for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from heapq import heappop, heappush
from operator import or_

from bittrue.sim.hazards.flow import Flow
from bittrue.sim.hazards.places import Places
from bittrue.sim.microcode.microops import DOTS, Flag, MicroOp, Op, Row, has_result, sources

# A value is described by a bit set. These say what else than the followed steps it comes from.
THREAD, BLOCK = 1, 2  # their indices
DATA = 4  # a load whose address depends on either
POOLED = 8  # a shuffle, or a count of votes
VARYING = THREAD | BLOCK
_FIRST_BIT = 4
_INDICES: dict[int, int] = dict.fromkeys(
    (Row.THREAD_X, Row.THREAD_Y, Row.THREAD_Z, Row.LANE, Row.WAVE), THREAD
)
_INDICES |= dict.fromkeys((Row.BLOCK_X, Row.BLOCK_Y, Row.BLOCK_Z), BLOCK)

_ARITHMETIC = {Op.ADD, Op.SUB, Op.MUL, Op.FLOAT_ADD, Op.FLOAT_MUL, Op.FLOAT_FMA}
_ARITHMETIC |= {Op.DOUBLE_ADD, Op.DOUBLE_MUL, Op.DOUBLE_FMA, *DOTS}
_EQUALITIES = {Op.EQUAL, Op.UNEQUAL, Op.FLOAT_EQUAL, Op.DOUBLE_EQUAL}
_NOT_PLAIN = {Op.LOAD, Op.STORE, Op.GUARD, Op.BRANCH}
_LONG_STEP = 400  # micro-ops: each result of such a step, a matrix product, comes from every source
_MEMORY = 1 << 64  # from here on, rows stand for what has been stored

Values = dict[int, int]  # the bit set of each row that has one


def union(bit_sets: Iterable[int]) -> int:
    return reduce(or_, bit_sets, 0)


def _assign(values: Values, row: int, bits: int) -> None:
    if bits:
        values[row] = bits
    else:
        values.pop(row, None)


class Dependence:
    """Each followed step has a bit, and the next for its value once arithmetic has changed it.

    The results are bit sets, by step. Values pass through memory where `places` says so.
    """

    _KEEPS_OLD = False  # whether a register that is written under a guard may keep its value

    def __init__(
        self, flow: Flow, places: Places, followed: Iterable[int], lane_masks: Collection[int]
    ) -> None:
        self._flow, self._places, self._lane_masks = flow, places, lane_masks
        self.bits = {step: 1 << _FIRST_BIT + 2 * n for n, step in enumerate(followed)}
        self._followed = sum(self.bits.values())
        self.steers: dict[int, int] = defaultdict(int)  # its guard or branch
        self.stored: dict[int, int] = defaultdict(int)
        self.addressed: dict[int, int] = defaultdict(int)
        self.expected: dict[int, int] = defaultdict(int)  # what its atomic compares memory with
        self.compared = 0  # by any step, for equality
        self._asynchronous = set(flow.steps_with(Op.LOAD, Flag.ASYNC))  # copies and products
        self._summaries: dict[int, tuple[set[int], set[int]] | None] = {}
        self._loaded: dict[int, set[int]] = {}  # the rows that each step loads
        self._follow(self._starts())

    def _starts(self) -> Mapping[int, Values]:
        return {step: {} for step in self.bits} | {0: dict(_INDICES)}

    def _follow(self, starts: Mapping[int, Values]) -> None:
        flow, arriving = self._flow, dict(starts)
        heads = {to for step in flow.targets for to in flow.after(step)}
        queue, queued = sorted(arriving), set(arriving)
        while queue:
            step = heappop(queue)
            queued.remove(step)
            values = dict(arriving[step])
            self._visit(step, values)
            while values and flow.after(step) == [step + 1] and step + 1 not in heads:
                step += 1
                self._visit(step, values)
            for to in flow.after(step) if values else ():
                known = arriving.setdefault(to, {})
                news = {row: bits for row, bits in values.items() if bits & ~known.get(row, 0)}
                known |= {row: bits | known.get(row, 0) for row, bits in news.items()}
                if news and to not in queued:
                    queued.add(to)
                    heappush(queue, to)

    def _visit(self, step: int, values: Values) -> None:
        ops, guarded = self._flow.all_ops[step], False
        if (len(ops) > _LONG_STEP or step in self._asynchronous) and (rows := self._summary(step)):
            bits = union(values.get(row, 0) for row in rows[0])
            if step in self._asynchronous:
                self.addressed[step] |= bits
                bits |= DATA
            bits |= (bits & self._followed) << 1 | (POOLED if bits & THREAD else 0)
            for row in rows[1]:
                _assign(values, row, bits)
            return
        for index, op in enumerate(ops, self._flow.span(step).start):
            bits = 0
            for row in sources(op):
                bits |= values.get(row, 0)
            if op.op in (Op.GUARD, Op.BRANCH):
                self.steers[step] |= bits
                guarded = True
            elif op.op in _EQUALITIES:
                self._compare(op, bits, values)
            elif op.op == Op.STORE:
                self.addressed[step] |= values.get(op.a, 0) | values.get(op.b, 0)
                self.stored[step] |= 0 if index in self._places.constants else values.get(op.c, 0)
                self._store(index, op, values)
            elif op.op == Op.LOAD:
                self.addressed[step] |= bits
                bits = self._load(index, op, bits, values)
            if index in self._places.lanes:
                lane = _MEMORY + self._places.lanes[index]
                target, source = (op.dst, lane) if op.op == Op.READ_LANE else (lane, op.b)
                _assign(values, target, values.get(source, 0))
            elif has_result(op.op):
                bits = self._computed(op, bits, values) | self.bits.get(step, 0) * self._made(
                    op, bits
                )
                kept = values.get(op.dst, 0) * (self._KEEPS_OLD and guarded and not op.force)
                _assign(values, op.dst, bits | kept)
        for op in ops:
            if op.dst < 0:  # temporaries do not outlive their step
                values.pop(op.dst, None)

    def _summary(self, step: int) -> tuple[set[int], set[int]] | None:
        """Returns the registers that a step reads and writes, if those tell enough."""
        if step not in self._summaries:
            ops = self._flow.all_ops[step]
            plain = step not in self.bits and not _NOT_PLAIN.intersection(op.op for op in ops)
            reads = {row for op in ops for row in sources(op) if row >= 0}
            writes = {op.dst for op in ops if op.dst > 0 and has_result(op.op)}
            self._summaries[step] = (reads, writes) if plain or step in self._asynchronous else None
        return self._summaries[step]

    def _compare(self, op: MicroOp, bits: int, values: Values) -> None:
        if (held := self._loaded.get(op.step)) is None:
            ops = self._flow.all_ops[op.step]
            held = self._loaded[op.step] = {each.dst for each in ops if each.op == Op.LOAD}
        if not held:
            self.compared |= bits
        elif op.a in held or op.b in held:
            self.expected[op.step] |= values.get(op.b if op.a in held else op.a, 0)

    def _made(self, op: MicroOp, bits: int) -> bool:
        """Whether a followed step's own value starts at this micro-op."""
        return op.op == Op.LOAD

    def _computed(self, op: MicroOp, bits: int, values: Values) -> int:
        if op.op == Op.TILE_PRODUCT:
            return bits | (bits & self._followed) << 1 | THREAD | POOLED
        if op.op == Op.TRANSPOSE:
            return bits | THREAD | POOLED
        if op.op in _ARITHMETIC:
            return bits | (bits & self._followed) << 1
        if op.op == Op.POPCOUNT or (op.op == Op.READ_LANE and bits & THREAD):
            return bits | POOLED
        if op.op == Op.OR and (op.a in self._lane_masks) != (op.b in self._lane_masks):
            # The lanes that a branch switched off are back, whatever its condition was.
            return values.get(op.b if op.a in self._lane_masks else op.a, 0)
        return bits

    def _store(self, index: int, op: MicroOp, values: Values) -> None:
        kept = 0 if op.flags & Flag.STRONG else values.get(op.c, 0)
        for place in self._places.of[index]:
            _assign(values, _MEMORY + place, kept)

    def _load(self, index: int, op: MicroOp, address: int, values: Values) -> int:
        own = address & VARYING | DATA if address & VARYING else 0
        return own | union(values.get(_MEMORY + place, 0) for place in self._places.of[index])


class Influence(Dependence):
    """Follows what some steps compute, but for what they only load again.

    Compilers repeat a load after a store that might have changed it. Such values are marked DATA.
    """

    def __init__(
        self,
        flow: Flow,
        places: Places,
        steps: set[int],
        lane_masks: Collection[int],
        ends: set[int],
    ) -> None:
        """Nothing is followed through the stores that are `ends`."""
        others = set(flow.steps_with(Op.LOAD)) - steps
        self._loaded_elsewhere = {place for step in others for place in places.read_by(step)}
        self._ends = ends
        super().__init__(flow, places, steps, lane_masks)

    def _starts(self) -> Mapping[int, Values]:
        return {step: {} for step in self.bits}

    def _store(self, index: int, op: MicroOp, values: Values) -> None:
        if op.step not in self._ends:
            super()._store(index, op, values)

    def _made(self, op: MicroOp, bits: int) -> bool:
        return not op.force and not bits & DATA

    def _load(self, index: int, op: MicroOp, address: int, values: Values) -> int:
        stored = super()._load(index, op, 0, values)
        again = op.step in self.bits and self._places.of[index] <= self._loaded_elsewhere
        return stored | DATA * (again and index not in self._places.reloads)

    def is_used_elsewhere(self) -> bool:
        uses = (*self.stored.items(), *self.addressed.items())
        return any(bits & self._followed for step, bits in uses if step not in self.bits)


class PossibleDependence(Dependence):
    """Errs towards more uses: a load of an unknown place may give what any store has kept."""

    _KEEPS_OLD = True

    def _starts(self) -> Mapping[int, Values]:
        self._updates = sum(
            self.bits.get(s, 0) for s in self._flow.steps_with(Op.LOAD, Flag.UPDATE)
        )
        return {step: {} for step in self.bits}

    def _store(self, index: int, op: MicroOp, values: Values) -> None:
        super()._store(index, op, values)
        # Where most loads may be flags, following them all through memory would leave no others.
        kept = self._updates if op.flags & Flag.UNMARKED else self._followed
        if not op.flags & Flag.STRONG and (stored := values.get(op.c, 0) & kept):
            values[_MEMORY - 1] = values.get(_MEMORY - 1, 0) | stored

    def _load(self, index: int, op: MicroOp, address: int, values: Values) -> int:
        if op.flags & (Flag.STRONG | Flag.VOLATILE):
            return 0
        if index in self._places.reloads:
            return super()._load(index, op, 0, values)
        return values.get(_MEMORY - 1, 0) | super()._load(index, op, 0, values)
