"""PTX moves, loads, stores and address conversions."""

from collections.abc import Callable
from functools import cache

from bittrue.isa.ptx.syntax import Instruction
from bittrue.sim.microcode.memory import lengthened
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, move
from bittrue.sim.microcode.values import U32, U64, Type, Value, constant, load, select, store
from bittrue.sim.ptx.control import check_modifiers
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.symbols import WINDOWS
from bittrue.sim.ptx.table import QUALIFIERS, REGISTER_TYPES, TYPES, instruction
from bittrue.sim.semantics.spaces import (
    cluster_shared,
    is_cluster_shared,
    is_constant,
    is_global,
    is_local,
    is_shared,
)

SHARED = "shared(?:::cta|::cluster)?"
SCOPES = "cta|cluster|gpu|sys"
EVICTION = "L[12]::evict_(?:normal|first|last|unchanged)"
PREFETCH = "L2::(?:64|128|256)B"
_EITHER = f"global|local|{SHARED}|param(?:::func)?|mmio|{SCOPES}|cg|cs|{EVICTION}"
_EITHER += "|L1::no_allocate|L2::cache_hint"
QUALIFIERS["ld"] = f"{_EITHER}|const|param::entry|nc|ca|lu|cv|{PREFETCH}"
QUALIFIERS["ldu"] = "global"
QUALIFIERS["st"] = f"{_EITHER}|wb|wt"
QUALIFIERS["prefetch"] = "global|local"

_MEMORY_TYPES = f"b8 u8 s8 {REGISTER_TYPES}"
_VECTORS = {"-": 1, "v2": 2, "v4": 4, "v8": 8}
_LOADS, _STORES = (f"- weak volatile relaxed {order}" for order in ("acquire", "release"))
_MOVE_TYPES = f"pred b128 {REGISTER_TYPES}".split()


@instruction("ld.{order}.{v}.{t}", "t*v = base offset", order=_LOADS, v=_VECTORS, t=_MEMORY_TYPES)
@instruction("ld.{order}.b128", "b64*2 = base offset", order=_LOADS)
@instruction("ldu.{v}.{t}", "t*v = base offset", v={"-": 1, "v2": 2, "v4": 4}, t=_MEMORY_TYPES)
@instruction("ldu.b128", "b64*2 = base offset")
def load_vector(base: Value, offset: Value, *, t: Type = U64, v: int = 2) -> list[Value]:
    first = load(base, t, offset, t.size * v)
    start = base + offset
    return [first, *(load(start, t, n * t.size) for n in range(1, v))]


@instruction("st.{order}.{v}.{t}", "= base offset t*v", order=_STORES, v=_VECTORS, t=_MEMORY_TYPES)
@instruction("st.{order}.b128", "= base offset b64*2", order=_STORES)
def store_vector(base: Value, offset: Value, first: Value, *rest: Value) -> None:
    size, start = first.type.size, base + offset
    store(base, first, offset, size * (1 + len(rest)))
    for n, value in enumerate(rest, 1):
        store(start, value, n * size)


@instruction("prefetch.{level}", "= address", level="L1 L2")
@instruction("prefetch.global.L2::evict_{priority}", "= address", priority="last normal")
@instruction("prefetch.{space}.tensormap", "= address", space="- const param")
@instruction("prefetchu.L1", "= address")
@instruction("applypriority.{space}.L2::evict_normal", "= address literal", space="- global")
def hint(address: Value, literal: int = 0) -> None:
    """There is no cache, and these never fault."""


_SPACES = {"global": is_global, "const": is_constant, "param": is_constant, "local": is_local}
_SPACES["param::entry"] = is_constant
_SPACES |= {"shared": is_shared, "shared::cta": is_shared, "shared::cluster": is_cluster_shared}


@instruction("isspacep.{holds}", "pred = u64", holds=_SPACES)
def is_in_space(address: Value, *, holds: Callable[[Value], Value]) -> Value:
    return holds(address)


@instruction("cvta.{space}.u64", "u64 = u64", space=" ".join(_SPACES))
def to_generic(address: Value, *, space: str) -> Value:
    if space.startswith("param"):
        return select(address >> 32 == 0, lengthened(address), address)
    # Compilers also use cvta.shared on what mapa has given.
    window = cluster_shared if space.startswith("shared") else WINDOWS.get(space)
    return window(address) if window else address


@instruction("cvta.to.{space}.u64", "u64 = u64", space=" ".join(_SPACES))
def from_generic(address: Value, *, space: str) -> Value:
    return address.to(U32).to(U64) if space.partition("::")[0] in WINDOWS else address


@cache
def _regroup(bits: int, sources: int, targets: int) -> Definition:
    """Moves bits from some equal parts into some others, lowest first."""
    src, dst = Type(bits // sources), Type(bits // targets)

    def regroup(*parts: Value) -> list[Value]:
        if sources <= targets:
            return [part >> n for part in parts for n in range(0, src.bits, dst.bits)]
        words = [constant(0, dst)] * targets
        for n, part in enumerate(parts):
            word, shift = divmod(n * src.bits, dst.bits)
            words[word] = words[word] | part.to(dst) << shift if shift else part.to(dst)
        return words

    return Definition(regroup, (src,) * sources, (dst,) * targets)


def mov(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    *vector, name = instruction.opcode.split(".")[1:] or [""]
    if name not in _MOVE_TYPES or vector not in ([], ["v2"], ["v4"]):
        check_modifiers(scope, instruction, "|".join([*_MOVE_TYPES, *_VECTORS]))
        raise scope.program.error("mov takes exactly one type")
    dst, src = map(scope.elements, scope.operands(instruction, 2))
    counts, bits = {len(dst), len(src)}, int(name[1:]) if name != "pred" else 1
    if counts == {1} and not vector and bits <= 64:
        definition = move(TYPES[name])
    elif vector and counts == {_VECTORS[vector[0]]} and bits <= 64:
        definition = _regroup(bits * len(dst), len(src), len(dst))
    elif not vector and name[0] == "b" and counts <= {1, 2, 4} and min(counts) == -(-bits // 64):
        definition = _regroup(bits, len(src), len(dst))
    else:
        raise scope.program.error("mov packs or unpacks 2 or 4 elements, and only of a .b type")
    targets = [scope.target(operand, definition.dst[0]) for operand in dst]
    sources = [scope.source(operand, definition.src[0]) for operand in src]
    scope.program.emit(definition, targets, sources, guard)


def createpolicy(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """A cache policy is opaque, and changes nothing here."""
    check_modifiers(scope, instruction, f"range|fractional|cvt|L2|global|b64|{EVICTION}")
    policy = scope.target(scope.operands(instruction, 1, 2, 4)[0], U64)
    scope.program.emit(move(U64), [policy], [scope.program.constant(0)], guard)
