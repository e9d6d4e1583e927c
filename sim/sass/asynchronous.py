"""Bulk copies, warpgroup products and the cluster's barrier, as ptxas writes them for sm_90."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial

from bittrue.isa.sass import syntax
from bittrue.isa.sass.syntax import (
    CONSTANT_INDEX,
    PT,
    Function,
    Immediate,
    Instruction,
    MatrixDescriptors,
    Memory,
    Register,
    Special,
)
from bittrue.sim.hazards.accumulators import PendingRegisters
from bittrue.sim.microcode.operands import Operand, pair
from bittrue.sim.microcode.program import Definition, move
from bittrue.sim.microcode.values import (
    BF16,
    BOOL,
    E4M3,
    E5M2,
    F16,
    F32,
    I8,
    I32,
    TF32,
    U8,
    U16,
    U32,
    U64,
    Value,
    ballot,
    branch,
    lane_id,
)
from bittrue.sim.sass.operands import Operands
from bittrue.sim.sass.table import PREDICATE
from bittrue.sim.sass.usage import Usage, register_names
from bittrue.sim.semantics.bitfields import first_from_bottom
from bittrue.sim.semantics.bulk_copies import BulkCopies, Copy, store_and_signal
from bittrue.sim.semantics.clusters import ClusterBarrier
from bittrue.sim.semantics.matrix import Types
from bittrue.sim.semantics.nvidia import active_lanes
from bittrue.sim.semantics.reductions import REDUCTIONS
from bittrue.sim.semantics.sync import order_lanes
from bittrue.sim.semantics.warpgroup import A_REGISTERS, Product, Warpgroup

Handler = Callable[["Asynchronous", Instruction, Operand | None], None]
_OPERATIONS = "|".join(REDUCTIONS).upper()
_BULK = re.compile(
    rf"UBLK(?:CP|RED)\.([SG])\.([SG])(\.MULTICAST)?(?:\.({_OPERATIONS})(?:\.(\w+))?(?:\.RN)?)?"
)
_TENSOR = re.compile(rf"UTMA(LDG|STG|REDG)\.([1-5])D(\.MULTICAST)?(?:\.({_OPERATIONS}))?")
_STORE = re.compile(rf"(?:STAS|REDAS\.({_OPERATIONS}))(?:\.(64|128|S32|U64))?")
_PRODUCT = re.compile(r"[HIQB]GMMA\.64x(\d{1,3})x(\d+\..*?)(\.SAT)?")
_BYTE_FLOATS, _BYTES = {"E4M3": E4M3, "E5M2": E5M2}, {"S8": I8, "U8": U8}
_PRODUCT_TYPES = {  # by the depth and what follows it
    "16.F16": Types(F16, F16, F16, F16),
    "16.F32": Types(F32, F16, F16, F32),
    "16.F32.BF16": Types(F32, BF16, BF16, F32),
    "8.F32.TF32": Types(F32, TF32, TF32, F32),
    "256.AND.POPC": Types(I32, BOOL, BOOL, I32),
    **{
        f"32.{prefix}{a}.{b}": Types(total, factors[a], factors[b], total)
        for prefix, total, factors in (
            ("F16.", F16, _BYTE_FLOATS),
            ("F32.", F32, _BYTE_FLOATS),
            ("", I32, _BYTES),
        )
        for a in factors
        for b in factors
    },
}
_GROUPS = Special("gsb0")


def _first_lane() -> Value:
    order_lanes()
    return lane_id() == first_from_bottom(active_lanes()).to(U32)


def _chunks(word: Value) -> Value:
    return (word & 0xFFFF) * 16


def _high_half(word: Value) -> Value:
    return word.field(16, 16)


_FIRST_LANE, _SHARE = Definition(_first_lane, (), (BOOL,)), Definition(order_lanes)
_MASK = Definition(_high_half, (U32,), (U16,))
_UNIFORM_BRANCHES = {
    "BRA.U": Definition(lambda votes, to: branch(to, ballot(~votes) == 0), (BOOL, U64)),
    "BRA.U.ANY": Definition(lambda votes, to: branch(to, ballot(votes) != 0), (BOOL, U64)),
}


@cache
def _store(type_name: str, reduction: str) -> Definition:
    type = {"S32": I32, "U64": U64}.get(type_name, U32)
    words = (type,) * {"64": 2, "128": 4}.get(type_name, 1)
    return Definition(partial(store_and_signal, reduction=reduction), (U64, U64, *words))


class Asynchronous:
    """Emits these instructions' steps, and the checks that they need around the others."""

    def __init__(self, function: Function, operands: Operands) -> None:
        self._operands, self._program, self._function = operands, operands.program, function
        code, opcodes = function.instructions, {each.opcode for each in function.instructions}
        self._copies = BulkCopies(self._program)
        commits = [each.control for each in code if each.opcode == "UTMACMDFLUSH"]
        self._counters = {n for each in commits for n in (each.read, each.write) if n is not None}
        has_barrier = not opcodes.isdisjoint(("UCGABAR_ARV", "UCGABAR_WAIT"))
        self._barrier = ClusterBarrier(self._program) if has_barrier else None
        self._held: dict[bool, set[str]] = {True: set(), False: set()}  # written, or only read
        for each in code:
            if each.opcode.endswith("GMMA"):
                for written, names in self._registers_of(each).items():
                    self._held[written].update(names)
        self.is_used = bool(self._counters or self._barrier or self._held[True])

    def before(self, instruction: Instruction, guard: Operand | None) -> None:
        for scoreboard in sorted(self._counters):
            match instruction.opcode, instruction.operands:
                case _ if instruction.control.wait >> scoreboard & 1:
                    self._wait_for_copies(0, None)
                case "DEPBAR", (Special(name), Immediate(left), *_) if name == f"SB{scoreboard}":
                    self._wait_for_copies(left % 64, guard)
        if instruction.opcode == "EXIT" and self._barrier:
            self._barrier.leave(guard)
        if self._held[True] and not instruction.opcode.endswith("GMMA"):
            use, pending = Usage(instruction), self._pending()
            for verb, registers, roles in (
                ("reads", use.reads, (True,)),
                ("overwrites", use.writes, (True, False)),
            ):
                for name in register_names(registers):
                    for written in (role for role in roles if name in self._held[role]):
                        pending.check(name, verb, guard, written=written)

    def _pending(self) -> PendingRegisters:
        warpgroup = Warpgroup(self._program)
        return PendingRegisters(self._program, warpgroup.closed, warpgroup.done)

    def _wait_for_copies(self, newest: int, guard: Operand | None) -> None:
        """ptxas writes the same wait with or without .read."""
        self._copies.wait(newest, guard, only_loads=False)
        self._program.emit(_SHARE, guard=guard)  # the scoreboard is the whole wave's

    def _unknown(self, instruction: Instruction) -> Exception:
        return self._program.unsupported(f"unknown instruction {instruction.mnemonic}")

    def _run(self, operand: syntax.Operand, count: int, file: str = "UR") -> list[Operand]:
        """Return the registers that start with the one in square brackets."""
        match operand:
            case Memory(base, 0, uniform, None) if first := uniform if file == "UR" else base:
                if not (base and uniform) and first.index + count <= CONSTANT_INDEX[file]:
                    each = (Register(file, first.index + n) for n in range(count))
                    return [self._operands.words(word, 1, file)[0] for word in each]
        raise self._operands.unfit(operand)

    def _given(self, instruction: Instruction, count: int) -> Sequence[syntax.Operand]:
        """Return the operands, less a cache policy."""
        match instruction.operands[count:]:
            case (Memory(None, 0, None, Register()),):
                return instruction.operands[:count]
        return self._operands.expect(instruction, count)

    def _start(
        self,
        copy: Copy,
        places: list[Operand],
        extent: list[Operand],
        guard: Operand | None,
        mask: Operand | None,
    ) -> None:
        """The wave starts one copy, however many of its lanes are active."""
        program, starts = self._program, self._program.state("starts a copy")
        program.emit(move(BOOL), [starts], [program.constant(0)])
        program.emit(_FIRST_LANE, [starts], guard=guard)
        if mask:
            program.emit(_MASK, [program.state("multicast")], [mask], starts)
        self._copies.start(copy, places, extent, starts, mask and program.state("multicast"))

    def bulk_copy(self, instruction: Instruction, guard: Operand | None) -> None:
        found, operands = _BULK.fullmatch(instruction.mnemonic), self._operands
        reduction, type = (
            ((found[4] or "").lower(), (found[5] or "U32").lower()) if found else ("", "")
        )
        if not found or (reduction and type not in REDUCTIONS[reduction]):
            raise self._unknown(instruction)
        to, source, size = self._given(instruction, 3)
        (word,), signals = operands.words(size, 1, "UR"), found[1] == "S"
        places = [pair(*self._run(to, 2))] if not signals else []
        if signals:
            places = [each.map(operands.in_cluster) for each in self._run(to, 2)]
        own = found[2] == "S"
        origin = (
            self._run(source, 1)[0].map(operands.in_block) if own else pair(*self._run(source, 2))
        )
        places.insert(1, origin)
        copy = Copy(signals, reduction=reduction, type=type if reduction else "")
        self._start(copy, places, [word.map(_chunks)], guard, word if found[3] else None)

    def tensor_copy(self, instruction: Instruction, guard: Operand | None) -> None:
        if not (found := _TENSOR.fullmatch(instruction.mnemonic)):
            raise self._unknown(instruction)
        operands, signals, rank = self._operands, found[1] == "LDG", int(found[2])
        box, map, *mask = self._given(instruction, 2 + bool(found[3]))
        words, tensor = self._run(box, 1 + signals + rank), pair(*self._run(map, 2))
        places = [tensor, words[0].map(operands.in_block)]
        if signals:
            places = [words[0].map(operands.in_cluster), tensor, words[1].map(operands.in_cluster)]
        copy = Copy(signals, rank, reduction=(found[4] or "").lower())
        blocks = operands.words(mask[0], 1, "UR")[0] if mask else None
        self._start(copy, places, words[-rank:], guard, blocks)

    def prefetch(self, instruction: Instruction, guard: Operand | None) -> None:
        self._program.emit(_SHARE, guard=self._program.constant(0))  # there is no cache

    def commit_copies(self, instruction: Instruction, guard: Operand | None) -> None:
        self._operands.expect(instruction, 0)
        if {instruction.control.read, instruction.control.write} != {None}:
            self._copies.commit(guard)

    def store(self, instruction: Instruction, guard: Operand | None) -> None:
        found, operands = _STORE.fullmatch(instruction.mnemonic), self._operands
        reduction = (found[1] or "").lower() if found else ""
        type = "U64" if found and reduction and found[2] == "64" else found and found[2]
        if not found or (reduction and (type or "u32").lower() not in REDUCTIONS[reduction]):
            raise self._unknown(instruction)
        place, data = operands.expect(instruction, 2)
        definition = _store(type or "", reduction)
        words = operands.words(data, sum(each.bits for each in definition.src[2:]) // 32)
        sources = [each.map(operands.in_cluster) for each in self._run(place, 2, "R")]
        sources += [pair(*words)] if definition.src[2] == U64 else words
        self._program.emit(definition, (), sources, guard)

    def cluster_barrier(self, instruction: Instruction, guard: Operand | None) -> None:
        if instruction.modifiers or instruction.operands or not self._barrier:
            raise self._unknown(instruction)
        if instruction.opcode == "UCGABAR_WAIT":
            self._barrier.wait(guard)
            return
        index = self._function.index_at[instruction.address]
        earlier = self._function.instructions[max(index - 4, 0) : index]
        self._barrier.arrive(guard, releases=any(each.opcode == "CGAERRBAR" for each in earlier))

    def branch_together(self, instruction: Instruction, guard: Operand | None) -> None:
        """All the lanes jump if the guard holds in all, or with .ANY in any."""
        self._operands.expect(instruction, 1)
        target = self._program.label(self._function.target(instruction))
        sources = [guard or self._program.constant(1), target]
        self._program.emit(_UNIFORM_BRANCHES[instruction.mnemonic], (), sources)

    def _shape(self, instruction: Instruction) -> tuple[Product, int] | None:
        """Return a product, and the number of its accumulator's registers."""
        found = _PRODUCT.fullmatch(instruction.mnemonic)
        if not found or found[2] not in _PRODUCT_TYPES or int(found[1]) not in range(8, 257, 8):
            return None
        product = Product(_PRODUCT_TYPES[found[2]], saturating=bool(found[3]))
        return product, int(found[1]) // 8 * product.registers

    def _registers_of(self, instruction: Instruction) -> dict[bool, list[str]]:
        """Return the names of a product's accumulators, and by False those of its A."""
        shape, names = self._shape(instruction), {}
        counts = (shape[1] if shape else 0, A_REGISTERS)
        for written, first, count in zip((True, False), instruction.operands, counts, strict=False):
            if isinstance(first, Register) and not first.is_constant:
                names[written] = [f"R{first.index + n}" for n in range(count)]
        return {written: each for written, each in names.items() if each}

    def product(self, instruction: Instruction, guard: Operand | None) -> None:
        operands, warpgroup = self._operands, Warpgroup(self._program)
        if not (shape := self._shape(instruction)):
            raise self._unknown(instruction)
        commits = instruction.operands[-1:] == (_GROUPS,)
        match instruction.operands[: len(instruction.operands) - commits]:
            case (Register(is_constant=True), *_):
                pass  # it only closes a group
            case (d, MatrixDescriptors() as both, c, *adds) if len(adds) < 2:
                self._multiply(shape, (d, None, c), both, adds, guard)
            case (d, a, MatrixDescriptors() as both, c, *adds) if len(adds) < 2:
                self._multiply(shape, (d, a, c), both, adds, guard)
            case _:
                raise operands.program.error("expected D, perhaps A, gdesc[...] and C")
        for written, names in self._registers_of(instruction).items():
            self._pending().take(names, instruction.line, guard, written=written)
        if commits:
            warpgroup.commit(guard)

    def _multiply(
        self,
        shape: tuple[Product, int],
        registers: tuple[syntax.Operand, syntax.Operand | None, syntax.Operand],
        both: MatrixDescriptors,
        adds: Sequence[syntax.Operand],
        guard: Operand | None,
    ) -> None:
        operands, (product, count), (d, a, c) = self._operands, shape, registers
        flags = set(both.suffixes)
        if isinstance(a, Register) and a.prefix == "-":
            a, flags = Register(a.file, a.index), flags | {"negA"}
        if not flags <= {"negA", "negB", "tnspA", "tnspB"}:
            raise operands.unfit(both)
        product = product._replace(
            transposed_a="tnspA" in flags,
            transposed_b="tnspB" in flags,
            negated=("negA" in flags) != ("negB" in flags),
        )
        words = self._run(Memory(None, uniform=both.first), 4)
        factors = operands.words(a, A_REGISTERS) if a else [pair(*words[:2])], pair(*words[2:])
        (condition,) = operands.source(adds[0] if adds else PT, PREDICATE)
        sums, addends = (operands.words(each, count) for each in (d, c))
        Warpgroup(self._program).multiply(product, sums, factors, addends, condition, guard)

    def warpgroup(self, instruction: Instruction, guard: Operand | None) -> None:
        match instruction.mnemonic, instruction.operands:
            case "WARPGROUP.ARRIVE", ():
                Warpgroup(self._program).fence(guard)
            case "WARPGROUP.DEPBAR.LE", (Special("gsb0"), Immediate(newest)):
                Warpgroup(self._program).wait(newest % 64, guard)
            case _:
                raise self._unknown(instruction)


ASYNCHRONOUS: dict[str, Handler] = {  # by opcode, or by the whole mnemonic
    **dict.fromkeys(("UBLKCP", "UBLKRED"), Asynchronous.bulk_copy),
    **dict.fromkeys(("UTMALDG", "UTMASTG", "UTMAREDG"), Asynchronous.tensor_copy),
    **dict.fromkeys(("UBLKPF", "UTMAPF"), Asynchronous.prefetch),
    "UTMACMDFLUSH": Asynchronous.commit_copies,
    **dict.fromkeys(("STAS", "REDAS"), Asynchronous.store),
    **dict.fromkeys(("UCGABAR_ARV", "UCGABAR_WAIT"), Asynchronous.cluster_barrier),
    **dict.fromkeys(_UNIFORM_BRANCHES, Asynchronous.branch_together),
    **dict.fromkeys(("HGMMA", "IGMMA", "QGMMA", "BGMMA"), Asynchronous.product),
    "WARPGROUP": Asynchronous.warpgroup,
}
