"""Metal's atomic functions, on device and threadgroup memory."""

import operator
from collections.abc import Callable
from functools import cache

from bittrue.isa.air import syntax
from bittrue.isa.air.syntax import Instruction, Pointer, Space
from bittrue.sim.air import ordering
from bittrue.sim.air.float_operations import mode_for
from bittrue.sim.air.instructions import machine_type
from bittrue.sim.air.memory import check_writable
from bittrue.sim.air.scope import Scope, expect, unsupported
from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import U64, Type, Value, load, select, store
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.spaces import atomic

_INTEGER_UPDATES: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "min": minimum,
    "max": maximum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_FLOAT_UPDATES = {"add": floats.add, "sub": floats.subtract}
ATOMICS = [
    *(f"{name}.{sign}" for name in _INTEGER_UPDATES for sign in "su"),
    *(*_FLOAT_UPDATES, "load", "store", "xchg", "cmpxchg.weak"),
]


@cache
def _atomic(name: str, type: Type, flush: bool, returns: bool) -> Definition:
    def update(address: Value, value: Value) -> Value | None:
        def new(old: Value) -> Value:
            if name == "xchg":
                return value
            if name in _FLOAT_UPDATES:
                return _FLOAT_UPDATES[name](old, value, mode_for(type, flush))
            return _INTEGER_UPDATES[name[:-2]](old, value)

        old = atomic(address, type, new)
        return old if returns else None

    def exchange(address: Value, expected: Value, value: Value) -> Value:
        wanted = load(expected, type.unsigned)
        old = atomic(
            address, wanted.type, lambda old: select(old == wanted, value.view(old.type), old)
        )
        store(expected, old)
        return old

    if name == "load":
        return Definition(lambda at: load(at, type, ordered=True), src=(U64,), dst=(type,))
    if name == "store":
        return Definition(lambda at, value: store(at, value, ordered=True), src=(U64, type))
    if name == "cmpxchg.weak":
        return Definition(exchange, src=(U64, U64, type), dst=(type,))
    return Definition(update, src=(U64, type), dst=(type,) if returns else ())


def atomic_call(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    _, _, place, name = stem.split(".", 3)
    types: dict[str, syntax.Number] = {"i32": syntax.Int(32), "i64": syntax.Int(64)}
    if name in _FLOAT_UPDATES:
        types = {}
    if name[-2] != ".":
        types["f32"] = syntax.Float(32, "float")
    if len(suffixes) != 1 or suffixes[0] not in types:
        raise unsupported(call)
    type = types[suffixes[0]]
    # Metal's 64-bit atomics return nothing.
    returns = name != "store" and not (type.bits == 64 and isinstance(call.type, syntax.Void))
    pointer = Pointer(64, Space.DEVICE if place == "global" else Space.THREADGROUP)
    data = {"load": "", "cmpxchg.weak": f", ptr, {type}, i32"}.get(name, f", {type}")
    start = f"{type if returns else 'void'} ({pointer}{data}, i32, i32"
    expect(call, f"{start}, i1)", f"{start}, i32, i1)")
    if name != "load":
        check_writable(scope, call, call.operands[0])
    definition = _atomic(name, machine_type(type, name.endswith(".s")), scope.flush, returns)
    sources = scope.sources(call.operands[: len(definition.src)])
    with ordering.of_atomic(scope, call.operands[len(sources) :], swaps=name == "cmpxchg.weak"):
        scope.program.emit(definition, scope.results(call), sources)
