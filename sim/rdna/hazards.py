"""Finds where an RDNA listing may use a result before the wait that it needs."""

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
from bittrue.isa.targets import TARGETS, Feature, GpuTarget
from bittrue.sim.hazards.in_flight import ControlFlow, Fault, Late, Watch, late_watches
from bittrue.sim.microcode.program import Source
from bittrue.sim.rdna.cache_policy import returns_old_value
from bittrue.sim.rdna.counters import MOST, allowed_in_flight, counter_of

# Bit sets of registers. A VGPR has a bit for each half, as a d16 load writes only one.
_LDS_WRITE = 1  # an LDS write sets this bit and s_barrier reads it, as if it were a register
_FIRST_SGPR, _FIRST_VGPR = 1, 129
_VCC = {"vcc_lo": 1 << 107, "vcc_hi": 1 << 108, "vcc": 3 << 107}
_LOW_HALVES = sum(1 << (_FIRST_VGPR + 2 * n) for n in range(256))
_UNMASKED = ("s_", "v_s_", "v_readlane", "v_readfirstlane", "v_writelane")

_Pending = tuple[str, int]  # a queue, and how many instructions have joined it since


class _Access(NamedTuple):
    queues: tuple[str, ...]
    returns: bool
    writes_lds: bool
    data_halves: int  # the bits that it may use of the VGPR that it loads or stores


def find_hazards(listing: Listing, launch: Launch) -> list[Watch]:
    kernel = listing.kernels[launch.kernel]
    counters = _Counters(listing, TARGETS[listing.arch], -(-prod(launch.block) // kernel.wave_size))
    return list(counters.watches(_graph(listing, kernel.entry)))


def is_masked(instruction: Instruction) -> bool:
    """Whether it leaves alone the lanes that exec has off."""
    return not instruction.mnemonic.startswith(_UNMASKED)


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
    """Scalar loads return in any order, and the other queues in theirs."""

    def __init__(self, listing: Listing, target: GpuTarget, waves: int) -> None:
        self._code, self._target = listing.instructions, target
        self._touched: list[int] = []
        self._waits: dict[int, dict[str, int]] = {}
        self._joins: dict[int, tuple[tuple[str, ...], int]] = {}  # queues, and what clashes
        self._starts: dict[int, list[tuple[_Pending, int]]] = {}
        for index, each in enumerate(self._code):
            touched = 0
            if access := _access(each.mnemonic, returns_old_value(each)):
                touched = self._join(index, access)
            elif allowed := allowed_in_flight(each, target):
                self._waits[index], self._starts[index] = allowed, []
            elif each.mnemonic in ("s_barrier", "s_barrier_signal"):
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
        data_first = each.mnemonic.startswith(("buffer", "global_store_addtid"))
        data = 0 if access.returns or data_first else 1
        if data < len(registers):
            registers[data] &= access.data_halves
        result = registers.pop(0) if access.returns else 0
        sources = 0
        for bits in registers:
            sources |= bits
        unordered = "memory" in access.queues and self._target.has(Feature.UNORDERED_LOAD_WRITES)
        self._joins[index] = access.queues, sources | (result if unordered else 0)
        late = result | (_LDS_WRITE if access.writes_lds else 0)
        self._starts[index] = [((queue, 0), late) for queue in access.queues if late]
        return sources | result

    def _step(self, pending: _Pending, index: int) -> tuple[_Pending | None, int]:
        queue, later = pending
        if index in self._waits:
            done = later >= self._waits[index].get(queue, MOST + 1)
            return None if done else pending, 0
        queues, sources = self._joins.get(index, ((), 0))
        if queue in queues and queue != "scalar":
            return (queue, min(later + 1, self._longest)), sources
        return pending, self._touched[index]

    def _explain(self, first: int, pending: _Pending, index: int, registers: int) -> Fault:
        source = Source(self._code[first].line, self._code[first].text)
        counter = counter_of(pending[0], self._target)
        missing = f"a wait for {counter} is missing or allows too many in flight"
        if pending[0] == "scalar":
            missing = f"scalar loads return in any order, so it needs a wait for {counter}(0)"
        if registers == _LDS_WRITE:
            return Fault(f"reaches the barrier before {source} has written to LDS: {missing}")
        return Fault(f"uses {_name(registers)} before {source} has written it: {missing}")


@lru_cache(maxsize=1 << 12)
def _access(mnemonic: str, returns_old: bool) -> _Access | None:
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
        returns = operation.startswith("load") or (operation.startswith("atomic") and returns_old)
        counted = returns or mnemonic == "global_inv"  # stores have a counter of their own
        queues = (("memory",) if counted else ()) + (("lds",) if space == "flat" else ())
        return _Access(queues, returns, False, halves)
    return None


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
