"""WMMA against numpy, with each element where AMD's matrix instruction calculator puts it."""

import ml_dtypes
import numpy as np
import pytest

from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.rdna.wmma import SHAPES
from bittrue.sim.run import run
from support.judges import assemble_rdna
from support.snippets import rdna_listing, run_rdna

TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "i32": np.int32,
    "iu8": np.int8,
    "iu4": np.int8,
}
ON_RDNA3 = [name for name in SHAPES if "f8" not in name and "p8" not in name and "x32" not in name]


def factor_places(arch, lanes, bits, depth, i, k):
    """The lanes that hold A[i][k] or B[k][i], and its number among their elements."""
    if arch == "gfx1100":
        return range(i, lanes, 16), k
    lane, element = {
        (32, 16, 16): (16 * (k // 4 % 2), 4 * (k // 8) + k % 4),
        (32, 8, 16): (16 * (k // 8), k % 8),
        (32, 4, 16): (16 * (k // 8), k % 8),
        (32, 4, 32): (16 * (k // 16), k % 16),
        (64, 16, 16): (32 * (k // 8) + 16 * (k // 4 % 2), k % 4),
        (64, 8, 16): (32 * (k // 4 % 2) + 16 * (k // 8), k % 4),
        (64, 4, 16): (16 * (k // 8), k % 8),
        (64, 4, 32): (32 * (k // 8 % 2) + 16 * (k // 16), k % 8),
    }[lanes, bits, depth]
    return [lane + i], element


def result_places(arch, lanes, bits, i, j):
    if arch == "gfx1100":  # a 16-bit result is the low half of its register
        return [16 * (i % (lanes // 16)) + j], i // (lanes // 16) * (32 // bits)
    if lanes == 32:
        return [16 * (i // 8) + j], i % 8
    return [32 * (i // 4 % 2) + 16 * (i // 8) + j], i % 4


def in_registers(matrix, name, lanes, places):
    """Eight words for each lane, and how many are in use."""
    typed = matrix.astype(TYPES[name])
    bits = 4 if name == "iu4" else 8 * typed.itemsize
    codes, words, used = typed.view(f"u{typed.itemsize}"), np.zeros((lanes, 8), np.uint32), 0
    for (row, column), code in np.ndenumerate(codes):
        owners, element = places(bits, row, column)
        word, shift = divmod(element * bits, 32)
        words[list(owners), word] |= np.uint32(int(code) % 2**bits << shift)
        used = max(used, word + 1)
    return words, used


@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize(
    ("arch", "name"), [*(("gfx1100", x) for x in ON_RDNA3), *(("gfx1201", x) for x in SHAPES)]
)
def test_wmma_multiplies_matrices(arch, name, lanes):
    total, shape, *factors = name.split("_")
    depth, rng = int(shape[-2:]), np.random.default_rng(0)
    (a, b), c = rng.integers(-3, 4, (2, 16, depth)), rng.integers(-9, 9, (16, 16))

    def factor(bits, i, k):
        return factor_places(arch, lanes, bits, depth, i, k)

    def result(bits, i, j):
        return result_places(arch, lanes, bits, i, j)

    operands = [
        in_registers(c, total, lanes, result),
        in_registers(a, factors[0], lanes, factor),
        in_registers(b, factors[-1], lanes, factor),
    ]
    d, left, right = (f"v[{8 * n}:{8 * n + used - 1}]" for n, (_, used) in enumerate(operands, 1))
    wmma = f"v_wmma_{name} {d}, {left}, {right}, {d}" + " neg_lo:[1,1,0]" * (total == "i32")
    assemble_rdna(wmma, arch, f"-mattr=+wavefrontsize{lanes}")
    code = [
        "s_load_b64 s[2:3], s[0:1], 0",
        "v_mul_u32_u24 v0, 96, v0",
        "s_waitcnt 0",
        *(
            f"global_load_b128 v[{8 + n}:{11 + n}], v0, s[2:3] offset:{4 * n}"
            for n in range(0, 24, 4)
        ),
        "s_waitcnt 0",
        wmma,
        *(f"global_store_b128 v0, v[{8 + n}:{11 + n}], s[2:3] offset:{4 * n}" for n in (0, 4)),
    ]
    text = rdna_listing(code, arch, wavefront_size32=int(lanes == 32))
    launch = Launch("k", (1, 1, 1), (lanes, 1, 1), (Buffer("x"),) * 2)
    got = run(text, "rdna", launch, {"x": np.hstack([words for words, _ in operands])}).buffers["x"]
    np.testing.assert_array_equal(got[:, :8], in_registers(a @ b.T + c, total, lanes, result)[0])


def test_a_constant_is_every_element_of_c():
    code = "v_mov_b32 v4, 0; v_mov_b32 v5, 0; v_mov_b32 v6, 0; v_mov_b32 v7, 0; "
    code += "v_wmma_f16_16x16x16_f16 v[0:3], v[4:7], v[4:7], -2.0"
    assert (run_rdna(code, ["v0", "v3"], "gfx1201").view(np.float16) == -2).all()
