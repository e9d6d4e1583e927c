"""PTX text to a program for the machine."""

import math
from collections.abc import Callable, Iterable

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.ptx.parse import parse
from bittrue.isa.ptx.syntax import Block, Function, Instruction, Label, Module
from bittrue.isa.targets import ptx_target
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import BRANCH, EXIT, Program, move
from bittrue.sim.microcode.unsupported import Refusals, UnsupportedError
from bittrue.sim.microcode.values import BOOL, U64
from bittrue.sim.ptx import (  # noqa: F401  (they fill the table)
    arithmetic,
    atomics,
    barriers,
    bits,
    bulk,
    calls,
    clusters,
    compare,
    control,
    convert,
    copies,
    float_convert,
    matrix,
    microscaling,
    ordering,
    transfer,
    video,
    warp,
    wgmma,
)
from bittrue.sim.ptx.depots import split_depot
from bittrue.sim.ptx.frames import CallGraph, Frame, instructions_in
from bittrue.sim.ptx.operands import tabled
from bittrue.sim.ptx.scope import DYNAMIC_SHARED, Scope
from bittrue.sim.ptx.symbols import Symbol
from bittrue.sim.ptx.table import forms
from bittrue.sim.semantics.clusters import ClusterBarrier

RESERVED_SHARED_BYTES = 0x400  # as on an H100, a block's own shared memory starts after these
Handler = Callable[[Scope, Instruction, Operand | None], None]
# The instructions whose operands or steps do not fit the table.
HANDLERS: dict[str, Handler] = {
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
    **dict.fromkeys(("mapa", "getctarank"), clusters.map_address),
    "wgmma": wgmma.wgmma,
}
LONGER_NAMES: dict[str, Handler] = {  # those whose first word is another instruction's
    **dict.fromkeys(("cp.async.bulk", "cp.reduce.async.bulk"), bulk.copy),
    **dict.fromkeys(("st.async", "red.async"), bulk.store_async),
    "barrier.cluster": clusters.barrier,
}
_SPLIT_MNEMONICS = frozenset(name.partition(".")[0] for name in LONGER_NAMES)


def instructions() -> list[str]:
    """Every spelling in the table, and the mnemonics of the other instructions."""
    return sorted([*HANDLERS, *LONGER_NAMES, *(form.opcode for form in forms())])


def decode(text: str, launch: Launch) -> Program:
    module = parse(text)
    kernels = {f.name: f for f in module.functions if f.is_kernel and f.body}
    if launch.kernel in kernels:
        launch = clusters.clustered(launch, kernels[launch.kernel])
    program = Program(launch, spaced=True, shared_base=RESERVED_SHARED_BYTES)
    program.check_kernel(kernels)
    if module.address_size != 64:
        raise InputError("the listing must declare .address_size 64")
    kernel = kernels[launch.kernel]
    sizes = [parameter.size for parameter in kernel.parameters]
    program.check_arguments(sizes, [parameter.spelt_type for parameter in kernel.parameters])
    _check_block(kernel, program)

    graph, frame = CallGraph(program, module, kernel), Frame(program, kernel, stacked=False)
    outermost = Scope(graph, frame, None, module.variables)
    outermost.gpu = ptx_target(module.target)
    reached = [kernel, *(callee.function for callee in graph.frames.values())]
    if "barrier.cluster" in text and _uses(reached, "barrier.cluster"):
        outermost.cluster_barrier = ClusterBarrier(program)
    program.emit(BRANCH, (), [program.label("set-up")])
    scope = Scope(graph, frame, outermost)
    for parameter, data in zip(kernel.parameters, program.arguments, strict=True):
        address = program.read_only(f"parameter {parameter.name}", data)
        scope.symbols[parameter.name] = Symbol(program.constant(0), 64, "param", address)
    with Refusals() as refusals:
        bodies = _Bodies(refusals, has_products="wgmma" in text and _uses(reached, "wgmma"))
        for callee in graph.frames.values():
            calls.define(outermost, callee, bodies.decode)
        program.place("kernel")
        bodies.decode(scope)
    if scope.cluster_barrier:
        scope.cluster_barrier.leave(None)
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


def _handler(opcode: str) -> Handler:
    name = opcode.partition(".")[0]
    if name in _SPLIT_MNEMONICS:
        for start, handler in LONGER_NAMES.items():
            if opcode.startswith(f"{start}."):
                return handler
    is_collective = name in warp.KINDS and ".sync" in opcode
    return HANDLERS.get(name, warp.collective if is_collective else tabled)


def _uses(functions: Iterable[Function], start: str) -> bool:
    return any(each.opcode.startswith(start) for f in functions for each in instructions_in(f.body))


class _Bodies:
    """Decodes the bodies of functions."""

    def __init__(self, refusals: Refusals, *, has_products: bool) -> None:
        self._refusals, self._has_products = refusals, has_products
        self._accumulators: wgmma.Accumulators | None = None

    def decode(self, outer: Scope) -> None:
        function = outer.frame.function
        if self._has_products:
            self._accumulators = wgmma.Accumulators(outer.program, function)
        self._block(outer, split_depot(function.body or Block(())))

    def _block(self, outer: Scope, block: Block) -> None:
        program, statements = outer.program, block.statements
        scope = Scope(outer.calls, outer.frame, outer, statements)
        for statement in statements:
            if isinstance(statement, Instruction):
                program.at(statement.line, statement.text)
                try:
                    self._instruction(scope, statement)
                except UnsupportedError as error:
                    self._refusals.add(statement.opcode, statement.line, error)
            elif isinstance(statement, Label):
                program.place(scope.scoped(statement.name))
            elif isinstance(statement, Block):
                self._block(scope, statement)

    def _instruction(self, scope: Scope, instruction: Instruction) -> None:
        opcode = instruction.opcode
        guard = scope.source(instruction.guard, BOOL) if instruction.guard else None
        name, handler = opcode.partition(".")[0], _handler(opcode)
        if self._accumulators:
            self._accumulators.before(instruction, guard)
        exits = name == "exit" or (name == "ret" and scope.frame.function.is_kernel)
        if exits and scope.cluster_barrier:
            scope.cluster_barrier.leave(guard)
        if name in ordering.MNEMONICS and handler is tabled and ordering.applies(opcode):
            with ordering.as_spelt(scope.program, opcode, guard):
                handler(scope, instruction, guard)
        else:
            handler(scope, instruction, guard)
