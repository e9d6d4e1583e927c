"""Prove a monitor's claims by induction, or find a run from a reset that breaks one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from bittrue.base.text import counted
from bittrue.proof.engines.monitor import Ghosts, Monitor, Step, Trace
from bittrue.proof.engines.reachable import Fault, Path, Reachable
from bittrue.proof.logic.circuit import Frame
from bittrue.proof.logic.integers import FALSE, TRUE, Int, every
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.logic.values import Model
from bittrue.proof.result import Counterexample, Finding, Standing


def prove_protocol(monitor: Monitor, solver: Solver) -> Finding:
    if monitor.enumerated:
        return _by_enumeration(monitor, solver)
    with suppress(KeyError):  # the design has lost a register that the invariants name
        for length in range(1, monitor.longest_step + 1):
            if _is_inductive(monitor, solver, length) and _starts_well(monitor, solver, length):
                _check_covers(monitor, solver)
                return Finding(Standing.PROVED, f"{monitor.scope}, by induction")
    return _search(monitor, solver, "the invariants of bittrue's own RTL do not hold of it")


def _holds(step: Step) -> Int:
    return every(*step.claims.values(), *step.data_claims.values())


class _Cycle(NamedTuple):
    claims: Int
    invariants: list[Int]
    instances: Int  # these follow from the invariants


def _extended(monitor: Monitor, trace: Trace) -> _Cycle:
    step, ghosts = trace.extend()
    inside = trace.frames[-1]
    trace.ghosts |= monitor.history(inside, ghosts)
    return _Cycle(
        _holds(step), monitor.invariants(inside, ghosts), monitor.instances(inside, ghosts)
    )


def _follows(cycle: _Cycle, given: Sequence[Int], solver: Solver) -> bool:
    """Prove each invariant alone, which is much quicker, and then the claims from them all."""
    if any(solver.satisfy([*given, each.negated]) for each in cycle.invariants):
        return False
    return not solver.satisfy([*given, *cycle.invariants, cycle.instances, cycle.claims.negated])


def _is_inductive(monitor: Monitor, solver: Solver, length: int) -> bool:
    trace = Trace(monitor, from_reset=False)
    *earlier, last = (_extended(monitor, trace) for _ in range(length + 1))
    given = [fact for each in earlier for fact in (each.claims, *each.invariants, each.instances)]
    return _follows(last, [*trace.assumed, *given], solver)


def _starts_well(monitor: Monitor, solver: Solver, length: int) -> bool:
    trace = Trace(monitor, from_reset=True)
    return all(_follows(_extended(monitor, trace), trace.assumed, solver) for _ in range(length))


def _check_covers(monitor: Monitor, solver: Solver) -> None:
    trace, left = Trace(monitor, from_reset=True), None
    for _ in range(monitor.search_depth):
        covers = trace.extend()[0].covers
        left = [n for n in left or covers if not solver.satisfy([*trace.assumed, covers[n]])]
        if not left:
            return
    _refuse_vacuous(left or ())


def _refuse_vacuous(uncovered: Iterable[str]) -> None:
    for name in uncovered:
        raise UndecidedError(f"no run was found with {name}, so a proof could be vacuous")


def _search(monitor: Monitor, solver: Solver, why: str) -> Finding:
    trace, depth = Trace(monitor, from_reset=True), 0
    try:
        while depth < monitor.search_depth:
            if found := _breaks_next(monitor, solver, trace):
                return found
            depth += 1
    except UndecidedError:
        if not depth:
            raise
    detail = f"it holds for {counted(depth, 'cycle')} after a reset; {why}"
    return Finding(Standing.BOUNDED, detail, depth)


def _breaks_next(monitor: Monitor, solver: Solver, trace: Trace) -> Finding | None:
    wrong = _holds(trace.extend()[0]).negated
    if not (model := solver.satisfy([*trace.assumed, wrong])):
        return None
    return Finding.refuted(Counterexample.of(trace.frames, model, monitor.explain))


def _along(monitor: Monitor, path: Path) -> Trace:
    trace = Trace(monitor, from_reset=True)
    for picked in path:
        trace.extend(picked)
    return trace


def _by_enumeration(monitor: Monitor, solver: Solver) -> Finding:
    """Prove a protocol by visiting every reachable control state.

    Once the control state is concrete, data that is held during a stall is the same symbolic
    expression in both cycles. That is cheap to check, however complex the expression is.
    """
    states = Reachable(monitor, solver)
    if states.fault:
        return _refuted(monitor, states.fault)
    if states.gave_up:
        return _search(monitor, solver, states.gave_up)
    for state, picked in states.stalls:
        trace = states.trace_from(state)
        trace.extend(picked)
        if solver.satisfy([every(*trace.extend()[0].data_claims.values()).negated]):
            found = _breaks_next(monitor, solver, _along(monitor, [*states.path(state), picked]))
            return found or _search(monitor, solver, "whether its data holds was not decided")
    _refuse_vacuous(states.uncovered)
    how = f"by induction over its {counted(len(states), 'control state')}"
    return Finding(Standing.PROVED, f"{monitor.scope}, {how}")


def _refuted(monitor: Monitor, fault: Fault) -> Finding:
    def never_sends(frames: Sequence[Frame]) -> str | None:
        ghosts: Ghosts = monitor.ghosts(anything=False)
        owes, cycles = FALSE, frames[len(monitor.resetting()) :]
        for frame in cycles:
            step = monitor.step(frame, ghosts)
            owes, ghosts = step.owes, monitor.advanced(ghosts, step)
        stuck = (
            f"lost a beat: by cycle {len(cycles)} after the reset it idles for ever, owing output"
        )
        return stuck if owes.known == TRUE.known else None

    explain = never_sends if fault.is_stuck else monitor.explain
    return Finding.refuted(Counterexample.of(_along(monitor, fault.path).frames, Model(), explain))
