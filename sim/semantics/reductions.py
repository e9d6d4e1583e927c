"""What a bulk reduction does to the elements in 8 bytes."""

import operator
from collections.abc import Callable

from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.values import BF16, F16, F32, F64, I32, I64, U32, U64, Value, constant
from bittrue.sim.semantics import floats, nvidia

_TYPES = {"u32": U32, "s32": I32, "u64": U64, "s64": I64}
_TYPES |= {"f16": F16, "bf16": BF16, "f32": F32, "f32.ftz": F32, "f64": F64}
_INTEGERS = ("u32", "s32", "u64", "s64")
Binary = Callable[[Value, Value], Value]


def _add_flushing(old: Value, new: Value) -> Value:
    return nvidia.add_in_memory(constant(0, U64), old, new)  # as in global memory


REDUCTIONS: dict[str, dict[str, Binary]] = {  # then by type
    "add": {
        **dict.fromkeys(_INTEGERS[:3], operator.add),
        **dict.fromkeys(("f16", "bf16", "f64"), floats.add),
        **dict.fromkeys(("f32", "f32.ftz"), _add_flushing),
    },
    "min": dict.fromkeys(_INTEGERS, minimum) | dict.fromkeys(("f16", "bf16"), floats.minimum),
    "max": dict.fromkeys(_INTEGERS, maximum) | dict.fromkeys(("f16", "bf16"), floats.maximum),
    "inc": {"u32": nvidia.increment},
    "dec": {"u32": nvidia.decrement},
    "and": dict.fromkeys(_INTEGERS, operator.and_),
    "or": dict.fromkeys(_INTEGERS, operator.or_),
    "xor": dict.fromkeys(_INTEGERS, operator.xor),
}


def types_of(reduction: str) -> list[str]:
    return list(REDUCTIONS.get(reduction, ()))


def reduced(reduction: str, type_name: str, old: Value, new: Value) -> Value:
    type, function, word = _TYPES[type_name], REDUCTIONS[reduction][type_name], constant(0, U64)
    for position in range(0, 64, type.bits):
        a, b = ((each >> position).view(type) for each in (old, new))
        word |= function(a, b).view(type.unsigned).to(U64) << position
    return word
