"""PTX text to a program for the machine."""

import math
from collections.abc import Callable
from functools import partial

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.ptx.parse import parse
from bittrue.isa.ptx.syntax import Block, Function, Instruction, Label, Module
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import BRANCH, EXIT, Program, move
from bittrue.sim.microcode.values import BOOL, U64
from bittrue.sim.ptx import (  # noqa: F401  (they fill the table)
    arithmetic,
    atomics,
    barriers,
    bits,
    calls,
    compare,
    control,
    convert,
    copies,
    float_convert,
    matrix,
    ordering,
    transfer,
    video,
    warp,
)
from bittrue.sim.ptx.depots import split_depot
from bittrue.sim.ptx.frames import CallGraph, Frame
from bittrue.sim.ptx.operands import tabled
from bittrue.sim.ptx.scope import DYNAMIC_SHARED, Scope, ScopedName
from bittrue.sim.ptx.symbols import Symbol
from bittrue.sim.ptx.table import forms

RESERVED_SHARED_BYTES = 0x400  # as on an H100, a block's own shared memory starts after these
# The instructions whose operands or steps do not fit the table.
HANDLERS: dict[str, Callable[[Scope, Instruction, Operand | None], None]] = {
    "mov": transfer.mov,
    "createpolicy": transfer.createpolicy,
    "bra": control.bra,
    "brx": control.brx,
    "call": calls.call,
    "ret": calls.ret,
    "cp": copies.cp,
    **dict.fromkeys(("bar", "barrier"), barriers.bar),
    **dict.fromkeys(("alloca", "stacksave", "stackrestore"), calls.stack),
    **dict.fromkeys(video.MNEMONICS, video.video),
}


def instructions() -> list[str]:
    """Every spelling in the table, and the mnemonics of the other instructions."""
    return sorted([*HANDLERS, *(form.opcode for form in forms())])


def decode(text: str, launch: Launch) -> Program:
    module, program = parse(text), Program(launch, spaced=True, shared_base=RESERVED_SHARED_BYTES)
    kernels = {f.name: f for f in module.functions if f.is_kernel and f.body}
    program.check_kernel(kernels)
    if module.address_size != 64:
        raise InputError("the listing must declare .address_size 64")
    kernel = kernels[launch.kernel]
    sizes = [parameter.size for parameter in kernel.parameters]
    program.check_arguments(sizes, [parameter.spelt_type for parameter in kernel.parameters])
    _check_block(kernel, program)

    graph, frame = CallGraph(program, module, kernel), Frame(program, kernel, stacked=False)
    outermost = Scope(graph, frame, None, module.variables)
    program.emit(BRANCH, (), [program.label("set-up")])
    for callee in graph.frames.values():
        calls.define(outermost, callee, partial(_body, body=callee.function.body))
    scope = Scope(graph, frame, outermost)
    for parameter, data in zip(kernel.parameters, program.arguments, strict=True):
        address = program.read_only(f"parameter {parameter.name}", data)
        scope.symbols[parameter.name] = Symbol(program.constant(0), 64, "param", address)
    program.place("kernel")
    _body(scope, kernel.body)
    program.emit(EXIT)  # a kernel may end without ret

    program.place("set-up")  # it comes last because it needs the sizes of everything else
    calls.start_stack(program, list(graph.frames.values()), allocates="alloca" in text)
    _place_dynamic_shared(program, module)
    program.emit(BRANCH, (), [program.label("kernel")])
    return program


def _place_dynamic_shared(program: Program, module: Module) -> None:
    align = max([16, *(variable.align for variable in module.variables if variable.external)])
    offset = program.constant(program.memory.dynamic_shared(align))
    program.emit(move(U64), [program.state(DYNAMIC_SHARED)], [offset])


def _check_block(kernel: Function, program: Program) -> None:
    limit, required = kernel.tuning.get("maxntid"), kernel.tuning.get("reqntid")
    program.check_block(math.prod(limit) if limit else None, required, (".maxntid", ".reqntid"))
    if math.prod(kernel.tuning.get("reqnctapercluster", ())) > 1:
        raise InputError(
            f"{kernel.name} requires clusters of several blocks, which are unsupported"
        )


def _body(outer: Scope, body: Block | None) -> None:
    _block(outer, split_depot(body or Block(())))


def _block(outer: Scope, block: Block) -> None:
    program, statements = outer.program, block.statements
    scope = Scope(outer.calls, outer.frame, outer, statements)
    for statement in statements:
        if isinstance(statement, Instruction):
            program.at(statement.line, statement.text)
            guard = scope.source(statement.guard, BOOL) if statement.guard else None
            name = statement.opcode.partition(".")[0]
            handler = HANDLERS.get(name, warp.collective if name in warp.KINDS else tabled)
            if name in ordering.MNEMONICS and ordering.applies(statement.opcode):
                with ordering.as_spelt(program, statement.opcode, guard):
                    handler(scope, statement, guard)
            else:
                handler(scope, statement, guard)
        elif isinstance(statement, Label):
            program.place(ScopedName(scope, statement.name))
        elif isinstance(statement, Block):
            _block(scope, statement)
