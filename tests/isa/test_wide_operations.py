"""Wide accesses, shared memory, barriers and dot products, in one kernel on every ISA."""

import numpy as np
import pytest

from bittrue.isa.compile import compile_plan
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.sim.run import run

TARGETS = [*((isa, "gfx1100") for isa in ("ptx", "sass", "rdna", "air")), ("rdna", "gfx1030")]


@pytest.mark.parametrize(("isa", "arch"), TARGETS)
def test_two_waves_swap_rows_through_shared_memory(isa, arch):
    k = LayerBuilder("swap", threads=64)
    x, y = k.array("x", Element.INT8), k.array("y", Element.INT32, writable=True)
    firsts, rows = k.shared("firsts", Element.INT8, 64), k.shared("rows", Element.INT8, 64 * 16)
    with k.each_thread() as thread:
        mine = k.load_words(x, thread * 16, 4)
        k.store_words(rows, thread * 16, mine)
        k.store(firsts, thread, mine[0])
        k.barrier()
        theirs = k.load_words(rows, (63 - thread) * 16, 2, offset=8)
        total = k.variable("total", k.load(firsts, 63 - thread))
        total.accumulate_bytes(mine[1], theirs[1])
        k.store_words(y, thread * 2, [total, theirs[0]])
    program = compile_plan(k.plan(), isa, arch)

    data = np.random.default_rng(0).integers(-128, 128, (64, 16), np.int8)
    buffers = {"x": data, "y": np.zeros((64, 2), np.int32)}
    got = run(program.text, isa, program.launch, buffers).buffers["y"]
    products = data[:, 4:8].astype(int) * data[::-1, 12:]
    np.testing.assert_array_equal(got[:, 0], products.sum(axis=1) + data[::-1, 0])
    np.testing.assert_array_equal(got[:, 1], data.view(np.int32)[::-1, 2])
