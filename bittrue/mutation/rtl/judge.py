"""Inject one fault into the RTL, and try it in each bench and design that has its module."""

from dataclasses import replace
from functools import cache
from itertools import islice
from random import Random

from bittrue.base import interrupts
from bittrue.base.text import counted
from bittrue.errors import InputError, ToolError
from bittrue.mutation.edits import Edit, shuffled
from bittrue.mutation.report import Mutant
from bittrue.mutation.rtl import faults
from bittrue.mutation.rtl.equivalence import prove_equivalent
from bittrue.mutation.rtl.trials import BenchTrial, Trial, trials
from bittrue.mutation.stimulus import Stimulus
from bittrue.proof.logic.solver import UndecidedError
from bittrue.rtlgen import hdl
from bittrue.tb.verilator.toolchain import RejectedDesignError


@cache
def modules(stimulus: Stimulus) -> list[str]:
    """Name the modules that can be mutated: those that some bench or design elaborates."""
    used = {file for trial in trials(stimulus) for file, _ in trial.elaboration.lines}
    return [name for name in faults.HARDWARE if f"{name}.sv" in used]


def left_out(stimulus: Stimulus) -> list[str]:
    return [name for name in faults.HARDWARE if name not in modules(stimulus)]


def plant(stimulus: Stimulus, count: int) -> list[Edit]:
    """Choose the faults, with the known ones first."""
    edits = shuffled(faults.mechanical(modules(stimulus)), Random(stimulus.seed))
    return [*faults.known(), *islice(edits, count)][:count]


def judge(stimulus: Stimulus, edit: Edit) -> Mutant:
    mutant, module = Mutant.of("rtl", edit), edit.file.removesuffix(".sv")
    changed = {edit.file: edit.apply(hdl.module(module))}
    having = [trial for trial in trials(stimulus) if edit.file in trial.sources]
    having.sort(key=lambda trial: _priority(trial, edit))
    examples, different = 0, 0
    # No proof may excuse a line that no design uses, since nothing would ever test it.
    doubt = None if _uses(having[0], edit) else "no design uses the line"
    for place, trial in enumerate(having):
        interrupts.check()
        # A proof costs about as much as one build, so it follows the likeliest trials.
        if place and doubt is None and not _is_own_bench(trial, module):
            mutant = _after_proof(replace(mutant, examples=examples), edit, having)
            if mutant.verdict == "equivalent":
                return mutant
            doubt = mutant.detail
        try:
            if not trial.is_changed_by(changed):
                continue
        except RejectedDesignError as error:
            return replace(mutant, verdict="invalid", detail=str(error).partition(" (log")[0])
        outcome = trial.run(changed)
        examples, different = examples + outcome.examples, different + 1
        if outcome.failure:
            return replace(mutant, verdict="killed", examples=examples, detail=outcome.failure)
    mutant, builds = replace(mutant, examples=examples), counted(len(having), "build")
    if not different and _uses(having[0], edit):
        return mutant.equivalent("verilator", f"Verilator writes the same C++ in all of {builds}.")
    if doubt is None:
        return _after_proof(mutant, edit, having)
    return replace(mutant, detail=f"it changes {different} of {builds}; {doubt}")


def _after_proof(mutant: Mutant, edit: Edit, having: list[Trial]) -> Mutant:
    """Return the mutant as equivalent, or else with the reason why that is not proved."""
    try:
        modules = prove_equivalent(edit, [trial.elaboration for trial in having])
    except (UndecidedError, InputError, ToolError) as error:
        return replace(mutant, detail=f"not proved equivalent: {error}")
    return mutant.equivalent("induction", f"No output of {modules} changes, on any input.")


def _is_own_bench(trial: Trial, module: str) -> bool:
    return isinstance(trial, BenchTrial) and trial.bench.module == module


def _uses(trial: Trial, edit: Edit) -> bool:
    in_macro = edit.before.endswith("\\")  # Verilator gives it the line of the macro's use
    return in_macro or (edit.file, edit.line) in trial.elaboration.lines


def _priority(trial: Trial, edit: Edit) -> tuple[bool, int]:
    """Put the trials that use the line first: its own benches, other benches, then designs."""
    if not isinstance(trial, BenchTrial):
        rank = 2
    elif trial.bench.module == "bt_core":  # which checks only what the designs leave out
        rank = 3
    else:
        rank = 0 if f"{trial.bench.module}.sv" == edit.file else 1
    return not _uses(trial, edit), rank
