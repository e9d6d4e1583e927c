import numpy as np
import pytest

from bittrue.errors import InputError
from bittrue.isa.builder import Builder
from bittrue.isa.compile import compile_plan
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan
from bittrue.isa.sass.parse import parse_function
from bittrue.sim.run import run
from support.sass_paths import faults
from support.sass_tools import READERS, inspect, meaning


def start(element=Element.INT32, threads=32):
    k = Builder("k", threads)
    return k, k.array("x", element), k.array("y", element, writable=True)


def execute(k, x, outputs):
    """The result of NVIDIA's reading of the cubin, our mnemonics, and the launch."""
    program = compile_plan(KernelPlan(k.finish(), {}), "sass")
    ours = parse_function(program.text, "k")
    assert faults(ours) == set()
    theirs = inspect(program.files()["kernel.cubin"], *READERS["nvdisasm"])
    assert meaning(parse_function(theirs, "k")) == meaning(ours)
    outcome = run(theirs, "sass", program.launch, {"x": x, "y": np.zeros(outputs, x.dtype)})
    return outcome.buffers["y"], [each.mnemonic for each in ours.instructions], program.launch


@pytest.mark.parametrize("width", [1, 2, 4])
def test_words_cross_the_block_through_shared_memory_without_copies(width):
    k, x, y = start(threads=64)
    k.shared("odd", Element.INT8, 3)
    tile = k.shared("tile", Element.INT32, 64 * width)
    with k.each_thread() as thread:
        index = thread * width
        k.store_words(tile, index, k.load_words(x, index, width))
        k.barrier()
        k.store_words(y, index, [w + 1 for w in k.load_words(tile, (thread ^ 63) * width, width)])
    data = np.arange(64 * width, dtype=np.int32)
    result, mnemonics, launch = execute(k, data, data.size)
    np.testing.assert_array_equal(result, data.reshape(64, width)[::-1].ravel() + 1)
    assert "MOV" not in mnemonics
    assert launch.sass.static_shared_bytes == 16 + data.nbytes


def test_words_out_of_order_repeated_or_constant_are_gathered():
    k, x, y = start()
    with k.each_thread() as thread, k.when(thread < 2):
        _, b, c, _ = k.load_words(x, thread * 4, 4)
        k.store_words(y, thread * 8, [c, b, b, k.constant(-7)])
        k.store_words(y, thread * 8, [b, c], offset=4)
    result, *_ = execute(k, np.arange(8, dtype=np.int32), 16)
    assert result.tolist() == [2, 1, 1, -7, 1, 2, 0, 0, 6, 5, 5, -7, 5, 6, 0, 0]


def test_an_address_follows_its_index():
    k, x, y = start()
    with k.each_thread() as thread:
        index = k.variable("index", thread)
        total = k.variable("total", k.load(x, index))
        with k.loop(2):
            total.set(total + k.load(x, index))
            index.set(index + 1)
            total.set(total + k.load(x, index))
        k.store(y, thread, total)
    result, *_ = execute(k, np.arange(34, dtype=np.int32), 32)
    np.testing.assert_array_equal(result, 5 * np.arange(32) + 4)


def test_floats_keep_denormals():
    k, x, y = start(Element.FLOAT32)
    with k.each_thread() as thread:
        (value,) = k.load_floats(x, thread)
        total = k.float_variable("total", value + value * k.float_constant(2))
        total.accumulate(value, k.float_constant(4))
        k.store(y, thread, total.max(k.float_constant(0)))
    data = np.ldexp(np.arange(-16, 16), -149).astype(np.float32)
    result, *_ = execute(k, data, 32)
    assert result.view(np.int32).tolist() == [max(7 * n, 0) for n in range(-16, 16)]


def test_the_matrix_product_accumulates_in_place():
    k, x, y = start()
    with k.each_thread() as lane:
        row, column = lane >> 2, lane & 3
        a = [k.load(x, row * 8 + column + offset) for offset in (0, 64, 4, 68)]
        b = [k.load(x, row * 8 + column + offset) for offset in (128, 132)]
        c = [k.variable("c", 0) for _ in range(4)]
        with k.loop(3):
            k.intrinsic("mma.s8", c, [*a, *b, *c])
        k.store_words(y, lane * 2, c[:2])
        k.store_words(y, lane * 2, c[2:], offset=64)
    data = np.random.default_rng(0).integers(-128, 128, (24, 32), dtype=np.int8)
    result, mnemonics, _ = execute(k, data.view(np.int32).ravel(), 128)
    wide = data.astype(np.int32)
    np.testing.assert_array_equal(result.reshape(16, 8), 3 * wide[:16] @ wide[16:].T)
    assert mnemonics.count("MOV") == 5  # the four zeros and the counter


def test_an_unknown_intrinsic_is_named():
    k, *_ = start()
    k.intrinsic("teleport")
    with pytest.raises(InputError, match="SASS has no intrinsic teleport"):
        compile_plan(KernelPlan(k.finish(), {}), "sass")
