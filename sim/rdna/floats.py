"""Float arithmetic, comparisons and conversions, after the pseudocode in AMD's ISA guides."""

from collections.abc import Callable, Sequence
from functools import partial

from bittrue.sim.microcode.values import (
    BOOL,
    F16,
    F32,
    F64,
    I16,
    I32,
    U8,
    U16,
    U32,
    Type,
    Value,
    constant,
    select,
)
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import Parameter, Parameters, Role, UnsupportedError, vector
from bittrue.sim.rdna.vector import comparison
from bittrue.sim.semantics import approximate, floats
from bittrue.sim.semantics.floats import Mode, Nan, Rounding

FORMATS = {"f16": F16, "f32": F32, "f64": F64}
Operation = Callable[..., Value]
_SCALES = {(1, 1): 0, (2, 1): 1, (4, 1): 2, (1, 2): -1}  # mul and div, as a power of two


def finish(value: Value, mode: FloatMode, clamp: bool, mul: int = 1, div: int = 1) -> Value:
    """Applies the output modifiers. Scaling is ignored in IEEE mode and beside subnormals."""
    if (mul, div) not in _SCALES:
        raise UnsupportedError("the output modifiers are mul:2, mul:4 and div:2")
    if _SCALES[mul, div] and not mode.ieee and mode.flushes_results(value.type):
        value = floats.ldexp(value, constant(_SCALES[mul, div], I32), mode.arithmetic(value.type))
        value = select(floats.is_zero(floats.flush(value)), 0.0, value)
    value = mode.result(value)
    if not clamp:
        return value
    clamped = floats.saturate(value)
    return clamped if mode.clamps_nan else select(floats.is_nan(value), value, clamped)


def _saturated(result: Value, sources: Sequence[Value]) -> Value:
    """Replace an infinity by the largest number, unless a source was infinite too."""
    overflowed = floats.is_infinite(result)
    for each in sources:
        overflowed &= floats.is_finite(each) if each.type.floating else 1
    return select(overflowed, floats.bits(result) - 1, floats.bits(result)).view(result.type)


def floating(name: str, src: Parameters, dst: Type | Parameter, operation: Operation) -> None:
    """Defines an instruction with a float result. `operation` takes the sources and the mode."""

    def function(
        *sources: Value,
        mode: FloatMode | None = None,
        clamp: bool = False,
        mul: int = 1,
        div: int = 1,
    ) -> Value:
        assert mode is not None
        result = finish(operation(*map(mode.operand, sources), mode), mode, clamp, mul, div)
        return _saturated(result, sources) if mode.saturates and result.type == F16 else result

    vector(name, src, (dst,), function)


def reading(name: str, src: Parameters, dst: Type, operation: Operation) -> None:
    """Defines an instruction that turns floats into an integer, where clamp changes nothing."""

    def function(*sources: Value, mode: FloatMode | None = None, clamp: bool = False) -> Value:
        assert mode is not None
        return operation(*map(mode.operand, sources))

    vector(name, src, (dst,), function)


def rounded(operation: Operation) -> Operation:
    return lambda *given: operation(*given[:-1], given[-1].arithmetic(given[0].type))


fma, subtract = rounded(floats.fma), rounded(floats.subtract)


def ieee_extreme(pick: Operation, a: Value, b: Value) -> Value:
    """A quiet NaN loses to a number, and a signalling one wins."""
    result = pick(a, b, Nan.PROPAGATE)
    for operand in (b, a):
        quiet = floats.with_nan(operand, Nan.PROPAGATE, operand)
        result = select(floats.is_signalling(operand), quiet, result)
    return result


def extreme(pick: Operation, a: Value, b: Value, mode: FloatMode) -> Value:
    if mode.ieee:
        return ieee_extreme(pick, a, b)
    return select(floats.is_nan(b), a, pick(a, b, Nan.PROPAGATE))


def extreme_number(pick: Operation, a: Value, b: Value, _: FloatMode) -> Value:
    """Any NaN loses to a number."""
    return pick(a, b, Nan.PROPAGATE)


def extreme_or_nan(pick: Operation, a: Value, b: Value, _: FloatMode) -> Value:
    """Any NaN wins, and a signalling one over a quiet one."""
    return ieee_extreme(partial(pick, propagate=True), a, b)


def define_extremes(rule: Operation, low: str, high: str, infix: str = "") -> None:
    least, most = partial(rule, floats.minimum), partial(rule, floats.maximum)
    of_three = {
        f"{low}3": chained(least, least),
        f"{high}3": chained(most, most),
        low + high: chained(least, most),
        high + low: chained(most, least),
    }
    if rule is not extreme_or_nan:
        of_three["med3"] = partial(median, least, most)
    for suffix, real in FORMATS.items():
        floating(f"v_{low}{infix}_{suffix}", (real,) * 2, real, least)
        floating(f"v_{high}{infix}_{suffix}", (real,) * 2, real, most)
        for name, operation in of_three.items() if real != F64 else ():
            floating(f"v_{name}{infix}_{suffix}", (real,) * 3, real, operation)


def chained(first: Operation, second: Operation) -> Operation:
    return lambda a, b, c, mode: second(first(a, b, mode), c, mode)


def median(
    least: Operation, most: Operation, a: Value, b: Value, c: Value, mode: FloatMode
) -> Value:
    """The greater of the two that remain without the greatest. Zeros count as equal."""
    top = chained(most, most)(a, b, c, mode)
    first, second = (floats.compare("eq", top, each) for each in (a, b))
    middle = most(select(first, b, a), select(first | second, c, b), mode)
    unordered = floats.is_nan(a) | floats.is_nan(b) | floats.is_nan(c)
    return select(unordered, chained(least, least)(a, b, c, mode), middle)


def integral(rounding: Rounding, a: Value, _: FloatMode) -> Value:
    return floats.round_to_integral(a, rounding, Nan.PROPAGATE)


def fraction(a: Value, mode: FloatMode) -> Value:
    rest = floats.subtract(a, integral(Rounding.DOWN, a, mode), mode.arithmetic(a.type))
    return select(
        floats.compare("eq", rest, rest.like(1.0)), 1 - 0.5 ** (a.type.fraction + 1), rest
    )


def approximated(function: Operation, keeps_subnormals: bool, a: Value, _: FloatMode) -> Value:
    result = function(a) if keeps_subnormals else floats.flush(function(floats.flush(a)))
    return floats.with_nan(result, Nan.PROPAGATE, a)


def compared(relation: str, a: Value, b: Value, *, mode: FloatMode | None = None) -> Value:
    assert mode is not None
    return floats.compare(relation, mode.operand(a), mode.operand(b))


def in_class(a: Value, classes: Value) -> Value:
    return (classes >> floats.classify(a)).to(BOOL)


_INTEGRAL = {
    "trunc": Rounding.ZERO,
    "ceil": Rounding.UP,
    "floor": Rounding.DOWN,
    "rndne": Rounding.NEAREST,
}
_ROOTS = {"rcp": approximate.reciprocal, "rsq": approximate.rsqrt, "sqrt": floats.sqrt}
_POWERS = {"exp": approximate.exp2, "log": approximate.log2}
RELATIONS = {
    **{name: name for name in ("lt", "eq", "le", "gt", "ge")},
    "lg": "ne",
    "o": "num",
    "u": "nan",
    "nlg": "equ",
    "neq": "neu",
    "nge": "ltu",
    "ngt": "leu",
    "nle": "gtu",
    "nlt": "geu",
}

for suffix, real in FORMATS.items():
    one, two, three = (real,), (real,) * 2, (real,) * 3
    exponent = I16 if real == F16 else I32
    floating(f"v_add_{suffix}", two, real, rounded(floats.add))
    floating(f"v_mul_{suffix}", two, real, rounded(floats.multiply))
    floating(f"v_fma_{suffix}", three, real, fma)
    floating(f"v_fract_{suffix}", one, real, fraction)
    floating(f"v_ldexp_{suffix}", (real, exponent), real, rounded(floats.ldexp))
    floating(f"v_frexp_mant_{suffix}", one, real, lambda a, _: floats.frexp(a)[0])
    reading(f"v_frexp_exp_i{exponent.bits}_{suffix}", one, exponent, lambda a: floats.frexp(a)[1])
    for name, rounding in _INTEGRAL.items():
        floating(f"v_{name}_{suffix}", one, real, partial(integral, rounding))
    for name, function in (_ROOTS if real == F64 else _ROOTS | _POWERS).items():
        floating(f"v_{name}_{suffix}", one, real, partial(approximated, function, real != F32))
    for name, relation in RELATIONS.items():
        comparison(f"{name}_{suffix}", two, partial(compared, relation))
    comparison(f"f_{suffix}", two, lambda a, b: constant(0, BOOL))
    comparison(f"t_{suffix}", two, lambda a, b: constant(1, BOOL))
    comparison(f"class_{suffix}", (real, exponent.unsigned), in_class)
    if real == F64:
        continue
    floating(f"v_sub_{suffix}", two, real, subtract)
    floating(f"v_subrev_{suffix}", two, real, lambda a, b, mode: subtract(b, a, mode))
    floating(f"v_fmaak_{suffix}", three, real, fma)
    floating(f"v_fmamk_{suffix}", three, real, fma)
    floating(f"v_fmac_{suffix}", (*two, Parameter(real, Role.OLD)), real, fma)
    floating(f"v_sin_{suffix}", one, real, partial(approximated, approximate.sin_turns, True))
    floating(f"v_cos_{suffix}", one, real, partial(approximated, approximate.cos_turns, True))
define_extremes(extreme, "min", "max")
define_extremes(extreme_number, "min", "max", "_num")
define_extremes(extreme_or_nan, "minimum", "maximum")
floating("v_rcp_iflag_f32", (F32,), F32, partial(approximated, approximate.reciprocal, False))


def multiply_dx9(a: Value, b: Value, mode: FloatMode) -> Value:
    """Zero times anything is zero."""
    return select((a == 0) | (b == 0), 0.0, floats.multiply(a, b, mode.arithmetic(F32)))


def fma_dx9(a: Value, b: Value, c: Value, mode: FloatMode) -> Value:
    return select((a == 0) | (b == 0), c, fma(a, b, c, mode))


floating("v_mul_dx9_zero_f32", (F32, F32), F32, multiply_dx9)
floating("v_fma_dx9_zero_f32", (F32, F32, F32), F32, fma_dx9)
floating("v_fmac_dx9_zero_f32", (F32, F32, Parameter(F32, Role.OLD)), F32, fma_dx9)


def convert(type: Type, a: Value, mode: FloatMode) -> Value:
    if a.type.floating:
        return floats.convert(a, type, mode.arithmetic(type))
    return floats.to_float(a, mode.arithmetic(type).rounding, type)


def from_byte(index: int, a: Value, _: FloatMode) -> Value:
    return floats.to_float(a.field(8 * index, 8))


def normalised(type: Type, a: Value) -> Value:
    """[0, 1] or [-1, 1] spread over the integer type."""
    scaled = floats.convert(a, F64) * float(type.max)
    result = floats.to_integer(scaled, type, Rounding.NEAREST)
    return select(result == type.min, -type.max, result) if type.signed else result


def both(element: Operation) -> Operation:
    return lambda low, high: floats.pack([element(low), element(high)])


def insert_byte(a: Value, index: Value, word: Value) -> Value:
    position = (index & 3) * 8
    byte = floats.to_integer(a, U8, Rounding.NEAREST).to(U32)
    return word & ~(0xFF << position) | byte << position


for wide, narrow in (("f32", "f16"), ("f64", "f32")):
    for result, source in ((wide, narrow), (narrow, wide)):
        real = FORMATS[result]
        floating(f"v_cvt_{result}_{source}", (FORMATS[source],), real, partial(convert, real))
for suffix, real in FORMATS.items():
    for name, word in (
        {"i16": I16, "u16": U16} if real == F16 else {"i32": I32, "u32": U32}
    ).items():
        floating(f"v_cvt_{suffix}_{name}", (word,), real, partial(convert, real))
        reading(f"v_cvt_{name}_{suffix}", (real,), word, partial(floats.to_integer, type=word))
for index in range(4):
    floating(f"v_cvt_f32_ubyte{index}", (U32,), F32, partial(from_byte, index))
floating(
    "v_cvt_off_f32_i4", (I32,), F32, lambda a, _: floats.to_float(a.field(0, 4, True)) * 0.0625
)
reading("v_cvt_floor_i32_f32", (F32,), I32, lambda a: floats.to_integer(a, I32, Rounding.DOWN))
reading(
    "v_cvt_nearest_i32_f32",
    (F32,),
    I32,
    lambda a: floats.to_integer(floats.convert(a, F64) + 0.5, I32, Rounding.DOWN),
)
for name, word in (("i16", I16), ("u16", U16)):
    reading(f"v_cvt_norm_{name}_f16", (F16,), word, partial(normalised, word))
    reading(f"v_cvt_pk_norm_{name}_f16", (F16, F16), U32, both(partial(normalised, word)))
    reading(f"v_cvt_pk_norm_{name}_f32", (F32, F32), U32, both(partial(normalised, word)))
    reading(f"v_cvt_pk_{name}_f32", (F32, F32), U32, both(partial(floats.to_integer, type=word)))
_TRUNCATE = Mode(Rounding.ZERO, nan=Nan.PROPAGATE)
reading("v_cvt_pk_rtz_f16_f32", (F32, F32), U32, both(lambda a: floats.convert(a, F16, _TRUNCATE)))
reading("v_cvt_pk_u8_f32", (F32, U32, U32), U32, insert_byte)
reading("v_pack_b32_f16", (F16, F16), U32, both(lambda a: a))
