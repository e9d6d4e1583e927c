"""The registers that an instruction reads and writes, as bit sets, and through which ports."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from bittrue.isa.sass.syntax import CONSTANT_INDEX, Constant, Instruction, Memory, Operand, Register
from bittrue.sim.microcode.values import BOOL
from bittrue.sim.sass.latencies import ALU, FMA, MMA_RESULTS, RESULTS, XU, Needs, Port, sooner
from bittrue.sim.sass.memory import CONSTANT_LOADS
from bittrue.sim.sass.spellings import table_name
from bittrue.sim.sass.table import UNWRITTEN, Entry, forms

T = TypeVar("T")

_FIRST_BIT = {"P": 1, "UP": 9, "UR": 17, "R": 81}
_BITS = {
    file: [1 << (first + n) for n in range(CONSTANT_INDEX[file])] + [0]
    for file, first in _FIRST_BIT.items()
}
BLOCK_BARRIER = 1  # BAR writes this bit and LDS reads it, as if it were a register
PREDICATES = (1 << _FIRST_BIT["UR"]) - 2
GENERAL = ((1 << 260) - 1) << _FIRST_BIT["R"]
REGISTER_BITS = GENERAL.bit_length()

STORES = frozenset({"ST", "STG", "STL", "STS", "STSM", "RED", "REDG", "LDGSTS"})
_NO_RESULT = STORES | {"BAR", "BRA", "BRX", "BREAK", "CALL", "EXIT", "RET", "WARPSYNC", "NANOSLEEP"}
_MEMORY = STORES | {"LD", "LDG", "LDL", "LDS", "LDSM", "LDC", "ULDC", "ATOM", "ATOMG", "ATOMS"}
_WIDE_ADDEND = Port.WIDE_ADDEND
_RESULT_PORTS = {
    **dict.fromkeys(ALU, Port.ALU_RESULT),
    **dict.fromkeys(("ULDC", "UMOV"), Port.UNIFORM_MOVE_RESULT),
}


class Usage:
    __slots__ = ("ports", "reads", "results", "reused", "slots", "writes")

    def __init__(self, instruction: Instruction) -> None:
        opcode, operands, guard = instruction.opcode, instruction.operands, instruction.guard
        form = _form(opcode, instruction.modifiers, len(operands))
        # Where it may come too soon after another instruction, and another too soon after it.
        ports: list[tuple[Port, int]] = []
        results: list[tuple[Needs, int]] = []
        self.ports, self.results = ports, results
        self.slots = [0] * 3 if form.first_slot < 3 else []  # A, B and C, for the reuse cache
        self.reused: tuple[int, ...] = ()  # the slots that it flags
        reads = writes = position = 0
        count = _result_count(opcode, operands) if form.count is None else form.count
        for operand in operands[:count]:
            if type(operand) is Register and (first := _BITS[operand.file][operand.index]):
                if first & PREDICATES:
                    writes |= first
                    if form.predicate_result:
                        results.append((form.predicate_result, first))
                else:
                    writes |= first * form.result_mask
                    for needs in form.results:
                        results.append((needs, first))
                        first <<= 1
        for operand, (mask, port) in zip(operands[count:], form.sources, strict=False):
            slot, position = form.first_slot + position, position + 1
            if type(operand) is Register:
                if not (first := _BITS[operand.file][operand.index]):
                    continue
                bits = first * mask
                if operand.file == "R":
                    if slot < 3:
                        self.slots[slot] = bits
                        if operand.reuse:
                            self.reused += (slot,)
                    if port is _WIDE_ADDEND:
                        ports.append((Port.FMA, first))
                        reads, bits = reads | first, first << 1
                elif operand.file == "UR":
                    port = form.uniform_port
                else:
                    bits, port = first, form.predicate_port
            elif type(operand) is Memory:
                wide = "E" in instruction.modifiers and not operand.uniform and opcode != "LDGSTS"
                bits, port = _address(operand.base, wide) | _bits(operand.uniform), Port.ADDRESS
                port = port if opcode in _MEMORY else Port.UNMEASURED
                reads |= _bits(operand.descriptor) * 3
            else:
                if type(operand) is Constant:
                    reads |= _bits(operand.base)
                continue
            reads |= bits
            ports.append((port, bits))
        if guard:
            reads |= _bits(guard)
            ports.append((Port.GUARD, _bits(guard)))
        if opcode in _RESULT_PORTS:
            ports.append((_RESULT_PORTS[opcode], writes))
        elif opcode == "UIADD3":
            results.append((RESULTS["UIADD3 source"], reads & ~writes))
        elif opcode == "LDS":
            reads |= BLOCK_BARRIER
            ports.append((Port.ADDRESS, BLOCK_BARRIER))
        elif opcode == "BAR" and "SYNC" in instruction.modifiers:
            results.append((RESULTS["BAR"], BLOCK_BARRIER))
        self.reads, self.writes = reads, writes


@dataclass(frozen=True, slots=True)
class _Form:
    """What follows from the mnemonic. A mask has a bit for each register of an operand."""

    count: int | None  # of the operands that are results, if the table has the instruction
    result_mask: int
    sources: tuple[tuple[int, Port], ...]  # masks and ports
    results: tuple[Needs, ...]  # for each register
    predicate_result: Needs | None
    predicate_port: Port
    uniform_port: Port
    first_slot: int  # 3 if nothing is known of its reuse cache


def register_name(registers: int) -> str:
    """The name of the first one."""
    bit = (registers & -registers).bit_length() - 1
    file = max(
        (file for file, first in _FIRST_BIT.items() if first <= bit), key=_FIRST_BIT.__getitem__
    )
    return f"{file}{bit - _FIRST_BIT[file]}"


def register_names(registers: int) -> Iterator[str]:
    """The names of the general ones."""
    left = registers & GENERAL
    while left:
        yield register_name(left)
        left &= left - 1


def _bits(register: Register | None) -> int:
    return _BITS[register.file][register.index] if register else 0


def _address(base: Register | None, wide: bool) -> int:
    return _bits(base) * (3 if wide or (base and "64" in base.suffixes) else 1)


def _result_count(opcode: str, operands: tuple[Operand, ...]) -> int:
    """A predicate and one more result, or a register and the predicates that follow it."""
    if opcode in _NO_RESULT or not operands:
        return 0
    if opcode in ("VOTE", "VOTEU"):
        return len(operands) - 1
    count = 0
    for operand in operands[:3]:
        if type(operand) is Register and operand.file[-1] == "P":
            if not count:
                return 1 if opcode == "FCHK" else 2
        elif count:
            break
        count += 1
    return count


@lru_cache(maxsize=1 << 12)
def _form(opcode: str, modifiers: tuple[str, ...], operands: int) -> _Form:
    name = table_name(opcode, modifiers)
    entry = forms(name).get(operands)
    result_words, *words = _words(name, entry)
    port, uniform_port, predicate_port = Port.UNMEASURED, Port.UNMEASURED, Port.UNMEASURED
    ports: list[Port] = []
    results = [RESULTS[opcode]] * result_words if opcode in RESULTS else []
    predicate_result, first_slot = None, 3
    if opcode in ALU:
        port = uniform_port = predicate_port = Port.ALU
        results, predicate_result = [RESULTS["ALU"]], RESULTS["ALU predicate"]
        first_slot = int(opcode in ("MOV", "IABS"))
    elif opcode in FMA:
        port = uniform_port = predicate_port = Port.FMA
        results, predicate_result, first_slot = [RESULTS["FMA"]], RESULTS["FMA predicate"], 0
        if opcode == "IMAD" and words[2:3] == [2]:
            ports = [port, port, Port.WIDE_ADDEND]
            results = [RESULTS["WIDE low"], RESULTS["WIDE high"]][-result_words:]
    elif opcode in XU:
        port = Port.XU
    elif opcode in STORES:
        port = Port.STORE_DATA
    elif opcode.startswith("U"):
        uniform_port = Port.UNIFORM
    elif needs := _by_prefix(MMA_RESULTS, opcode, modifiers):
        ports = [Port.MMA_A, Port.MMA_B, Port.MMA_C]
        results = [needs, needs, sooner(needs), sooner(needs)]
    elif opcode == "CS2R" and result_words == 1:
        results = []
    most = 6  # sources, in any instruction
    return _Form(
        len(entry.dst) if entry else None,
        2**result_words - 1,
        tuple(zip([2**n - 1 for n in words] + [1] * most, ports + [port] * most, strict=False)),
        tuple(results),
        predicate_result,
        predicate_port,
        uniform_port,
        first_slot,
    )


def _by_prefix(table: dict[str, T], opcode: str, modifiers: tuple[str, ...]) -> T | None:
    mnemonic = ".".join((opcode, *modifiers))
    return next((value for name, value in table.items() if mnemonic.startswith(name)), None)


def _words(name: str, entry: Entry | None) -> tuple[int, ...]:
    """How many registers the result and each source take, by the instruction's definition."""
    if name in CONSTANT_LOADS:
        return (CONSTANT_LOADS[name].words,)
    if not entry:
        return (1,)
    results = [each.words for each in entry.dst if each.type != BOOL]
    sources = (each.words for each in entry.src if each.role not in UNWRITTEN)
    return max(results, default=1), *sources
