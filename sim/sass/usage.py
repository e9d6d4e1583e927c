"""The registers that an instruction reads and writes, as bit sets, and through which ports."""

from functools import lru_cache
from typing import NamedTuple, TypeVar

from bittrue.isa.sass.syntax import CONSTANT_INDEX, Constant, Instruction, Memory, Operand, Register
from bittrue.sim.sass.latencies import (
    ALU,
    FMA,
    MMA_RESULTS,
    RESULTS,
    XU,
    Needs,
    Port,
    sooner,
)

T = TypeVar("T")

_FIRST_BIT = {"P": 1, "UP": 9, "UR": 17, "R": 81}
BLOCK_BARRIER = 1  # BAR writes this bit and LDS reads it, as if it were a register
PREDICATES = (1 << _FIRST_BIT["UR"]) - 2
GENERAL = (1 << 260) - 1 << _FIRST_BIT["R"]
REGISTER_BITS = GENERAL.bit_length()

STORES = frozenset({"ST", "STG", "STL", "STS", "STSM", "RED", "REDG", "LDGSTS"})
_NO_RESULT = STORES | {"BAR", "BRA", "BRX", "BREAK", "CALL", "EXIT", "RET", "WARPSYNC", "NANOSLEEP"}
_MEMORY = STORES | {"LD", "LDG", "LDL", "LDS", "LDSM", "LDC", "ULDC", "ATOM", "ATOMG", "ATOMS"}
_DATA_WORDS = {"128": 4, "4": 4, "2": 2, "64": 2, "S64": 2, "U64": 2, "F64": 2}
_MMA_WORDS = {  # of A, B and C
    "IMMA.16832": (4, 2, 4),
    "IMMA.16816": (2, 1, 4),
    "IMMA.8816": (1, 1, 2),
    "HMMA.16816.F32": (4, 2, 4),
    "HMMA.16816.F16": (4, 2, 2),
    "HMMA.1688.F32": (2, 1, 4),
    "HMMA.1688.F16": (2, 1, 2),
}


class Usage(NamedTuple):
    reads: int
    writes: int
    ports: tuple[tuple[Port, int], ...]  # where it may come too soon after another instruction
    results: tuple[tuple[Needs, int], ...]  # where another may come too soon after it
    slots: tuple[int, ...]  # what it reads as A, B and C, if it goes through the reuse cache
    reused: tuple[int, ...]  # the slots that it flags


class _Form(NamedTuple):
    """What follows from the mnemonic. Words and ports are the sources', predicates aside."""

    result_words: int
    words: tuple[int, ...]
    ports: tuple[Port, ...]
    results: tuple[Needs | None, ...]  # for each word
    predicate_result: Needs | None
    predicate_port: Port
    uniform_port: Port
    first_slot: int | None


def register_name(registers: int) -> str:
    """The name of the first one."""
    bit = (registers & -registers).bit_length() - 1
    file = max(
        (file for file, first in _FIRST_BIT.items() if first <= bit), key=_FIRST_BIT.__getitem__
    )
    return f"{file}{bit - _FIRST_BIT[file]}"


def usage(instruction: Instruction) -> Usage:
    opcode, modifiers, operands, guard = instruction[:4]
    form = _form(opcode, modifiers)
    count = _result_count(opcode, operands)
    reads = writes = 0
    ports: list[tuple[Port, int]] = []
    results: list[tuple[Needs, int]] = []
    for operand in operands[:count]:
        if type(operand) is Register and (first := _bits(operand)):
            if first & PREDICATES:
                writes |= first
                if form.predicate_result:
                    results.append((form.predicate_result, first))
            else:
                writes |= (first << form.result_words) - first
                for word, needs in enumerate(form.results):
                    if needs:
                        results.append((needs, first << word))
    slots, reused = [0, 0, 0], []
    for position, operand in enumerate(operands[count : count + len(form.words)]):
        if type(operand) is Register:
            if not (first := _bits(operand)):
                continue
            if first & PREDICATES:
                bits, port = first, form.predicate_port
            else:
                bits, port = (first << form.words[position]) - first, form.ports[position]
                if operand.file == "UR":
                    port = form.uniform_port
                elif form.first_slot is not None and (slot := form.first_slot + position) < 3:
                    slots[slot] = bits
                    if operand.reuse:
                        reused.append(slot)
                if port is Port.WIDE_ADDEND:
                    ports.append((Port.FMA, first))
                    reads, bits = reads | first, first << 1
        elif type(operand) is Memory:
            wide = "E" in modifiers and not operand.uniform and opcode != "LDGSTS"
            bits, port = _address(operand.base, wide) | _bits(operand.uniform), Port.ADDRESS
            reads |= _bits(operand.descriptor) * 3
        elif type(operand) is Constant:
            bits, port = _bits(operand.base), Port.UNMEASURED
        else:
            continue
        reads |= bits
        ports.append((port, bits))
    if guard:
        reads |= _bits(guard)
        ports.append((Port.GUARD, _bits(guard)))
    if opcode in ALU:
        ports.append((Port.ALU_RESULT, writes))
    elif opcode in ("ULDC", "UMOV"):
        ports.append((Port.UNIFORM_MOVE_RESULT, writes))
    elif opcode == "UIADD3":
        results.append((RESULTS["UIADD3 source"], reads & ~writes))
    elif opcode == "LDS":
        reads |= BLOCK_BARRIER
        ports.append((Port.ADDRESS, BLOCK_BARRIER))
    elif opcode == "BAR" and "SYNC" in modifiers:
        results.append((RESULTS["BAR"], BLOCK_BARRIER))
    elif opcode == "R2UR" and instruction.control.write is not None:
        results.clear()
    cached = () if form.first_slot is None else tuple(slots)
    return Usage(reads, writes, tuple(ports), tuple(results), cached, tuple(reused))


def _bits(register: Register | None) -> int:
    if register is None or register.index == CONSTANT_INDEX[register.file]:
        return 0
    return 1 << _FIRST_BIT[register.file] + register.index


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
def _form(opcode: str, modifiers: tuple[str, ...]) -> _Form:
    result_words, *words = _words(opcode, modifiers)
    port, uniform_port, predicate_port = Port.UNMEASURED, Port.UNMEASURED, Port.UNMEASURED
    ports: list[Port] = []
    results: list[Needs | None] = [RESULTS.get(opcode)] * result_words
    predicate_result = first_slot = None
    if opcode in ALU:
        port = uniform_port = predicate_port = Port.ALU
        results, predicate_result = [RESULTS["ALU"]], RESULTS["ALU predicate"]
        first_slot = int(opcode in ("MOV", "IABS"))
    elif opcode in FMA:
        port = uniform_port = predicate_port = Port.FMA
        results, predicate_result, first_slot = [RESULTS["FMA"]], RESULTS["FMA predicate"], 0
        if opcode == "IMAD" and words[2:] == [2]:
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
        result_words,
        (*words, *[1] * most)[:most],
        (*ports, *[port] * most)[:most],
        tuple(results),
        predicate_result,
        predicate_port,
        uniform_port,
        first_slot,
    )


def _by_prefix(table: dict[str, T], opcode: str, modifiers: tuple[str, ...]) -> T | None:
    mnemonic = ".".join((opcode, *modifiers))
    return next((value for name, value in table.items() if mnemonic.startswith(name)), None)


def _words(opcode: str, modifiers: tuple[str, ...]) -> tuple[int, ...]:
    """How many registers the result and each source take. Those left out take one."""
    double, long = 1 + ("F64" in modifiers), 1 + ("S64" in modifiers or "U64" in modifiers)
    if opcode in _MEMORY:
        return (max((_DATA_WORDS.get(each, 1) for each in modifiers), default=1),) * 4
    if shape := _by_prefix(_MMA_WORDS, opcode, modifiers):
        return shape[-1], *shape
    match opcode:
        case "DADD" | "DMUL" | "DFMA" | "DSETP":
            return 2, 2, 2, 2
        case "IMAD" | "UIMAD" if "WIDE" in modifiers or "HI" in modifiers:
            return 1 + ("WIDE" in modifiers), 1, 1, 2
        case "F2I":
            return long, double
        case "I2F":
            return double, long
        case "FRND":
            return double, double
        case "F2F":
            types = [each for each in modifiers if each[-2:].isdigit()]
            return *(1 + (each == "F64") for each in types), 1
        case "MATCH":
            return 1, long
        case "CS2R":
            return (2 - ("32" in modifiers),)
    return (1,)
