"""PTX text to a program for the machine."""

import math
from functools import lru_cache

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.ptx.parse import parse
from bittrue.isa.ptx.syntax import Block, Function, Group, Instruction, Label
from bittrue.sim.operands import NOWHERE, Operand
from bittrue.sim.program import EXIT, Program
from bittrue.sim.ptx import arithmetic, bits, compare, convert, warp  # noqa: F401  (fill FORMS)
from bittrue.sim.ptx.scope import Scope, ScopedName
from bittrue.sim.ptx.table import FLAGS, FORMS, TYPES, Form, definition, spelling, why_unknown
from bittrue.sim.ptx.transfer import TRANSFERS, operands
from bittrue.sim.values import BOOL


def decode(text: str, launch: Launch) -> Program:
    module, program = parse(text), Program(launch)
    kernels = {f.name: (f, f.body) for f in module.functions if f.is_kernel and f.body}
    program.check_kernel(kernels)
    if module.address_size != 64:
        raise InputError("the listing must declare .address_size 64")
    kernel, body = kernels[launch.kernel]
    program.check_arguments([parameter.size for parameter in kernel.parameters])
    _check_block(kernel, launch)
    scope = Scope(program, None, module.variables)
    for parameter, data in zip(kernel.parameters, program.arguments, strict=True):
        scope.bind(parameter, program.read_only(f"parameter {parameter.name}", data))
    _block(scope, body)
    program.emit(EXIT)  # a kernel may end without ret
    return program


def _check_block(kernel: Function, launch: Launch) -> None:
    limit, required = kernel.tuning.get("maxntid"), kernel.tuning.get("reqntid")
    if limit and math.prod(launch.block) > math.prod(limit):
        raise InputError(
            f"{kernel.name} allows {math.prod(limit)} threads in a block (.maxntid), "
            f"but the launch has {math.prod(launch.block)}"
        )
    if required and tuple(launch.block) != (required := (*required, 1, 1)[:3]):
        raise InputError(
            f"{kernel.name} requires the block {required} (.reqntid), "
            f"but the launch has {launch.block}"
        )


def _block(outer: Scope, block: Block) -> None:
    program = outer.program
    scope = Scope(program, outer, block.statements)
    for statement in block.statements:
        if isinstance(statement, Instruction):
            program.at(statement.line, statement.text)
            guard = scope.source(statement.guard, BOOL) if statement.guard else None
            TRANSFERS.get(statement.opcode.partition(".")[0], _compute)(scope, statement, guard)
        elif isinstance(statement, Label):
            program.place(ScopedName(scope, statement.name))
        elif isinstance(statement, Block):
            _block(scope, statement)


@lru_cache(maxsize=1024)
def _form(opcode: str) -> Form | None:
    return FORMS.get(spelling(opcode))


def _compute(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, form = scope.program, _form(instruction.opcode)
    if form is None:
        raise program.error(why_unknown(instruction.opcode))
    first, *rest = operands(scope, instruction, 1 + len(form.src) - form.src.count("cc"))
    wider = instruction.opcode.startswith("cvt")

    named = first.items if isinstance(first, Group) and first.kind == "|" else (first,)
    if len(named) > sum(name not in FLAGS for name in form.dst):
        raise program.error(f"{form.opcode} has only one destination")
    dst = [
        scope.target(operand, TYPES[name], may_be_wider=wider)
        for operand, name in zip(named, form.dst, strict=False)
    ]
    dst += [program.register("cc") if name == "cc" else NOWHERE for name in form.dst[len(dst) :]]

    src, literal = [], None
    for operand, name in zip(rest, form.src, strict=False):
        if name != "literal":
            src.append(scope.source(operand, TYPES[name], may_be_wider=wider))
        elif isinstance(operand, int) and 0 <= operand <= 255:
            literal = operand
        else:
            raise program.error("expected a truth table from 0 to 255")
    if "cc" in form.src:
        src.append(program.register("cc"))
    program.emit(definition(form, literal), dst, src, guard)
