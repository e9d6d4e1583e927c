"""The properties that the virtual GPU reports, other than those that its architecture fixes."""

from bittrue.isa.targets import GpuTarget

MULTIPROCESSORS = 8  # few, so that a persistent kernel loops even on a small input
REGISTERS = 65536  # of a multiprocessor
THREADS = 2048  # of a multiprocessor
MEMORY_BYTES, CACHE_BYTES = 16 << 30, 4 << 20
CLOCK_KHZ, BUS_BITS = 1_000_000, 256


def capability(target: GpuTarget) -> tuple[int, int]:
    """Returns the major and minor version, which ROCm takes from the name."""
    return divmod(
        target.sm or int(target.name[3:].replace("-generic", "0").replace("-", "")[:3]), 10
    )


def device_name(target: GpuTarget) -> str:
    return f"{'NVIDIA' if target.sm else 'AMD'} {target.name} (bittrue)"
