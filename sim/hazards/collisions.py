"""Judges the stores that several threads make to one address, by where their values come from.

Equal values are no race, unless each thread added to what it had loaded. Different ones are,
unless they are roundings of one sum, or the store may have been atomic.
"""

from bittrue.sim.hazards.analysis import Analysis
from bittrue.sim.hazards.dependence import DATA, POOLED, THREAD, VARYING
from bittrue.sim.microcode.microops import Flag, Op, has_result, sources

_ADDS = (Op.FLOAT_ADD, Op.FLOAT_FMA, Op.DOUBLE_ADD, Op.DOUBLE_FMA)
_SHUFFLED, _SUMMED = 1, 2


def _earlier_values(analysis: Analysis, store: int, seen: int | None = None) -> int:
    """The bits of the loads from a store's address. A run has `seen` one of them there."""
    loads = analysis.uses.bits
    return sum(loads[s] for s in loads if s == seen or store in analysis.places.stores_over(s))


def _indexed_alike(analysis: Analysis, store: int) -> int:
    """The bits of the loads whose address comes from the same loaded index as a store's."""
    loads, addressed = analysis.uses.bits, analysis.uses.addressed
    indices = addressed[store] & sum(loads[s] for s in loads if addressed[s] & VARYING)
    return sum(loads[s] for s in loads if addressed[s] & indices)


def is_update(analysis: Analysis, store: int, load: int | None) -> bool:
    """Whether a store that is not atomic depends on what its thread loaded from that address."""
    uses = analysis.uses
    if analysis.flow.flags(store) & Flag.UPDATE:
        return False
    earlier = _earlier_values(analysis, store)
    if uses.stored[store] & earlier:
        return True
    return (
        load is not None
        and bool(earlier & uses.bits[load])
        and (store in analysis.controlled_by(load, uses))
    )


def mark_increment(analysis: Analysis, store: int, load: int) -> None:
    """Marks a store that adds to the old value. Lanes that add their total mean to add it once."""
    stored = analysis.uses.stored[store]
    if stored & _earlier_values(analysis, store, load) << 1 and not stored & POOLED:
        analysis.flow.mark(store, Flag.INCREMENT, Op.STORE)


def mark_elections(analysis: Analysis) -> None:
    """Makes strong the unmarked stores that look like a choice of any one thread's value.

    The data pick their address, or the threads that store to one address; or all store an index to
    one address. Addresses that collide by their own arithmetic do not look so.
    """
    flow, uses = analysis.flow, analysis.uses
    atomic_loads = sum(uses.bits[step] for step in flow.steps_with(Op.LOAD, Flag.STRONG))
    for step in flow.steps_with(Op.STORE, Flag.UNMARKED):
        address, value, guard = uses.addressed[step], uses.stored[step], uses.steers[step]
        chosen = address & DATA or (guard & DATA and not address & THREAD)
        plausible = value & VARYING and (chosen or not (address & VARYING or value & DATA))
        earlier = _earlier_values(analysis, step) | _indexed_alike(analysis, step)
        if plausible and not (value | guard & ~atomic_loads) & earlier:
            flow.mark(step, Flag.STRONG, Op.STORE)


def mark_wave_sums(analysis: Analysis) -> None:
    """Marks the stores of a float sum over a wave, which all of its lanes may make.

    Each lane of a butterfly ends with the same sum, unless a multiplication is fused into the first
    round. Then half of them round it differently, and either value is as good.
    """
    flow = analysis.flow
    kinds: dict[int, int] = {}  # of each row's value, in listing order
    on_stack = 0  # unoptimised code passes values through memory, and to functions listed earlier
    for op in [op for ops in flow.all_ops for op in ops] * 2:
        if op.op == Op.STORE:
            on_stack = max(on_stack, kinds.get(op.c, 0) * analysis.has_stack)
            if kinds.get(op.c) == _SUMMED:
                flow.mark(op.step, Flag.WAVE_SUM, Op.STORE)
        elif op.op == Op.LOAD:
            kinds[op.dst] = on_stack
        elif has_result(op.op):
            kind = max(_SHUFFLED * (op.op == Op.READ_LANE), *(kinds.get(r, 0) for r in sources(op)))
            kinds[op.dst] = _SUMMED if kind and op.op in _ADDS else kind
