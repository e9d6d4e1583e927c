"""Checks a launch on its own, and turns its arguments into bytes."""

import math
import struct

from bittrue.errors import InputError
from bittrue.isa.launch import Buffer, Launch, Scalar
from bittrue.sim.microcode.memory import AddressSpace

MAX_THREADS = 1024
MAX_GRID = (2**31 - 1, 65535, 65535)
_FORMATS = {"i32": "<i", "u32": "<I", "i64": "<q", "u64": "<Q", "f32": "<f", "f64": "<d"}


def check_shape(launch: Launch) -> None:
    for name, shape in (("grid", launch.grid), ("block", launch.block)):
        if len(shape) != 3 or not all(isinstance(size, int) and size > 0 for size in shape):
            raise InputError(f"the {name} must be three positive integers, not {shape}")
    if not isinstance(launch.shared_bytes, int) or launch.shared_bytes < 0:
        raise InputError(f"the shared bytes must be a count, not {launch.shared_bytes!r}")
    if math.prod(launch.block) > MAX_THREADS:
        raise InputError(
            f"the block {launch.block} has {math.prod(launch.block)} threads, "
            f"and the limit is {MAX_THREADS}"
        )
    if any(size > limit for size, limit in zip(launch.grid, MAX_GRID, strict=True)):
        raise InputError(f"the grid {launch.grid} is past the limit of {MAX_GRID}")


def describe(argument: Buffer | Scalar) -> str:
    if isinstance(argument, Buffer):
        return f"the address of buffer {argument.name}"
    return f"the {argument.type} {argument.value}"


def argument_bytes(launch: Launch, memory: AddressSpace) -> tuple[bytes, ...]:
    return tuple(
        struct.pack("<Q", memory.add_buffer(argument.name))
        if isinstance(argument, Buffer)
        else _scalar_bytes(index, argument)
        for index, argument in enumerate(launch.args)
    )


def _scalar_bytes(index: int, scalar: Scalar) -> bytes:
    if scalar.type not in _FORMATS:
        raise InputError(
            f"argument {index} has the type {scalar.type}, not one of {', '.join(_FORMATS)}"
        )
    try:
        return struct.pack(_FORMATS[scalar.type], scalar.value)
    except (struct.error, OverflowError):
        raise InputError(
            f"argument {index} is {scalar.value!r}, which {scalar.type} cannot hold"
        ) from None
