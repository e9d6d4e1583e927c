"""SASS over virtual registers, and its passage to physical ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Line:
    mnemonic: str
    result: Virtual | None
    sources: tuple[Virtual, ...]
    guard: Virtual | None = None
    merges: bool = False  # threads that the guard turns off still need the result's old value


def assign_registers(name: str, code: Sequence[Line | Label]) -> Function:
    allocation = regalloc.allocate([_step(line) for line in code])
    instructions: list[Instruction] = []
    labels = {}
    for line in code:
        if isinstance(line, Label):
            labels[line.name] = len(instructions)
            continue
        opcode, *modifiers = line.mnemonic.split(".")
        operands = (_physical(o, allocation) for o in (line.result, *line.sources) if o is not None)
        guard = line.guard and _physical(line.guard, allocation)
        assert guard is None or isinstance(guard, Register)
        instructions.append(Instruction(opcode, tuple(modifiers), tuple(operands), guard))
    return Function(name, tuple(instructions), labels)


def _step(line: Line | Label) -> regalloc.Step:
    if isinstance(line, Label):
        return regalloc.Step(label=line.name)
    return regalloc.Step(
        line.mnemonic,
        writes=_registers([line.result]),
        reads=_registers([*line.sources, line.guard, line.result if line.merges else None]),
        target=next((source.name for source in line.sources if isinstance(source, Label)), None),
        falls_through=line.guard is not None or line.mnemonic not in ("BRA", "EXIT"),
    )


def _registers(operands: Iterable[Virtual | None]) -> list[Held]:
    found: list[Held] = []
    for operand in operands:
        if isinstance(operand, Held):
            found.append(operand)
        elif isinstance(operand, Run):
            found += operand.words
        elif isinstance(operand, Prefixed | Global | Shared) and operand.register:
            found.append(operand.register)
    return found


def _physical(operand: Virtual, allocation: regalloc.Allocation) -> Operand:
    match operand:
        case regalloc.Register():
            return Register(operand.pool.name, allocation[operand])
        case regalloc.Part():
            return Register("R", allocation[operand])
        case Run(words, suffixes):
            return Register("R", allocation[words[0]], suffixes=suffixes)
        case Prefixed(prefix, register):
            return Register("P" if prefix == "!" else "R", allocation[register], prefix)
        case Shared(register, offset):
            return Memory(Register("R", allocation[register]) if register else RZ, offset)
        case Global(register, offset):
            base = Register("R", allocation[register], suffixes=("64",))
            return Memory(base, offset, descriptor=DESCRIPTOR)
    return operand
