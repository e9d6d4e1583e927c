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
    CLUSTERS = auto()
    WARPGROUP_MMA = auto()
    MEASURED_LATENCIES = auto()  # the stall counts were measured on this architecture
    PACKED_THREAD_IDS = auto()  # x, y and z arrive in one register
    DUAL_ISSUE = auto()


@dataclass(frozen=True)
class SassAbi:
    parameter_base: int  # in constant bank 0
    memory_descriptor: int | None  # its offset there
    shared_base: int  # the address at which a block's own shared memory starts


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
_TURING_ABI, _AMPERE_ABI = SassAbi(0x160, None, 0), SassAbi(0x160, 0x118, 0)
HOPPER_ABI = SassAbi(0x210, 0x208, 0x400)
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

_AMD = (
    GpuTarget("gfx1100", "rdna", Feature.PACKED_THREAD_IDS | Feature.DUAL_ISSUE, 64 * KIB),
    GpuTarget("gfx1030", "rdna", Feature.NONE, 64 * KIB),
)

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


def named_targets(arch: str) -> list[GpuTarget]:
    """Read `--arch`: names separated by commas, at most one for each vendor."""
    names = arch.split(",") if isinstance(arch, str) else [arch]
    targets = [TARGETS[schema.choose("arch", name, TARGETS)] for name in names]
    if len({target.isa for target in targets}) < len(targets):
        raise InputError(f"arch may name one architecture of each vendor, not {arch}")
    return targets


def target_for(isa: str, arch: str = DEFAULT_ARCH) -> GpuTarget:
    """Return the architecture of `isa` that `arch` names, or else that ISA's default."""
    if isa not in ISAS:
        raise InputError(f"the ISA must be one of {', '.join(ISAS)}, not {isa!r}")
    for target in named_targets(arch):
        if target.isa == isa or (target.isa, isa) == ("ptx", "sass"):
            return replace(target, isa=isa)
    return _DEFAULTS[isa]
