"""Binds an ALU instruction to its table entry: operands, modifiers, SDWA and DPP."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna.syntax import Instruction
from bittrue.sim.microcode.operands import Operand, View
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import F16, Slot, Type, Value
from bittrue.sim.rdna import sdwa
from bittrue.sim.rdna.dpp import DPP_CONTROLS, DPP_MODIFIERS, read_dpp
from bittrue.sim.rdna.operands import HALVES, Operands
from bittrue.sim.rdna.table import Entry, Parameter, Role, UnsupportedError, definition
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Nan

_HALF = Parameter(F16, Role.ANY)


class Step(NamedTuple):
    definition: Definition
    dst: list[Operand]
    src: list[Operand]
    guard: Operand | None


@dataclass(frozen=True)
class _Widened(View):
    inner: View

    def read(self, type: Type, *slots: Slot) -> Value:
        return floats.convert(self.inner.read(F16, *slots), type, Mode(nan=Nan.PROPAGATE))


def bind(operands: Operands, entry: Entry, instruction: Instruction, encoding: str = "") -> Step:
    modifiers = instruction.modifiers
    dpp = None
    if encoding == "dpp" or not DPP_CONTROLS.isdisjoint(modifiers):
        if not (entry.masked and entry.src and all(each.type.bits <= 32 for each in entry.src)):
            raise UnsupportedError(f"{instruction.mnemonic} has no DPP form")
        dpp = read_dpp(operands, instruction)
    accepted = _accepted(entry, encoding == "sdwa", dpp is not None) if modifiers else ()
    written = iter(operands.expect(instruction, entry.written, accepted))
    dst = [
        operands.implied.get(each) or operands.destination(next(written), each)
        for each in entry.dst
    ]
    parts: list[View | None] = [None] * len(entry.src)
    if encoding == "sdwa":
        parts = [*sdwa.source_fields(operands.program, entry, instruction)]
        if entry.dst[0].role is Role.VECTOR:
            dst[0] = dst[0].seen_as(sdwa.destination_field(operands.program, entry, instruction))
    elif "op_sel" in modifiers and "op_sel" not in entry.modifiers:
        _select_halves(operands, entry, instruction, dst, parts)
    src, old = [], iter(dst)
    for index, each in enumerate(entry.src):
        if each.role is Role.OLD:
            src.append(next(old))
        elif each in operands.implied:
            src.append(operands.implied[each])
        else:
            halved = each.role is Role.MIXED and operands.flags(instruction, "op_sel_hi")[index]
            moved = partial(dpp.source, operands) if dpp and index == 0 else None
            value = operands.source(next(written), _HALF if halved else each, parts[index], moved)
            src.append(value.seen_as(_Widened(value.view)) if halved else value)
    guard = dpp.guard(operands) if dpp else operands.enabled if entry.masked else None
    return Step(definition(entry, **_options(operands, entry, instruction)), dst, src, guard)


@cache
def _accepted(entry: Entry, selects: bool, moves: bool) -> Collection[str]:
    names = {*entry.modifiers, *sdwa.MODIFIERS * selects, *DPP_MODIFIERS * moves}
    names -= {"mode", "upper"}
    if any(each.role is Role.MIXED for each in entry.src):
        return names | {"op_sel", "op_sel_hi"}
    if entry.masked and any(each.type.bits == 16 for each in entry.src + entry.dst):
        return names | {"op_sel"}
    return names


def _select_halves(
    operands: Operands,
    entry: Entry,
    instruction: Instruction,
    dst: list[Operand],
    parts: list[View | None],
) -> None:
    """op_sel has a flag for each source, then one for the destination."""
    flags = operands.flags(instruction, "op_sel")
    mixed = operands.flags(instruction, "op_sel_hi")
    for index, each in enumerate(entry.src):
        if flags[index] and (each.type.bits == 16 or mixed[index]):
            parts[index] = HALVES["h"]
    if flags[len(entry.src)] and entry.dst[0].type.bits == 16:
        dst[0] = dst[0].seen_as(HALVES["h"])


def _options(operands: Operands, entry: Entry, instruction: Instruction) -> dict[str, object]:
    options: dict[str, object] = {"mode": operands.mode} if "mode" in entry.modifiers else {}
    if operands.half and "upper" in entry.modifiers:
        options["upper"] = True
    for name, value in instruction.modifiers.items():
        match entry.modifiers.get(name), value:
            case None, _:
                pass
            case False, None:
                options[name] = True
            case int(default), int() if default is not False:
                options[name] = value
            case tuple(), _:
                options[name] = operands.flags(instruction, name, fill=int(name == "op_sel_hi"))
            case _:
                raise UnsupportedError(f"this value of {name} is not supported")
    return options
