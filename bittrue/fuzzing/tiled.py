"""Put an example on a core with external memory, whose buffers are so small that it is tiled."""

from dataclasses import replace

from bittrue.check.case import Example
from bittrue.golden.quant.rounding import FLOAT_RULES
from bittrue.rtlgen.external.design import core_for
from bittrue.rtlgen.external.tiling import BufferTooSmallError
from bittrue.rtlgen.options import Capacity
from bittrue.rtlgen.schedule.program import Schedule

CORES: list[dict[str, object]] = [
    {"lanes": 8, "in_lanes": 2, "bus_bits": 32, "activation_buffer": 256, "weight_buffer": 256},
    {"lanes": 32, "in_lanes": 4, "requantisers": 4, "activation_buffer": 384, "weight_buffer": 512},
    {"lanes": 4, "in_lanes": 1, "bus_bits": 128, "activation_buffer": 512, "weight_buffer": 64},
]


def as_tiled(example: Example, core: int) -> Example | None:
    """Return None if the example needs a float rule, or a larger buffer than the core's."""
    if any(layer.requant and layer.requant.rule in FLOAT_RULES for layer, _ in example.steps):
        return None
    options = {"memory": "external", **CORES[core % len(CORES)]}
    tiled = replace(example, options=options, writable=True, seed=0)
    try:
        core_for(Schedule(tiled.graph), tiled.settings.rtl, Capacity())
    except BufferTooSmallError:
        return None
    except Exception:  # the check meets it again, and reports it as the example's failure
        return tiled
    return tiled
