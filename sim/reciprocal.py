"""The approximate reciprocal of both vendors, from which compilers build integer division."""

from bittrue.sim.values import F32, U32, Value, select


def flush(value: Value) -> Value:
    """A subnormal becomes zero of the same sign."""
    bits = value.view(U32)
    return select(bits.field(23, 8) == 0, bits & 1 << 31, bits).view(F32)


def reciprocal(value: Value) -> Value:
    """Correctly rounded, where hardware may be one unit off; division corrects either."""
    return flush(1.0 / flush(value))
