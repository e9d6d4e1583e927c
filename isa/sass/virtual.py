"""SASS instructions over virtual registers, and their rewriting to physical registers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from bittrue.isa import regalloc
from bittrue.isa.sass.cubin import MAX_REGISTERS, REGISTER_MARGIN
from bittrue.isa.sass.syntax import PT, RZ, Function, Instruction, Label, Memory, Operand, Register

WORDS = regalloc.Pool("R", MAX_REGISTERS - REGISTER_MARGIN + 1)
PREDICATES = regalloc.Pool("P", PT.index)
DESCRIPTOR = Register("UR", 4)  # the pair that every global access names

Held = regalloc.Register | regalloc.Part


@dataclass(frozen=True)
class Prefixed:
    prefix: str
    register: Held


@dataclass(frozen=True)
class Global:
    """An address in global memory."""

    register: regalloc.Register
    offset: int


@dataclass(frozen=True)
class Shared:
    """An address in shared memory."""

    register: Held | None
    offset: int


@dataclass(frozen=True)
class Run:
    """Neighbouring words of a tuple, which an instruction names by the first."""

    words: tuple[Held, ...]
    suffixes: tuple[str, ...] = ()


Virtual = Held | Prefixed | Global | Shared | Run | Operand


class Line(NamedTuple):
    mnemonic: str
    result: Virtual | None
    sources: tuple[Virtual, ...]
    guard: Virtual | None = None
    merges: bool = False  # threads that the guard turns off still need the result's old value


# Equal registers are one object, which makes the caches of instructions quick to search.
_register = cache(Register)


def assign_registers(name: str, code: Sequence[Line | Label]) -> Function:
    allocation = regalloc.allocate([_step(line) for line in code])
    instructions: list[Instruction] = []
    labels = {}
    for line in code:
        if isinstance(line, Label):
            labels[line.name] = len(instructions)
            continue
        virtual = line.sources if line.result is None else (line.result, *line.sources)
        operands = tuple([_physical(operand, allocation) for operand in virtual])
        guard = line.guard and _physical(line.guard, allocation)
        assert guard is None or isinstance(guard, Register)
        instructions.append(Instruction(*_opcode_and_modifiers(line.mnemonic), operands, guard))
    return Function(name, tuple(instructions), labels)


@cache
def _opcode_and_modifiers(mnemonic: str) -> tuple[str, tuple[str, ...]]:
    opcode, *modifiers = mnemonic.split(".")
    return opcode, tuple(modifiers)


def _step(line: Line | Label) -> regalloc.Step:
    if isinstance(line, Label):
        return regalloc.Step(label=line.name)
    mnemonic, result, sources, guard, merges = line
    writes, reads = _registers([result]), _registers([*sources, guard, result if merges else None])
    if mnemonic not in ("BRA", "EXIT"):
        return regalloc.Step(mnemonic, writes, reads)
    target = next((source.name for source in sources if isinstance(source, Label)), None)
    return regalloc.Step(mnemonic, writes, reads, target=target, falls_through=guard is not None)


_ADDRESSED = Prefixed | Global | Shared


def _registers(operands: Iterable[Virtual | None]) -> list[Held]:
    found: list[Held] = []
    for operand in operands:
        if operand is None:
            continue
        if isinstance(operand, Held):
            found.append(operand)
        elif isinstance(operand, Run):
            found += operand.words
        elif isinstance(operand, _ADDRESSED) and operand.register:
            found.append(operand.register)
    return found


def _physical(operand: Virtual, allocation: regalloc.Allocation) -> Operand:
    if isinstance(operand, regalloc.Register):
        return _register(operand.pool.name, allocation.numbers[operand])
    if isinstance(operand, Operand):
        return operand
    match operand:
        case Global(register, offset):
            base = _register("R", allocation[register], suffixes=("64",))
            return Memory(base, offset, descriptor=DESCRIPTOR)
        case Run(words, suffixes):
            return _register("R", allocation[words[0]], suffixes=suffixes)
        case Prefixed(prefix, register):
            return _register("P" if prefix == "!" else "R", allocation[register], prefix)
        case Shared(register, offset):
            return Memory(_register("R", allocation[register]) if register else RZ, offset)
    return _register("R", allocation[operand])
