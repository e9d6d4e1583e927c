"""Variations of a design file that each correct one common mistake, and need no rebuild.

When a DUT fails, these are tried to see whether the fault is in its design file.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.interfaces.packing import Layout

_STEPS = (1, -1, 2, -2)


def neighbours(
    design: DesignFile, harness: Harness, tensors: Iterable[str]
) -> Iterator[tuple[str, DesignFile]]:
    """Yield each variation, with its change as the user would write it."""
    if harness.resets:
        was_high = harness.resets[0][1]
        flipped = replace(design, reset_active="low" if was_high else "high")
        yield f'reset_active = "{flipped.reset_active}"', flipped
    names = list(tensors)
    for chosen in (*([name] for name in names), names):
        layouts = {name: design.tensors.get(name, Layout()) for name in chosen}
        turned = {name: replace(old, msb_first=not old.msb_first) for name, old in layouts.items()}
        keys = (
            f"tensors.{n}.msb_first = {str(new.msb_first).lower()}" for n, new in turned.items()
        )
        yield " and ".join(keys), replace(design, tensors=design.tensors | turned)
    timed = [
        n
        for n, table in enumerate(design.interface)
        if "latency" in table or table["protocol"] == "memory"
    ]
    for step in _STEPS:
        for places in (*([n] for n in timed), *([timed] if timed[1:] else [])):
            tables = list(design.interface)
            for n in places:
                tables[n] = tables[n] | {"latency": tables[n].get("latency", 1) + step}
            keys = (f"latency = {tables[n]['latency']} for interface[{n}]" for n in places)
            yield " and ".join(keys), replace(design, interface=tuple(tables))
