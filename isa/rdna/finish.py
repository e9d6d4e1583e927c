"""Turn selected RDNA instructions into text: allocate registers, insert waits, and print.

Waits for memory, and on RDNA 4 for SGPRs, are the only hazards that this code can meet. The others
need wave64, transcendentals, v_cmpx, lane permutes or a WMMA whose result is a factor of the next.
s_delay_alu affects speed alone. Opcodes have their RDNA 3 names until they are printed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna.mnemonics import spellings
from bittrue.isa.regalloc import Allocation, Part, Pool, Register, Step, allocate
from bittrue.isa.targets import Feature, GpuTarget

VGPRS = Pool("vector", 256)
SGPRS = Pool("scalar", 106)
PREFIXES = {VGPRS.name: "v", SGPRS.name: "s"}
INLINE_CONSTANTS = range(-16, 65)
MAX_COUNT = 63
# How the opcodes of each queue start, with its joint counter and its own.
COUNTERS = {
    "global_load": ("vmcnt", "loadcnt"),
    "ds_": ("lgkmcnt", "dscnt"),
    "s_load": ("lgkmcnt", "kmcnt"),
}
IN_ORDER = ("global_load", "ds_")
# The field of s_wait_alu that is cleared to wait for each unit's writes to SGPRs.
SGPR_WRITES = {"s": 0x0001, "v": 0x0E00}

Held = Register | Part
Source = Held | int | str


class Instruction(NamedTuple):
    opcode: str
    result: Held | None = None
    sources: Sequence[Source] = ()
    modifier: str = ""
    target: str | None = None  # of a conditional branch
    accumulates: bool = False  # the result is a source too, though not written as one

    @property
    def writes(self) -> list[Held]:
        return [self.result] if self.result else []

    @property
    def reads(self) -> list[Held]:
        written_out = [source for source in self.sources if isinstance(source, Held)]
        return written_out + self.writes * self.accumulates


@dataclass(frozen=True)
class Label:
    name: str


Code = Sequence[Instruction | Label]


def finish(code: Code, target: GpuTarget) -> tuple[str, Allocation]:
    registers = allocate([_step(item) for item in code])
    code = [item for item in code if not _copies_to_itself(item, registers)]
    if target.has(Feature.SGPR_WAITS):
        code = list(_with_sgpr_waits(code, registers))
    names, generation = _Names(registers), target.generation.name
    lines = [_line(item, names, generation) for item in _with_waits(code, registers, target)]
    return "\n".join(lines), registers


def waits(counts: dict[str, int], target: GpuTarget) -> list[Instruction]:
    """Return the instructions that wait until each queue has at most its count in flight."""
    if target.has(Feature.SPLIT_COUNTERS):
        return [Instruction(f"s_wait_{COUNTERS[q][1]}", None, [n]) for q, n in counts.items()]
    fields = " ".join(f"{COUNTERS[queue][0]}({n})" for queue, n in counts.items())
    return [Instruction("s_waitcnt", modifier=fields)] if counts else []


def pool_of(held: Held) -> Pool:
    return held.register.pool if isinstance(held, Part) else held.pool


def _numbers_in(pool: Pool, registers: Allocation, operands: list[Held]) -> set[int]:
    numbers: set[int] = set()
    for held in operands:
        if isinstance(held, Part):
            if held.register.pool is pool:
                numbers.add(registers[held])
        elif held.pool is pool:
            first = registers.numbers[held]
            numbers.update(range(first, first + held.width))
    return numbers


def _copies_to_itself(item: Instruction | Label, registers: Allocation) -> bool:
    match item:
        case Instruction("v_mov_b32_e32", result, [Register() | Part() as source]) if result:
            return pool_of(source) == VGPRS and registers[source] == registers[result]
    return False


def _step(item: Instruction | Label) -> Step:
    if isinstance(item, Label):
        return Step(item.name, label=item.name)
    return Step(item.opcode, item.writes, item.reads, None, item.target)


def _with_sgpr_waits(code: Code, registers: Allocation) -> Iterator[Instruction | Label]:
    """Insert RDNA 4's waits for writes to SGPRs.

    Once the vector unit has read a pair of SGPRs, a later write to it is not interlocked. A scalar
    write must then be waited for before any read, and a vector write before a vector read.
    """
    sgprs = partial(_numbers_in, SGPRS, registers)
    vector = (each for each in code if isinstance(each, Instruction) and each.opcode[0] == "v")
    exposed = {n ^ other for each in vector for n in sgprs(each.reads) for other in (0, 1)}
    written: dict[str, set[int]] = {unit: set() for unit in SGPR_WRITES}
    for item in code:
        if isinstance(item, Label) or item.target:
            units = [unit for unit in written if written[unit]]
        else:
            units = [u for u in written if u in ("s", item.opcode[0])]
            units = [unit for unit in units if written[unit] & sgprs(item.reads)]
        if units:
            yield Instruction(
                "s_wait_alu", None, [0xFFFF - sum(map(SGPR_WRITES.__getitem__, units))]
            )
            written |= {unit: set() for unit in units}
        if isinstance(item, Instruction) and not item.opcode.startswith(tuple(COUNTERS)):
            written.get(item.opcode[0], set()).update(sgprs(item.writes) & exposed)
        yield item


def _with_waits(
    code: Code, registers: Allocation, target: GpuTarget
) -> Iterator[Instruction | Label]:
    """Insert a wait before each use of a register that a load has yet to write.

    Each counter's accesses finish in order, so a wait may leave all the later ones in flight.
    None is left in flight across a branch or a label, and no LDS access across a barrier.
    """
    vgprs = partial(_numbers_in, VGPRS, registers)
    in_flight: dict[str, list[set[int]]] = {name: [] for name in IN_ORDER}  # what each will write
    for item in code:
        if any(in_flight.values()):
            touched = vgprs(item.writes + item.reads) if isinstance(item, Instruction) else set()
            counts = {}
            for name, queue in in_flight.items():
                needed = len(queue)
                if needed and not _drains(item, name):
                    while needed and touched.isdisjoint(queue[needed - 1]):
                        needed -= 1
                if needed:
                    queue[:] = queue[needed:][-MAX_COUNT:]
                    counts[name] = len(queue)
            if counts:
                yield from waits(counts, target)
        if isinstance(item, Instruction) and item.opcode.startswith(IN_ORDER):
            queue = next(in_flight[name] for name in IN_ORDER if item.opcode.startswith(name))
            queue.append(vgprs(item.writes))
        yield item


def _drains(item: Instruction | Label, queue: str) -> bool:
    if isinstance(item, Label) or item.target:
        return True
    return queue == "ds_" and item.opcode.startswith("s_barrier")


class _Names(dict[Source, str]):
    """The text of each operand."""

    def __init__(self, registers: Allocation) -> None:
        self._registers = registers

    def __missing__(self, source: Source) -> str:
        if isinstance(source, Held):
            prefix, first = PREFIXES[pool_of(source).name], self._registers[source]
            last = first if isinstance(source, Part) else first + source.width - 1
            text = f"{prefix}{first}" if first == last else f"{prefix}[{first}:{last}]"
        elif isinstance(source, int) and source not in INLINE_CONSTANTS:
            text = hex(source % 2**32)
        else:
            text = str(source)
        self[source] = text
        return text


def _line(item: Instruction | Label, names: _Names, generation: str) -> str:
    if isinstance(item, Label):
        return f"{item.name}:"
    operands = ", ".join([names[source] for source in (*item.writes, *item.sources)])
    parts = _mnemonic(item.opcode, generation), operands, item.modifier, item.target
    return "\t" + " ".join(filter(None, parts))


@cache
def _mnemonic(opcode: str, generation: str) -> str:
    stem, *encoding = opcode.partition("_e32" if opcode.endswith("_e32") else "_e64")
    return spellings(stem)[generation] + "".join(encoding)
