"""Gives a kernel's arguments their values: buffers by their binding, and thread positions."""

import math
from collections.abc import Callable

from bittrue.errors import InputError
from bittrue.isa.air.syntax import BufferArgument, BuiltinArgument, Kernel, Space, Vector
from bittrue.isa.launch import Buffer
from bittrue.sim.arguments import describe
from bittrue.sim.microops import LANES
from bittrue.sim.operands import BLOCK_ID, LANE_ID, THREAD_ID, WAVE_ID, Operand
from bittrue.sim.program import Definition, Program
from bittrue.sim.values import U32

_INDEX = Definition(lambda outer, size, inner: outer * size + inner, src=(U32,) * 3, dst=(U32,))


def _index(program: Program, outer: Operand, size: int, inner: Operand) -> Operand:
    result = program.register((outer, size, inner))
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
    "air.simdgroups_per_threadgroup": lambda p, _: p.constant(
        math.ceil(math.prod(p.launch.block) / LANES)
    ),
    "air.threads_per_simdgroup": lambda p, _: p.constant(LANES),
}


def bind(program: Program, kernel: Kernel) -> dict[str, list[Operand]]:
    """Each argument's components, under its name."""
    _check_launch(program, kernel)
    return {
        argument.value.name: [_address(program, argument)]
        if isinstance(argument, BufferArgument)
        else _components(program, argument)
        for argument in kernel.arguments
    }


def _check_launch(program: Program, kernel: Kernel) -> None:
    buffers = [argument for argument in kernel.arguments if isinstance(argument, BufferArgument)]
    for buffer in buffers:
        if buffer.space == Space.THREADGROUP:
            raise InputError(
                f"line {buffer.line}: the threadgroup argument {buffer.value.name} is not supported"
            )
    needed = max((buffer.binding + 1 for buffer in buffers), default=0)
    if needed != (given := len(program.launch.args)):
        raise InputError(
            f"{kernel.name} takes {needed} arguments, one for each buffer binding, "
            f"but the launch gives {given}"
        )
    threads = math.prod(program.launch.block)
    if kernel.max_threads is not None and threads > kernel.max_threads:
        raise InputError(
            f"{kernel.name} allows {kernel.max_threads} threads in a block, "
            f"but the launch has {threads}"
        )


def _address(program: Program, buffer: BufferArgument) -> Operand:
    given, data = program.launch.args[buffer.binding], program.arguments[buffer.binding]
    if isinstance(given, Buffer):
        return program.constant(int.from_bytes(data, "little"))
    if buffer.writable:
        raise InputError(
            f"line {buffer.line}: {buffer.value.name} is a buffer that can be written, "
            f"but argument {buffer.binding} of the launch is {describe(given)}"
        )
    return program.constant(program.read_only(f"argument {buffer.binding}", data))


def _components(program: Program, builtin: BuiltinArgument) -> list[Operand]:
    type = builtin.value.type
    count = type.count if isinstance(type, Vector) else 1
    return [BUILTINS[builtin.name](program, axis) for axis in range(count)]
