"""The typed values that instructions are defined on. Operating on them records micro-ops."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

from bittrue.sim.microcode.microops import ALL_LANES, EXITED, Flag, MicroOp, Op, Row
from bittrue.sim.microcode.trace import Message, current


class Type(NamedTuple):
    bits: int
    signed: bool = False
    exponent: int = 0  # how many of a float's bits hold it

    @property
    def floating(self) -> bool:
        return self.exponent > 0

    @property
    def fraction(self) -> int:
        return self.bits - 1 - self.exponent

    @property
    def bias(self) -> int:
        return (1 << (self.exponent - 1)) - 1

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    @property
    def sign(self) -> int:
        return 1 << (self.bits - 1) if self.signed else 0

    @property
    def min(self) -> int:
        return -self.sign

    @property
    def max(self) -> int:
        return self.mask - self.sign

    @property
    def size(self) -> int:
        return (self.bits + 7) // 8

    @property
    def unsigned(self) -> Type:
        return Type(self.bits)


BOOL = Type(1)
U8, U16, U32, U64 = (Type(bits) for bits in (8, 16, 32, 64))
I8, I16, I32, I64 = (Type(bits, signed=True) for bits in (8, 16, 32, 64))
F16, F32, F64 = Type(16, exponent=5), Type(32, exponent=8), Type(64, exponent=11)
BF16, TF32 = Type(16, exponent=8), Type(19, exponent=8)
E4M3, E5M2 = Type(8, exponent=4), Type(8, exponent=5)


def _native(op: Op, type: Type) -> Op:
    """A FLOAT_ micro-op, or its DOUBLE_ twin."""
    if type not in (F32, F64):
        raise TypeError(f"{type} has no operators: use floats.py")
    return op if type == F32 else Op[op.name.replace("FLOAT", "DOUBLE")]


def _wrapping(op: Op, float_op: Op | None = None) -> Callable[[Value, Value | float], Value]:
    """An operator whose result depends on its operands' low bits alone."""

    def operator(a: Value, b: Value | float) -> Value:
        chosen = _native(float_op, a.type) if a.type.floating and float_op else op
        return apply(chosen, a.type, a, a.like(b))

    return operator


class Value:
    """One value in each lane. Integers wrap at their width; both operands must have one type."""

    def __init__(self, slot: int, type: Type, *, extended: bool = True) -> None:
        self.slot, self.type = slot, type
        self._extended = self if extended or type.bits == 64 else None

    def extended(self) -> Value:
        """This value, in a row whose upper bits are its sign or zero: a register's need not be."""
        if self._extended is None:
            self._extended = apply(Op.MOVE, self.type, self)
        return self._extended

    def like(self, other: Value | float) -> Value:
        if not isinstance(other, Value):
            return constant(other, self.type)
        if other.type != self.type:
            raise TypeError(f"cannot mix {self.type} and {other.type}")
        return other

    def to(self, type: Type) -> Value:
        """Wraps or extends an integer to another width."""
        if type != self.type and (type.floating or self.type.floating):
            raise TypeError("use view() for a float's bits, or floats.py for its value")
        return self.view(type)

    def view(self, type: Type) -> Value:
        """The same bits as another type."""
        if type == self.type:
            return self
        if type.bits <= self.type.bits:
            return Value(self.slot, type, extended=False)
        return Value(self.extended().slot, type, extended=type.signed or not self.type.signed)

    def field(self, position: Value | int, width: int, signed: bool = False) -> Value:
        """`width` bits from `position` up, extended to this value's type."""
        count = _count(position)
        return apply(Op.SHIFT_RIGHT, Type(width, signed), self.extended(), count).to(self.type)

    __add__ = __radd__ = _wrapping(Op.ADD, Op.FLOAT_ADD)
    __mul__ = __rmul__ = _wrapping(Op.MUL, Op.FLOAT_MUL)
    __and__ = __rand__ = _wrapping(Op.AND)
    __or__ = __ror__ = _wrapping(Op.OR)
    __xor__ = __rxor__ = _wrapping(Op.XOR)

    def __sub__(self, other: Value | float) -> Value:
        if self.type.floating:
            return self + -self.like(other)
        return apply(Op.SUB, self.type, self, self.like(other))

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __truediv__(self, other: Value | float) -> Value:
        return apply(_native(Op.FLOAT_DIV, self.type), self.type, self, self.like(other))

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __floordiv__(self, other: Value | int) -> Value:
        """Rounds toward zero, as hardware does. Dividing by zero gives all ones."""
        op = Op.DIV_SIGNED if self.type.signed else Op.DIV
        return apply(op, self.type, self.extended(), self.like(other).extended())

    def __mod__(self, other: Value | int) -> Value:
        return self - self // other * other

    def __neg__(self) -> Value:
        if self.type.floating:
            return (self.view(self.type.unsigned) ^ 1 << (self.type.bits - 1)).view(self.type)
        return 0 - self

    def __abs__(self) -> Value:
        if self.type.floating:
            return (self.view(self.type.unsigned) & self.type.mask >> 1).view(self.type)
        return select(self < 0, -self, self)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, count: Value | int) -> Value:
        return apply(Op.SHIFT_LEFT, self.type, self, _count(count))

    def __rlshift__(self, other: int) -> Value:
        return self.like(other) << self

    def __rshift__(self, count: Value | int) -> Value:
        op = Op.SHIFT_RIGHT_SIGNED if self.type.signed else Op.SHIFT_RIGHT
        return apply(op, self.type, self.extended(), _count(count))

    def __eq__(self, other: Value | float) -> Value:  # type: ignore[override]
        return self._compare(Op.FLOAT_EQUAL if self.type.floating else Op.EQUAL, other)

    def __ne__(self, other: Value | float) -> Value:  # type: ignore[override]
        return ~(self == other) if self.type.floating else self._compare(Op.UNEQUAL, other)

    def __lt__(self, other: Value | float) -> Value:
        integer_op = Op.LESS_SIGNED if self.type.signed else Op.LESS
        return self._compare(Op.FLOAT_LESS if self.type.floating else integer_op, other)

    def __gt__(self, other: Value | float) -> Value:
        return self.like(other) < self

    def __le__(self, other: Value | float) -> Value:
        return (self < other) | (self == other) if self.type.floating else ~(self > other)

    def __ge__(self, other: Value | float) -> Value:
        return self.like(other) <= self

    def __bool__(self) -> bool:
        raise TypeError("a value differs between lanes: use select()")

    def _compare(self, op: Op, other: Value | float) -> Value:
        if self.type.floating:
            return apply(_native(op, self.type), BOOL, self, self.like(other))
        return apply(op, BOOL, self.extended(), self.like(other).extended())


class Slot(NamedTuple):
    """One row of an operand, as a definition sees it."""

    number: int

    def read(self, type: Type) -> Value:
        return Value(self.number, type, extended=False)

    def write(self, value: Value, *, all_lanes: bool = False) -> None:
        """Takes effect when the instruction ends, in the lanes that its guard lets through."""
        force = ALL_LANES if all_lanes else 0
        move = micro_op(Op.MOVE, value.type, value)
        current().perform_last(move._replace(dst=self.number, force=force))


def micro_op(op: Op, type: Type, *sources: Value) -> MicroOp:
    zero = current().extra("constant", 0)
    a, b, c = [source.slot for source in sources] + [zero] * (3 - len(sources))
    width = max((source.type.mask for source in sources), default=0)
    return MicroOp(op, a=a, b=b, c=c, keep=type.mask, sign=type.sign, width=width)


def _count(count: Value | int) -> Value:
    if isinstance(count, int):
        return constant(count, U64)
    return count.to(count.type.unsigned).extended()


def apply(op: Op, type: Type, *sources: Value) -> Value:
    """One micro-op on whole rows, its result cut to `type`."""
    return Value(current().compute(micro_op(op, type, *sources)), type)


def _float_bits(number: float, type: Type) -> int:
    """The short formats are the leading bits of a longer one."""
    data = struct.pack({5: "<e", 8: "<f", 11: "<d"}[type.exponent], number)
    return int.from_bytes(data, "little") >> (8 * len(data) - type.bits)


def constant(number: float, type: Type) -> Value:
    bits = _float_bits(number, type) if type.floating else int(number)
    extended = ((bits & type.mask) ^ type.sign) - type.sign
    return Value(current().extra("constant", extended & U64.mask), type)


def select(condition: Value, yes: Value | float, no: Value | float) -> Value:
    """Two Python numbers give an I64."""
    if not isinstance(yes, Value):
        yes = constant(yes, no.type if isinstance(no, Value) else I64)
    if condition.type != BOOL:
        raise TypeError(f"a condition must be BOOL, not {condition.type}")
    return apply(Op.SELECT, yes.type, condition, yes, yes.like(no))


def blend(mask: Value, ones: Value | int, zeros: Value | int) -> Value:
    """Each bit from `ones` where the mask has a one, and otherwise from `zeros`."""
    return apply(Op.BLEND, mask.type, mask, mask.like(ones), mask.like(zeros))


def defined(value: Value) -> Value:
    """The same bits, with none counted as undefined."""
    return apply(Op.DEFINED, value.type, value)


def undefined_if(condition: Value, value: Value, why: Message) -> Value:
    """The same bits, counted as undefined in the active lanes where the condition holds."""
    message = Value(current().extra("message", why), U32)
    return apply(Op.UNDEFINED_IF, value.type, value, condition, message)


def lane_id() -> Value:
    return Value(current().extra("row", Row.LANE), U32)


def ballot(condition: Value) -> Value:
    """The mask of the active lanes in which the condition holds."""
    return apply(Op.BALLOT, U32, condition)


def ballot_everywhere(condition: Value) -> Value:
    """Like `ballot`, over all the lanes that have not exited, wherever they are."""
    vote = micro_op(Op.BALLOT, U32, condition)._replace(flags=Flag.EVERY_LANE)
    return Value(current().compute(vote), U32)


def read_lane(value: Value, lane: Value | int) -> Value:
    """What lane number `lane` modulo 32 holds, active or not."""
    return apply(Op.READ_LANE, value.type, value, _count(lane))


def shuffled(value: Value, lane: Value, members: Value) -> Value:
    """Like `read_lane`, but undefined if that lane is not among the members."""
    absent = ~(members >> (lane & 31)).to(BOOL)
    why = "shuffled it from a lane that is outside the mask, or takes no part"
    return undefined_if(absent, read_lane(value, lane), why)


def meet(lanes: Value) -> None:
    """Waits until each lane in the mask is at this step or has exited, and starts it again."""
    current().perform(micro_op(Op.MEET, U32, lanes))


def access(
    op: Op,
    type: Type,
    address: Value,
    offset: Value | int,
    *data: Value,
    align: int | None = None,
    flags: int = 0,
) -> MicroOp:
    if type.size not in (1, 2, 4, 8):
        raise TypeError(f"memory cannot be accessed as {type}")
    wide = constant(offset, U64) if isinstance(offset, int) else offset.to(U64)
    stored = (value.extended() if type.bits % 8 else value for value in data)
    plain = micro_op(op, type, address.to(U64), wide, *stored)
    return plain._replace(size=type.size, align=align or type.size, flags=flags)


def load(
    address: Value,
    type: Type,
    offset: Value | int = 0,
    align: int | None = None,
    ordered: bool = False,
) -> Value:
    """An ordered access is atomic. `Program.mark` gives one a scope, or other flags."""
    read = access(Op.LOAD, type, address, offset, align=align, flags=Flag.STRONG * ordered)
    return Value(current().compute(read), type)


def store(
    address: Value,
    value: Value,
    offset: Value | int = 0,
    align: int | None = None,
    ordered: bool = False,
) -> None:
    flags = Flag.STRONG * ordered | Flag.FLOAT * value.type.floating
    current().perform(
        access(Op.STORE, value.type, address, offset, value, align=align, flags=flags)
    )


def only_if(condition: Value) -> None:
    """Guards the instruction's register writes, and its effects from here on."""
    current().perform(micro_op(Op.GUARD, BOOL, condition))


def branch(target: Value, condition: Value | None = None, flags: int = 0) -> None:
    """Jumps to a label's value once the instruction's results are written."""
    taken = constant(1, BOOL) if condition is None else condition
    current().perform_last(micro_op(Op.BRANCH, U64, target.to(U64), taken)._replace(flags=flags))


def exit_lanes() -> None:
    branch(constant(EXITED, U64))


def report(condition: Value, message: Message | Value, detail: Value | int = 0) -> None:
    """Stops the run at the first active lane in which the condition holds."""
    if not isinstance(message, Value):
        message = Value(current().extra("message", message), U32)
    current().perform(micro_op(Op.REPORT, BOOL, condition, message, _count(detail)))


def trap() -> None:
    current().perform(MicroOp(Op.TRAP))
