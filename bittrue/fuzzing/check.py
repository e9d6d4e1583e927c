"""One example on one backend: whether it failed, why, and which of the backend's bins it hit."""

import atexit
import contextlib
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bittrue.backends.base import Settings
from bittrue.check.case import Example
from bittrue.check.compare import Mismatch
from bittrue.check.heat import HeatMap
from bittrue.check.run import BackendCheck
from bittrue.errors import ExecutionError, ToolError
from bittrue.golden.quant.rounding import FLOAT_RULES
from bittrue.isa.plans import SharedPlans
from bittrue.listing.device import card as cards
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.verilator.coverage import Hits
from bittrue.tb.verilator.toolchain import RejectedDesignError

if TYPE_CHECKING:
    from bittrue.tb.simulator import Simulator

# The writable designs that examples share, by the float rule that each can round by.
_LIVE: dict[str | None, list[dict[str, object]]] = {
    None: [
        {"lanes": 16},
        {"lanes": 1},
        {"lanes": 24, "in_lanes": 8, "requantisers": 1, "lut_lanes": 2},
    ],
    "float32": [{"lanes": 7, "requantisers": 4}],
    "float64": [{"lanes": 4, "in_lanes": 2, "requantisers": 1}],
}
_STREAMS: list[dict[str, object]] = [
    {},
    {"stream_bits": 32, "writable": True},
    {"stream_bits": 128},
    {"writable": True},
    {"stream_bits": 16},
    {},
    {"stream_bits": 64},
]


@dataclass(frozen=True)
class Failure:
    backend: str
    cause: str  # the same for every example that one fault breaks, as far as can be told
    detail: str
    heat: HeatMap | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.backend, self.cause


def as_live(example: Example, shard: int) -> Example:
    """The example on one of the writable designs, which need no build of their own."""
    rules = (layer.requant.rule for layer, _ in example.steps if layer.requant)
    choices = _LIVE[next((rule for rule in rules if rule in FLOAT_RULES), None)]
    return replace(example, options=choices[shard % len(choices)], writable=True, seed=0)


def as_fixed(example: Example, streaming: int | None) -> Example:
    """No shared design has AXI4-Stream ports, so `streaming` counts through their variants."""
    ports = (
        {} if streaming is None else {"interface": "axis", **_STREAMS[streaming % len(_STREAMS)]}
    )
    return replace(example, options={**example.options, **ports})


def check(
    example: Example,
    backend: str,
    card: cards.Card | None = None,
    meter: "Meter | None" = None,
    plans: SharedPlans | None = None,
) -> tuple[Failure | None, set[str]]:
    """Only a missing or broken tool raises. A generator that refuses or crashes has failed."""
    live = _live_simulator if example.writable else None
    settings = replace(example.settings, live=live, plans=plans)
    if meter:
        settings = replace(settings, live=lambda design: meter.simulator(design, example))
    failure, bins = run_once(example, backend, settings)
    if card and not failure and backend in cards.ISAS:
        failure, _ = run_once(example, backend, replace(settings, card=card))
        failure = failure and replace(failure, cause=f"on the card, {failure.cause}")
    return failure, bins


def run_once(example: Example, backend: str, settings: Settings) -> tuple[Failure | None, set[str]]:
    error: Exception | None
    try:
        result = BackendCheck(backend, example.graph, settings).run(example.golden)
        error = result.error
    except Exception as crash:
        error = crash
    if isinstance(error, ToolError) and not isinstance(error, RejectedDesignError):
        raise error
    if error:
        cause = re.sub(r"\(.*?\)|-?\b(0x)?\d[\d,a-f]*", "", str(error).partition("\n")[0])
        summary = " ".join(cause.replace(":", " ").split()[:12])
        return Failure(backend, f"{type(error).__name__}, {summary}", str(error)), set()
    assert result.execution
    mismatch = result.mismatch
    failure = Failure(backend, _cause(mismatch), str(mismatch), mismatch.heat) if mismatch else None
    return failure, set(result.execution.features)


def _cause(mismatch: Mismatch) -> str:
    size = "off by one" if abs(mismatch.got - mismatch.expected) == 1 else "wrong"
    return f"{mismatch.kind} {size}"


_simulators: dict[tuple[object, ...], "Simulator"] = {}


def _live_simulator(design: Design, coverage: str | None = None) -> "Simulator":
    """One for each writable design, for as long as this process lives. It restarts if it dies."""
    from bittrue.tb.simulator import Simulator

    key = (coverage, design.x_address_bits, *design.sources.values())
    if key not in _simulators:
        _simulators[key] = Simulator(design, coverage=coverage)
        atexit.register(_simulators[key].__exit__)
    return _simulators[key]


class Meter:
    """Gives a shard simulators that measure coverage, and reads each once, at the shard's end."""

    def __init__(self, level: str) -> None:
        self._level = level
        self._used: set[Simulator] = set()
        self._fixed = contextlib.ExitStack()

    def simulator(self, design: Design, example: Example) -> "Simulator":
        from bittrue.tb.simulator import Simulator

        if example.writable:
            simulator = _live_simulator(design, self._level)
        else:
            fixed = Simulator(design, seed=example.seed, coverage=self._level)
            simulator = self._fixed.enter_context(fixed)
        self._used.add(simulator)
        return simulator

    def finish(self) -> Hits:
        hits = Hits()
        with self._fixed:
            for simulator in self._used:
                # A death here costs that simulator's counts, and not the shard's findings.
                with contextlib.suppress(ExecutionError):
                    hits.update(simulator.take_coverage())
        return hits
