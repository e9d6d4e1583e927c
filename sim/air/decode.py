"""Turns an AIR kernel into a program. Calls are inlined, and phis become copies on edges."""

from collections.abc import Callable, Sequence

from bittrue.isa.air import syntax
from bittrue.isa.air.parse import parse_kernel
from bittrue.isa.air.syntax import Instruction
from bittrue.isa.launch import Launch
from bittrue.sim.air import calls, memory, operations, ordering
from bittrue.sim.air.arguments import bind
from bittrue.sim.air.instructions import compare, edge
from bittrue.sim.air.layout import Latch, layout
from bittrue.sim.air.scope import Context, Scope, element
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import BRANCH, EXIT, TRAP, Program
from bittrue.sim.semantics.spaces import LOCAL

MAX_CALL_DEPTH = 64
MAX_CALLS = 20_000
_RETURN = "return"  # a label that no block can have


def instructions() -> list[str]:
    return [*operations.HANDLERS, *_CONTROL, "phi", *calls.HANDLERS]


def decode(text: str, launch: Launch) -> Program:
    program = Program(launch, model=ordering.MODEL, strict_barriers=True, spaced=True)
    kernel = parse_kernel(text, launch.kernel)
    context = Context(program, kernel)
    for to, source, size in context.variables.copies:
        memory.copy_bytes(program, program.constant(to), program.constant(source), size)
    arguments = bind(context)
    for name in kernel.constructors:
        if kernel.functions[name].parameters:
            raise program.error(f"the constructor '{name}' takes arguments")
        _Body(Scope(context, (name,)), [], results=[]).decode()
    _Body(Scope(context, (kernel.name,)), arguments, results=None).decode()
    return program


class _Body:
    """One function, in one place where it is called. The kernel's own `results` are None."""

    def __init__(
        self, scope: Scope, arguments: list[list[Operand]], results: list[Operand] | None
    ) -> None:
        self._scope, self._program, self._results = scope, scope.program, results
        function = scope.context.kernel.functions[scope.callers[-1]]
        for parameter, values in zip(function.parameters, arguments, strict=True):
            copied = function.copied.get(parameter.name)
            scope.bound[parameter.name] = [self._copy(values[0], copied)] if copied else values
        self._blocks = {block.label: block.instructions for block in function.blocks}
        successors = {label: steps[-1].labels for label, steps in self._blocks.items()}
        self._order = [*layout(successors), _RETURN]
        self._positions = {place: position for position, place in enumerate(self._order)}
        self._position = 0
        # For each edge (from, to), the value that it gives to each phi.
        self._copies: dict[tuple[object, str], dict[str | None, syntax.Operand]] = {}
        # The loops that are re-entered from anywhere but their very end, and so need their latch.
        self._latched: set[str] = set()
        for label, steps in self._blocks.items():
            for phi in steps:
                if phi.opcode != "phi":
                    break
                for source, value in zip(phi.labels, phi.operands, strict=True):
                    self._copies.setdefault((source, label), {})[phi.result] = value

    def _copy(self, pointer: Operand, type: syntax.Type) -> Operand:
        offset = self._program.memory.add_local("a byval argument", type.size, type.alignment)
        address = self._program.constant(LOCAL + offset)
        memory.copy_bytes(self._program, address, pointer, type.size)
        return address

    def decode(self) -> None:
        program, scope, handlers = self._program, self._scope, operations.HANDLERS
        for position, place in enumerate(self._order):
            self._position = position
            program.place(scope.label(place))
            if isinstance(place, Latch):
                if place.header in self._latched:
                    program.emit(BRANCH, [], [program.label(scope.label(place.header))])
                continue
            for instruction in self._blocks.get(place, ()):
                opcode = instruction.opcode
                if opcode == "phi":  # no step of its own, so it is not counted as one
                    continue
                program.at(instruction.line, instruction.text)
                if opcode in handlers:
                    handlers[opcode](scope, instruction)
                else:
                    _CONTROL[opcode](self, instruction)

    def call(self, call: Instruction) -> None:
        scope, context = self._scope, self._scope.context
        if call.callee not in context.kernel.functions:
            calls.intrinsic(scope, call)
            return
        if call.callee in scope.callers:
            raise call.error(f"'{call.callee}' is recursive, which is not supported")
        if len(scope.callers) > MAX_CALL_DEPTH or context.calls > MAX_CALLS:
            raise call.error(f"calls nest over {MAX_CALL_DEPTH} deep, or are over {MAX_CALLS}")
        arguments = [scope.values(operand) for operand in call.operands]
        self._program.emit(calls.NOTHING)
        inner = Scope(context, (*scope.callers, call.callee))
        _Body(inner, arguments, scope.results(call)).decode()

    def branch(self, instruction: Instruction) -> None:
        if instruction.operands:
            self._enter(instruction.labels[0], self._scope.values(instruction.operands[0])[0])
        self._enter(instruction.labels[-1])

    def switch(self, instruction: Instruction) -> None:
        value, *cases = self._scope.sources(instruction.operands)
        default, *labels = instruction.labels
        equal = compare("eq", element(instruction.operands[0].type).bits)
        matched = self._program.state("matched")
        for case, label in zip(cases, labels, strict=True):
            self._program.emit(equal, [matched], [value, case])
            self._enter(label, matched)
        self._enter(default)

    def _enter(self, label: str, guard: Operand | None = None) -> None:
        scope = self._scope
        copies = self._copies.get((self._order[self._position], label), {})
        phis = [r for name, value in copies.items() for r in scope.registers(name, value.type)]
        target: str | Latch = label
        if self._positions[label] <= self._position and (
            label in self._latched or self._order[self._position + 1] != Latch(label)
        ):
            self._latched.add(label)
            target = Latch(label)
        self._jump(target, phis, scope.sources(list(copies.values())), guard)

    def _jump(
        self,
        target: str | Latch,
        registers: Sequence[Operand],
        values: Sequence[Operand],
        guard: Operand | None = None,
    ) -> None:
        following = self._order[self._position + 1]
        if isinstance(following, Latch) and following.header not in self._latched:
            following = self._order[self._position + 2]
        definition = edge(len(registers), guard is not None or target != following)
        label = self._program.label(self._scope.label(target))
        self._program.emit(definition, registers, [label, *values], guard)

    def leave(self, instruction: Instruction) -> None:
        if self._results is None:
            self._program.emit(EXIT)
        else:
            values = self._scope.sources(instruction.operands) if self._results else []
            self._jump(_RETURN, self._results, values)

    def trap(self, instruction: Instruction) -> None:
        self._program.emit(TRAP)


_CONTROL: dict[str, Callable[[_Body, Instruction], None]] = {
    "call": _Body.call,
    "br": _Body.branch,
    "switch": _Body.switch,
    "ret": _Body.leave,
    "unreachable": _Body.trap,
}
