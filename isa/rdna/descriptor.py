"""The 64 bytes that describe a kernel in a code object, as LLVM's AMDGPU guide lays them out."""

from collections.abc import Mapping

from bittrue.isa.targets import Feature, GpuTarget

SIZE = 64
_ENTRY = slice(16, 24)  # the distance from the descriptor to the code
_RSRC3, _RSRC1, _RSRC2, _PROPERTIES = (8 * offset for offset in (44, 48, 52, 56))
_USER_SGPRS = (
    *("private_segment_buffer", "dispatch_ptr", "queue_ptr", "kernarg_segment_ptr"),
    *("dispatch_id", "flat_scratch_init", "private_segment_size"),
)


def _fields(target: GpuTarget) -> dict[str, tuple[int, int]]:
    """Return the first bit and the width of each field, by its directive's name."""
    fields = {
        "group_segment_fixed_size": (0, 32),
        "private_segment_fixed_size": (32, 32),
        "kernarg_size": (64, 32),
        "next_free_vgpr": (_RSRC1, 6),
        "float_round_mode_32": (_RSRC1 + 12, 2),
        "float_round_mode_16_64": (_RSRC1 + 14, 2),
        "float_denorm_mode_32": (_RSRC1 + 16, 2),
        "float_denorm_mode_16_64": (_RSRC1 + 18, 2),
        "fp16_overflow": (_RSRC1 + 26, 1),
        "workgroup_processor_mode": (_RSRC1 + 29, 1),
        "memory_ordered": (_RSRC1 + 30, 1),
        "forward_progress": (_RSRC1 + 31, 1),
        "user_sgpr_count": (_RSRC2 + 1, 5),
        **{f"system_sgpr_workgroup_id_{axis}": (_RSRC2 + 7 + n, 1) for n, axis in enumerate("xyz")},
        "system_sgpr_workgroup_info": (_RSRC2 + 10, 1),
        "system_vgpr_workitem_id": (_RSRC2 + 11, 2),
        **{f"user_sgpr_{name}": (_PROPERTIES + n, 1) for n, name in enumerate(_USER_SGPRS)},
        "wavefront_size32": (_PROPERTIES + 10, 1),
        "uses_dynamic_stack": (_PROPERTIES + 11, 1),
    }
    if target.has(Feature.IEEE_MODE):
        fields |= {"dx10_clamp": (_RSRC1 + 21, 1), "ieee_mode": (_RSRC1 + 23, 1)}
    if target.has(Feature.SHARED_VGPRS):
        fields["shared_vgpr_count"] = _RSRC3, 4
    if target.has(Feature.SCRATCH_OFFSET_SGPR):
        fields["system_sgpr_private_segment_wavefront_offset"] = _RSRC2, 1
    return fields


def _vgpr_granule(values: Mapping[str, int]) -> int:
    return 8 if values["wavefront_size32"] else 4


def pack_descriptor(values: Mapping[str, int], entry: int, target: GpuTarget) -> bytes:
    """Encode the directives that have a field. One that is left out is zero."""
    values = {**values, "next_free_vgpr": max(values["next_free_vgpr"] - 1, 0)}
    values["next_free_vgpr"] //= _vgpr_granule(values)
    bits = sum(values.get(name, 0) << at for name, (at, _) in _fields(target).items())
    data = bytearray(bits.to_bytes(SIZE, "little"))
    data[_ENTRY] = entry.to_bytes(8, "little", signed=True)
    return bytes(data)


def unpack_descriptor(data: bytes, target: GpuTarget) -> tuple[dict[str, int], int]:
    """Return the directives' values, and the distance to the kernel's code."""
    bits = int.from_bytes(data, "little")
    values = {name: bits >> at & (1 << width) - 1 for name, (at, width) in _fields(target).items()}
    values["next_free_vgpr"] = (values["next_free_vgpr"] + 1) * _vgpr_granule(values)
    return values, int.from_bytes(data[_ENTRY], "little", signed=True)
