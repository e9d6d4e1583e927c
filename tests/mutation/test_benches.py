"""Each module passes its benches, and each kind of bench fails once a fault is injected."""

import pytest

from bittrue.mutation.benches.table import all_benches
from bittrue.rtlgen import hdl

BENCHES = all_benches()
FIRST = {bench.module: bench for bench in reversed(BENCHES)}
QUICK = [FIRST[f"bt_{name}"] for name in ("requant", "mac_array", "softmax", "link", "dma")]


@pytest.mark.parametrize(
    "bench",
    [pytest.param(each, marks=[] if each in QUICK else pytest.mark.long) for each in BENCHES],
    ids=lambda bench: bench.module,
)
def test_the_module_passes(bench):
    assert bench.failure() is None


@pytest.mark.parametrize(
    ("module", "old", "new", "complaint"),
    [
        ("bt_requant", "scaled < 0 ? -1 : 1", "1", "value_o is"),
        ("bt_lut_multiply", "signed'(input_i)", "input_i", "product_o is"),
        ("bt_output_queue", "Depth = 512", "Depth = 256", "the output queue overflowed"),
        ("bt_fifo", "Depth - 2 - Margin", "Depth - 1", "almost_full_o"),
        ("bt_formula", "signed'(bytes[15:0])", "bytes[15:0]", "bytes: number"),
        ("bt_mac_products", "n + LutLanes < Lanes", "n + LutLanes <= Lanes", "lut_lanes_o is"),
    ],
)
def test_a_fault_is_reported(module, old, new, complaint):
    assert old in hdl.module(module)
    assert complaint in FIRST[module].failure(
        {f"{module}.sv": hdl.module(module).replace(old, new)}
    )
