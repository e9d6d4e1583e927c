"""Gives a kernel's arguments their values: buffers by their binding, and thread positions."""

import math
from collections.abc import Callable

from bittrue.errors import InputError
from bittrue.isa.air.syntax import BufferArgument, BuiltinArgument, EntryPoint, Space, Vector
from bittrue.isa.launch import Buffer
from bittrue.sim.air.scope import Context
from bittrue.sim.air.simd import QUAD
from bittrue.sim.air.variables import MAX_THREADGROUP
from bittrue.sim.microcode.arguments import describe
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.operands import BLOCK_ID, LANE_ID, THREAD_ID, WAVE_ID, Operand
from bittrue.sim.microcode.program import Definition, Program, move
from bittrue.sim.microcode.values import U32, U64
from bittrue.sim.semantics.spaces import SHARED

_THREADGROUP_ALIGNMENT = 256  # enough for any type
_INDEX = Definition(lambda outer, size, inner: outer * size + inner, src=(U32,) * 3, dst=(U32,))
_IN_QUAD = Definition(lambda lane: lane % QUAD, src=(U32,), dst=(U32,))
_QUAD = Definition(lambda thread: thread // QUAD, src=(U32,), dst=(U32,))


def _derived(program: Program, definition: Definition, source: Operand) -> Operand:
    result = program.state(definition)
    program.emit(definition, [result], [source])
    return result


def _groups(program: Program, size: int) -> Operand:
    return program.constant(math.ceil(math.prod(program.launch.block) / size))


def _index(program: Program, outer: Operand, size: int, inner: Operand) -> Operand:
    result = program.state((outer, size, inner))
    program.emit(_INDEX, [result], [outer, program.constant(size), inner])
    return result


# One component of each builtin. Scalar ones ignore the axis.
BUILTINS: dict[str, Callable[[Program, int], Operand]] = {
    "air.thread_position_in_grid": lambda p, axis: _index(
        p, BLOCK_ID[axis], p.launch.block[axis], THREAD_ID[axis]
    ),
    "air.thread_position_in_threadgroup": lambda p, axis: THREAD_ID[axis],
    "air.threadgroup_position_in_grid": lambda p, axis: BLOCK_ID[axis],
    "air.threads_per_threadgroup": lambda p, axis: p.constant(p.launch.block[axis]),
    "air.threadgroups_per_grid": lambda p, axis: p.constant(p.launch.grid[axis]),
    "air.threads_per_grid": lambda p, axis: p.constant(p.launch.grid[axis] * p.launch.block[axis]),
    "air.thread_index_in_threadgroup": lambda p, _: _index(p, WAVE_ID, LANES, LANE_ID),
    "air.thread_index_in_simdgroup": lambda p, _: LANE_ID,
    "air.simdgroup_index_in_threadgroup": lambda p, _: WAVE_ID,
    "air.simdgroups_per_threadgroup": lambda p, _: _groups(p, LANES),
    "air.threads_per_simdgroup": lambda p, _: p.constant(LANES),
    "air.thread_execution_width": lambda p, _: p.constant(LANES),
    "air.dispatch_threads_per_threadgroup": lambda p, axis: p.constant(p.launch.block[axis]),
    "air.dispatch_simdgroups_per_threadgroup": lambda p, _: _groups(p, LANES),
    "air.thread_index_in_quadgroup": lambda p, _: _derived(p, _IN_QUAD, LANE_ID),
    "air.quadgroup_index_in_threadgroup": lambda p, _: _derived(
        p, _QUAD, _index(p, WAVE_ID, LANES, LANE_ID)
    ),
    "air.quadgroups_per_threadgroup": lambda p, _: _groups(p, QUAD),
}


def bind(context: Context) -> list[list[Operand]]:
    """Each argument's components."""
    program, kernel = context.program, context.kernel
    _check_launch(program, kernel)
    size = context.variables.threadgroup_bytes + program.launch.shared_bytes
    if size > MAX_THREADGROUP:
        raise InputError(
            f"{kernel.name} would have {size} bytes of threadgroup memory, "
            f"and the limit is {MAX_THREADGROUP}"
        )
    return [
        [_pointer(context, argument)]
        if isinstance(argument, BufferArgument)
        else _components(program, argument)
        for argument in kernel.arguments
    ]


def _check_launch(program: Program, kernel: EntryPoint) -> None:
    buffers = [argument for argument in kernel.arguments if isinstance(argument, BufferArgument)]
    for buffer in [buffer for buffer in buffers if buffer.space == Space.THREADGROUP][1:]:
        raise InputError(
            f"line {buffer.line}: shared_bytes sizes one threadgroup argument, "
            f"and {buffer.value.name} is a second"
        )
    bound = [buffer for buffer in buffers if buffer.space != Space.THREADGROUP]
    least = max((buffer.binding + 1 for buffer in bound if not buffer.optional), default=0)
    most = max((buffer.binding + 1 for buffer in bound), default=0)
    if not least <= (given := len(program.launch.args)) <= most:
        raise InputError(
            f"{kernel.name} takes {least}{f' to {most}' if most > least else ''} arguments, "
            f"one for each buffer binding, but the launch gives {given}"
        )
    threads = math.prod(program.launch.block)
    if kernel.max_threads is not None and threads > kernel.max_threads:
        raise InputError(
            f"{kernel.name} allows {kernel.max_threads} threads in a block, "
            f"but the launch has {threads}"
        )


def _pointer(context: Context, buffer: BufferArgument) -> Operand:
    program = context.program
    address = program.constant(_address(program, buffer))
    if buffer.writable:
        return address
    # A register of its own, since one buffer may also be bound to an argument that is written.
    pointer = program.register(buffer.value.name)
    program.emit(move(U64), [pointer], [address])
    context.read_only[pointer.rows] = buffer.value.name
    return pointer


def _address(program: Program, buffer: BufferArgument) -> int:
    if buffer.space == Space.THREADGROUP:
        return SHARED + program.memory.dynamic_shared(_THREADGROUP_ALIGNMENT)
    if buffer.binding >= len(program.launch.args):
        return 0
    given, data = program.launch.args[buffer.binding], program.arguments[buffer.binding]
    if isinstance(given, Buffer):
        return int.from_bytes(data, "little")
    if buffer.writable:
        raise InputError(
            f"line {buffer.line}: {buffer.value.name} is a buffer that can be written, "
            f"but argument {buffer.binding} of the launch is {describe(given)}"
        )
    return program.read_only(f"argument {buffer.binding}", data)


def _components(program: Program, builtin: BuiltinArgument) -> list[Operand]:
    type = builtin.value.type
    count = type.count if isinstance(type, Vector) else 1
    return [BUILTINS[builtin.name](program, axis) for axis in range(count)]
