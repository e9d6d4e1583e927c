"""AIR's floats, vectors, structs, variables and function constants."""

import random

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.sim.air.decode import instructions
from support.air import air_module, mutate, run_air
from support.air_jit import run_on_cpu
from support.air_values import FUNCTIONS, SLOT, RandomValues

EDGES = [0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 1e-40, 1e-6, 7e4, 3e38, np.inf, -np.inf, np.nan]
NONE = np.zeros(1, np.uint8)


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_match_the_jit(seed):
    rng, threads, size = np.random.default_rng(seed), 40, 40
    pool = np.float32([*EDGES, *rng.normal(0, 30, 50), *rng.random(20, np.float32) * 1e-30])
    x, y = rng.choice(pool, (threads, 64)), np.zeros((threads, size, SLOT), np.uint8)
    text = air_module(RandomValues(random.Random(seed), size).text, extra=FUNCTIONS)
    theirs = run_on_cpu(text, {"x": x, "y": y}, threads)["y"]
    assert len(np.unique(theirs)) > 200
    np.testing.assert_array_equal(run_air(text, x, y, threads), theirs)


def apply(expression, x, source="float", result="float", dtype=np.float32, extra=""):
    """An expression of %a, %b and %c, for each row of x."""
    lines = []
    for n, name in enumerate("abc"[: x.shape[1]]):
        row = f"[{x.shape[1]} x {source}], ptr addrspace(1) %x, i32 %gid, i32 {n}"
        lines += [
            f"%p{n} = getelementptr {row}",
            f"%{name} = load {source}, ptr addrspace(1) %p{n}",
        ]
    lines += [f"%r = {expression}", f"%to = getelementptr {result}, ptr addrspace(1) %y, i32 %gid"]
    text = "\n".join([*lines, f"store {result} %r, ptr addrspace(1) %to", "ret void"])
    return run_air(air_module(text, extra=extra), x, np.zeros(len(x), dtype), len(x))


MATH = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "log10", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "exp10": lambda a: 10**a,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "saturate": lambda a: np.fmin(np.fmax(a, 0), 1),
    "sign": lambda a: np.nan_to_num(np.sign(a)),
    "fract": lambda a: a - np.floor(a),
    "pow": np.power,
    "atan2": np.arctan2,
    "fmod": np.fmod,
    "fmin": np.fmin,
    "fmax": np.fmax,
    "copysign": np.copysign,
    "fdim": lambda a, b: np.where(a <= b, 0, a - b),
    "clamp": lambda a, b, c: np.fmin(np.fmax(a, b), c),
    "fmax3": lambda a, b, c: np.fmax(np.fmax(a, b), c),
    "fmin3": lambda a, b, c: np.fmin(np.fmin(a, b), c),
}


@pytest.mark.parametrize("name", MATH)
def test_math_is_within_a_last_place_of_numpy(name):
    function, rng = MATH[name], np.random.default_rng(1)
    arity = getattr(function, "nin", None) or function.__code__.co_argcount
    edges = [e for e in EDGES if not (name in ("sin", "cos", "tan") and e == 3e38)]
    x = rng.choice(np.float32([*edges * 8, *rng.normal(0, 2, 100)]), (1000, arity))
    operands = ", ".join(f"float %{letter}" for letter in "abc"[:arity])
    ours = apply(f"call float @air.fast_{name}.f32({operands})", x)
    with np.errstate(all="ignore"):
        expected = function(*x.T.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(ours, expected, rtol=2**-23, atol=2**-149)


def test_denormals_are_flushed_as_the_options_say():
    option = '!air.compile_options = !{!90}\n!90 = !{!"air.compile.denorms_disable"}'
    x = np.float32([[1e-40, 1e10], [1e-20, -1e-20]])
    np.testing.assert_array_equal(apply("fmul float %a, %b", x), x[:, 0] * x[:, 1])
    assert apply("fmul float %a, %b", x, extra=option).view(np.uint32).tolist() == [0, 1 << 31]
    tiny = np.uint16([[1, 2]])
    assert apply("fadd half %a, %b", tiny, "half", "half", np.uint16, option) == 3
    assert apply("fadd bfloat %a, %b", tiny, "bfloat", "bfloat", np.uint16, option) == 0


def test_conversions_saturate_and_round():
    x = np.float32([[-1e9], [-1.9], [np.nan], [200.7], [np.inf]])
    for sign, dtype, expected in (
        ("s", np.int8, [-128, -1, 0, 127, 127]),
        ("u", np.uint8, [0, 0, 0, 200, 255]),
    ):
        call = f"call i8 @air.convert.{sign}.i8.f.f32(float %a)"
        assert apply(call, x, result="i8", dtype=dtype).tolist() == expected
    ties = np.uint32([[0x3F808000], [0x3F818000], [0x3F808001]])
    rounded = apply("fptrunc float %a to bfloat", ties, result="bfloat", dtype=np.uint16)
    assert rounded.tolist() == [0x3F80, 0x3F82, 0x3F81]
    truth = apply(
        "call i1 @air.convert.u.i1.u.i32(i32 %a)", np.int32([[0], [2]]), "i32", "i1", np.int8
    )
    assert truth.tolist() == [0, 1]


def test_variables_constant_expressions_and_block_moves():
    extra = """
@text = addrspace(2) constant [6 x i8] c"a, \\22]\\00"
@table = addrspace(2) constant { i8, ptr addrspace(2), [2 x i16] } { i8 1, ptr addrspace(2)
  getelementptr (i8, ptr addrspace(2) @text, i64 1), [2 x i16] [i16 7, i16 -2] }"""
    body = """
%p = load ptr addrspace(2), ptr addrspace(2) getelementptr (i8, ptr addrspace(2) @table, i64 8)
call void @llvm.memset.p1.i32(ptr addrspace(1) %y, i8 46, i32 8, i1 false)
%n = add i32 %gid, 4
call void @llvm.memcpy.p1.p2.i32(ptr addrspace(1) %y, ptr addrspace(2) %p, i32 %n, i1 false)
%next = getelementptr i8, ptr addrspace(1) %y, i32 1
call void @llvm.memmove.p1.p1.i64(ptr addrspace(1) %next, ptr addrspace(1) %y, i64 5, i1 false)
ret void"""
    assert (
        run_air(air_module(body, extra=extra), NONE, np.zeros(9, np.uint8)).tobytes()
        == b',, "]...\0'
    )


def test_unwritten_thread_memory_is_reported_where_it_is_stored():
    body = "%p = alloca i32\n%v = load i32, ptr %p\nstore i32 %v, ptr addrspace(1) %y\nret void"
    with pytest.raises(ExecutionError, match=r"^line 6 "):
        run_air(air_module(body), NONE, np.zeros(1))


CONSTANTS = air_module(
    "%v = load i32, ptr addrspace(2) @size\nstore i32 %v, ptr addrspace(1) %y\nret void",
    extra="""
@size = internal addrspace(2) global i32 undef
@n.MTL_FC_INIT_0_j = addrspace(2) externally_initialized constant i32 undef
@s.MTL_FC_INIT_7_Dv2_s = addrspace(2) externally_initialized constant <2 x i16> undef
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @init, ptr null }]
define internal void @init() section "air.static_init" {
  %n = load i32, ptr addrspace(2) @n.MTL_FC_INIT_0_j
  %given = call i1 @air.is_function_constant_defined(ptr addrspace(2) @s.MTL_FC_INIT_7_Dv2_s)
  %pair = load <2 x i16>, ptr addrspace(2) @s.MTL_FC_INIT_7_Dv2_s
  %s = extractelement <2 x i16> %pair, i32 1
  %wide = sext i16 %s to i32
  %scale = select i1 %given, i32 %wide, i32 10
  %size = mul i32 %n, %scale
  store i32 %size, ptr addrspace(2) @size
  ret void
}
!air.function_constants = !{!90, !91}
!90 = !{ptr addrspace(2) @n.MTL_FC_INIT_0_j, !"uint", !"n", i32 0, i1 true}
!91 = !{ptr addrspace(2) @s.MTL_FC_INIT_7_Dv2_s, !"short2", !"s", i32 7, i1 false}""",
)


@pytest.mark.parametrize(("given", "expected"), [({"n": 4}, 40), ({"0": 4, "7": [1, -3]}, -12)])
def test_function_constants(given, expected):
    assert run_air(CONSTANTS, NONE, np.int32([0]), function_constants=given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, r"lacks: n \(uint\)"),
        ({"m": 1}, r"no function constant m \(it has n, s\)"),
        ({"n": 1, "0": 1}, "n twice"),
        ({"n": -1}, "n is a uint, which cannot hold -1"),
        ({"n": 1.5}, "cannot hold 1.5"),
        ({"n": 1, "s": 2}, "s is a short2, which cannot hold 2"),
    ],
)
def test_function_constants_that_do_not_fit(given, message):
    with pytest.raises(InputError, match=message):
        run_air(CONSTANTS, NONE, np.int32([0]), function_constants=given)


def test_the_list_of_instructions():
    listed = instructions()
    assert len(listed) == len(set(listed))
    assert {"fadd", "phi", "air.simd_sum.s", "air.simdgroup_async_copy_2d"} <= set(listed)


def test_mutated_programs_run_or_are_refused():
    rng, refused = random.Random(0), 0
    texts = [CONSTANTS, air_module(RandomValues(rng, 8).text, extra=FUNCTIONS)]
    for _ in range(300):
        try:
            text = rng.choice(texts)
            constants = {"n": 1} if text is CONSTANTS else {}
            run_air(mutate(text, rng), np.zeros(64), np.zeros(64), function_constants=constants)
        except (InputError, ExecutionError):
            refused += 1
    assert 100 < refused < 290


def shifted(opcode, bits, count, known, use=""):
    """What is stored of 64 shifted by the count, which is a constant if it is `known`."""
    t = f"i{bits}"
    body = f"""%n = load {t}, ptr addrspace(1) %x
%v = {opcode} {t} 64, {count if known else "%n"}
{use.format(t=t)}
store {t} {"%w" if use else "%v"}, ptr addrspace(1) %y
ret void"""
    x, y = np.array([count], f"i{bits // 8}"), np.zeros(1, f"u{bits // 8}")
    return run_air(air_module(body), x, y).view(y.dtype)[0]


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("opcode", ["shl", "lshr", "ashr"])
def test_a_shift_by_the_width_or_more_is_poison(opcode, bits, known):
    assert shifted(opcode, bits, 1, known) == (128 if opcode == "shl" else 32)
    assert shifted(opcode, bits, bits - 1, known) == 0
    for count in (bits, -1):
        with pytest.raises(ExecutionError, match=f"stores an undefined value.*{opcode} .*poison"):
            shifted(opcode, bits, count, known)
    assert shifted(opcode, bits, bits, known, "%w = select i1 false, {t} %v, {t} 7") == 7
    assert shifted(opcode, bits, bits, known, "%f = freeze {t} %v\n%w = or {t} %f, -1") > 0


def test_only_the_element_shifted_too_far_is_poison():
    body = """%v = shl <2 x i32> <i32 1, i32 1>, <i32 3, i32 32>
%w = extractelement <2 x i32> %v, i32 {}
store i32 %w, ptr addrspace(1) %y
ret void"""
    assert run_air(air_module(body.format(0)), NONE, np.zeros(4, np.uint8))[0] == 8
    with pytest.raises(ExecutionError, match="poison"):
        run_air(air_module(body.format(1)), NONE, np.zeros(4, np.uint8))
