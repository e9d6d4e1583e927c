"""PTX calls.

Arguments travel in hidden registers: a `.reg` one as its value, and a `.param` one as the address
of the caller's variable. A function on the stack saves all its registers there on entry.
"""

from collections.abc import Callable, Sequence
from functools import cache

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import TYPE_BITS, Function, Group, Instruction, Name, Variable
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import BRANCH, EXIT, Definition, Program, move
from bittrue.sim.microcode.values import BOOL, U32, U64, Type, Value, branch, load, report, store
from bittrue.sim.ptx.control import CASE, check_modifiers
from bittrue.sim.ptx.frames import FRAME_ALIGN, Frame, aligned
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.symbols import Sum, Symbol
from bittrue.sim.semantics.device_library import LIBRARY
from bittrue.sim.semantics.spaces import local

STACK_BYTES = 1 << 14
_POINTER, _END, _RETURN = "stack pointer", "end of the stack", "return address"
_MOVE = move(U64)
_ADD = Definition(lambda a, b: a + b, (U64, U64), (U64,))
_SAVE = Definition(lambda base, offset, a: store(local(base + offset), a), (U64,) * 3)
_RESTORE = Definition(lambda base, offset: load(local(base + offset), U64), (U64, U64), (U64,))
_RETURN_WORD = Definition(lambda address, word: store(local(address), word), (U64, U32))
_SKIP = Definition(lambda guard, label: branch(label, ~guard), (BOOL, U64))


@cache
def _fetch(type: Type) -> Definition:
    return Definition(lambda address: load(local(address), type).to(U64), (U64,), (U64,))


def _check_stack(pointer: Value, end: Value) -> None:
    report(pointer > end, f"overflows its stack of {STACK_BYTES:,} bytes")


def _allocate(pointer: Value, end: Value, size: Value, align: Value) -> tuple[Value, Value]:
    start = pointer + align - 1 & -align
    _check_stack(size, end)
    _check_stack(start + size, end)
    return start, start + size + FRAME_ALIGN - 1 & -FRAME_ALIGN


_CHECK_STACK = Definition(_check_stack, (U64, U64))
_ALLOCATE = Definition(_allocate, (U64,) * 4, (U64, U64))


def _formals(function: Function) -> tuple[Variable, ...]:
    return (*function.results, *function.parameters)


def _passed(program: Program, index: int) -> Operand:
    return program.state(("argument", index))


def start_stack(program: Program, frames: Sequence[Frame], *, allocates: bool) -> None:
    if allocates or any(frame.stacked for frame in frames):
        spare = max((frame.size for frame in frames), default=0)  # for the last frame to fit
        start = program.memory.add_local("the stack", STACK_BYTES + spare, FRAME_ALIGN)
        program.emit(_MOVE, [program.state(_POINTER)], [program.constant(start)])
        program.emit(_MOVE, [program.state(_END)], [program.constant(start + STACK_BYTES)])


def define(module: Scope, frame: Frame, emit_body: Callable[[Scope], None]) -> None:
    """Emits a function: its body, its way out, and last, its registers being known, its way in."""
    program, function = frame.program, frame.function
    scope = Scope(module.calls, frame, module, _formals(function))
    for formal in _formals(function):
        if formal.space != "reg":
            symbol = Symbol(frame.link(formal.name), 64, "param", 0, "local", formal.size)
            scope.symbols[formal.name] = symbol
    received = [scope.symbol(formal.name).operand for formal in _formals(function)]
    return_address, pointer = frame.link(_RETURN), program.state(_POINTER)
    program.place((frame, "body"))
    emit_body(scope)

    saved = [
        (register, program.constant(frame.allocate("a saved register", 8, 8)))
        for register in (frame.registers if frame.stacked else ())
    ]
    frame.size = aligned(frame.size, FRAME_ALIGN)

    program.place((frame, "exit"))
    program.emit(_MOVE, [program.state(_RETURN)], [return_address])
    for index in range(len(function.results)):
        program.emit(_MOVE, [_passed(program, index)], [received[index]])
    if frame.stacked:
        program.emit(_MOVE, [pointer], [frame.base])
    for register, offset in saved:
        program.emit(_RESTORE, [register], [pointer, offset])
    program.emit(BRANCH, (), [program.state(_RETURN)])

    program.place((frame, "entry"))
    for register, offset in saved:
        program.emit(_SAVE, (), [pointer, offset, register])
    if frame.stacked:
        program.emit(_MOVE, [frame.base], [pointer])
        program.emit(_ADD, [pointer], [pointer, program.constant(frame.size)])
    program.emit(_MOVE, [return_address], [program.state(_RETURN)])
    for index, formal in enumerate(_formals(function)):
        if formal.space != "reg" or index >= len(function.results):
            program.emit(_MOVE, [received[index]], [_passed(program, index)])
    program.emit(BRANCH, (), [program.label((frame, "body"))])


def _parts(
    scope: Scope, instruction: Instruction
) -> tuple[tuple[syntax.Operand, ...], Name, tuple[syntax.Operand, ...]]:
    """A call's results, its target and its arguments."""
    rest = list(instruction.operands)

    def listed() -> tuple[syntax.Operand, ...]:
        first = rest[0] if rest else None
        if isinstance(first, Group) and first.kind == "(":
            del rest[0]
            return first.items
        return ()

    results, target, arguments = listed(), rest.pop(0) if rest else None, listed()
    if not isinstance(target, Name) or len(rest) > 1:
        raise scope.program.error("expected (results), a function and (arguments)")
    return results, target, arguments


def _variable(scope: Scope, actual: syntax.Operand) -> Symbol | None:
    """The .param variable that is passed, if it is one."""
    symbol = scope.symbol(actual.text) if isinstance(actual, Name) and actual.text != "_" else None
    return symbol if symbol and symbol.space == "param" and symbol.window else None


def _mismatch(
    scope: Scope,
    callee: Function,
    results: Sequence[syntax.Operand],
    arguments: Sequence[syntax.Operand],
) -> str | None:
    if (len(results), len(arguments)) != (len(callee.results), len(callee.parameters)):
        return (
            f"{callee.name} has {len(callee.parameters)} parameters and {len(callee.results)} "
            f"results, but the call has {len(arguments)} and {len(results)}"
        )
    for formal, actual in zip(_formals(callee), (*results, *arguments), strict=True):
        variable = _variable(scope, actual)
        if formal.space == "reg":
            if variable or formal.elements != 1:
                return f"{formal.name} needs a scalar register or a number"
        elif variable and formal.size not in (0, variable.size):  # variadic ones have no size
            return f"{formal.name} has {formal.size} bytes, but is given {variable.size}"
        elif not variable and formal.size not in (1, 2, 4, 8):
            return f"{formal.name} needs a .param variable"
    return None


def _pass(
    scope: Scope, callee: Function, actuals: Sequence[syntax.Operand]
) -> list[tuple[Definition, list[Operand], list[Operand]]]:
    """Passes the arguments, and gives the steps that fetch the results."""
    program, frame, fetches = scope.program, scope.frame, []
    for index, (formal, actual) in enumerate(zip(_formals(callee), actuals, strict=True)):
        passed, is_result = _passed(program, index), index < len(callee.results)
        if _variable(scope, actual):
            program.emit(_MOVE, [passed], [scope.source(actual, U64)])
            continue
        type = Type(TYPE_BITS[formal.type] * formal.elements)
        value = (scope.target if is_result else scope.source)(actual, type, may_be_wider=True)
        if formal.space == "reg":
            if is_result:
                fetches.append((_MOVE, [value], [passed]))
            else:
                program.emit(_MOVE, [passed], [value])
            continue
        offset = program.constant(frame.allocate(f"parameter {formal.name}", 8, 8))
        program.emit(_MOVE, [passed], [Operand(frame.base.rows + offset.rows, Sum())])
        if is_result:
            fetches.append((_RESTORE, [value], [frame.base, offset]))
        else:
            program.emit(_SAVE, (), [frame.base, offset, value])
    return fetches


def _call_library(scope: Scope, callee: Function, actuals: Sequence[syntax.Operand]) -> None:
    """Calls one of the driver's functions, which takes its arguments as any other does."""
    program, formals = scope.program, _formals(callee)
    fetches, values = _pass(scope, callee, actuals), []
    for index, formal in list(enumerate(formals))[len(callee.results) :]:
        values.append(passed := _passed(program, index))
        if formal.space != "reg":
            program.emit(_fetch(U64 if formal.size == 8 else U32), [passed], [passed])
    result = LIBRARY[callee.name, len(values)](program, values, None)
    if callee.results and formals[0].space == "reg":
        program.emit(_MOVE, [_passed(program, 0)], [result])
    elif callee.results:
        program.emit(_RETURN_WORD, (), [_passed(program, 0), result])
    for definition, dst, src in fetches:
        program.emit(definition, dst, src)


def call(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, calls = scope.program, scope.calls
    check_modifiers(scope, instruction, "uni")
    results, target, arguments = _parts(scope, instruction)
    if direct := calls.functions.get(target.text):
        if fault := _mismatch(scope, direct, results, arguments):
            raise program.error(fault)
        callees = [direct]
        failure = f"calls {direct.name}, which the listing does not define"
    else:
        scope.source(target, U64)
        callees = [f for f in calls.pointed_at if not _mismatch(scope, f, results, arguments)]
        failure = "calls an address at which there is no function with these parameters"

    done = object()
    if guard:
        program.emit(_SKIP, (), [guard, program.label(done)])
    cases = [(calls.frames[f.name], object()) for f in callees if f.name in calls.frames]
    if not direct:
        for frame, case in cases:
            address = program.constant(calls.addresses[frame.function.name])
            program.emit(CASE, (), [scope.source(target, U64), address, program.label(case)])
    if direct and not cases and (direct.name, len(arguments)) in LIBRARY:
        _call_library(scope, direct, (*results, *arguments))
    elif not (direct and cases):
        program.report(failure)
    for frame, case in cases:
        program.place(case)
        fetches = _pass(scope, frame.function, (*results, *arguments))
        if frame.stacked:
            program.emit(_CHECK_STACK, (), [program.state(_POINTER), program.state(_END)])
        program.emit(_MOVE, [program.state(_RETURN)], [program.label((case, "back"))])
        program.emit(BRANCH, (), [program.label((frame, "entry"))])
        program.place((case, "back"))
        for definition, dst, src in fetches:
            program.emit(definition, dst, src)
        program.emit(BRANCH, (), [program.label(done)])
    program.place(done)


def ret(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    check_modifiers(scope, instruction, "uni")
    scope.operands(instruction, 0)
    if scope.frame.function.is_kernel:
        scope.program.emit(EXIT, guard=guard)
    else:
        scope.program.emit(BRANCH, (), [scope.program.label((scope.frame, "exit"))], guard)


def stack(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """alloca, stacksave and stackrestore."""
    program, pointer = scope.program, scope.program.state(_POINTER)
    check_modifiers(scope, instruction, "u64")
    if instruction.opcode.startswith("alloca"):
        dst, size, *align = scope.operands(instruction, 2, 3)
        sizes = [scope.source(size, U64), scope.source(align[0] if align else 8, U32)]
        targets = [scope.target(dst, U64), pointer]
        program.emit(_ALLOCATE, targets, [pointer, program.state(_END), *sizes], guard)
        return
    (operand,) = scope.operands(instruction, 1)
    if instruction.opcode.startswith("stacksave"):
        program.emit(_MOVE, [scope.target(operand, U64)], [pointer], guard)
    else:
        program.emit(_MOVE, [pointer], [scope.source(operand, U64)], guard)
