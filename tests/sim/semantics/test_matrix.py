"""PTX matrix instructions, against numpy and the fragment layouts of the PTX manual."""

import math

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


FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "e5m2": (5, 2), "e4m3": (4, 3)}


def decoded(code, name):
    """Return a float's value, and the exponent by which a tensor core aligns it."""
    exponent_bits, fraction_bits = FORMATS[name]
    field, fraction = divmod(int(code) % 2 ** (exponent_bits + fraction_bits), 2**fraction_bits)
    exponent = max(field, 1) - (2 ** (exponent_bits - 1) - 1)
    value = (min(field, 1) + fraction / 2**fraction_bits) * 2.0**exponent
    if field == 2**exponent_bits - 1 and (name != "e4m3" or fraction == 7):
        value = math.nan if fraction else math.inf
    return -value if code >> exponent_bits + fraction_bits else value, exponent


def tensor_sum(row, column, total, name):
    """Return the bits of one result, by the rule in docs/isa/floats.md."""
    terms = [total, *((x * y, m + n) for (x, m), (y, n) in zip(row, column, strict=True))]
    exact = sum(value for value, _ in terms)
    if math.isfinite(exact):
        unit = 2.0 ** (max((exponent for value, exponent in terms if value), default=0) - 25)
        exact = sum(int(value / unit) for value, _ in terms) * unit
    with np.errstate(over="ignore"):
        result = np.float16(exact) if name == "f16" else np.float32(exact)
    if name == "f32" and abs(exact) < 2.0**128 and abs(float(result)) > abs(exact):
        result = np.nextafter(result, np.float32(0))
    bits = result.view(f"u{result.itemsize}")
    return 2 ** (8 * result.itemsize - 1) - 1 if math.isnan(exact) else int(bits)


@pytest.mark.parametrize("spread", ["near one", "tiny", "huge", "any", "all of a kind"])
@pytest.mark.parametrize(
    ("k", "total", "a", "b"),
    [
        (16, "f32", "f16", "f16"),
        (16, "f16", "f16", "f16"),
        (8, "f16", "f16", "f16"),
        (16, "f32", "bf16", "bf16"),
        (32, "f32", "e4m3", "e5m2"),
        (32, "f16", "e5m2", "e4m3"),
    ],
)
def test_float_products_truncate_their_terms_at_every_magnitude(k, total, a, b, spread):
    rng = np.random.default_rng(k)

    def codes(name, shape):
        exponent_bits, fraction_bits = FORMATS[name]
        top = 2**exponent_bits
        ranges = {"near one": (top // 2 - 4, top // 2), "tiny": (0, 3), "huge": (top // 2, top - 1)}
        fields = rng.integers(*ranges.get(spread, (0, top)), shape) + top * rng.integers(
            0, 2, shape
        )
        fractions = rng.integers(0, 2**fraction_bits, shape) * rng.integers(0, 2, shape)
        if spread == "all of a kind":  # so that the sums are as large as their terms allow
            fields, fractions = np.full(shape, top // 2), 2**fraction_bits - 1 - fractions % 2
        return (fields << fraction_bits | fractions).astype(f"u{(sum(FORMATS[name]) + 1) // 8}")

    left, right, c = codes(a, (16, k)), codes(b, (8, k)), codes(total, (16, 8))
    rows, columns = (
        [[decoded(x, t) for x in line] for line in m] for m, t in ((left, a), (right, b))
    )
    expected = np.zeros_like(c)
    for i, j in np.ndindex(c.shape):
        expected[i, j] = tensor_sum(rows[i], columns[j], decoded(c[i, j], total), total)
    sources = [fragment(m, 4 // m.itemsize).tobytes() for m in (left, right)]
    opcode = f"mma.sync.aligned.m16n8k{k}.row.col.{total}.{a}.{b}.{total}"
    got = on_registers(opcode, [*sources, fragment(c, 2).tobytes()], c.nbytes)
    assert np.frombuffer(got, c.dtype).tolist() == fragment(expected, 2).ravel().tolist()


@pytest.mark.parametrize("types", ["f32.f16.f16.f32", "s32.s8.s8.s32"])
@pytest.mark.parametrize(
    ("register", "stored", "lane"), [(0, 0, 8), (1, 2, 8), (4, 0, 1), (7, 1, 9)]
)
def test_an_undefined_element_taints_only_its_row_column_or_sum(types, register, stored, lane):
    """Lane 9 leaves one register of A, B or C unset: that is row 2, or column 2."""
    k = 16 if "f16" in types else 32
    body = "setp.ne.u32 %p0, %i, 9;"
    body += "".join(f"{'@%p0' * (n == register)} mov.b32 %w{n}, 0x3c013c01;" for n in range(10))
    body += f"""mma.sync.aligned.m16n8k{k}.row.col.{types} {{%w10, %w11, %w12, %w13}},
        {{%w0, %w1, %w2, %w3}}, {{%w4, %w5}}, {{%w6, %w7, %w8, %w9}};"""
    execute(f"{body} st.global.b32 [%out], %w{10 + 3 - stored};", b"0", 128)
    with pytest.raises(ExecutionError, match=f"lane {lane} "):
        execute(f"{body} st.global.b32 [%out], %w{10 + stored};", b"0", 128)
