"""PTX bulk and tensor copies, asynchronous stores to other blocks, and tensor maps."""

import re
from collections.abc import Callable
from functools import cache

from bittrue.isa import tensor_map as fields
from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import Group, Instruction
from bittrue.isa.targets import Feature
from bittrue.isa.tensor_map import MAP_BYTES, MAX_RANK, Field
from bittrue.sim.microcode.layout import Proxy
from bittrue.sim.microcode.microops import ALL_LANES, LANES
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    U16,
    U32,
    U64,
    Value,
    blend,
    constant,
    lane_id,
    load,
    meet,
    report,
    store,
)
from bittrue.sim.ptx.control import check_modifiers, count_operand
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import TYPES, instruction, state_space
from bittrue.sim.ptx.transfer import SCOPES
from bittrue.sim.semantics.asynchronous import each_lane, enlist, fence_proxies, repeated
from bittrue.sim.semantics.bulk_copies import BulkCopies, Copy, store_and_signal
from bittrue.sim.semantics.matrix import as_one_wave
from bittrue.sim.semantics.reductions import REDUCTIONS
from bittrue.sim.semantics.spaces import is_shared

_SIGNAL, _GROUP = "mbarrier::complete_tx::bytes", "bulk_group"
_CTA, _CLUSTER = "shared::cta", "shared::cluster"
_ELEMENTS = "[bus](?:32|64)|b?f16|f32|f64"
_MODIFIERS = (
    f"reduce|async|bulk|tensor|[1-{MAX_RANK}]d|global|{_CTA}|{_CLUSTER}|{_SIGNAL}|{_GROUP}"
    "|tile(?:::gather4|::scatter4)?|multicast::cluster|cta_group::1|L2::cache_hint|noftz"
    f"|{'|'.join(REDUCTIONS)}|{_ELEMENTS}"
)
# By the destination's space and the source's: how the copy says that it is complete.
_COMPLETIONS = {
    (_CTA, "global"): _SIGNAL,
    (_CLUSTER, "global"): _SIGNAL,
    (_CLUSTER, _CTA): _SIGNAL,
    ("global", _CTA): _GROUP,
}
_NOTHING = Definition(lambda: None)


def copy(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """Decodes cp.async.bulk, cp.reduce.async.bulk and their kin."""
    program, opcode, copies = scope.program, instruction.opcode, BulkCopies(scope.program)
    scope.need(Feature.CLUSTERS, instruction)
    if opcode == "cp.async.bulk.commit_group":
        scope.operands(instruction, 0)
        copies.commit(guard)
    elif re.fullmatch(r"cp\.async\.bulk\.wait_group(\.read)?", opcode):
        copies.wait(count_operand(scope, instruction), guard, only_loads=opcode.endswith("read"))
    elif opcode.startswith("cp.async.bulk.prefetch."):
        check_modifiers(scope, instruction, f"{_MODIFIERS}|prefetch|L2|im2col(?:::w(?:::128)?)?")
        program.emit(_NOTHING, guard=guard)  # there is no cache
    else:
        _start(scope, instruction, guard)


def _kind(scope: Scope, instruction: Instruction) -> tuple[Copy, list[str]]:
    """Return what a copy's modifiers ask for, and the spaces of its destination and source."""
    modifiers = check_modifiers(scope, instruction, _MODIFIERS)

    def the(pattern: str) -> str:
        return ".".join(word for word in modifiers if re.fullmatch(pattern, word))

    spaces = the(f"global|{_CTA}|{_CLUSTER}").split(".")
    completion, reduction = the(f"{_SIGNAL}|{_GROUP}"), the("|".join(REDUCTIONS))
    rank, rows, type = the(r"\dd"), the("tile::.*"), the(_ELEMENTS)
    type = re.sub(r"^b(?=\d)", "u", type)
    is_tensor, signals = "tensor" in modifiers, completion == _SIGNAL
    valid = (
        _COMPLETIONS.get((spaces[0], ".".join(spaces[1:]))) == completion
        and len(rank) == 2 * is_tensor
        and (reduction in REDUCTIONS if "reduce" in modifiers else not reduction)
        and (type in REDUCTIONS[reduction] if reduction and not is_tensor else not type)
        and not (is_tensor and ("global" not in spaces or (reduction and signals)))
        and (not rows or (rank, rows) == ("2d", f"tile::{'gather' if signals else 'scatter'}4"))
        and ("multicast::cluster" not in modifiers or spaces == [_CLUSTER, "global"])
    )
    if not valid:
        raise scope.program.unsupported(f"unknown combination of modifiers in {instruction.opcode}")
    return Copy(signals, 5 if rows else int(rank[:1] or 0), bool(rows), reduction, type), spaces


def _start(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    kind, spaces = _kind(scope, instruction)
    multicasts = "multicast::cluster" in instruction.opcode
    count = 2 + (not kind.coordinates) + kind.signals + multicasts
    rest = list(scope.operands(instruction, count))
    places, extent = list[Operand](), list[Operand]()
    for space in spaces:
        operand = rest.pop(0)
        if kind.coordinates and space == "global":
            map, extent = _map_and_coordinates(scope, operand, kind.coordinates)
            places.append(map)
        else:
            places.append(scope.address(operand, state_space(f".{space}")))
    if not kind.coordinates:
        extent = [scope.source(rest.pop(0), U32)]
    if kind.signals:
        places.append(scope.address(rest.pop(0), _CLUSTER))
    mask = scope.source(rest.pop(0), U16) if multicasts else None
    BulkCopies(scope.program).start(kind, places, extent, guard, mask)


def _map_and_coordinates(
    scope: Scope, operand: syntax.Operand, count: int
) -> tuple[Operand, list[Operand]]:
    match operand:
        case Group("[", (map, vector)) if len(coordinates := scope.elements(vector)) == count:
            return scope.address(map, ""), [scope.source(each, U32) for each in coordinates]
    raise scope.program.error(f"expected a tensor map and {count} coordinates: [map, {{x, ...}}]")


@cache
def _asynchronous_store(type: str, count: int, reduction: str) -> Definition:
    def function(to: Value, signal: Value, *words: Value) -> None:
        store_and_signal(to, signal, *words, reduction=reduction)

    return Definition(function, (U64, U64, *[TYPES[type]] * count))


def store_async(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """Decodes st.async and red.async, in the forms that signal an mbarrier."""
    scope.need(Feature.CLUSTERS, instruction)
    operations = "|".join(REDUCTIONS) if instruction.opcode.startswith("red") else "v2|v4"
    types = "[busf](?:32|64)"
    allowed = f"async|weak|relaxed|cluster|{_CLUSTER}|{_SIGNAL}|{operations}|{types}"
    *modifiers, type = check_modifiers(scope, instruction, allowed)
    reduction = next((word for word in modifiers if word in REDUCTIONS), "")
    reducible = type[0] != "f" and type.replace("b", "u") in REDUCTIONS.get(reduction, ())
    if not (re.fullmatch(types, type) and (reducible or instruction.opcode.startswith("st"))):
        raise scope.program.unsupported(f"unknown combination of modifiers in {instruction.opcode}")
    to, data, signal = scope.operands(instruction, 3)
    count = next((int(word[1]) for word in modifiers if word in ("v2", "v4")), 1)
    if len(elements := scope.elements(data)) != count:
        raise scope.program.error(f"expected {count} elements, found {len(elements)}")
    sources = [scope.address(each, state_space(instruction.opcode)) for each in (to, signal)]
    sources += [scope.source(each, TYPES[type]) for each in elements]
    scope.program.emit(_asynchronous_store(type, count, reduction), (), sources, guard)


@instruction("st.bulk.{weak}", "= address u64 literal", weak="- weak")
def clear(address: Value, size: Value, *, literal: int) -> None:
    report(~is_shared(address) | (size & 7 != 0), "needs a multiple of 8 bytes of shared memory")
    report(constant(literal, U32) != 0, "can only store zeros")
    with each_lane() as broadcast, repeated((size + 8 * LANES - 1) // (8 * LANES)) as index:
        offset = (index * LANES + lane_id().to(U64)) * 8
        enlist(offset < broadcast(size))
        store(broadcast(address) + offset, constant(0, U64))


def _set(map: Value, field: Field, value: Value | int) -> None:
    offset, position = field.position // 32 * 4, field.position % 32
    word = constant(value, U32) if isinstance(value, int) else value.to(U32)
    if field.width < 32:
        mask = constant((1 << field.width) - 1 << position, U32)
        word = blend(mask, word << position, load(map, U32, offset))
    store(map, word, offset)


def _replace(field: str, operands: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    type = "b64" if operands.endswith("b64") else "b32"
    pattern = f"tensormap.replace.tile.{field}.{{space}}.b1024.{type}"
    return instruction(pattern, f"= address {operands}", space=f"- global {_CTA}")


def _within(literal: int, count: int) -> int:
    report(constant(literal, U32) >= count, f"needs a literal below {count}")
    return literal % count


@_replace("global_address", "b64")
def _replace_address(map: Value, address: Value) -> None:
    store(map, address)


@_replace("rank", "b32")
def _replace_rank(map: Value, rank: Value) -> None:
    _set(map, fields.RANK, rank)


@_replace("global_stride", "literal b64")
def _replace_stride(map: Value, stride: Value, *, literal: int) -> None:
    report(stride & 15 != 0, "gives a stride that is not a multiple of 16 bytes")
    axis = _within(literal, MAX_RANK - 1)
    _set(map, fields.STRIDE_LOW.of(axis), stride >> 4)
    _set(map, fields.STRIDE_HIGH.of(axis), stride >> 36)


@_replace("elemtype", "literal")
def _replace_type(map: Value, *, literal: int) -> None:
    """The two kinds of tf32 are those of f32 with a flag, and the later codes follow on."""
    is_tf32 = _within(literal, 16) in (11, 12)
    _set(map, fields.ELEMENT, literal - 4 if is_tf32 else literal - 2 * (literal > 12))
    if is_tf32:
        _set(map, fields.TF32, 1)


@_replace("swizzle_mode", "literal")
def _replace_swizzle(map: Value, *, literal: int) -> None:
    _set(map, fields.SWIZZLE, _within(literal, 5))
    _set(map, fields.ODD_SWIZZLE, int(literal == 4))


def _size_setter(field: Field) -> Callable[..., None]:
    return lambda map, size, *, literal: _set(map, field.of(_within(literal, MAX_RANK)), size - 1)


def _mode_setter(field: Field) -> Callable[..., None]:
    return lambda map, *, literal: _set(map, field, _within(literal, 1 << field.width))


_SIZES = {"box_dim": fields.BOX, "global_dim": fields.SIZE, "element_stride": fields.ELEMENT_STRIDE}
for _name, _field in _SIZES.items():
    _replace(_name, "literal b32")(_size_setter(_field))
for _name, _field in (
    ("interleave_layout", fields.INTERLEAVE),
    ("swizzle_atomicity", fields.ATOMICITY),
    ("fill_mode", fields.NAN_FILL),
):
    _replace(_name, "literal")(_mode_setter(_field))


@instruction(
    f"tensormap.cp_fenceproxy.global.{_CTA}.tensormap::generic.release.{{scope}}.sync.aligned",
    "= address shared literal",
    scope=SCOPES.replace("|", " "),
)
def copy_map(to: Value, source: Value, *, literal: int) -> None:
    meet(constant(ALL_LANES, U32))
    report(constant(literal, U32) != MAP_BYTES, f"can only copy {MAP_BYTES} bytes")
    offset = lane_id() * (MAP_BYTES // LANES)
    with as_one_wave():
        store(to, load(source, U32, offset), offset)


@instruction(
    "fence.proxy.tensormap::generic.acquire.{scope}",
    "= address literal",
    scope=SCOPES.replace("|", " "),
)
def acquire_map(map: Value, *, literal: int) -> None:
    fence_proxies(Proxy.TENSOR_MAP)
