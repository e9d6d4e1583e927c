"""RDNA 4's 8-bit floats: fp8 is OCP's E4M3, and bf8 its E5M2."""

from functools import partial

from bittrue.sim.microcode.values import E4M3, E5M2, F32, U16, U32, U64, Type, Value, select
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import UnsupportedError, vector
from bittrue.sim.semantics import floats, matrix
from bittrue.sim.semantics.floats import Mode, Nan

FORMATS = {"fp8": E4M3, "bf8": E5M2}
_NEAREST = Mode(nan=Nan.PROPAGATE)


def _widened(word: Value, type: Type) -> list[Value]:
    return [floats.convert(each, F32, _NEAREST) for each in floats.unpack(word, type)]


def _narrowed(a: Value, type: Type, mode: FloatMode | None) -> Value:
    """Round to nearest. The mode decides whether a finite number may overflow."""
    assert mode is not None
    result = floats.convert(a, type, _NEAREST)
    if mode.saturates:
        result = select(floats.is_finite(a), floats.convert(a, type, finite=True), result)
    return floats.copysign(result, a)


def widen(type: Type, word: Value, *, byte_sel: int = 0) -> Value:
    if byte_sel not in range(4):
        raise UnsupportedError(f"the byte_sel must be a number from 0 to 3, not {byte_sel}")
    return _widened(word, type)[byte_sel]


def widen_pair(type: Type, half: Value) -> Value:
    return floats.pack(_widened(half, type))


def narrow_pair(type: Type, a: Value, b: Value, *, mode: FloatMode | None = None) -> Value:
    return floats.pack([_narrowed(a, type, mode), _narrowed(b, type, mode)])


def dot4(left: Type, right: Type, a: Value, b: Value, c: Value) -> Value:
    return matrix.dot(_widened(a, left), _widened(b, right), c)


for name, real in FORMATS.items():
    vector(f"v_cvt_f32_{name}", (U32,), (F32,), partial(widen, real))
    vector(f"v_cvt_pk_f32_{name}", (U16,), (U64,), partial(widen_pair, real))
    vector(f"v_cvt_pk_{name}_f32", (F32, F32), (U16,), partial(narrow_pair, real))
    for other_name, other in FORMATS.items():
        product = partial(dot4, real, other)
        vector(f"v_dot4_f32_{name}_{other_name}", (U32, U32, F32), (F32,), product)
