"""One record for each GPU architecture. Code asks a record for a feature, never for its name."""

from dataclasses import dataclass, replace
from enum import Flag, auto

from bittrue.base import schema
from bittrue.errors import InputError

KIB = 1024


class Feature(Flag):
    NONE = 0
    INT8_MMA = auto()  # 16x8x32
    HALF_MMA = auto()  # 16x8x16, in float16 and bfloat16
    ASYNC_COPY = auto()  # by each thread, from global to shared memory
    GROUP_COPY = auto()  # by a SIMD group, of a whole tile
    CLUSTERS = auto()  # and bulk copies
    WARPGROUP_MMA = auto()
    MEASURED_LATENCIES = auto()  # the stall counts were measured on this architecture
    PACKED_THREAD_IDS = auto()  # x, y and z arrive in one register
    IDS_IN_TRAP_REGISTERS = auto()  # a block's coordinates and a wave's number arrive in ttmp7-9
    WMMA = auto()  # 16x16x16
    REPLICATED_WMMA = auto()  # each 16 lanes hold all of both factors
    MIXED_SIGN_DOT = auto()  # v_dot4_i32_iu8 in place of v_dot4_i32_i8
    SDWA = auto()
    SHARED_VGPRS = auto()
    SCRATCH_OFFSET_SGPR = auto()  # a wave's offset in scratch memory arrives in an SGPR
    SIXTEEN_INITIAL_SGPRS = auto()  # in wave32, some of its chips need that many initialised
    HALF_REGISTERS = auto()  # v0.l and v0.h
    TWIN_CONSTANTS = auto()  # some dot products put an inline constant in both halves
    BOUND_CTRL_BY_PRESENCE = auto()  # the assembler takes bound_ctrl:0 for bound_ctrl:1
    SCATTERED_VMCNT = auto()  # s_waitcnt encodes vmcnt in two fields
    SCALAR_OFFSET_IN_RANGE = auto()  # it counts against a raw buffer's range
    IEEE_MODE = auto()  # the mode has the bits ieee_mode and dx10_clamp
    SPLIT_COUNTERS = auto()  # loadcnt, storecnt, dscnt and kmcnt
    SPLIT_BARRIER = auto()
    MEMORY_SCOPES = auto()
    UNORDERED_LOAD_WRITES = auto()  # two loads may write a VGPR in either order
    WHOLE_WAVE_PERMUTE = auto()  # ds_bpermute crosses between the halves of a wave of 64
    SGPR_WAITS = auto()  # s_wait_alu must come between some writes and reads of an SGPR


@dataclass(frozen=True)
class SassAbi:
    """Where a kernel finds its launch values, as observed in ptxas's output.

    All but the first field are offsets in constant bank 0.
    """

    shared_base: int  # the address at which a block's own shared memory starts
    parameter_base: int
    memory_descriptor: int | None
    parameter_pointer: tuple[int, int]  # where a generic address of the bank is, and its offset
    constant_pointer: int  # the generic address of the __constant__ variables
    workspace: int  # %envreg1 and %envreg2


@dataclass(frozen=True)
class RdnaGeneration:
    name: str  # as in isa/rdna/mnemonics.py
    features: Feature
    global_offsets: range  # the immediate offsets of each kind of access
    flat_offsets: range
    buffer_offsets: range
    scalar_offsets: range


@dataclass(frozen=True)
class GpuTarget:
    name: str
    isa: str  # an NVIDIA row says ptx; `target_for` also gives it as sass
    features: Feature
    max_shared_bytes: int  # of a block
    max_buffers: int = 512  # 4,096 bytes of arguments
    wave_size: int = 32
    sm: int = 0  # NVIDIA's compute capability, times ten
    ptx_version: str = ""  # the first that knows the architecture
    sass_abi: SassAbi | None = None  # None if its machine code is not interpreted
    rdna: RdnaGeneration | None = None
    elf_flags: int = 0  # what names an AMD architecture in a code object

    @property
    def generation(self) -> RdnaGeneration:
        assert self.rdna is not None
        return self.rdna

    @property
    def abi(self) -> SassAbi:
        if self.sass_abi is None:
            raise InputError(f"SASS is not supported for {self.name}")
        return self.sass_abi

    def has(self, feature: Feature) -> bool:
        return feature in self.features


def _nvidia(
    name: str, ptx_version: str, features: Feature, shared_kib: int, abi: SassAbi | None = None
) -> GpuTarget:
    sm = int(name.removeprefix("sm_").rstrip("af"))
    return GpuTarget(
        name, "ptx", features, shared_kib * KIB, sm=sm, ptx_version=ptx_version, sass_abi=abi
    )


_AMPERE = Feature.INT8_MMA | Feature.HALF_MMA | Feature.ASYNC_COPY
_BLACKWELL = _AMPERE | Feature.CLUSTERS
_HOPPER = _BLACKWELL | Feature.MEASURED_LATENCIES
_TURING_ABI = SassAbi(0, 0x160, None, (0x40, 0), 0x50, 0x8C)
_AMPERE_ABI = replace(_TURING_ABI, memory_descriptor=0x118)
HOPPER_ABI = SassAbi(0x400, 0x210, 0x208, (0x198, 0x210), 0xD0, 0x44)
_NVIDIA = (
    _nvidia("sm_75", "6.3", Feature.NONE, 64, _TURING_ABI),
    _nvidia("sm_80", "7.0", _AMPERE, 163, _AMPERE_ABI),
    _nvidia("sm_86", "7.1", _AMPERE, 99, _AMPERE_ABI),
    _nvidia("sm_87", "7.4", _AMPERE, 163, _AMPERE_ABI),
    _nvidia("sm_89", "7.8", _AMPERE, 99, _AMPERE_ABI),
    _nvidia("sm_90", "7.8", _HOPPER, 227, HOPPER_ABI),
    _nvidia("sm_90a", "8.0", _HOPPER | Feature.WARPGROUP_MMA, 227, HOPPER_ABI),
    _nvidia("sm_100", "8.6", _BLACKWELL, 227),
    _nvidia("sm_103", "8.8", _BLACKWELL, 227),
    _nvidia("sm_110", "9.0", _BLACKWELL, 227),
    _nvidia("sm_120", "8.7", _BLACKWELL, 99),
    _nvidia("sm_121", "8.8", _BLACKWELL, 99),
)


def _signed(bits: int) -> range:
    return range(-(1 << (bits - 1)), 1 << (bits - 1))


_SINCE_RDNA3 = (
    Feature.PACKED_THREAD_IDS
    | Feature.WMMA
    | Feature.MIXED_SIGN_DOT
    | Feature.HALF_REGISTERS
    | Feature.TWIN_CONSTANTS
    | Feature.SCALAR_OFFSET_IN_RANGE
)
_RDNA2 = RdnaGeneration(
    "2",
    Feature.SDWA
    | Feature.SHARED_VGPRS
    | Feature.SCRATCH_OFFSET_SGPR
    | Feature.BOUND_CTRL_BY_PRESENCE
    | Feature.SCATTERED_VMCNT
    | Feature.IEEE_MODE,
    *(_signed(12), range(1 << 11), range(1 << 12), _signed(21)),
)
_RDNA35 = RdnaGeneration(
    "3.5",
    _SINCE_RDNA3 | Feature.REPLICATED_WMMA | Feature.IEEE_MODE | Feature.SHARED_VGPRS,
    *(_signed(13), range(1 << 12), range(1 << 12), _signed(21)),
)
_RDNA3 = replace(_RDNA35, name="3", features=_RDNA35.features | Feature.SIXTEEN_INITIAL_SGPRS)
_RDNA4 = RdnaGeneration(
    "4",
    _SINCE_RDNA3
    | Feature.IDS_IN_TRAP_REGISTERS
    | Feature.SPLIT_COUNTERS
    | Feature.SPLIT_BARRIER
    | Feature.MEMORY_SCOPES
    | Feature.UNORDERED_LOAD_WRITES
    | Feature.WHOLE_WAVE_PERMUTE
    | Feature.SGPR_WAITS,
    *(_signed(24), _signed(24), range(1 << 23), _signed(24)),
)
_GENERIC = 1 << 24  # code for a whole generation, in the first version of its rules
_AMD_CHIPS = {
    _RDNA2: {"1030": 0x36, "1031": 0x37, "1032": 0x38, "1033": 0x39, "1034": 0x3E, "1035": 0x3D}
    | {"1036": 0x45, "10-3-generic": 0x53 | _GENERIC},
    _RDNA3: {"1100": 0x41, "1101": 0x46, "1102": 0x47, "1103": 0x44, "11-generic": 0x54 | _GENERIC},
    _RDNA35: {"1150": 0x43, "1151": 0x4A, "1152": 0x55, "1153": 0x58},
    _RDNA4: {"1200": 0x48, "1201": 0x4E, "12-generic": 0x59 | _GENERIC},
}
_AMD = [
    GpuTarget(f"gfx{chip}", "rdna", each.features, 64 * KIB, rdna=each, elf_flags=flags)
    for each, chips in _AMD_CHIPS.items()
    for chip, flags in chips.items()
]

TARGETS = {target.name: target for target in (*_NVIDIA, *_AMD)}
DEFAULT_ARCH = "gfx1100"
_DEFAULTS = {  # for an ISA none of whose architectures is named
    # Its listing names the oldest architecture that has the instructions used.
    "ptx": _nvidia("sm_50", "4.0", _AMPERE, 48),
    "sass": replace(TARGETS["sm_90"], isa="sass"),
    "rdna": TARGETS[DEFAULT_ARCH],
    "air": GpuTarget("metal", "air", Feature.GROUP_COPY, 32 * KIB, max_buffers=31),
}
ISAS = tuple(_DEFAULTS)  # each has `emit` in isa/<name>/select.py, and `decode` in sim/<name>/


def architectures(isa: str) -> dict[str, GpuTarget]:
    """Return the architectures whose code in `isa` is interpreted."""
    if isa == "sass":
        return {name: replace(t, isa=isa) for name, t in TARGETS.items() if t.sass_abi}
    return {name: target for name, target in TARGETS.items() if target.isa == isa}


def ptx_target(name: str) -> GpuTarget | None:
    """Return the architecture of a `.target` directive, if it is one that is listed."""
    return TARGETS.get(name) or TARGETS.get(name.rstrip("af"))


def named_targets(arch: str) -> list[GpuTarget]:
    """Read `--arch`: names separated by commas, at most one for each vendor."""
    names = arch.split(",") if isinstance(arch, str) else [arch]
    targets = [TARGETS[schema.choose("arch", name, TARGETS)] for name in names]
    if len({target.isa for target in targets}) < len(targets):
        raise InputError(f"arch may name one architecture of each vendor, not {arch}")
    return targets


def one_target(arch: str) -> GpuTarget:
    return TARGETS[schema.choose("arch", arch, TARGETS)]


def target_for(isa: str, arch: str = DEFAULT_ARCH) -> GpuTarget:
    """Return the architecture of `isa` that `arch` names, or else that ISA's default."""
    if isa not in ISAS:
        raise InputError(f"the ISA must be one of {', '.join(ISAS)}, not {isa!r}")
    for target in named_targets(arch):
        if target.isa == isa or (target.isa, isa) == ("ptx", "sass"):
            return replace(target, isa=isa)
    return _DEFAULTS[isa]
