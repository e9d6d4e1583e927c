"""How a wave starts: the registers that its kernel descriptor asks for, and the arguments.

The order and the defaults are those of LLVM's AMDGPU guide, "Initial Kernel Execution State".
"""

import math

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.rdna.syntax import Kernel
from bittrue.sim.operands import BLOCK_ID, PRESENT, THREAD_ID
from bittrue.sim.program import Definition, Program, move
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.values import BOOL, U32, ballot

# How many registers each takes. Those for scratch memory are counted, and left unwritten.
_USER_SGPRS = {
    "private_segment_buffer": 4,
    "kernarg_segment_ptr": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}
_REQUIRED = {
    "wavefront_size32": 1,
    "user_sgpr_dispatch_ptr": 0,
    "user_sgpr_queue_ptr": 0,
    "user_sgpr_dispatch_id": 0,
    "system_sgpr_workgroup_info": 0,
}
_KERNARG_ALIGNMENT = 16  # compilers load whole vectors that reach past the last argument

_BALLOT = Definition(ballot, (BOOL,), (U32,))
_PACK = Definition(lambda x, y, z: x | y << 10 | z << 20, (U32, U32, U32), (U32,))


def start_wave(operands: Operands, kernel: Kernel) -> None:
    program, descriptor = operands.program, kernel.descriptor
    for name, value in _REQUIRED.items():
        if descriptor.get(name, value) != value:
            raise InputError(f"kernels with .amdhsa_{name} {descriptor[name]} are not supported")
    if (threads := math.prod(program.launch.block)) > kernel.max_block_threads:
        raise InputError(
            f"{program.launch.kernel} takes blocks of at most {kernel.max_block_threads} threads, "
            f"but the launch gives {threads}"
        )
    program.emit(_BALLOT, [operands.exec], [PRESENT])
    _set_scalars(program, kernel)

    axes = descriptor.get("system_vgpr_workitem_id", 0) + 1
    if axes not in (1, 2, 3):
        raise InputError(f".amdhsa_system_vgpr_workitem_id must be 0, 1 or 2, not {axes - 1}")
    if operands.arch == "gfx1100":
        ids = [*THREAD_ID[:axes], *[program.constant(0)] * (3 - axes)]
        program.emit(_PACK, [program.register("v0")], ids)
    else:
        for axis in range(axes):
            program.emit(move(U32), [program.register(f"v{axis}")], [THREAD_ID[axis]])


def _set_scalars(program: Program, kernel: Kernel) -> None:
    descriptor, used = kernel.descriptor, 0
    arguments = program.read_only("the kernel arguments", _kernarg_segment(program, kernel))
    for name, count in _USER_SGPRS.items():
        if descriptor.get(f"user_sgpr_{name}"):
            if name == "kernarg_segment_ptr":
                for word in range(count):
                    bits = program.constant(arguments >> 32 * word)
                    program.emit(move(U32), [program.register(f"s{used + word}")], [bits])
            used += count
    following = descriptor.get("user_sgpr_count", used)
    if following < used:
        raise InputError(f".amdhsa_user_sgpr_count is {following}, but {used} are enabled")
    for axis, block_id in zip("xyz", BLOCK_ID, strict=True):
        if descriptor.get(f"system_sgpr_workgroup_id_{axis}", axis == "x"):
            program.emit(move(U32), [program.register(f"s{following}")], [block_id])
            following += 1


def _kernarg_segment(program: Program, kernel: Kernel) -> bytes:
    given = [each for each in kernel.arguments if not each.kind.startswith("hidden_")]
    program.check_arguments([each.size for each in given])
    end = max((each.offset + each.size for each in kernel.arguments), default=0)
    if end > (declared := kernel.descriptor.get("kernarg_size") or end):
        raise InputError(f"the arguments take {end} bytes, but .amdhsa_kernarg_size is {declared}")
    segment = bytearray(end + -end % _KERNARG_ALIGNMENT)
    values, hidden = iter(program.arguments), _hidden_arguments(program.launch)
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
    values = {"hidden_none": 0, "hidden_grid_dims": 3}
    for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
        values[f"hidden_block_count_{axis}"] = blocks
        values[f"hidden_group_size_{axis}"] = threads
        values[f"hidden_remainder_{axis}"] = values[f"hidden_global_offset_{axis}"] = 0
    return values
