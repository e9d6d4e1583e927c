"""Prove a mutated kernel equivalent to its original, by running both on symbolic inputs.

The micro-ops of all threads run in lockstep. Constant buffers and thread numbers are known, and
the inputs are variables. Two kernels are equivalent if they have the same effects in the same
order: stores, barriers, loads of what is stored, and loads from addresses that depend on the input.
A branch that depends on the input ends the proof.
"""

import itertools
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from bittrue.isa.compile import CompiledKernel
from bittrue.mutation.streams.prover import Prover
from bittrue.mutation.streams.terms import ARITHMETIC, Mask, Term, Terms
from bittrue.proof.logic.solver import UndecidedError
from bittrue.sim.microcode.layout import REGION_BITS, REGION_SHIFT
from bittrue.sim.microcode.microops import EXITED, LANES, Flag, MicroOp, Op, Row
from bittrue.sim.run import LoadedKernel
from bittrue.sim.semantics.float_formats import Rounding

SECONDS = 10  # of CPU time, for one mutant

_ORDERING = (
    Op.BARRIER,
    Op.SIGNAL_BARRIER,
    Op.FENCE,
    Op.MEET,
    Op.SYNC_LANES,
    Op.ORDER_LANES,
    Op.WAIT_COPIES,
)
_BITWISE = (Op.MOVE, Op.AND, Op.OR, Op.XOR)


@dataclass
class _Trace:
    """What the original did, for the mutant to be compared with."""

    effects: list[tuple[Hashable, tuple[Term, ...]]] = field(default_factory=list)
    writes: dict[tuple[int, int], Term] = field(default_factory=dict)  # by line, and count there


def prove_equivalent(
    compiled: CompiledKernel, original: LoadedKernel, mutant: LoadedKernel
) -> None:
    """Raise UndecidedError, with the reason, unless the two do the same on every input."""
    threads = original.setup.blocks * len(original.setup.waves) * LANES
    shared = compiled, Terms(threads), Prover(SECONDS), _Trace()
    _Execution(original, *shared, is_mutant=False).run()
    _Execution(mutant, *shared, is_mutant=True).run()


class _Execution:
    def __init__(
        self,
        kernel: LoadedKernel,
        compiled: CompiledKernel,
        terms: Terms,
        prover: Prover,
        trace: _Trace,
        is_mutant: bool,
    ) -> None:
        self._compiled, self._terms, self._prover = compiled, terms, prover
        self._trace, self._is_mutant = trace, is_mutant
        setup = kernel.setup
        self._program, image = setup.program, setup.image
        code = image.code.view(np.uint64).tolist()
        rows = image.code[:, 1:5].tolist()
        ops = [MicroOp(Op(op[0]), *own, *op[5:]) for op, own in zip(code, rows, strict=True)]
        ends = [*image.entries.tolist(), len(ops)]
        self._steps = [ops[first:end] for first, end in itertools.pairwise(ends)]

        self._lines = [self._program.source(n).line for n in range(len(self._steps))]

        count, waves = len(image.constants), np.tile(setup.waves, (setup.blocks, 1, 1))
        self._rows = {n - count: terms.constant(x) for n, x in enumerate(image.constants.tolist())}
        names = self._program.register_names()
        for row, undefined in enumerate(image.first_tags.tolist()):
            self._rows[row] = terms.variable(names[row]) if undefined else terms.constant(0)
        self._rows |= {n: terms.constant(waves[:, n].ravel()) for n in range(waves.shape[1])}
        places = np.array([setup.coordinates(n) for n in range(setup.blocks)])
        for row, place in zip((Row.BLOCK_X, Row.BLOCK_Y, Row.BLOCK_Z), places.T, strict=True):
            self._rows[row] = terms.constant(place.repeat(terms.threads // setup.blocks))
        self._pcs = self._rows[Row.PC].values.copy()
        self._effects, self._writes = 0, Counter[int]()
        self._active: Mask = self._pcs != EXITED
        self._guard: Term | None = None  # if it depends on the input
        self._reads_other_lanes = False
        self._rounding = terms.constant(Rounding.NEAREST.value)

    def run(self) -> None:
        while (step := int(self._pcs.min())) != EXITED:
            self._prover.check_time()
            self._active, self._guard = self._pcs == step, None
            self._running_waves = self._by_wave(self._active).any(axis=1).repeat(LANES)
            self._pcs[self._active] = step + 1
            self._reads_other_lanes = any(
                op.op == Op.READ_LANE or op.flags & Flag.EVERY_LANE for op in self._steps[step]
            )
            for op in self._steps[step][1:]:
                if (result := self._perform(op)) is not None:
                    self._write(op, result)
        if self._effects != len(self._trace.effects):
            raise UndecidedError("it has fewer effects")

    def _perform(self, op: MicroOp) -> Term | None:
        terms, code, kind = self._terms, Op(op.op), (op.keep.bit_length(), bool(op.sign))
        a, b, c = map(self._read, (op.a, op.b, op.c))
        by_lane = code == Op.SHIFT_RIGHT and kind == (1, False) and b is self._rows[Row.LANE]
        if by_lane and (own := self._own_bit(a)):
            return own
        if code in ARITHMETIC:
            return terms.apply(code, *kind, *(a, b, c)[: ARITHMETIC[code][0]])
        match code:
            case Op.DIV if a.is_constant and b.is_constant and b.values.all():
                result = terms.constant(a.values // b.values)
            case _ if code < Op.SET_ROUNDING:  # the same operands give the same result
                return terms.variable((code, a, b, c, self._rounding), *kind)
            case Op.SET_ROUNDING:
                result, self._rounding = a, b
            case Op.DEFINED:
                result = a
            case Op.UNDEFINED_IF:
                result = terms.apply(Op.SELECT, 64, False, b, terms.variable("undefined"), a)
            case Op.BALLOT:
                result = self._ballot(op, a)
            case Op.READ_LANE if a.is_constant and b.is_constant:
                lanes = self._by_wave(b.values % np.uint64(LANES)).astype(int)
                result = terms.constant(
                    np.take_along_axis(self._by_wave(a.values), lanes, 1).ravel()
                )
            case Op.READ_LANE:
                result = terms.variable((code, a, b), a.width, a.is_signed)
            case Op.LOAD:
                result = self._load(op, terms.apply(Op.ADD, 64, False, a, b))
            case _:
                self._control(op, a, b, c)
                return None
        return terms.apply(Op.MOVE, *kind, result)

    def _control(self, op: MicroOp, a: Term, b: Term, c: Term) -> None:
        terms = self._terms
        match op.op:
            case Op.GUARD if a.is_constant:
                self._active = self._active & a.holds
            case Op.GUARD:
                self._guard = terms.apply(Op.AND, 1, False, a, self._guard or a)
            case Op.STORE:
                data = terms.apply(Op.MOVE, 8 * op.size, False, c)
                self._effect(op, terms.apply(Op.ADD, 64, False, a, b), data)
            case Op.BRANCH if a.is_constant and b.is_constant and not self._guard:
                self._pcs = np.where(self._active & b.holds, a.values, self._pcs)
            case Op.BRANCH:
                raise UndecidedError("a branch depends on the input")
            case Op.REPORT if a.is_constant and not (a.holds & self._active).any():
                pass
            case Op.REPORT | Op.TRAP:
                self._effect(op, a)
            case _ if op.op in _ORDERING:
                self._effect(op, *(x if x.is_constant else terms.constant(0) for x in (a, b, c)))
            case _:
                raise UndecidedError(f"the micro-op {Op(op.op).name} has no symbolic form")

    @staticmethod
    def _by_wave(values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, LANES)

    def _read(self, row: int) -> Term:
        """Look through a partial write, if it covered all the threads that now read."""
        term = self._rows[row]
        while term.op == Op.SELECT and term.args[0].is_constant and not self._reads_other_lanes:
            written = term.args[0].holds[self._active]
            if term.width < 64 or written.all() != written.any():
                break
            term = term.args[1 if written.all() else 2]
        return term

    def _write(self, op: MicroOp, result: Term) -> None:
        terms = self._terms
        if op.dst < 0:  # a temporary
            self._rows[op.dst] = result
            return
        threads = self._running_waves if op.force else self._active
        if self._guard and not op.force:
            result = terms.apply(Op.SELECT, 64, False, self._guard, result, self._read(op.dst))
        line = self._lines[op.step]
        self._writes[line] += 1
        # The mutant takes over each value that is proved equal, so that later proofs stay small.
        if not self._is_mutant:
            self._trace.writes[line, self._writes[line]] = result
        elif twin := self._trace.writes.get((line, self._writes[line])):
            result = twin if self._prover.equal(twin, result, threads) else result
        chosen = terms.constant(threads)
        self._rows[op.dst] = terms.apply(Op.SELECT, 64, False, chosen, result, self._rows[op.dst])

    def _effect(self, op: MicroOp, *values: Term) -> tuple[Term, ...]:
        """Record or compare an effect, and return the original's values."""
        if not self._active.any():
            return values
        key = op.op, op.size, op.align, self._active.tobytes(), self._guard
        self._effects += 1
        if not self._is_mutant:
            self._trace.effects.append((key, values))
            return values
        for wanted, twins in self._trace.effects[self._effects - 1 : self._effects]:
            pairs = zip(twins, values, strict=True)
            if wanted == key and all(self._prover.equal(*pair, self._active) for pair in pairs):
                return twins
        line = self._lines[op.step]
        raise UndecidedError(f"the {Op(op.op).name.lower()} in line {line} may differ")

    def _load(self, op: MicroOp, address: Term) -> Term:
        terms, active, bits, space = self._terms, self._active, 8 * op.size, self._program.memory
        if not active.any():
            return terms.constant(0)
        regions = np.unique(address.values[..., active] >> REGION_SHIFT & (1 << REGION_BITS) - 1)
        region = int(regions[0]) if len(regions) == 1 and regions[0] < len(space.areas) else 0
        area, data = space.areas[region], None
        if area.buffer in self._compiled.constants:
            data = self._compiled.constants[area.buffer].tobytes()
        elif region and area.data and not area.writable:
            data = bytes(area.data)
        elif area.buffer not in self._compiled.inputs:
            self._effect(op, address)
            return terms.variable(("load", self._effects), bits)
        if not address.is_constant or self._guard:
            (address,) = self._effect(op, address)
            if data is None:
                return terms.variable((address, terms.constant(active)), bits)
            offset = terms.apply(Op.SUB, 64, False, address, terms.constant(space.address(region)))
            step = max(op.align, 1)
            places = terms.constant(step.bit_length() - 1)
            table = _little_endian(data, np.arange(0, len(data) - op.size + 1, step), op.size)
            index = terms.apply(Op.SHIFT_RIGHT, 64, False, offset, places)
            return terms.lookup(table.view(f"i{op.size}"), index)
        offsets = np.where(active, address.values - np.uint64(space.address(region)), 0)
        if data is None:
            return terms.variable((area.buffer, offsets.tobytes()), bits)
        if offsets.max() + op.size > len(data):
            raise UndecidedError(f"it reads outside {area.name}")
        return terms.constant(_little_endian(data, offsets.astype(int), op.size))

    def _ballot(self, op: MicroOp, vote: Term) -> Term:
        terms, everyone = self._terms, op.flags & Flag.EVERY_LANE
        voters = terms.constant(self._pcs != EXITED if everyone else self._active)
        votes = terms.apply(Op.AND, 1, False, vote, voters)
        if self._guard and not everyone:
            votes = terms.apply(Op.AND, 1, False, votes, self._guard)
        if not votes.is_constant:
            return terms.ballot(votes)
        masks = self._by_wave(votes.values << self._rows[Row.LANE].values).sum(axis=1)
        return terms.constant(masks.repeat(LANES))

    def _own_bit(self, mask: Term) -> Term | None:
        """Return each lane's own bit of a mask, if only ballots and bitwise operations made it."""
        terms = self._terms
        if mask.is_constant:
            return terms.apply(Op.SHIFT_RIGHT, 1, False, mask, self._rows[Row.LANE])
        if mask.op == "ballot":
            return mask.args[0]
        if mask.width < LANES or mask.op not in (*_BITWISE, Op.SELECT):
            return None
        kept = mask.args[:1] if mask.op == Op.SELECT else ()
        bits = [self._own_bit(x) for x in mask.args[len(kept) :]]
        if not all(bits):
            return None
        return terms.apply(Op(mask.op), 1, False, *kept, *filter(None, bits))


def _little_endian(data: bytes, offsets: np.ndarray, size: int) -> np.ndarray:
    picked: np.ndarray = np.frombuffer(data, np.uint8)[offsets[:, None] + np.arange(size)]
    return picked.view(f"<u{size}").ravel()
