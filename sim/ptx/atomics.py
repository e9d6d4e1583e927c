"""PTX atomics and reductions."""

from collections.abc import Callable
from operator import add
from typing import Any

from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.values import BF16, F16, Type, Value, report
from bittrue.sim.ptx.arithmetic import CARRYING, Binary
from bittrue.sim.ptx.bits import LOGIC
from bittrue.sim.ptx.table import QUALIFIERS, instruction
from bittrue.sim.ptx.transfer import SCOPES, SHARED
from bittrue.sim.semantics import floats, nvidia
from bittrue.sim.semantics.spaces import atomic

QUALIFIERS["red"] = f"global|{SHARED}|relaxed|release|{SCOPES}|L2::cache_hint"
QUALIFIERS["atom"] = f"{QUALIFIERS['red']}|acquire|acq_rel"

_COUNTERS = {"inc": nvidia.increment, "dec": nvidia.decrement}
_FLOATS = {"add": floats.add, "min": floats.minimum, "max": floats.maximum}


def _integer(address: Value, b: Value, *, op: Binary) -> Value:
    return atomic(address, b.type, lambda old: op(old, b))


def _vector(address: Value, values: tuple[Value, ...], op: Binary) -> list[Value]:
    """Each element is atomic on its own."""
    type, size = values[0].type, values[0].type.size * len(values)
    if len(values) > 1:
        report(address & size - 1 != 0, f"accesses a vector that is not aligned to {size} bytes")

    def update(index: int, b: Value) -> Value:
        return atomic(address, type, lambda old: op(old, b), index * type.size)

    return [update(index, b) for index, b in enumerate(values)]


def _sum(address: Value, *values: Value) -> list[Value]:
    def add_floats(old: Value, b: Value) -> Value:
        return old + b if b.type.bits == 64 else nvidia.add_in_memory(address, old, b)

    return _vector(address, values, add_floats)


def _halves(address: Value, *values: Value, op: Binary, half: Type) -> list[Value]:
    def each(old: Value, b: Value) -> Value:
        pairs = (floats.unpack(floats.bits(word), half) for word in (old, b))
        return floats.pack(list(map(op, *pairs))).view(old.type)

    return _vector(address, values, each)


def _both(pattern: str, value: str, function: Callable[..., Any], **choices: Any) -> None:
    """Defines an atom, and the red that drops its result."""
    instruction(f"atom.{pattern}", f"{value} = address {value}", **choices)(function)
    instruction(f"red.{pattern}", f"= address {value}", **choices)(function)


_both("{op}.{t}", "t", _integer, op=LOGIC, t="b32 b64")
_both("{op}.{t}", "t", _integer, op={"add": add}, t="u32 s32 u64")
_both("{op}.{t}", "t", _integer, op={"min": minimum, "max": maximum}, t=CARRYING)
_both("{op}.{t}", "t", _integer, op=_COUNTERS, t="u32")
_both("add.{t}", "t", _sum, t="f32 f64")
_both("global.add.{v}.f32", "f32*v", _sum, v="v2 v4")
for _name, _half in (("f16", F16), ("bf16", BF16)):
    for _type, _bits, _counts in ((_name, "b16", "v2 v4 v8"), (f"{_name}x2", "b32", "v2 v4")):
        _kind = {_type: _half}
        _both("{op}.noftz.{half}", _bits, _halves, op={"add": floats.add}, half=_kind)
        _both(
            "global.{op}.noftz.{v}.{half}", f"{_bits}*v", _halves, op=_FLOATS, v=_counts, half=_kind
        )


@instruction("atom.exch.{t}", "t = address t", t="b32 b64")
@instruction("atom.exch.b128", "b64*2 = address b64*2")
def exchange(address: Value, *new: Value) -> list[Value]:
    return nvidia.exchange(address, new)


@instruction("atom.cas.{t}", "t = address t t", t="b16 b32 b64")
@instruction("atom.cas.b128", "b64*2 = address b64*2 b64*2")
def compare_and_swap(address: Value, *words: Value) -> list[Value]:
    half = len(words) // 2
    return nvidia.compare_and_swap(address, words[:half], words[half:])
