"""The local data share, which is a block's shared memory: loads, stores and atomics."""

from functools import partial

from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction, Name
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.values import F32, U32, U64, Value, lane_id, select
from bittrue.sim.rdna.access import LOADS, STORES, Addressing, Place, Size, loading, storing
from bittrue.sim.rdna.atomics import UPDATES, Update, add_in_lds, updating, values
from bittrue.sim.rdna.operands import SGPR, VGPR, Operands
from bittrue.sim.rdna.table import SPECIAL
from bittrue.sim.semantics.spaces import shared


def _places(address: Value, *offsets: Value) -> list[Place]:
    return [Place(shared(address + offset)) for offset in offsets]


_ONE, _TWO = Addressing(_places, (U32, U32)), Addressing(_places, (U32, U32, U32), reach=2)
_BY_LANE = Addressing(lambda m0, offset: _places((m0 & 0xFFFF) + lane_id() * 4, offset), (U32, U32))


def _modifiers(stride: int) -> tuple[str, ...]:
    """Throughout, `stride` is the unit of the two offsets, or 0 if there is one address."""
    return ("offset0", "offset1") if stride else ("offset",)


def _address(
    stride: int, operands: Operands, instruction: Instruction, base: syntax.Operand
) -> tuple[Addressing, list[Operand]]:
    allowed = range(256 if stride else 1 << 16)
    offsets = [
        operands.program.constant(operands.number(instruction, name, allowed) * (stride or 1))
        for name in _modifiers(stride)
    ]
    return _TWO if stride else _ONE, [operands.source(base, VGPR), *offsets]


def _load(size: Size, stride: int, operands: Operands, instruction: Instruction) -> None:
    data, base = operands.expect(instruction, 2, _modifiers(stride))
    addressing, address = _address(stride, operands, instruction, base)
    definition = loading(addressing, size)
    operands.program.emit(definition, size.registers(operands, data), address, operands.enabled)


def _store(size: Size, stride: int, operands: Operands, instruction: Instruction) -> None:
    base, *data = operands.expect(instruction, 3 if stride else 2, _modifiers(stride))
    addressing, sources = _address(stride, operands, instruction, base)
    for each in data:
        sources += size._replace(words=size.words // len(data)).registers(operands, each)
    operands.program.emit(storing(addressing, size), (), sources, operands.enabled)


def _atomic(
    update: Update, returns: bool, stride: int, operands: Operands, instruction: Instruction
) -> None:
    places = 2 if stride else 1
    written = operands.expect(instruction, returns + 1 + update.data * places, _modifiers(stride))
    base, *data = written[returns:]
    addressing, sources = _address(stride, operands, instruction, base)
    for each in data:
        sources += values(operands, each, update.type)
    result = values(operands, written[0], update.type, places) if returns else []
    definition = updating(addressing, update, returns, operands.mode)
    operands.program.emit(definition, result, sources, operands.enabled)


def _by_lane(is_load: bool, operands: Operands, instruction: Instruction) -> None:
    data = [operands.source(operands.expect(instruction, 1, ["offset"])[0], VGPR)]
    immediate = operands.number(instruction, "offset", range(1 << 16))
    offset = operands.program.constant(immediate + 4 * operands.first_lane)
    address, program = [operands.source(Name("m0"), SGPR), offset], operands.program
    if is_load:
        program.emit(loading(_BY_LANE, Size(U32)), data, address, operands.enabled)
    else:
        program.emit(storing(_BY_LANE, Size(U32)), (), address + data, operands.enabled)


def _spelt(suffix: str) -> str:
    """Here d16_hi_i8 is i8_d16_hi."""
    half, _, element = suffix.rpartition("_")
    return f"{element}_{half}" if half else element


def _define(name: str, update: Update) -> None:
    operation, _, suffix = name.rpartition("_")
    SPECIAL[f"ds_{operation}_{suffix}"] = partial(_atomic, update, False, 0)
    SPECIAL[f"ds_{operation}_rtn_{suffix}"] = partial(_atomic, update, True, 0)


def _expected_first(update: Update) -> Update:
    return update._replace(function=lambda old, a, b, *mode: update.function(old, b, a, *mode))


for suffix, size in LOADS.items():
    SPECIAL[f"ds_load_{_spelt(suffix).replace('b16', 'u16')}"] = partial(_load, size, 0)
for suffix, size in STORES.items():
    SPECIAL[f"ds_store_{_spelt(suffix)}"] = partial(_store, size, 0)
SPECIAL["ds_load_addtid_b32"] = partial(_by_lane, True)
SPECIAL["ds_store_addtid_b32"] = partial(_by_lane, False)

for name, update in UPDATES.items():
    if name.startswith("cmpswap"):  # the architectures take the two values in opposite orders
        _define(name.replace("cmpswap", "cmpstore"), update)
        _define(name.replace("cmpswap", "cmpst"), _expected_first(update))
    elif not name.startswith("swap"):
        _define(name, update)
_define("add_f32", Update(add_in_lds, F32))
for word in (U32, U64):
    bits, swap, both = word.bits, UPDATES[f"swap_b{word.bits}"], Size(U32, word.size // 2)
    _define(f"rsub_u{bits}", Update(lambda old, x: x - old, word))
    _define(f"mskor_b{bits}", Update(lambda old, mask, x: old & ~mask | x, word, data=2))
    SPECIAL[f"ds_storexchg_rtn_b{bits}"] = partial(_atomic, swap, True, 0)
    for form, stride in (("2addr", word.size), ("2addr_stride64", 64 * word.size)):
        SPECIAL[f"ds_load_{form}_b{bits}"] = partial(_load, both, stride)
        SPECIAL[f"ds_store_{form}_b{bits}"] = partial(_store, both, stride)
        SPECIAL[f"ds_storexchg_{form}_rtn_b{bits}"] = partial(_atomic, swap, True, stride)
_WRAP = Update(lambda old, x, y: select(old >= x, old - x, old + y), U32, data=2)
SPECIAL["ds_wrap_rtn_b32"] = partial(_atomic, _WRAP, True, 0)
