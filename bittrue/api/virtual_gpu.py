"""The API function of `bittrue exec`: a GPU for the launches of a Python program."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from bittrue.api.run import choose_seeds, choose_steps
from bittrue.frameworks.imports import when_imported
from bittrue.host.gpu import DEFAULT_GPU, VirtualGpu
from bittrue.isa.targets import one_target


def virtual_gpu(
    arch: str | None = None, *, seed: int = 0, schedules: int = 1, max_steps: int | None = None
) -> AbstractContextManager[VirtualGpu]:
    """Return a context manager within which a program's GPU launches are interpreted.

    PyTorch gets a `cuda` device, and kernels are compiled for `arch`. A hazard raises
    ExecutionError from its launch, and is also kept in the GPU's `hazards`.
    """
    target, seeds = one_target(arch or DEFAULT_GPU), choose_seeds(seed, schedules)
    return _installed(VirtualGpu(target, seeds, choose_steps(max_steps), chosen=arch is not None))


@contextmanager
def _installed(gpu: VirtualGpu) -> Iterator[VirtualGpu]:
    with ExitStack() as stack, gpu.made_current():

        def install_torch() -> None:
            from bittrue.frameworks import tensors, torch_cuda

            torch_cuda.install(stack, gpu.target)
            tensors.install(stack)

        def install_triton() -> None:
            from bittrue.frameworks import triton_driver

            triton_driver.install(stack, gpu)

        def install_checkpoints() -> None:
            from bittrue.frameworks import tensors

            tensors.allow_checkpoints(stack)

        actions = {"torch": install_torch, "triton": install_triton}
        with when_imported(actions | {"torch.utils.checkpoint": install_checkpoints}):
            yield gpu
