"""From selected RDNA instructions to text: registers are allocated, then waits are counted.

Waits are the only hazards that this code can meet. The others, on gfx1030 and gfx1100, need
wave64, transcendentals, v_cmpx, lane permutes or LDS; s_delay_alu affects speed alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bittrue.isa.regalloc import Allocation, Pool, Register, Step, allocate

VGPRS = Pool("vector", 256)
SGPRS = Pool("scalar", 106)
PREFIXES = {VGPRS.name: "v", SGPRS.name: "s"}
INLINE_CONSTANTS = range(-16, 65)
MAX_VMCNT = 63

Source = Register | int | str


@dataclass(frozen=True)
class Instruction:
    opcode: str
    result: Register | None = None
    sources: Sequence[Source] = ()
    modifier: str = ""
    target: str | None = None  # of a conditional branch

    @property
    def writes(self) -> list[Register]:
        return [self.result] if self.result else []

    @property
    def reads(self) -> list[Register]:
        return [source for source in self.sources if isinstance(source, Register)]


@dataclass(frozen=True)
class Label:
    name: str


Code = Sequence[Instruction | Label]


def finish(code: Code) -> tuple[str, Allocation]:
    registers = allocate([_step(item) for item in code])
    code = [item for item in code if not _copies_to_itself(item, registers)]
    return "\n".join(_line(item, registers) for item in _with_waits(code, registers)), registers


def _copies_to_itself(item: Instruction | Label, registers: Allocation) -> bool:
    match item:
        case Instruction("v_mov_b32_e32", Register() as result, [Register() as source]):
            return source.pool == result.pool and registers[source] == registers[result]
    return False


def _step(item: Instruction | Label) -> Step:
    if isinstance(item, Label):
        return Step(item.name, label=item.name)
    return Step(item.opcode, item.writes, item.reads, target=item.target)


def _with_waits(code: Code, registers: Allocation) -> Iterator[Instruction | Label]:
    """Loads return in order, so a wait may leave all the later ones in flight.

    None is left in flight across a branch or a label.
    """
    in_flight: list[int] = []  # the VGPR that each load will write, oldest first
    for item in code:
        if isinstance(item, Label) or item.target:
            needed = len(in_flight)
        else:
            touched = {registers[r] for r in item.writes + item.reads if r.pool == VGPRS}
            needed = max((n + 1 for n, vgpr in enumerate(in_flight) if vgpr in touched), default=0)
        if needed:
            in_flight = in_flight[needed:][-MAX_VMCNT:]
            yield Instruction("s_waitcnt", modifier=f"vmcnt({len(in_flight)})")
        if isinstance(item, Instruction) and item.opcode.startswith("global_load"):
            in_flight += [registers[result] for result in item.writes]
        yield item


def _line(item: Instruction | Label, registers: Allocation) -> str:
    if isinstance(item, Label):
        return f"{item.name}:"
    operands = ", ".join(_operand(source, registers) for source in [*item.writes, *item.sources])
    return "\t" + " ".join(filter(None, [item.opcode, operands, item.modifier, item.target]))


def _operand(source: Source, registers: Allocation) -> str:
    if isinstance(source, Register):
        prefix, first = PREFIXES[source.pool.name], registers[source]
        last = first + source.width - 1
        return f"{prefix}{first}" if first == last else f"{prefix}[{first}:{last}]"
    if isinstance(source, int) and source not in INLINE_CONSTANTS:
        return hex(source % 2**32)
    return str(source)
