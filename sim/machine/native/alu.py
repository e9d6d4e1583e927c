"""The micro-ops that work lane by lane. Each is defined for every operand."""

from collections.abc import Callable
from functools import partial

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.microcode.microops import LANES, Op

NAN = 0x7FFF_FFFF
DOUBLE_NAN, DOUBLE_QUIET = 0xFFF8 << 48, 1 << 51


def cut(row: Word, keep: Word | int, sign: Word | int) -> Word:
    """Keep some low bits of a result, and extend the sign bit among them, if there is one."""
    return ((row & keep) ^ sign) - sign


def dot_bytes(a_signed: bool, b_signed: bool, a: Word, b: Word, c: Word) -> Word:
    """Add to c the products of the four low bytes of a and b."""

    def bytes_of(row: Word, signed: bool) -> list[Word]:
        highest = (row.resized(32) << at for at in (24, 16, 8, 0))
        return [each.signed_shift(24) if signed else each >> 24 for each in highest]

    first, *rest = map(Word.__mul__, bytes_of(a, a_signed), bytes_of(b, b_signed))
    return c + sum(rest, first).resized(64, signed=True)


def transposed(row: Word) -> Word:
    """Transpose an 8 by 8 tile of 16-bit elements, of which lanes 4r to 4r + 3 hold row r."""
    position = (row.code.lane_numbers() & 4) * 4
    low, high = (
        row.pick([lane % 4 * 8 + lane // 8 + n for lane in range(LANES)]) >> position & 0xFFFF
        for n in (0, 4)
    )
    return low | high << 16


def divide(a: Word, b: Word) -> Word:
    zero = b.equals(0)
    return zero.choose(-1, a // zero.choose(1, b))


def divide_signed(a: Word, b: Word) -> Word:
    # The host traps on x / 0 and on MIN / -1, so it is shown neither divisor.
    zero, minus_one = b.equals(0), b.equals(-1)
    quotient = a.signed_divide((zero | minus_one).choose(1, b))
    return zero.choose(-1, minus_one.choose(~a + 1, quotient))


def on_floats(function: Callable[..., Word], *rows: Word) -> Word:
    """Hosts differ in the NaN that they make, so every NaN becomes the one an H100 makes."""
    result = function(*(row.as_float() for row in rows))
    return result.float_equals(result).choose(result.float_bits(), NAN)


def on_doubles(function: Callable[..., Word], *rows: Word) -> Word:
    """A NaN result is the first NaN operand, quieted, or else the one an H100 makes."""
    nan: Word | int = DOUBLE_NAN
    for row in reversed(rows):
        nan = row.as_double().float_equals(row.as_double()).choose(nan, row | DOUBLE_QUIET)
    result = function(*(row.as_double() for row in rows))
    return result.float_equals(result).choose(result.float_bits(), nan)


def fused(a: Word, b: Word, c: Word) -> Word:
    return a.intrinsic("fma", b, c)


def set_rounding(a: Word, mode: Word) -> Word:
    """Passes `a` through, which ties it to the float operation that it precedes or follows."""
    mode.set_host_rounding()
    return a


ALU: dict[Op, Callable[..., Word]] = {
    Op.MOVE: lambda a: a,
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.MUL: lambda a, b: a * b,
    Op.DIV: divide,
    Op.DIV_SIGNED: divide_signed,
    Op.AND: lambda a, b: a & b,
    Op.OR: lambda a, b: a | b,
    Op.XOR: lambda a, b: a ^ b,
    Op.SHIFT_LEFT: lambda a, n: (n < 64).choose(a << n, 0),
    Op.SHIFT_RIGHT: lambda a, n: (n < 64).choose(a >> n, 0),
    Op.SHIFT_RIGHT_SIGNED: lambda a, n: a.signed_shift((n < 64).choose(n, 63)),
    Op.EQUAL: lambda a, b: a.equals(b).as_number(),
    Op.UNEQUAL: lambda a, b: a.differs(b).as_number(),
    Op.LESS: lambda a, b: (a < b).as_number(),
    Op.LESS_SIGNED: lambda a, b: a.signed_less(b).as_number(),
    Op.SELECT: lambda condition, a, b: (condition & 1).differs(0).choose(a, b),
    Op.BLEND: lambda mask, a, b: a & mask | b & ~mask,
    Op.DOT_UNSIGNED: partial(dot_bytes, False, False),
    Op.DOT_MIXED: partial(dot_bytes, True, False),
    Op.DOT_SIGNED: partial(dot_bytes, True, True),
    Op.POPCOUNT: lambda a: a.intrinsic("ctpop"),
    Op.LEADING_ZEROS: lambda a: a.leading_zeros(),
    Op.REVERSE_BITS: lambda a: a.intrinsic("bitreverse"),
    Op.FLOAT_ADD: lambda a, b: on_floats(Word.float_add, a, b),
    Op.FLOAT_MUL: lambda a, b: on_floats(Word.float_multiply, a, b),
    Op.FLOAT_DIV: lambda a, b: on_floats(Word.float_divide, a, b),
    Op.FLOAT_FMA: lambda a, b, c: on_floats(fused, a, b, c),
    Op.FLOAT_EQUAL: lambda a, b: a.as_float().float_equals(b.as_float()).as_number(),
    Op.FLOAT_LESS: lambda a, b: a.as_float().float_less(b.as_float()).as_number(),
    Op.FLOAT_SQRT: lambda a: on_floats(lambda x: x.intrinsic("sqrt"), a),
    Op.FLOAT_TO_DOUBLE: lambda a: a.as_float().widened().float_bits(),
    Op.DOUBLE_ADD: lambda a, b: on_doubles(Word.float_add, a, b),
    Op.DOUBLE_MUL: lambda a, b: on_doubles(Word.float_multiply, a, b),
    Op.DOUBLE_DIV: lambda a, b: on_doubles(Word.float_divide, a, b),
    Op.DOUBLE_FMA: lambda a, b, c: on_doubles(fused, a, b, c),
    Op.DOUBLE_SQRT: lambda a: on_doubles(lambda x: x.intrinsic("sqrt"), a),
    Op.DOUBLE_EQUAL: lambda a, b: a.as_double().float_equals(b.as_double()).as_number(),
    Op.DOUBLE_LESS: lambda a, b: a.as_double().float_less(b.as_double()).as_number(),
    Op.DOUBLE_NEAREST: lambda a: on_doubles(lambda x: x.intrinsic("rint"), a),
    Op.DOUBLE_FLOOR: lambda a: on_doubles(lambda x: x.intrinsic("floor"), a),
    Op.DOUBLE_TRUNCATE: lambda a: on_doubles(lambda x: x.intrinsic("trunc"), a),
    Op.DOUBLE_TO_FLOAT: lambda a: a.as_double().narrowed().float_bits(),
    Op.DOUBLE_TO_UNSIGNED: lambda a: a.as_double().to_unsigned(),  # saturates; NaN gives 0
    Op.DOUBLE_FROM_SIGNED: lambda a: a.to_double().float_bits(),
    Op.SET_ROUNDING: set_rounding,
}
