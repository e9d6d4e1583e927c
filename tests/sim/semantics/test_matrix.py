"""PTX matrix instructions, against numpy and the fragment layouts of the PTX manual."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.run import run
from support import silicon
from support.ptx import launch, listing

RANDOM = np.random.default_rng(5)
LANE = np.arange(32)[:, None]
GROUP, MEMBER = LANE >> 2, LANE & 3
BITS = {"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "e5m2": 8, "f16": 16, "bf16": 16, "f64": 64}


def encode(numbers, name):
    """The bytes of small whole numbers, packed in this type."""
    if name in ("f16", "f32", "f64"):
        return numbers.astype(f"<f{int(name[1:]) // 8}").tobytes()
    bits = BITS.get(name, 32)
    if name in ("bf16", "tf32"):
        numbers = numbers.astype(np.float32).view(np.uint32) >> (32 - bits)
    elif name == "e5m2":
        numbers = numbers.astype(np.float16).view(np.uint16) >> 8
    return np.packbits(numbers.reshape(-1, 1) >> np.arange(bits) & 1, bitorder="little").tobytes()


def operands(m, n, k, a, b):
    def factor(name, shape):
        low, high = {"b1": (0, 2), "u4": (0, 16), "u8": (0, 256), "s8": (-128, 128)}.get(
            name, (-7, 8)
        )
        return RANDOM.integers(low, high, shape)

    return factor(a, (m, k)), factor(b, (k, n)), RANDOM.integers(-99, 99, (m, n))


def fragment(matrix, run):
    """Element i of each lane, for A or C; or for B, given its transpose."""
    i, tiles = np.arange(matrix.size // 32), len(matrix) // 8
    return matrix[
        GROUP + 8 * (i // run % tiles), run * MEMBER + i % run + 4 * run * (i // run // tiles)
    ]


def execute(body, data, size):
    x = np.frombuffer(data, np.uint8)
    text = listing(f".reg .b32 %w<64>; .reg .b64 %q<64>; {body}")
    return (
        run(text, "ptx", launch(32), {"x": x, "y": np.zeros(size, np.uint8)}).buffers["y"].tobytes()
    )


def braces(names):
    return "{" + ", ".join(names) + "}"


def on_registers(opcode, sources, size, bits=32):
    """Runs an instruction on vectors whose bytes are given, one lane after another."""
    stem, step, body, vectors, offset = "%w" if bits == 32 else "%q", bits // 8, "", [], 0
    names = (f"{stem}{n}" for n in range(64))
    for data in sources:
        vectors.append([next(names) for _ in range(len(data) // 32 // step)])
        body += f"mad.wide.u32 %d0, %i, {len(data) // 32}, %x;"
        for n, name in enumerate(vectors[-1]):
            body += f"ld.global.b{bits} {name}, [%d0+{offset + n * step}];"
        offset += len(data)
    results = [next(names) for _ in range(size // 32 // step)]
    body += f"{opcode} {', '.join(map(braces, [results, *vectors]))};"
    body += f"mad.wide.u32 %d0, %i, {size // 32}, %y;"
    body += "".join(f"st.global.b{bits} [%d0+{n * step}], {r};" for n, r in enumerate(results))
    return execute(body, b"".join(sources), size)


def mma(shape, types, a, b, c, expected, suffix=""):
    d_type, a_type, b_type, c_type = types.split(".")
    run = max(32 // BITS.get(a_type, 32), 1)
    sources = [
        encode(fragment(a, run), a_type),
        encode(fragment(b.T, run), b_type),
        encode(fragment(c, 2), c_type),
    ]
    wanted = encode(fragment(expected, 2), d_type)
    opcode = f"mma.sync.aligned.{shape}.row.col.{types}{suffix}"
    assert on_registers(opcode, sources, len(wanted), 64 if d_type == "f64" else 32) == wanted


@pytest.mark.parametrize(
    ("m", "k", "types"),
    [
        (16, 8, "f16.f16.f16.f16"),
        (16, 16, "f32.f16.f16.f32"),
        (16, 16, "f32.bf16.bf16.f32"),
        (16, 4, "f32.tf32.tf32.f32"),
        (16, 8, "f32.tf32.tf32.f32"),
        (16, 16, "f32.e5m2.e5m2.f32"),
        (16, 32, "f32.e5m2.e5m2.f32"),
        (8, 4, "f64.f64.f64.f64"),
        (16, 16, "f64.f64.f64.f64"),
        (8, 16, "s32.u8.s8.s32"),
        (16, 32, "s32.s8.u8.s32"),
        (16, 64, "s32.s4.u4.s32"),
        (16, 256, "s32.b1.b1.s32"),
    ],
)
def test_mma(m, k, types):
    a, b, c = operands(m, 8, k, *types.split(".")[1:3])
    mma(f"m{m}n8k{k}", types, a, b, c, a @ b + c, ".and.popc" * ("b1" in types))


def test_an_integer_product_wraps_or_saturates():
    a, b, c = operands(16, 8, 32, "s8", "s8")
    c = np.where(c < 0, -(2**31), 2**31 - 1)
    mma("m16n8k32", "s32.s8.s8.s32", a, b, c, a @ b + c)
    clipped = np.clip(a @ b + c, -(2**31), 2**31 - 1)
    mma("m16n8k32", "s32.s8.s8.s32", a, b, c, clipped, ".satfinite")


def test_float_products_have_every_bit_of_the_recording():
    case = "kernel-mma-half"
    text = (silicon.ROOT / case / "kernel.ptx").read_text()
    got = run(text, "ptx", silicon.read_launch(case), silicon.read_arrays(case, "inputs")).buffers
    for name, expected in silicon.read_arrays(case, "expected").items():
        assert got[name].tobytes() == expected.tobytes(), name


@pytest.mark.parametrize("strided", [True, False])
@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize(
    ("m", "n", "k", "factor", "total", "counts"),
    [
        (16, 16, 16, "f16", "f32", (8, 8, 8)),
        (8, 32, 16, "f16", "f16", (8, 8, 4)),
        (32, 8, 16, "bf16", "f32", (8, 2, 8)),
        (16, 16, 8, "tf32", "f32", (4, 4, 8)),
        (8, 32, 16, "s8", "s32", (1, 4, 8)),
    ],
)
def test_wmma(strided, layout, m, n, k, factor, total, counts):
    a, b, c = operands(m, n, k, factor, factor)
    stored = [x if layout == "row" else x.T for x in (a, b, c, a @ b + c)]
    form, body, data, vectors = f"sync.aligned.{layout}.m{m}n{n}k{k}", "", b"", []
    for index, (role, name) in enumerate(zip("abc", (factor, factor, total), strict=True)):
        vectors.append(braces(f"%w{8 * index + r}" for r in range(counts[index])))
        stride = f", {stored[index].shape[1]}" * strided
        body += f"wmma.load.{role}.{form}.global.{name} {vectors[-1]}, [%x+{len(data)}] {stride};"
        data += encode(stored[index], name)
    types = f"{total}.{total}" if factor == "f16" else f"{total}.{factor}.{factor}.{total}"
    body += f"wmma.mma.{form}.{layout}.{types} {vectors[2]}, {', '.join(vectors)};"
    body += f"wmma.store.d.{form}.global.{total} [%y], {vectors[2]} {stride};"
    expected = encode(stored[3], total)
    assert execute(body, data, len(expected)) == expected


TILES = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
FILL = """.shared .align 16 .b8 tile[528]; mov.u32 %r1, tile; mad.lo.u32 %r1, %i, 16, %r1;
    mad.wide.u32 %d0, %i, 16, %x; ld.global.v4.b32 {%w0, %w1, %w2, %w3}, [%d0];"""
WORDS = "{%w0, %w1, %w2, %w3}"
COPY = f"mad.wide.u32 %d0, %i, 16, %y; st.global.v4.b32 [%d0], {WORDS};"


@pytest.mark.parametrize("trans", ["", ".trans"])
def test_ldmatrix_and_stmatrix(trans):
    fragments = (TILES.transpose(0, 2, 1) if trans else TILES).reshape(4, 32, 2).transpose(1, 0, 2)
    form = f"sync.aligned.m8n8.x4{trans}.shared.b16"
    body = f"{FILL} st.shared.v4.b32 [%r1], {WORDS}; ldmatrix.{form} {WORDS}, [%r1]; {COPY}"
    assert execute(body, TILES.tobytes(), 512) == fragments.tobytes()
    body = f"{FILL} stmatrix.{form} [%r1], {WORDS}; ld.shared.v4.b32 {WORDS}, [%r1]; {COPY}"
    assert execute(body, fragments.tobytes(), 512) == TILES.tobytes()


def test_a_row_must_be_aligned():
    body = f"{FILL} ldmatrix.sync.aligned.m8n8.x4.shared.b16 {WORDS}, [%r1+8];"
    with pytest.raises(ExecutionError, match=r"ldmatrix.*lane 0 .* not aligned to 16 bytes"):
        execute(body, TILES.tobytes(), 512)


def test_movmatrix():
    body = """mad.wide.u32 %d0, %i, 4, %x; ld.global.b32 %r0, [%d0];
        movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0; st.global.b32 [%out], %r0;"""
    assert execute(body, TILES[0].tobytes(), 128) == TILES[0].T.tobytes()
