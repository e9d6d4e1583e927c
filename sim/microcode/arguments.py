"""Checks a launch on its own, and turns its arguments into bytes."""

import math

from bittrue.errors import InputError
from bittrue.isa.launch import Argument, Buffer, Bytes, Launch, Scalar
from bittrue.sim.microcode.memory import AddressSpace

MAX_THREADS = 1024
MAX_CLUSTER_BLOCKS = 16
MAX_GRID = (2**31 - 1, 65535, 65535)


def check_shape(launch: Launch) -> None:
    cluster = launch.cluster or (1, 1, 1)
    for name, shape in (("grid", launch.grid), ("block", launch.block), ("cluster", cluster)):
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
    if math.prod(cluster) > MAX_CLUSTER_BLOCKS:
        raise InputError(f"the cluster {cluster} is past the limit of {MAX_CLUSTER_BLOCKS} blocks")
    if any(blocks % size for blocks, size in zip(launch.grid, cluster, strict=True)):
        raise InputError(f"the grid {launch.grid} is not a multiple of the cluster {cluster}")


def describe(argument: Argument) -> str:
    if isinstance(argument, Buffer):
        return f"the address of buffer {argument.name}"
    if isinstance(argument, Scalar):
        return f"the {argument.type} {argument.value}"
    return "a string of bytes" if isinstance(argument, Bytes) else "a struct"


def argument_bytes(launch: Launch, memory: AddressSpace) -> tuple[bytes, ...]:
    """Packs the arguments, and gives every buffer of the launch its address."""
    for name in launch.buffers:
        memory.add_buffer(name)
    return tuple(pack(f"argument {n}", each, memory) for n, each in enumerate(launch.args))


def pack(what: str, argument: Argument, memory: AddressSpace) -> bytes:
    try:
        return argument.pack(memory.add_buffer)
    except InputError as error:
        member = "" if isinstance(argument, Scalar) else "a member of "
        raise InputError(f"{member}{what} {error}") from None
