"""Fits an instruction's operands to its entry in the table."""

from functools import lru_cache

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import Group, Instruction
from bittrue.sim.microcode.operands import NOWHERE, Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.symbols import Sum
from bittrue.sim.ptx.table import (
    FLAGS,
    TYPES,
    Form,
    definition,
    find,
    shape,
    state_space,
    why_unknown,
)

_MAY_BE_WIDER = ("cvt.", "ld.", "ldu.", "st.")  # their registers, than the instruction's type


@lru_cache(maxsize=4096)
def _written(form: Form) -> tuple[tuple[int, ...], list[str]]:
    """How many operands it may be written with, and the sources among them."""
    sources = [name for name in form.src if name not in ("cc", "offset")]
    most = bool(form.dst) + len(sources)
    return (most - 1, most) if sources and sources[-1].endswith("?") else (most,), sources


@lru_cache(maxsize=4096)
def _plain(opcode: str) -> Definition | None:
    """The definition of a form with one destination and only plain sources, as most are."""
    form = find(opcode)
    if not form or len(form.dst) != 1 or any(name not in TYPES for name in form.dst + form.src):
        return None
    return definition(form, None, len(form.src))


def _vector(scope: Scope, operand: syntax.Operand, count: int) -> tuple[syntax.Operand, ...]:
    elements = scope.elements(operand)
    if len(elements) != count:
        raise scope.program.error(f"expected {count} elements, found {len(elements)}")
    return elements


def _destinations(scope: Scope, form: Form, first: syntax.Operand, wider: bool) -> list[Operand]:
    named = first.items if isinstance(first, Group) and first.kind == "|" else (first,)
    if len(named) > 1 and (len(form.dst) == 1 or form.dst[1] in FLAGS):
        raise scope.program.error(f"{form.opcode} has only one destination")
    dst = []
    for operand, name in zip(named, form.dst, strict=False):
        type, count = shape(name)
        for element in _vector(scope, operand, count) if "*" in name else (operand,):
            dst.append(scope.target(element, type, may_be_wider=wider))
    for name in form.dst[len(named) :]:
        dst.append(scope.program.register("cc") if name == "cc" else NOWHERE)
    return dst


def _base_and_offset(scope: Scope, address: Operand) -> list[Operand]:
    """A load adds the two at no cost, unless their sum must first be moved into a window."""
    if address.view == Sum():
        return [Operand((row,)) for row in address.rows]
    return [address, scope.program.constant(0)]


def tabled(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    scope.program.emit(*bind(scope, instruction), guard)


def bind(scope: Scope, instruction: Instruction) -> tuple[Definition, list[Operand], list[Operand]]:
    """An instruction's definition, destinations and sources."""
    program, opcode, operands = scope.program, instruction.opcode, instruction.operands
    plain, wider = _plain(opcode), opcode.startswith(_MAY_BE_WIDER)
    if plain and len(operands) == 1 + len(plain.src):
        dst = [scope.target(operands[0], plain.dst[0], may_be_wider=wider)]
        pairs = zip(operands[1:], plain.src, strict=True)
        return plain, dst, [scope.source(*pair, may_be_wider=wider) for pair in pairs]
    if (form := find(opcode)) is None:
        raise program.unsupported(why_unknown(opcode))
    counts, sources = _written(form)
    operands = scope.operands(instruction, *counts)
    dst = _destinations(scope, form, operands[0], wider) if form.dst else []

    src, literal = [], None
    for operand, name in zip(operands[bool(form.dst) :], sources, strict=False):
        if name in ("address", "base", "shared"):
            address = scope.address(operand, name if name == "shared" else state_space(opcode))
            src += _base_and_offset(scope, address) if name == "base" else [address]
        elif name != "literal":
            type, count = shape(name)
            for element in _vector(scope, operand, count) if "*" in name else (operand,):
                src.append(scope.source(element, type, may_be_wider=wider))
        elif isinstance(operand, int) and 0 <= operand <= 255:
            literal = operand
        else:
            raise program.error("expected a number from 0 to 255")
    if "cc" in form.src:
        src.append(program.register("cc"))
    return definition(form, literal, len(src)), dst, src
