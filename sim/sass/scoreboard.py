"""Instructions of variable latency: their results come late, and they read their sources late."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from bittrue.isa.sass.syntax import BARRIERS, Control, Immediate, Instruction, Special
from bittrue.sim.hazards.in_flight import ControlFlow, Fault, Late, Watch, late_watches
from bittrue.sim.microcode.program import Source
from bittrue.sim.sass.latencies import BARRIER_TO_WAIT, XU
from bittrue.sim.sass.usage import GENERAL, REGISTER_BITS, Usage, register_name


class _Queues(NamedTuple):
    """Work leaves a queue in order, so a wait for one member covers those before it.

    These are the orders that ptxas relies on when it leaves a barrier out.
    """

    sources: str
    results: str | None = None


_GLOBAL = "LD LDG LDL ST STG STL LDGSTS LDGDEPBAR ATOM ATOMG RED REDG"
_SHARED = "LDS LDSM STS STSM ATOMS SHFL MATCH"
_QUEUES = {
    **dict.fromkeys(_GLOBAL.split(), _Queues("memory")),
    **dict.fromkeys(_SHARED.split(), _Queues("memory", "shared")),
    **dict.fromkeys(XU, _Queues("xu", "xu")),
    **{opcode: _Queues(opcode, opcode) for opcode in ("REDUX", "S2UR")},
    **{opcode: _Queues(opcode) for opcode in ("LDC", "S2R", "FCHK", "B2R", "R2UR")},
}
_BARRIER_NAMES = {Special(f"SB{n}"): n for n in range(BARRIERS)}


class _Pending(NamedTuple):
    queue: str | None
    is_result: bool  # or else sources
    own: int  # the barriers that the instruction itself holds for these registers
    covers: int  # those of later instructions, which cannot finish before it
    later: int = 0  # instructions that have taken its barriers since, if a DEPBAR counts them
    unseen: int = 0  # barriers that the next instruction waits for too soon


class _Event(NamedTuple):
    queues: _Queues | None
    control: Control
    counted: int  # the barrier that a DEPBAR names
    allowed: int  # how many of its holders may remain
    waits: int


def drains(control: Control) -> bool:
    """With this control field, the next instruction waits for everything in flight."""
    return control.yields and not control.stall


def cycles(control: Control) -> int:
    return max(control.stall, 1 + control.yields)


def _blocks_at_once(instruction: Instruction) -> bool:
    """On sm_75, ptxas relies on such a barrier coming after the sources of earlier accesses."""
    return instruction.opcode == "BAR" and instruction.modifiers[-1:] == ("SYNC",)


def _bit(barrier: int | None) -> int:
    return 0 if barrier is None else 1 << barrier


class DependencyBarriers:
    """In its bit sets, a source that is yet to be read lies REGISTER_BITS above a result."""

    def __init__(self, code: Sequence[Instruction], usages: Sequence[Usage]) -> None:
        self._code, self._usages = code, usages
        self._touched = [use.reads | use.writes | use.writes << REGISTER_BITS for use in usages]
        self._events = {
            index: _event(each)
            for index, each in enumerate(code)
            if each.control.wait
            or each.opcode in _QUEUES
            or each.opcode in ("DEPBAR", "BAR")
            or not each.control.stall
        }
        self._most_allowed = max((event.allowed for event in self._events.values()), default=0)

    def watches(self, graph: ControlFlow) -> Iterator[Watch]:
        starts = {
            index: self._starts(index, event.queues, event.control) if event.queues else ()
            for index, event in self._events.items()
        }
        return late_watches(graph, Late(starts, self._touched, self._step, self._explain))

    def _starts(self, index: int, queues: _Queues, control: Control) -> list[tuple[_Pending, int]]:
        use = self._usages[index]
        is_move = self._code[index].opcode == "R2UR"  # of fixed latency, if it sets no barrier
        if drains(control) or (is_move and control.write is None):
            return []
        write, either = _bit(control.write), _bit(control.write) | _bit(control.read)
        unseen = 0
        if cycles(control) < BARRIER_TO_WAIT and index + 1 < len(self._code):
            unseen = self._code[index + 1].control.wait
        starts = []
        # ptxas waits for a generic atomic's predicate on the read barrier.
        early = use.writes & ~GENERAL if self._code[index].opcode == "ATOM" else 0
        for barriers, written in ((write, use.writes & ~early), (either, early)):
            if written:
                pending = _Pending(queues.results, True, barriers, 0, 0, unseen & barriers)
                starts.append((pending, written))
        if not is_move and (sources := use.reads & GENERAL & ~use.writes):
            pending = _Pending(queues.sources, False, either, 0, 0, unseen & either)
            starts.append((pending, sources << REGISTER_BITS))
        return starts

    def _step(self, pending: _Pending, index: int) -> tuple[_Pending | None, int]:
        event = self._events.get(index)
        if event is None:
            return pending, self._touched[index]
        queue, is_result, own, covers, later, unseen = pending
        queues, control, counted, allowed, waits = event
        if queue == "memory" and not is_result and _blocks_at_once(self._code[index]):
            return None, 0
        covers |= own & ~unseen
        if waits & covers or (counted & covers and (later >= allowed or not counted & own)):
            return None, 0
        in_order = queue is not None and queues is not None and queues[is_result] == queue
        clash = self._usages[index].reads if in_order else self._touched[index]
        if not control.stall and drains(control):
            return None, clash
        if not (in_order or unseen or self._most_allowed):
            return pending, clash
        return _after(pending, control.write, control.read, in_order, self._most_allowed), clash

    def _explain(self, first: int, pending: _Pending, index: int, registers: int) -> Fault:
        producer = self._code[first]
        source = Source(producer.line, producer.text)
        if pending.is_result:
            reads = registers & self._usages[index].reads
            verb, name = "reads" if reads else "overwrites", register_name(reads or registers)
            fault = f"{verb} {name} before {source} has written it"
        else:
            name = register_name(registers >> REGISTER_BITS)
            fault = f"overwrites {name} before {source} has read it"
        barriers = " or ".join(str(n) for n in range(BARRIERS) if pending.own >> n & 1)
        if not barriers:
            cause = f"that instruction sets no {'write' if pending.is_result else 'read'} barrier"
        elif self._code[first + 1].control.wait & pending.own:
            cause = f"a wait needs {BARRIER_TO_WAIT} cycles to see barrier {barriers}, and has 1"
        else:
            cause = f"a wait for barrier {barriers} is missing"
        return Fault(f"{fault}: {cause}")


@lru_cache(maxsize=1 << 12)
def _after(
    pending: _Pending, write: int | None, read: int | None, in_order: bool, most: int
) -> _Pending:
    held = _bit(write) | _bit(read)
    covers = (_bit(write) if pending.is_result else held) if in_order else 0
    later = min(pending.later + bool(held & pending.own), most)
    return pending._replace(covers=pending.covers | covers & ~pending.own, later=later, unseen=0)


def _event(instruction: Instruction) -> _Event:
    control = instruction.control
    if instruction.opcode != "DEPBAR":
        return _Event(_QUEUES.get(instruction.opcode), control, 0, 0, control.wait)
    counted, allowed, waits = 0, 0, control.wait
    for operand in instruction.operands:
        if isinstance(operand, Immediate):
            allowed = min(operand.value, 63)
        elif isinstance(operand, Special) and operand in _BARRIER_NAMES:
            counted = 1 << _BARRIER_NAMES[operand]
        elif isinstance(operand, Special):  # a set, such as {2,1}
            waits |= sum(1 << n for n in range(BARRIERS) if str(n) in operand.name)
    return _Event(None, control, counted, allowed, waits)
