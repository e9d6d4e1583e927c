"""The base class of interfaces, and the services that the bench and the binder give them."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from bittrue.base import schema
from bittrue.tb.interfaces.pace import Pace
from bittrue.tb.interfaces.packing import Field, Values
from bittrue.tb.interfaces.wires import Pin, Wires

FOREVER = 1 << 62

Sample = Mapping[str, Values]
Phase = Literal["idle", "running", "done"]


class Signal(NamedTuple):
    """One port of a protocol."""

    direction: str  # as the design declares it
    names: str  # what designs call it, after the interface's prefix
    bits: int = 1  # 0 stands for any number
    optional: bool = False


class Keys(schema.Table, frozen=True, kw_only=True):
    """What every [[interface]] table may hold."""

    protocol: str
    prefix: str = ""
    ports: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it


class Binder(Protocol):
    """Matches one interface to the design's ports and the target's tensors."""

    wires: Wires

    def pins(self, signals: Mapping[str, Signal]) -> dict[str, Pin]: ...

    def port(self, name: str, tensor: str) -> Pin:
        """Claim the port of this name to carry a tensor."""

    def field(self, tensor: str, pin: Pin) -> Field: ...

    def is_output(self, tensor: str) -> bool: ...

    def leave_the_rest(self, tensors: Sequence[str]) -> dict[str, tuple[int, ...]]:
        """Give every unbound port to a coroutine, and return its tensors' shapes."""


class Bench(Protocol):
    now: int  # rising edges so far
    phase: Phase
    pace: Pace
    rng: random.Random
    controlled: bool  # some interface says when a run is done
    in_reset: int  # the outputs at the end of the last reset, if that was long enough to settle

    @property
    def top(self) -> Any:
        """Under cocotb, the design's ports by name."""

    async def wait(self, cycles: int, allowed: bool = True) -> None:
        """Run some cycles, which count towards the hang limit only if not `allowed`."""

    def check_limit(self, missing: str) -> None: ...

    async def until(self, holds: Callable[[], object], missing: Callable[[], str]) -> None:
        """Run until `holds()` is true. On a hang, `missing()` describes what did not happen."""

    def allow(self, cycles: int) -> None:
        """Extend the hang limit by cycles that the bench itself spends pausing."""

    def renew(self) -> None:
        """Restart the hang limit, because a sample is complete."""

    def signal_done(self) -> None: ...


class Interface:
    """One protocol on some ports.

    For each run, the bench calls `load`, `start`, `finish`, `collect` and `release`, each on all
    the interfaces before the next.
    """

    title: ClassVar[str]
    keys: ClassVar[type[Keys]]
    signals: ClassVar[Mapping[str, Signal]] = {}
    overlaps = False  # it can take the next sample before the last is out
    controls = False  # it says when a run is done
    repeats = False  # it can serve a second run of a sample with nothing loaded again
    needs_control = False  # another interface must say when the run is done
    bench: Bench

    def __init__(self, keys: Any, binder: Binder) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        """Go idle, and drop any transfers in progress."""

    def edge(self) -> int:
        """React to a rising edge. Return how many cycles may pass before the next call.

        The next call comes sooner if a watched port changes.
        """
        return FOREVER

    async def load(self, samples: Sequence[Sample]) -> None:
        """Load what the design needs before its start. Only with `overlaps` are there several."""

    async def start(self, samples: Sequence[Sample]) -> None:
        """Begin the run."""

    def on_done(self) -> None:
        """Note the cycle in which the design says that it is done."""

    async def finish(self) -> None:
        """Wait until this interface's part of the run is over."""

    def excuse(self) -> str:
        """Return what the bench is waiting for, to append to the report of a hang."""
        return ""

    async def collect(self) -> Sequence[Sample]:
        """Return the outputs that it carries, for each sample."""
        return ()

    async def release(self) -> None:
        """Get ready for the next run."""


def listed(carries: str | Sequence[str] | Mapping[str, object]) -> list[str]:
    return [carries] if isinstance(carries, str) else list(carries)
