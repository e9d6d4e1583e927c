"""Finds an intrinsic by its name: a stem, then a suffix for each type that it is overloaded on."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial, reduce
from inspect import signature

from bittrue.isa.air.syntax import Float, Global, Instruction, Int, Type, Vector
from bittrue.sim.air import atomics, copies, float_operations, matrices, memory, ordering, simd
from bittrue.sim.air.arguments import BUILTINS
from bittrue.sim.air.float_operations import mode_for
from bittrue.sim.air.instructions import cast, machine_type, named_type
from bittrue.sim.air.intrinsics import OVERLOADED, REDUCTIONS
from bittrue.sim.air.scope import Scope, element, expect, known, unsupported
from bittrue.sim.microcode import values
from bittrue.sim.microcode.program import TRAP, Definition, move
from bittrue.sim.microcode.values import BOOL, U8, U32, U64, Value, ballot, constant, lane_id

Handler = Callable[[Scope, Instruction, str, list[str]], None]

NOTHING = Definition(lambda: None)
_SUFFIX = re.compile(r"p\d+\w*|(v\d+)?(i|b?f)\d+")
_CONVERT = re.compile(r"air\.convert\.([suf])\.(\w+)\.([suf])\.(\w+)")
# Parameters with these names have a type of their own. Any other has the overloaded type.
_SCALARS = {"flag": Int(1), "lane": Int(16), "modulo": Int(16)}


def intrinsic(scope: Scope, call: Instruction) -> None:
    stem, suffixes = _split(call.callee)
    if stem not in HANDLERS:
        raise unsupported(call)
    HANDLERS[stem](scope, call, stem, suffixes)


@lru_cache(maxsize=4096)
def _split(name: str) -> tuple[str, list[str]]:
    if _CONVERT.fullmatch(name):
        return "air.convert", name.split(".")[2:]
    parts = name.split(".")
    end = next((n for n, part in enumerate(parts) if _SUFFIX.fullmatch(part)), len(parts))
    return ".".join(parts[:end]), parts[end:]


def _shaped(like: Type, scalar: Int) -> Type:
    return Vector(like.count, scalar) if isinstance(like, Vector) else scalar


def _has_form(stem: str, type: Type) -> bool:
    scalar = element(type)
    if isinstance(scalar, Float):
        return stem in _FLOAT_FUNCTIONS or stem == "air.dot"
    if stem.startswith("llvm."):
        return stem not in _FLOAT_FUNCTIONS and (stem != "llvm.bswap" or scalar.bits % 16 == 0)
    if stem in ("air.all", "air.any"):
        return scalar.bits == 1
    return stem in OVERLOADED and scalar.bits in (8, 16, 32, 64)


def _overload(stem: str, suffixes: list[str]) -> Type | None:
    extra = stem == "llvm.ldexp"  # whose exponent's type is spelled too
    type = named_type(suffixes[0]) if len(suffixes) == 1 + extra else None
    return type if type and _has_form(stem, type) else None


@lru_cache(maxsize=4096)
def _elementwise(name: str, flush: bool) -> tuple[Definition, str] | None:
    """A definition for one element, and the signature of the whole call."""
    stem, suffixes = _split(name)
    if (type := _overload(stem, suffixes)) is None:
        return None
    floating = isinstance(element(type), Float)
    function, signed = (_FLOAT_FUNCTIONS[stem], False) if floating else OVERLOADED[stem]
    result, names = machine_type(element(type), signed), list(signature(function).parameters)
    if "mode" in names:
        names.remove("mode")
        function = partial(function, mode=mode_for(result, flush))
    special = {**_SCALARS, "exponent": _shaped(type, Int(32))}
    parameters = [special.get(name, type) for name in names]
    sources = tuple(
        result if kind is type else machine_type(element(kind), name == "exponent")
        for name, kind in zip(names, parameters, strict=True)
    )
    wanted = f"{type} ({', '.join(map(str, parameters))})"
    return Definition(function, src=sources, dst=(result,)), wanted


def _each_element(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    if (found := _elementwise(call.callee, scope.flush)) is None:
        raise unsupported(call)
    expect(call, found[1])
    scope.each(call, found[0])


@cache
def _reduction(stem: str, count: int, type: values.Type, flush: bool) -> Definition:
    if stem == "air.dot":
        dot = partial(float_operations.dot, mode=mode_for(type, flush))
        return Definition(dot, src=(type,) * 2 * count, dst=(type,))
    function = REDUCTIONS[stem].function
    return Definition(lambda *all: reduce(function, all), src=(type,) * count, dst=(type,))


def _reduce(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    type, is_dot = _overload(stem, suffixes), stem == "air.dot"
    if not isinstance(type, Vector):
        raise unsupported(call)
    expect(call, f"{type.element} ({type}{f', {type}' if is_dot else ''})")
    scalar = machine_type(type.element, not is_dot and REDUCTIONS[stem].signed)
    definition = _reduction(stem, type.count, scalar, scope.flush)
    scope.program.emit(definition, scope.results(call), scope.sources(call.operands))


@cache
def _truth(type: values.Type) -> Definition:
    return Definition(
        lambda a: (abs(a) if type.floating else a).view(type.unsigned) != 0, (type,), (BOOL,)
    )


def _convert(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    if len(suffixes) != 4:
        raise unsupported(call)
    to, source = named_type(suffixes[1]), named_type(suffixes[3])
    if to is None or source is None or to.width != source.width:
        raise unsupported(call)
    after = machine_type(element(to), suffixes[0] == "s")
    before = machine_type(element(source), suffixes[2] == "s")
    if (after.floating, before.floating) != (suffixes[0] == "f", suffixes[2] == "f"):
        raise unsupported(call)
    expect(call, f"{to} ({source})")
    to_bool = after.bits == 1  # which compares with zero, as in C
    scope.each(
        call, _truth(before) if to_bool else float_operations.convert(before, after, scope.flush)
    )


def _is_defined(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    expect(call, "i1 (ptr addrspace(2))")
    variable = call.operands[0]
    if not isinstance(variable, Global):
        raise call.error("the operand must be a function constant")
    given = scope.program.constant(variable.name in scope.context.variables.given)
    scope.program.emit(move(BOOL), scope.results(call), [given])


def _global_id(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    if suffixes not in (["i16"], ["i32"]):
        raise unsupported(call)
    expect(call, f"{suffixes[0]} (i32)")
    if (axis := known(call, 0, "the axis")) > 2:
        raise call.error(f"there is no axis {axis}")
    position = BUILTINS["air.thread_position_in_grid"](scope.program, axis)
    scope.program.emit(cast(U32, element(call.type).bits), scope.results(call), [position])


def _hint(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    """A promise to the optimiser, which changes no result while it is kept."""
    if call.result is not None:
        raise call.error(f"'{call.callee}' returns void, not {call.type}")
    scope.program.emit(NOTHING)


def _fixed(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    wanted, definition = _FIXED[stem]
    expect(call, wanted)
    sources = scope.sources(call.operands[: len(definition.src)])
    scope.program.emit(definition, scope.results(call), sources)


def _all_voted(mask: Value) -> Value:
    return simd.active_lanes() & ~mask.to(U32) == 0


_FIXED = {
    "llvm.trap": ("void ()", TRAP),
    "air.get_null_simdgroup_event": ("ptr ()", Definition(lambda: constant(0, U64), (), (U64,))),
    "air.is_null_simdgroup_event": ("i1 (ptr)", Definition(lambda e: e == 0, (U64,), (BOOL,))),
    "air.normalize_function_constant_predicate": (
        "i8 (i8)",
        Definition(lambda a: a != 0, (U8,), (U8,)),
    ),
    "air.simd_ballot": ("i64 (i1)", Definition(ballot, (BOOL,), (U64,))),
    "air.simd_active_threads_mask": ("i64 ()", Definition(simd.active_lanes, (), (U64,))),
    "air.simd_all": ("i1 (i1)", Definition(lambda a: ballot(~a) == 0, (BOOL,), (BOOL,))),
    "air.simd_any": ("i1 (i1)", Definition(lambda a: ballot(a) != 0, (BOOL,), (BOOL,))),
    "air.simd_vote_all": ("i1 (i64)", Definition(_all_voted, (U64,), (BOOL,))),
    "air.simd_vote_any": ("i1 (i64)", Definition(lambda mask: mask != 0, (U32,), (BOOL,))),
    "air.simd_is_first": ("i1 ()", Definition(lambda: lane_id() == simd.first_lane(), (), (BOOL,))),
}
_FLOAT_FUNCTIONS = float_operations.INTRINSICS | {f"air.{n}": f for n, f in simd.ANY_TYPE.items()}

HANDLERS: dict[str, Handler] = {
    **dict.fromkeys([*OVERLOADED, *_FLOAT_FUNCTIONS], _each_element),
    **dict.fromkeys([*REDUCTIONS, "air.dot"], _reduce),
    **dict.fromkeys(_FIXED, _fixed),
    **dict.fromkeys(["llvm.assume", "llvm.lifetime.start", "llvm.lifetime.end"], _hint),
    **dict.fromkeys(["llvm.memcpy", "llvm.memmove", "llvm.memset"], memory.block),
    **dict.fromkeys(["air.wg.barrier", "air.simdgroup.barrier"], ordering.barrier),
    "air.atomic.fence": ordering.fence,
    **{
        f"air.atomic.{p}.{n}": atomics.atomic_call
        for p in ("global", "local")
        for n in atomics.ATOMICS
    },
    **{f"air.simdgroup_matrix_8x8_{name}": matrices.matrix for name in matrices.MATRIX},
    **{f"air.simdgroup_async_copy_{shape}": copies.copy for shape in ("1d", "2d")},
    "air.wait_simdgroup_events": copies.wait,
    "air.convert": _convert,
    "air.is_function_constant_defined": _is_defined,
    "air.get_global_id": _global_id,
}
