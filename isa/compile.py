"""Compile one layer to a kernel for one ISA."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module

from bittrue.errors import InputError
from bittrue.golden.ops.base import Layer
from bittrue.isa.ir import Kernel
from bittrue.isa.kernels import (  # noqa: F401 - each registers its plain kernels
    async_conv,
    conv,
    dot,
    elementwise,
    floats,
    formula,
    matmul,
    movement,
    reductions,
    softmax,
    tensor,
)
from bittrue.isa.kernels.plan import Constants, KernelPlan, plain
from bittrue.isa.launch import Buffer, Launch
from bittrue.isa.listing import Listing
from bittrue.isa.plans import SharedPlans
from bittrue.isa.regalloc import OutOfRegistersError, budget
from bittrue.isa.targets import DEFAULT_ARCH, Feature, GpuTarget, architectures, target_for

_UNSELECTED = {"sass": Feature.HALF_MMA | Feature.ASYNC_COPY}  # its generator does not write these


@dataclass(frozen=True)
class Variant:
    """One way to compute a layer."""

    # The largest tile comes first. There are none if the variant does not suit.
    plans: Callable[[Layer, GpuTarget], Iterable[KernelPlan]]
    least_macs: int = 0  # a smaller layer takes this path only when it is asked for by name
    portable: bool = False  # its plans are the same for every architecture


PATHS = {  # in order of preference
    "tensor": Variant(tensor.plans, least_macs=2**20),
    "half": Variant(tensor.half_plans),
    "async": Variant(async_conv.plans, least_macs=100_000),
    "tiled": Variant(dot.staged, least_macs=2**21, portable=True),
    "dot": Variant(dot.direct, least_macs=2**19, portable=True),
    "plain": Variant(lambda layer, _: [plain(layer)], portable=True),
}


@dataclass(frozen=True)
class CompiledKernel:
    """One launch computes one sample: it reads `inputs` and `constants`, and fills `output`."""

    listing: Listing
    launch: Launch
    constants: Constants
    inputs: tuple[str, ...]
    output: str
    path: str = "plain"

    @property
    def text(self) -> str:
        return self.listing.text

    @property
    def device_code(self) -> str | bytes:
        """Return what NVIDIA's driver loads: the cubin, or else the text."""
        return self.listing.binaries.get("kernel.cubin", self.text)

    def files(self) -> dict[str, bytes]:
        return {self.listing.filename: self.text.encode(), **self.listing.binaries}


@cache
def generated_target(isa: str, arch: str = DEFAULT_ARCH) -> GpuTarget:
    """Return the architecture to generate for, with only the features that the generator uses."""
    target = target_for(isa, arch)
    if isa == "sass" and not target.has(Feature.MEASURED_LATENCIES):
        able = [n for n, t in architectures(isa).items() if t.has(Feature.MEASURED_LATENCIES)]
        raise InputError(
            f"SASS is generated only for {' and '.join(able)}, "
            f"whose stall counts were measured, not for {target.name}"
        )
    return replace(target, features=target.features & ~_UNSELECTED.get(isa, Feature.NONE))


def compile_layer(
    layer: Layer,
    isa: str,
    arch: str = DEFAULT_ARCH,
    path: str | None = None,
    registers: int | None = None,
    prefer: str | None = None,
    shared: SharedPlans | None = None,
) -> CompiledKernel:
    """Return the first kernel that suits the layer and fits the registers.

    `path` forces one of PATHS, and `prefer` tries one first, however small the layer. `registers`
    limits a thread's vector registers in SASS and RDNA; those of PTX and AIR are virtual.
    """
    target = generated_target(isa, arch)
    if (named := path or prefer) is not None and named not in PATHS:
        raise InputError(f"the path must be one of {', '.join(PATHS)}, not {named!r}")
    by_size = [name for name in PATHS if layer.macs >= PATHS[name].least_macs]
    names = [path] if path else [prefer, *by_size] if prefer else by_size
    failure = InputError(f"the {path} path does not suit this {layer.kind} layer in {isa}")
    for name in names:
        build = partial(PATHS[name].plans, layer, target)
        variant = name if PATHS[name].portable else (name, target.features)
        for plan in shared.plans(layer, variant, build) if shared else build():
            try:
                return replace(compile_plan(plan, isa, arch, registers), path=name)
            except OutOfRegistersError as error:
                failure = error
    raise failure


def compile_plan(
    plan: KernelPlan, isa: str, arch: str = DEFAULT_ARCH, registers: int | None = None
) -> CompiledKernel:
    kernel = plan.kernel
    with budget(registers):
        listing = _emit(kernel, generated_target(isa, arch))
    launch = Launch(
        kernel.name,
        grid=(kernel.blocks, 1, 1),
        block=(kernel.block_size, 1, 1),
        args=tuple(Buffer(array.name) for array in kernel.arrays),
        sass=listing.sass,
    )
    (output,) = (array.name for array in kernel.arrays if array.writable)
    inputs = tuple(a.name for a in kernel.arrays if not a.writable and a.name not in plan.constants)
    return CompiledKernel(listing, launch, plan.constants, inputs, output)


def _emit(kernel: Kernel, target: GpuTarget) -> Listing:
    if len(kernel.arrays) > target.max_buffers:
        raise InputError(
            f"the {kernel.name} kernel needs {len(kernel.arrays)} buffers, "
            f"over the limit of {target.max_buffers} in {target.isa}"
        )
    listing: Listing = import_module(f"bittrue.isa.{target.isa}.select").emit(kernel, target)
    return listing
