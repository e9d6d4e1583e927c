"""What atomics do to a value in memory. Those on floats follow chapter 13 of AMD's guide."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna import syntax
from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.operands import Operand, pair
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BF16, F16, F32, F64, U32, U64, Type, Value, only_if, select
from bittrue.sim.rdna.access import Addressing
from bittrue.sim.rdna.floats import ieee_extreme
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.table import Role
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Nan
from bittrue.sim.semantics.spaces import atomic

_NEAREST = Mode(nan=Nan.PROPAGATE)


class Update(NamedTuple):
    """From the old value and the data, and for floats the mode, to the new value."""

    function: Callable[..., Value]
    type: Type
    data: int = 1


def _compare_and_swap(old: Value, new: Value, expected: Value) -> Value:
    return select(old == expected, new, old)


def _compare_and_swap_floats(old: Value, new: Value, expected: Value, mode: FloatMode) -> Value:
    return _compare_and_swap(*map(mode.operand, (old, new, expected)))


def _number(pick: Callable[..., Value], old: Value, x: Value) -> Value:
    return pick(x, old, Nan.PROPAGATE)


def _add_pairs(type: Type, old: Value, x: Value) -> Value:
    pairs = zip(floats.unpack(x, type), floats.unpack(old, type), strict=True)
    return floats.pack([floats.add(a, b, _NEAREST) for a, b in pairs])


def _extreme(
    choose: Callable[[Value, Value], Value], old: Value, x: Value, mode: FloatMode
) -> Value:
    """Subnormals are flushed only for the comparison."""
    result = best = choose(mode.operand(old), mode.operand(x))
    for each in (x, old):
        result = select(floats.bits(best) == floats.bits(mode.operand(each)), each, result)
    return result


def add_in_lds(old: Value, x: Value, mode: FloatMode) -> Value:
    return mode.result(floats.add(mode.operand(old), mode.operand(x), _NEAREST))


def add_in_cache(old: Value, x: Value, _: FloatMode) -> Value:
    return floats.add(floats.flush(old), floats.flush(x), _NEAREST)


def _updates(word: Type, real: Type) -> dict[str, Update]:
    bits, signed = word.bits, Type(word.bits, signed=True)
    return {
        f"swap_b{bits}": Update(lambda old, x: x, word),
        f"cmpswap_b{bits}": Update(_compare_and_swap, word, data=2),
        f"cmpswap_f{bits}": Update(_compare_and_swap_floats, real, data=2),
        f"add_u{bits}": Update(lambda old, x: old + x, word),
        f"sub_u{bits}": Update(lambda old, x: old - x, word),
        f"inc_u{bits}": Update(lambda old, x: select(old >= x, 0, old + 1), word),
        f"dec_u{bits}": Update(lambda old, x: select((old == 0) | (old > x), x, old - 1), word),
        f"and_b{bits}": Update(lambda old, x: old & x, word),
        f"or_b{bits}": Update(lambda old, x: old | x, word),
        f"xor_b{bits}": Update(lambda old, x: old ^ x, word),
        f"min_u{bits}": Update(minimum, word),
        f"max_u{bits}": Update(maximum, word),
        f"min_i{bits}": Update(minimum, signed),
        f"max_i{bits}": Update(maximum, signed),
        f"min_f{bits}": Update(partial(_extreme, partial(ieee_extreme, floats.minimum)), real),
        f"max_f{bits}": Update(partial(_extreme, partial(ieee_extreme, floats.maximum)), real),
        f"min_num_f{bits}": Update(partial(_extreme, partial(_number, floats.minimum)), real),
        f"max_num_f{bits}": Update(partial(_extreme, partial(_number, floats.maximum)), real),
    }


UPDATES = _updates(U32, F32) | _updates(U64, F64)
UPDATES |= {
    "sub_clamp_u32": Update(lambda old, x: select(old < x, 0, old - x), U32),
    "cond_sub_u32": Update(lambda old, x: select(old < x, old, old - x), U32),
    "pk_add_f16": Update(partial(_add_pairs, F16), U32),
    "pk_add_bf16": Update(partial(_add_pairs, BF16), U32),
}


def values(
    operands: Operands, operand: syntax.Operand, type: Type, count: int = 1
) -> list[Operand]:
    """A range of VGPRs, as `count` values of the type."""
    registers = operands.words(operand, Role.VECTOR, count * type.size // 4)
    return registers if type.size == 4 else list(map(pair, registers[::2], registers[1::2]))


@cache
def updating(addressing: Addressing, update: Update, returns: bool, mode: FloatMode) -> Definition:
    modes = (mode,) if update.type.floating else ()

    def function(*given: Value) -> list[Value]:
        first, results = len(addressing.types), []
        for index, place in enumerate(addressing.places(*given[:first])):
            data = given[first + index * update.data :][: update.data]
            if place.room is not None:
                only_if(place.room >= update.type.size)
            change = partial(lambda data, old: update.function(old, *data, *modes), data)
            results.append(atomic(place.base, update.type, change, place.offset))
        return results if returns else []

    data = (update.type,) * update.data * addressing.reach
    return Definition(
        function, addressing.types + data, (update.type,) * addressing.reach * returns
    )
