"""What a design exercises, by name, for a campaign's coverage."""

from collections.abc import Callable, Iterator

from bittrue.rtlgen.configure.plan import Plan

_PRESENT: dict[str, Callable[[Plan], bool]] = {
    "writable": lambda plan: plan.hardware.writable,
    "fixed": lambda plan: not plan.hardware.writable,
    "one lane": lambda plan: plan.hardware.split.out_lanes * plan.hardware.split.in_lanes == 1,
    "an adder tree": lambda plan: plan.hardware.split.in_lanes > 1,
    "several requantisers": lambda plan: plan.hardware.split.requantisers > 1,
    "a part-filled tile": lambda plan: any(
        run.nest.last_tile_lanes < run.nest.lanes for run in plan.passes
    ),
    "a part-filled step": lambda plan: any(
        run.nest.tail < run.split.in_lanes and not run.nest.lanewise for run in plan.passes
    ),
    "exact float rounding": lambda plan: any("float" in run.task.scale.rule for run in plan.passes),
    "tables narrower than the sums": lambda plan: (
        1 < plan.hardware.arithmetic.table_bits < plan.hardware.arithmetic.sum_bits
    ),
}
_SWITCHES = ("fast_mac", "ternary", "shared_requant", "has_clamp")

FEATURES = (
    *_PRESENT,
    *(f"{switch} {state}" for switch in _SWITCHES for state in ("on", "off")),
    *("memory ports", "axis ports", "wide streams", "an upload on a stream"),
)


def features(plan: Plan, interface: str, stream_bytes: int) -> Iterator[str]:
    yield from (name for name, holds in _PRESENT.items() if holds(plan))
    for switch in _SWITCHES:
        yield f"{switch} {'on' if getattr(plan.hardware.arithmetic, switch) else 'off'}"
    yield f"{interface} ports"
    if stream_bytes > 1:
        yield "wide streams"
    if interface == "axis" and plan.hardware.writable:
        yield "an upload on a stream"
