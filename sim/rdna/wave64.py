"""What is different in a wave of 64, which runs each vector instruction for one half at a time.

A VGPR is then two rows. The instructions here see both at once, as the words of one 64-bit value.
"""

from collections.abc import Sequence

from bittrue.isa.rdna.syntax import Instruction
from bittrue.sim.microcode.functions import join
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.program import Definition, move
from bittrue.sim.microcode.values import BOOL, U32, U64, Value, lane_id, read_lane, select
from bittrue.sim.rdna.alu import Step, bind
from bittrue.sim.rdna.operands import SGPR, Operands
from bittrue.sim.rdna.scalar import mask_branches
from bittrue.sim.rdna.table import ALU, Entry, Function, Parameter, Role
from bittrue.sim.semantics.bitfields import first_from_bottom

BOTH, _OLD, EXEC = (Parameter(U64, role) for role in (Role.BOTH, Role.OLD, Role.EXEC))


def emit_halves(operands: Operands, steps: Sequence[Step]) -> None:
    """Emit an instruction's two steps. The second reads its sources as they were before both."""
    program, (lower, upper) = operands.program, steps
    written = {row for each in lower.dst for row in each.rows}
    copies = {}
    for row in sorted(written.intersection(row for each in upper.src for row in each.rows)):
        copy = program.state("the mask before the lower half")
        program.emit(move(U32), [copy], [copy._replace(rows=(row,))])
        copies[row] = copy.rows[0]
    src = [each._replace(rows=tuple(copies.get(r, r) for r in each.rows)) for each in upper.src]
    for half in operands.halves():
        program.emit(*(upper._replace(src=src) if half else lower))


def _or_words(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    low, high = a | c, b | d
    return [low, high, low | high != 0]


def _or_words_and_save(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    low, high, any_set = _or_words(a, b, c, d)
    return [low, high, c, d, any_set]


_BY_WORDS = {
    "s_or_b64": Definition(_or_words, (U32,) * 4, (U32, U32, BOOL)),
    "s_or_saveexec_b64": Definition(_or_words_and_save, (U32,) * 4, (*(U32,) * 4, BOOL)),
}


def bind_by_rows(operands: Operands, name: str, instruction: Instruction) -> Step | None:
    """Bind an instruction row by row, where the hazard checks must recognise its wave32 form.

    They follow the SGPRs that compilers keep in fixed lanes of a VGPR, and the OR that restores
    exec after a branch.
    """
    match name, instruction.operands:
        case "v_readlane_b32" | "v_writelane_b32", (_, _, int(lane)):
            operands.enter(lane // LANES % 2)
            step = bind(operands, ALU[name], instruction)
            operands.enter(0)
            return step
    if name not in _BY_WORDS:
        return None
    step, definition = bind(operands, ALU[name], instruction), _BY_WORDS[name]
    dst, src = (
        [each._replace(rows=(row,)) for each in side for row in each.rows]
        for side in (step.dst, step.src)
    )
    all_registers = (len(dst), len(src)) == (len(definition.dst), len(definition.src))
    return Step(definition, dst, src, None) if all_registers else step


def word_of_lane(both: Value, lane: Value) -> Value:
    """Return what lane number `lane` modulo 64 holds."""
    lower, upper = read_lane(both.to(U32), lane), read_lane((both >> 32).to(U32), lane)
    return select((lane >> 5).to(BOOL), upper, lower)


def where(lanes: Value, new: Sequence[Value], old: Value) -> Value:
    """Return each half's new word in the lanes of the mask, and the old one elsewhere."""
    lower, upper = (
        select((lanes >> (lane_id() + first)).to(BOOL), word, (old >> first).to(U32))
        for first, word in zip((0, LANES), new, strict=True)
    )
    return join(lower, upper)


def read_first_lane(both: Value, lanes: Value) -> Value:
    return word_of_lane(both, select(lanes == 0, 0, first_from_bottom(lanes)).to(U32))


def write_lane(a: Value, lane: Value, old: Value) -> Value:
    return where(1 << (lane & 63).to(U64), (a, a), old)


def swap_halves(both: Value, old: Value, lanes: Value) -> Value:
    return where(lanes, ((both >> 32).to(U32), both.to(U32)), old)


def _whole(function: Function, src: tuple[Parameter, ...], *dst: Parameter) -> Entry:
    return Entry(function, src, dst, masked=False)


# They take the place of the entries in ALU.
WIDE = {
    "v_readlane_b32": _whole(word_of_lane, (BOTH, SGPR), SGPR),
    "v_readfirstlane_b32": _whole(read_first_lane, (BOTH, EXEC), SGPR),
    "v_writelane_b32": _whole(write_lane, (SGPR, SGPR, _OLD), BOTH),
    "v_permlane64_b32": _whole(swap_halves, (BOTH, _OLD, EXEC), BOTH),
    **mask_branches(U64),
}
