"""Atomic operations and reductions on global, generic and shared addresses."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.values import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    Type,
    Value,
    constant,
    report,
)
from bittrue.sim.sass.arithmetic import Binary
from bittrue.sim.sass.memory import SCOPES
from bittrue.sim.sass.table import GLOBAL, SHARED, Entry, define, entry, family, vector
from bittrue.sim.semantics import floats, nvidia
from bittrue.sim.semantics.spaces import atomic


class Update(NamedTuple):
    """A vector is updated one word at a time."""

    function: Callable[[Value, Value, Value], Value]  # of the address, the old value and the data
    type: Type
    words: int = 1

    def perform(self, address: Value, data: list[Value]) -> list[Value]:
        size = self.type.size * self.words
        if self.words > 1:
            report(address & size - 1 != 0, f"updates a vector that is not aligned to {size} bytes")
        return [
            atomic(address, self.type, partial(self._new, address, word), index * self.type.size)
            for index, word in enumerate(data)
        ]

    def _new(self, address: Value, data: Value, old: Value) -> Value:
        return self.function(address, old, data)


def _plain(function: Binary, type: Type, words: int = 1) -> Update:
    return Update(lambda _, old, data: function(old, data), type, words)


def _add_single(address: Value, old: Value, data: Value) -> Value:
    return nvidia.add_in_memory(address, old.view(F32), data.view(F32)).view(U32)


def _on_floats(function: Binary, type: Type, a: Value, b: Value) -> Value:
    return floats.pack(list(map(function, floats.unpack(a, type), floats.unpack(b, type))))


_INTEGER: dict[str, Binary] = {
    "ADD": operator.add,
    "MIN": minimum,
    "MAX": maximum,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "EXCH": lambda _, data: data,
}
_ON_INTEGERS = {
    **{
        f".{name}{suffix}": _plain(function, type)
        for name, function in _INTEGER.items()
        for suffix, type in {"": U32, ".S32": I32, ".64": U64, ".S64": I64}.items()
    },
    ".INC": _plain(nvidia.increment, U32),
    ".DEC": _plain(nvidia.decrement, U32),
}
_OF_HALVES: dict[str, Binary] = {"ADD": floats.add, "MIN": floats.minimum, "MAX": floats.maximum}
_UPDATES = {
    **_ON_INTEGERS,
    ".ADD.F64.RN": _plain(partial(_on_floats, floats.add, F64), U64),
    **{
        f".ADD.F32{suffix}.FTZ.RN": Update(_add_single, U32, words)
        for suffix, words in {"": 1, "x2": 2, "x4": 4}.items()
    },
    **{
        f".{name}.{half}x{2 * words}.RN": _plain(partial(_on_floats, function, type), U32, words)
        for name, function in _OF_HALVES.items()
        for half, type in {"F16": F16, "BF16": BF16}.items()
        for words in (1, 2, 4)
    },
}
_SCOPES = {f".STRONG.{scope}": scope for scope in SCOPES}
_SWAPS = {".CAS": False, ".CAST": True, ".CAST.SPIN": True}
_SWAPPED = {"": U32, ".64": U64}


def _on_global(shared_form: Entry) -> Entry:
    """Its predicate says that the address's space could do it, and here every space can."""

    def function(*sources: Value | list[Value]) -> tuple[Value, Value]:
        return constant(1, BOOL), shared_form.function(*sources)

    return entry((GLOBAL, *shared_form.src[1:]), (BOOL, *shared_form.dst), function)


@family("ATOMS", _ON_INTEGERS)
def _updating(update: Update) -> Entry:
    data = vector(update.words, update.type)
    return entry((SHARED, data), (data,), update.perform)


@family("ATOMS", _SWAPS, _SWAPPED)
def _swapping(tells_success: bool, type: Type) -> Entry:
    def function(address: Value, expected: Value, new: Value) -> Value:
        (old,) = nvidia.compare_and_swap(address, [expected], [new])
        return old == expected if tells_success else old

    return entry((SHARED, type, type), (type,), function)


_QUAD = vector(4)
_OF_128_BITS = {
    ".EXCH.128": entry((SHARED, _QUAD), (_QUAD,), nvidia.exchange),
    ".CAS.128": entry((SHARED, _QUAD, _QUAD), (_QUAD,), nvidia.compare_and_swap),
}
family("ATOMS", _OF_128_BITS)(lambda form: form)
for name in ("ATOM.E", "ATOMG.E"):
    family(name, _OF_128_BITS, _SCOPES)(lambda form, _: _on_global(form))
    family(name, _UPDATES, _SCOPES)(lambda update, _: _on_global(_updating(update)))
    family(name, _SWAPS, _SWAPPED, _SCOPES)(lambda *how: _on_global(_swapping(*how[:2])))


@family("REDG.E", _UPDATES, _SCOPES)
def _reducing(update: Update, _: str) -> Entry:
    def function(address: Value, data: list[Value]) -> None:
        update.perform(address, data)

    return entry((GLOBAL, vector(update.words, update.type)), (), function)


define("ATOMS.POPC.INC.32", (SHARED,), (U32,), lambda at: atomic(at, U32, lambda old: old + 1))
