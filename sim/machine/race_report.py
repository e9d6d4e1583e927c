"""Puts a race into words: the other access, and what would order the two."""

from typing import NamedTuple

from bittrue.sim.machine.processor import Processor
from bittrue.sim.microcode import layout
from bittrue.sim.microcode.layout import Clock, State, Stop, Strength
from bittrue.sim.microcode.microops import LANES, Flag, Op, column


class Access(NamedTuple):
    block: int
    wave: int
    lane: int
    step: int
    time: int
    strength: Strength
    in_flight: bool
    flags: int
    stores: bool


def _unpack(cpu: Processor, event: int) -> Access:
    time, code = event >> layout.TIME_SHIFT, cpu.image.code
    step = int(cpu.image.sites[event >> layout.SITE_SHIFT & layout.MAX_SITES - 1])
    ops = code[code[:, column("step")] == step]
    accesses = ops[(ops[:, column("op")] == Op.LOAD) | (ops[:, column("op")] == Op.STORE)]
    return Access(
        cpu.block_at(time),
        *divmod(event & layout.THREAD_MASK, LANES),
        step,
        time,
        Strength(event >> layout.STRENGTH_SHIFT & 3),
        bool(event & layout.IN_FLIGHT),
        int(accesses[0, column("flags")]),
        bool((accesses[:, column("op")] == Op.STORE).any()),
    )


def _both(cpu: Processor) -> tuple[Access, Access]:
    return _unpack(cpu, cpu[State.EVENT]), _unpack(cpu, cpu[State.OTHER_EVENT])


def is_within_one_store(cpu: Processor) -> bool:
    own, other = _both(cpu)
    if own.flags & Flag.UPPER and other.step == own.step - 1:
        own = own._replace(step=other.step, flags=other.flags)
    return own._replace(lane=0) == other._replace(lane=0)


def racing_load(cpu: Processor, stop: Stop) -> Access | None:
    """The access that only loads, if one of the two does."""
    own, other = _both(cpu)
    load = other if stop is Stop.RACE_WITH_READ else own
    return None if load.stores else load


def racing_store(cpu: Processor, stop: Stop) -> Access:
    own, other = _both(cpu)
    return own if stop is Stop.RACE_WITH_READ else other


def describe_race(cpu: Processor, stop: Stop, *, in_shared: bool) -> str:
    """What follows "the thread reads this address"."""
    own, other = _both(cpu)
    lane = cpu.plan.program.lane_in_wave(other.step, other.lane)
    who = f"block {cpu.plan.coordinates(other.block)}, wave {other.wave}, lane {lane}"
    where, was_read = cpu.plan.program.source(other.step), stop is Stop.RACE_WITH_READ
    if other.in_flight:
        return (
            f" before the wait for the asynchronous copy {'from' if was_read else 'to'} there "
            f"that {who} started at {where}: a race. That thread must wait for its copy first"
        )
    advice = _advice(cpu, own, other, in_shared=in_shared)
    return f", which {who} {'read' if was_read else 'wrote'} at {where}: a race. {advice}"


def _advice(cpu: Processor, own: Access, other: Access, *, in_shared: bool) -> str:
    words, together = cpu.plan.program.model.words, own.block == other.block
    in_wave, scope = together and own.wave == other.wave, "block" if together else "device"
    if min(own.strength, other.strength) >= Strength.BLOCK:
        return "Both are atomic, but one only within its block: give it the scope of the device"
    if is_within_one_store(cpu):
        return "Lanes of one instruction store different values: let one store, or use an atomic"
    if together and cpu.clock(Clock.READS)[other.wave] >= other.time:
        if words.shared_flag:
            flag = words.shared_flag if in_shared else words.buffer_flag
            return f"The barrier between them does not order this memory: its flags need {flag}"
        if in_wave:
            return f"A shuffle or a vote orders no stores: put {words.wave_barrier} between them"
    advice = f"Put {words.wave_barrier if in_wave else words.barrier} between them"
    if in_wave and len(cpu.plan.waves) > 1:
        advice += f", or {words.barrier} if other waves share the data"
    if not together:
        advice = "Blocks run in no order: make both atomic, or use two launches"
    if (own.flags | other.flags) & Flag.VOLATILE and together:
        advice += ", for volatile makes no thread wait"
    if cpu.plan.polls:
        advice += (
            f". If a flag or a ticket is meant to order them, it needs a fence of the {scope}'s "
            f"scope ({words.block_fence if together else words.fence}) both before it is set "
            "and after it is seen"
        )
    elif together and cpu.plan.has_fences:
        advice += ", for a fence makes no thread wait"
    return advice
