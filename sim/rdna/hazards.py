"""Finds where an RDNA listing may use a result before the s_waitcnt that it needs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from bittrue.isa.launch import Launch
from bittrue.isa.rdna.syntax import (
    Instruction,
    Listing,
    Modified,
    Name,
    Operand,
    Register,
    Relocation,
)
from bittrue.sim.hazards.in_flight import ControlFlow, Fault, Late, Watch, late_watches
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.program import Source

# Bit sets of registers. A VGPR has a bit for each half, as a d16 load writes only one.
_LDS_WRITE = 1  # an LDS write sets this bit and s_barrier reads it, as if it were a register
_FIRST_SGPR, _FIRST_VGPR = 1, 129
_VCC = {"vcc_lo": 1 << 107, "vcc_hi": 1 << 108, "vcc": 3 << 107}
_LOW_HALVES = sum(1 << (_FIRST_VGPR + 2 * n) for n in range(256))
_MOST = 63  # that a counter holds

# Each queue's counter. Scalar loads return in any order, and the other two in theirs.
_COUNTER = {"memory": "vmcnt", "lds": "lgkmcnt", "scalar": "lgkmcnt"}
_WAITS = {"s_waitcnt_vmcnt": "vmcnt", "s_waitcnt_lgkmcnt": "lgkmcnt"}
_CROSS_LANE = ("v_readlane", "v_readfirstlane", "v_writelane")

_Pending = tuple[str, int]  # a queue, and how many instructions have joined it since


class _Access(NamedTuple):
    queues: tuple[str, ...]
    returns: bool
    writes_lds: bool
    data_halves: int  # the bits that it may use of the VGPR that it loads or stores


def find_hazards(listing: Listing, entry: int, launch: Launch) -> list[Watch]:
    waves = -(-prod(launch.block) // LANES)
    return list(_Counters(listing, waves).watches(_graph(listing, entry)))


def is_masked(instruction: Instruction) -> bool:
    """Whether it leaves alone the lanes that exec has off."""
    return not instruction.mnemonic.startswith(("s_", *_CROSS_LANE))


def _graph(listing: Listing, entry: int) -> ControlFlow:
    code, labels = listing.instructions, listing.labels
    flow = ("s_branch", "s_cbranch", "s_endpgm", "s_setpc", "s_swappc", "s_call")
    jumps: dict[int, list[int]] = {}
    indirect, returns = [], []
    for index, each in enumerate(code):
        if each.mnemonic.startswith(flow):
            names = [operand.text for operand in each.operands if isinstance(operand, Name)]
            jumps[index] = [labels[name] for name in names if name in labels]
            if each.mnemonic.startswith("s_cbranch"):
                jumps[index].append(index + 1)
            if each.mnemonic.startswith(("s_swappc", "s_call")):
                returns.append(index + 1)
            if each.mnemonic.startswith(("s_swappc", "s_setpc")):
                indirect.append(index)
    if indirect:
        taken = {o.symbol for each in code for o in each.operands if isinstance(o, Relocation)}
        taken |= {name for each in listing.variables.values() for name, _ in each.pointers.values()}
        functions = [labels[name] for name in sorted(taken) if name in labels]
        for index in indirect:
            jumps[index] = functions if index + 1 in returns else functions + returns
    return ControlFlow(len(code), entry, jumps)


class _Counters:
    def __init__(self, listing: Listing, waves: int) -> None:
        self._code = listing.instructions
        self._touched: list[int] = []
        self._waits: dict[int, dict[str, int]] = {}
        self._joins: dict[int, tuple[tuple[str, ...], int]] = {}  # queues, and the sources
        self._starts: dict[int, list[tuple[_Pending, int]]] = {}
        for index, each in enumerate(self._code):
            touched = 0
            if access := _access(each.mnemonic, "glc" in each.modifiers):
                touched = self._join(index, access)
            elif each.mnemonic == "s_waitcnt" or each.mnemonic in _WAITS:
                self._waits[index], self._starts[index] = _counts(each, listing.arch), []
            elif each.mnemonic == "s_barrier":
                touched = _LDS_WRITE if waves > 1 else 0
            else:
                for operand in each.operands + (each.partner.operands if each.partner else ()):
                    touched |= _bits(operand)
            self._touched.append(touched)
        self._longest = max((n for wait in self._waits.values() for n in wait.values()), default=0)

    def watches(self, graph: ControlFlow) -> Iterator[Watch]:
        return late_watches(graph, Late(self._starts, self._touched, self._step, self._explain))

    def _join(self, index: int, access: _Access) -> int:
        each = self._code[index]
        registers = [_bits(operand) for operand in each.operands] or [0]
        data = 0 if access.returns or each.mnemonic.startswith("buffer") else 1
        if data < len(registers):
            registers[data] &= access.data_halves
        result = registers.pop(0) if access.returns else 0
        sources = 0
        for bits in registers:
            sources |= bits
        self._joins[index] = access.queues, sources
        late = result | (_LDS_WRITE if access.writes_lds else 0)
        self._starts[index] = [((queue, 0), late) for queue in access.queues if late]
        return sources | result

    def _step(self, pending: _Pending, index: int) -> tuple[_Pending | None, int]:
        queue, later = pending
        if index in self._waits:
            done = later >= self._waits[index].get(_COUNTER[queue], _MOST + 1)
            return None if done else pending, 0
        queues, sources = self._joins.get(index, ((), 0))
        if queue in queues and queue != "scalar":
            return (queue, min(later + 1, self._longest)), sources
        return pending, self._touched[index]

    def _explain(self, first: int, pending: _Pending, index: int, registers: int) -> Fault:
        source = Source(self._code[first].line, self._code[first].text)
        missing = f"a wait for {_COUNTER[pending[0]]} is missing or allows too many in flight"
        if pending[0] == "scalar":
            missing = "scalar loads return in any order, so it needs s_waitcnt lgkmcnt(0)"
        if registers == _LDS_WRITE:
            return Fault(f"reaches the barrier before {source} has written to LDS: {missing}")
        return Fault(f"uses {_name(registers)} before {source} has written it: {missing}")


@lru_cache(maxsize=1 << 12)
def _access(mnemonic: str, glc: bool) -> _Access | None:
    space, _, operation = mnemonic.partition("_")
    halves = -1
    if "d16_hi" in operation:
        halves = _LOW_HALVES << 1
    elif re.search(r"d16(?!_format)|(store|write)_(b8|b16|byte|short)", operation):
        halves = _LOW_HALVES
    if space == "s" and operation.startswith(("load", "buffer_load", "mem", "sendmsg_rtn")):
        return _Access(("scalar",), True, False, halves)
    if space == "ds":
        only_reads = operation.startswith(("load", "read", "permute", "bpermute", "swizzle"))
        return _Access(("lds",), only_reads or "_rtn" in operation, not only_reads, halves)
    if space in ("global", "scratch", "buffer", "flat"):
        returns = operation.startswith("load") or (operation.startswith("atomic") and glc)
        queues = (("memory",) if returns else ()) + (
            ("lds",) if space == "flat" else ()
        )  # stores count in vscnt
        return _Access(queues, returns, False, halves)
    return None


def _counts(wait: Instruction, arch: str) -> dict[str, int]:
    match wait.operands:
        case (_, int(count)) if wait.mnemonic in _WAITS:
            return {_WAITS[wait.mnemonic]: count & _MOST}
        case (int(bits),) if arch == "gfx1030":
            counts = {"vmcnt": bits & 15 | bits >> 10 & 48, "lgkmcnt": bits >> 8 & _MOST}
        case (int(bits),):
            counts = {"vmcnt": bits >> 10 & _MOST, "lgkmcnt": bits >> 4 & _MOST}
        case _:
            counts = {name: n for name, n in wait.modifiers.items() if isinstance(n, int)}
    return {name: count for name, count in counts.items() if count <= _MOST}


def _bits(operand: Operand) -> int:
    if type(operand) is Register:
        if operand.index + operand.count > 256:  # which the decoder refuses
            return 0
        if operand.file == "s":
            return ((1 << operand.count) - 1) << (_FIRST_SGPR + operand.index)
        if operand.half:
            return 1 << (_FIRST_VGPR + 2 * operand.index + (operand.half == "h"))
        return ((1 << (2 * operand.count)) - 1) << (_FIRST_VGPR + 2 * operand.index)
    if type(operand) is Modified:
        return _bits(operand.operand)
    return _VCC.get(operand.text, 0) if type(operand) is Name else 0


def _name(registers: int) -> str:
    bit = (registers & -registers).bit_length() - 1
    if bit >= _FIRST_VGPR:
        return f"v{(bit - _FIRST_VGPR) // 2}"
    return "vcc" if 1 << bit & _VCC["vcc"] else f"s{bit - _FIRST_SGPR}"
