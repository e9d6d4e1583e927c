"""The interpreters' entry point: listing text and a launch in, buffers out."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.targets import ISAS
from bittrue.sim.machine.kernel import LoadedKernel, Outcome
from bittrue.sim.microcode.origins import Origins

__all__ = ["ISAS", "LoadedKernel", "Outcome", "load", "run"]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Decoding makes many objects and little garbage, so collecting then is wasted time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def load(
    text: str, isa: str, launch: Launch, banks: Mapping[int, bytes] | None = None
) -> LoadedKernel:
    """Decodes a listing. `banks` holds the constant banks, other than 0, that SASS reads."""
    if isa not in ISAS:
        raise InputError(f"unknown ISA {isa!r}: choose one of {', '.join(ISAS)}")
    if banks and isa != "sass":
        raise InputError(f"constant banks belong to sass listings, not to {isa}")
    decode = import_module(f"bittrue.sim.{isa}.decode").decode
    with _collector_paused():
        program = decode(text, launch, banks or {}) if isa == "sass" else decode(text, launch)
        program.find_origin = Origins(text, isa).find
        return LoadedKernel(program)


def run(
    text: str,
    isa: str,
    launch: Launch,
    buffers: Mapping[str, NDArray[Any]],
    banks: Mapping[int, bytes] | None = None,
) -> Outcome:
    """Decodes a listing and runs it once, on copies of the buffers."""
    return load(text, isa, launch, banks).run(buffers)
