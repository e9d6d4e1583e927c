"""From selected RDNA instructions to text: registers are allocated, then waits are counted.

Waits are the only hazards that this code can meet. The others, on gfx1030 and gfx1100, need
wave64, transcendentals, v_cmpx or lane permutes; s_delay_alu affects speed alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bittrue.isa.regalloc import Allocation, Part, Pool, Register, Step, allocate

VGPRS = Pool("vector", 256)
SGPRS = Pool("scalar", 106)
PREFIXES = {VGPRS.name: "v", SGPRS.name: "s"}
INLINE_CONSTANTS = range(-16, 65)
MAX_COUNT = 63
COUNTERS = {"vmcnt": "global_load", "lgkmcnt": "ds_"}  # and how the opcodes that each counts start

Held = Register | Part
Source = Held | int | str


@dataclass(frozen=True)
class Instruction:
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


def finish(code: Code) -> tuple[str, Allocation]:
    registers = allocate([_step(item) for item in code])
    code = [item for item in code if not _copies_to_itself(item, registers)]
    return "\n".join(_line(item, registers) for item in _with_waits(code, registers)), registers


def pool_of(held: Held) -> Pool:
    return held.register.pool if isinstance(held, Part) else held.pool


def _numbers(held: Held, registers: Allocation) -> range:
    return range(registers[held], registers[held] + (1 if isinstance(held, Part) else held.width))


def _copies_to_itself(item: Instruction | Label, registers: Allocation) -> bool:
    match item:
        case Instruction("v_mov_b32_e32", result, [Register() | Part() as source]) if result:
            return pool_of(source) == VGPRS and registers[source] == registers[result]
    return False


def _step(item: Instruction | Label) -> Step:
    if isinstance(item, Label):
        return Step(item.name, label=item.name)
    return Step(item.opcode, item.writes, item.reads, target=item.target)


def _with_waits(code: Code, registers: Allocation) -> Iterator[Instruction | Label]:
    """Each counter's accesses finish in order, so a wait may leave all the later ones in flight.

    None is left in flight across a branch or a label, and no LDS access across a barrier.
    """

    def vgprs(operands: list[Held]) -> set[int]:
        return {n for held in operands if pool_of(held) == VGPRS for n in _numbers(held, registers)}

    in_flight: dict[str, list[set[int]]] = {name: [] for name in COUNTERS}  # what each will write
    for item in code:
        touched = vgprs(item.writes + item.reads) if isinstance(item, Instruction) else set()
        counts = []
        for name, queue in in_flight.items():
            if (
                isinstance(item, Label)
                or item.target
                or (item.opcode, name) == ("s_barrier", "lgkmcnt")
            ):
                needed = len(queue)
            else:
                needed = max((n + 1 for n, words in enumerate(queue) if words & touched), default=0)
            if needed:
                queue[:] = queue[needed:][-MAX_COUNT:]
                counts.append(f"{name}({len(queue)})")
            if isinstance(item, Instruction) and item.opcode.startswith(COUNTERS[name]):
                queue.append(vgprs(item.writes))
        if counts:
            yield Instruction("s_waitcnt", modifier=" ".join(counts))
        yield item


def _line(item: Instruction | Label, registers: Allocation) -> str:
    if isinstance(item, Label):
        return f"{item.name}:"
    operands = ", ".join(_operand(source, registers) for source in [*item.writes, *item.sources])
    return "\t" + " ".join(filter(None, [item.opcode, operands, item.modifier, item.target]))


def _operand(source: Source, registers: Allocation) -> str:
    if isinstance(source, Held):
        prefix, numbers = PREFIXES[pool_of(source).name], _numbers(source, registers)
        first, last = numbers[0], numbers[-1]
        return f"{prefix}{first}" if first == last else f"{prefix}[{first}:{last}]"
    if isinstance(source, int) and source not in INLINE_CONSTANTS:
        return hex(source % 2**32)
    return str(source)
