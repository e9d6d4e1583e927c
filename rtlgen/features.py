"""What a design exercises, by name, for a campaign's coverage."""

from collections.abc import Iterator

from bittrue.rtlgen.plan import Plan


def features(plan: Plan) -> Iterator[str]:
    split, arithmetic = plan.hardware.split, plan.hardware.arithmetic
    nests = [run.nest for run in plan.passes]
    present = {
        "writable": plan.hardware.writable,
        "fixed": not plan.hardware.writable,
        "one lane": split.out_lanes * split.in_lanes == 1,
        "an adder tree": split.in_lanes > 1,
        "several requantisers": split.requantisers > 1,
        "a part-filled tile": any(nest.last_tile_lanes < nest.lanes for nest in nests),
        "a part-filled step": any(n.tail < split.in_lanes and not n.lanewise for n in nests),
        "exact float rounding": any("float" in run.task.scale.rule for run in plan.passes),
    }
    yield from (name for name, holds in present.items() if holds)
    for switch in ("fast_mac", "ternary", "shared_requant", "has_clamp"):
        yield f"{switch} {'on' if getattr(arithmetic, switch) else 'off'}"
