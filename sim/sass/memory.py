"""Loads, stores, copies and fences."""

from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.sass.syntax import Constant, Instruction
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    BOOL,
    I8,
    I16,
    I32,
    U8,
    U16,
    U32,
    U64,
    Type,
    Value,
    load,
    select,
    store,
)
from bittrue.sim.sass.operands import Operands, Step
from bittrue.sim.sass.table import (
    GLOBAL,
    LOCAL,
    PREDICATE,
    SHARED,
    Entry,
    Function,
    Parameter,
    Role,
    define,
    entry,
    family,
    flag,
    vector,
)
from bittrue.sim.semantics import floats, spaces, sync


class Size(NamedTuple):
    type: Type
    words: int = 1  # registers

    @property
    def bytes(self) -> int:
        return self.type.size * self.words

    @property
    def places(self) -> list[tuple[int, int]]:
        """Each word's offset and alignment. The first must have that of the whole access."""
        return [(0, self.bytes), *((4 * word, 4) for word in range(1, self.words))]


_WORDS = {"": Size(U32), ".64": Size(U32, 2), ".128": Size(U32, 4)}
SIZES = {".U8": Size(U8), ".S8": Size(I8), ".U16": Size(U16), ".S16": Size(I16), **_WORDS}
SCOPES = ("CTA", "SM", "GPU", "SYS")
_BLOCK_SCOPES = frozenset({"CTA", "SM"})
_ORDERS = dict.fromkeys(("", *(f".STRONG.{scope}" for scope in SCOPES), ".MMIO.SYS"))


@cache
def access_flags(opcode: str, modifiers: tuple[str, ...]) -> int:
    """An instruction's place in the memory model."""
    if opcode in ("LDS", "STS"):
        return Flag.UNMARKED
    if "STRONG" not in modifiers and "MMIO" not in modifiers:
        return 0
    scope = 0 if _BLOCK_SCOPES.isdisjoint(modifiers) else Flag.NARROW
    return scope if opcode.startswith(("ATOM", "RED")) else scope | Flag.STRONG | Flag.VOLATILE


def loading(address: Parameter, size: Size, _: None = None) -> Entry:
    def function(at: Value) -> list[Value]:
        return [load(at, size.type, *place) for place in size.places]

    return entry((address,), (vector(size.words),), function)


def _storing(address: Parameter, size: Size, _: None = None) -> Entry:
    def function(at: Value, data: list[Value]) -> None:
        for value, place in zip(data, size.places, strict=True):
            store(at, value, *place)

    return entry((address, vector(size.words, size.type)), (), function)


for name in ("G.E", ".E"):
    family(f"LD{name}", SIZES, {**_ORDERS, ".CONSTANT": None})(partial(loading, GLOBAL))
    family(f"ST{name}", SIZES, _ORDERS)(partial(_storing, GLOBAL))
for name, space in (("S", SHARED), ("L", LOCAL)):
    family(f"LD{name}", SIZES)(partial(loading, space))
    family(f"ST{name}", SIZES)(partial(_storing, space))


@family("LDGSTS.E", _WORDS, flag(".ZFILL"))
def _copy(size: Size, fills: bool) -> list[Entry]:
    """With .ZFILL, the source address's low bits count the bytes at the end that become zero."""

    def function(zeros: Value, to: Value, source: Value, reads: Value | None = None) -> None:
        source = source if reads is None else select(reads, source, zeros)
        start, kept = source & -size.bytes, size.bytes - (source & size.bytes - 1)
        for offset, align in size.places:
            if fills:
                places = (select(kept > n, start + n, zeros) for n in range(offset, offset + 4))
                word = floats.pack([sync.copy_load(place, U8) for place in places])
            else:
                word = sync.copy_load(source, U32, offset, align)
            sync.copy_store(to, word, offset, align)

    sources = (Parameter(U64, Role.ZEROS), SHARED, GLOBAL)
    return [entry(sources, (), function), entry((*sources, PREDICATE), (), function)]


define("LDGDEPBAR", (), (), sync.commit_copies)
for scope in (*SCOPES, "VC"):
    # An acquire of a wider scope than the block is the CCTL that follows.
    order = Flag.RELEASE | (
        Flag.NARROW | Flag.ACQUIRE if scope in _BLOCK_SCOPES else Flag.CUMULATIVE
    )
    for kind in ("SC", "ALL"):
        define(f"MEMBAR.{kind}.{scope}", (), (), partial(sync.fence, order))
define("CCTL.IVALL", (), (), partial(sync.fence, Flag.ACQUIRE))
define("NOP", (), (), sync.order_lanes)  # what ptxas leaves of a __syncwarp() in converged code
for name in (
    "ERRBAR",
    "CGAERRBAR",
    "PREEXIT",
    "ACQBULK",
):
    define(name, (), (), lambda: None)
for name in ("PF1", "PF2", "PML2", "DML2"):
    define(f"CCTL.E.{name}", (GLOBAL,), (), lambda _: None)


@family(
    "QSPC.E",
    {".G": spaces.is_global, ".S": spaces.is_shared, ".D": spaces.is_shared, ".L": spaces.is_local},
)
def _query_space(holds: Function) -> Entry:
    return entry((GLOBAL,), (BOOL, U32), lambda at: (holds(at), at))


@cache
def _indexed(size: Size) -> Definition:
    def function(start: Value, index: Value) -> list[Value]:
        return [load(start + index.to(U64), size.type, *place) for place in size.places]

    return Definition(function, (U64, I32), (U32,) * size.words)


@cache
def _move(size: Size) -> Definition:
    return Definition(lambda *words: words, (size.type,) * size.words, (U32,) * size.words)


def load_constant(size: Size, operands: Operands, instruction: Instruction) -> Step:
    data, place = operands.expect(instruction, 2)
    file, constant = "UR" if operands.uniform else "R", operands.program.constant
    words = operands.words(data, size.words, file)
    match place:
        case Constant(bank, offset) if operands.abi.is_for_driver(bank, offset):
            unknown = operands.program.register(f"an address in constant bank {bank}")
            return Step(_move(size), words, [unknown] * size.words)
        case Constant(bank, offset, base, "", False, ()) if base and not base.is_constant:
            start = constant(operands.abi.address(bank) + offset)
            index = operands.source(base, Parameter(I32))
            return Step(_indexed(size), words, [start, *index])
        case Constant(bank, offset, _, "", False, ()):
            bits = operands.abi.read(bank, offset, size.bytes)
            return Step(_move(size), words, [constant(bits >> (32 * n)) for n in range(size.words)])
    raise operands.unfit(place)


CONSTANT_LOADS = {f"LDC{name}": size for name, size in SIZES.items() if name != ".128"}
