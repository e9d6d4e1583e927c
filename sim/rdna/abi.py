"""How a wave starts: the registers that its kernel descriptor asks for, and the arguments.

The order and the defaults are those of LLVM's AMDGPU guide, "Initial Kernel Execution State".
"""

import math
import struct
from functools import cache

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.rdna.syntax import KernelSymbol
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.operands import BLOCK_ID, LANE_ID, PRESENT, THREAD_ID, WAVE_ID
from bittrue.sim.microcode.program import Definition, Program, move
from bittrue.sim.microcode.values import BOOL, U32, Value, ballot
from bittrue.sim.rdna.memory import SCRATCH_DESCRIPTOR
from bittrue.sim.rdna.operands import Operands

_REQUIRED = {"system_sgpr_workgroup_info": 0, "shared_vgpr_count": 0}
_DYNAMIC_STACK = 16 << 10  # for recursion and alloca, beyond the kernel's fixed frames
_HIDDEN_BYTES = 256
# The runtime's pointers for buffered printf, malloc and launches from the device are null here.
_SERVICES = (
    *("none", "printf_buffer", "heap_v1", "default_queue", "queue_ptr"),
    *("completion_action", "multigrid_sync_arg"),
)
_KERNARG_ALIGNMENT = 16  # compilers load whole vectors that reach past the last argument

_BALLOT = Definition(ballot, (BOOL,), (U32,))
_PACK = Definition(lambda x, y, z: x | y << 10 | z << 20, (U32, U32, U32), (U32,))
_TRAP_REGISTERS = Definition(
    lambda x, y, z, wave: (y | z << 16, wave << 25, x), (U32,) * 4, (U32,) * 3
)


@cache
def _upper_thread(block: tuple[int, int, int]) -> Definition:
    """Whether a lane in the upper half of a wave of 64 has a thread, and which."""
    width, height, _ = block

    def function(wave: Value, lane: Value) -> list[Value]:
        thread = wave * 64 + 32 + lane
        rows = thread // width
        return [thread < math.prod(block), thread % width, rows % height, rows // height]

    return Definition(function, (U32, U32), (BOOL, U32, U32, U32))


def start_wave(operands: Operands, kernel: KernelSymbol) -> None:
    program, descriptor = operands.program, kernel.descriptor
    for name, value in _REQUIRED.items():
        if descriptor.get(name, value) != value:
            raise InputError(f"kernels with .amdhsa_{name} {descriptor[name]} are not supported")
    spelt = ".max_flat_workgroup_size", ".reqd_workgroup_size"
    program.check_block(kernel.max_block_threads, kernel.required_block, spelt)
    program.emit(move(U32), [program.register("exec_hi")], [program.constant(0)])
    for _ in operands.halves():
        _set_lanes(operands, kernel)
    operands.follow_exec()
    program.emit(move(U32), [program.state("mode")], [program.constant(operands.mode.bits)])
    _set_scalars(operands, kernel, *_allocate(operands, kernel))


def _set_lanes(operands: Operands, kernel: KernelSymbol) -> None:
    program, present, ids = operands.program, PRESENT, list(THREAD_ID)
    if operands.half:
        present, *ids = thread = [program.state(("upper thread", n)) for n in range(4)]
        program.emit(_upper_thread(tuple(program.launch.block)), thread, [WAVE_ID, LANE_ID])
    program.emit(_BALLOT, [operands.exec], [present])
    axes = kernel.descriptor.get("system_vgpr_workitem_id", 0) + 1
    if axes not in (1, 2, 3):
        raise InputError(f".amdhsa_system_vgpr_workitem_id must be 0, 1 or 2, not {axes - 1}")
    if operands.target.has(Feature.PACKED_THREAD_IDS):
        ids[axes:] = [program.constant(0)] * (3 - axes)
        program.emit(_PACK, [operands.vgpr(0, operands.half)], ids)
    else:
        for axis in range(axes):
            program.emit(move(U32), [operands.vgpr(axis, operands.half)], [ids[axis]])


def _allocate(operands: Operands, kernel: KernelSymbol) -> tuple[int, int]:
    """The bytes of a block's LDS, and of a thread's stack."""
    program, descriptor, most = (
        operands.program,
        kernel.descriptor,
        operands.target.max_shared_bytes,
    )
    fixed, stack = (
        descriptor.get(f"{name}_segment_fixed_size", 0) for name in ("group", "private")
    )
    if min(fixed, stack) < 0:
        raise InputError("the descriptor gives a segment a negative size")
    if (total := fixed + program.launch.shared_bytes) > most:
        raise InputError(f"a block has {most} bytes of LDS, but this one needs {total}")
    stack += _DYNAMIC_STACK if descriptor.get("uses_dynamic_stack") else 0
    if fixed:
        program.memory.add_shared("shared memory", fixed)
    program.memory.dynamic_shared(align=1)  # the compiler has padded the fixed part already
    for _ in operands.halves() if stack else ():
        program.memory.local.add("the stack", stack, 1, apart=True)
    return total, stack


def _words(address: int) -> tuple[int, int]:
    return address & U32.mask, address >> 32


def _dispatch_packet(launch: Launch, lds: int, stack: int, arguments: int) -> bytes:
    """HSA's hsa_kernel_dispatch_packet_t, which counts the grid in threads."""
    grid = (min(a * b, U32.max) for a, b in zip(launch.grid, launch.block, strict=True))
    return struct.pack("<5H2x5I8xQ16x", 2, 3, *launch.block, *grid, stack, lds, arguments)


def _set_scalars(operands: Operands, kernel: KernelSymbol, lds: int, stack: int) -> None:
    program, descriptor = operands.program, kernel.descriptor
    arguments = program.read_only("the kernel arguments", _kernarg_segment(program, kernel))
    packet = 0
    if descriptor.get("user_sgpr_dispatch_ptr"):
        data = _dispatch_packet(program.launch, lds, stack, arguments)
        packet = program.read_only("the dispatch packet", data)
    user = {
        "private_segment_buffer": SCRATCH_DESCRIPTOR,
        "dispatch_ptr": _words(packet),
        "queue_ptr": (0, 0),
        "kernarg_segment_ptr": _words(arguments),
        "dispatch_id": (0, 0),
        "flat_scratch_init": (0, 0),
        "private_segment_size": (stack,),
    }
    words = [word for name in user if descriptor.get(f"user_sgpr_{name}") for word in user[name]]
    following = descriptor.get("user_sgpr_count", len(words))
    if following < len(words):
        raise InputError(f".amdhsa_user_sgpr_count is {following}, but {len(words)} are enabled")
    system = [
        block_id
        for axis, block_id in zip("xyz", BLOCK_ID, strict=True)
        if descriptor.get(f"system_sgpr_workgroup_id_{axis}", axis == "x")
    ]
    if operands.target.has(Feature.IDS_IN_TRAP_REGISTERS):
        ids = [each if each in system else program.constant(0) for each in BLOCK_ID]
        ids[:2] = BLOCK_ID[0], BLOCK_ID[1] if len(system) > 1 else ids[1]  # z brings y with it
        registers = [program.register(f"ttmp{number}") for number in (7, 8, 9)]
        program.emit(_TRAP_REGISTERS, registers, [*ids, WAVE_ID])
        system = []
    if descriptor.get("system_sgpr_private_segment_wavefront_offset"):
        system.append(program.constant(0))
    for number, value in (*enumerate(map(program.constant, words)), *enumerate(system, following)):
        program.emit(move(U32), [program.register(f"s{number}")], [value])


def _kernarg_segment(program: Program, kernel: KernelSymbol) -> bytes:
    given = [each for each in kernel.arguments if not each.kind.startswith("hidden_")]
    program.check_arguments([each.size for each in given])
    end = max((each.offset + each.size for each in kernel.arguments), default=0)
    if end > (declared := kernel.descriptor.get("kernarg_size") or end):
        raise InputError(f"the arguments take {end} bytes, but .amdhsa_kernarg_size is {declared}")
    end = min(declared, end + _HIDDEN_BYTES)
    segment = bytearray(end + -end % _KERNARG_ALIGNMENT)
    values, hidden = iter(program.arguments), _hidden_arguments(program.launch)
    hidden["hidden_hostcall_buffer"] = program.hostcall_buffer
    for each in kernel.arguments:
        if each.kind in ("global_buffer", "by_value"):
            data = next(values)
        elif each.kind in hidden and hidden[each.kind].bit_length() <= 8 * each.size:
            data = hidden[each.kind].to_bytes(each.size, "little")
        else:
            raise InputError(f"arguments of the kind {each.kind} are not supported")
        segment[each.offset : each.offset + each.size] = data
    return bytes(segment)


def _hidden_arguments(launch: Launch) -> dict[str, int]:
    """What the HIP runtime passes beside a kernel's own arguments."""
    values = {f"hidden_{name}": 0 for name in _SERVICES}
    values |= {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": launch.shared_bytes}
    for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
        values[f"hidden_block_count_{axis}"] = blocks
        values[f"hidden_group_size_{axis}"] = threads
        values[f"hidden_remainder_{axis}"] = values[f"hidden_global_offset_{axis}"] = 0
    return values
