"""Inject one fault into one generated kernel, and run it on many inputs for that layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random

import numpy as np

from bittrue.base import interrupts
from bittrue.base.cache import digest
from bittrue.check.case import Example
from bittrue.check.run import BackendCheck
from bittrue.errors import ExecutionError, InputError, ToolError
from bittrue.golden import reference
from bittrue.golden.graph import Tensor
from bittrue.isa.compile import CompiledKernel, compile_layer
from bittrue.mutation.edits import Edit, shuffled
from bittrue.mutation.report import Mutant
from bittrue.mutation.stimulus import Stimulus, drawn, variety
from bittrue.mutation.streams import faults
from bittrue.mutation.streams.optimiser import optimised
from bittrue.mutation.streams.symbolic import prove_equivalent
from bittrue.proof.logic.solver import UndecidedError
from bittrue.sim.run import LoadedKernel, load

_LEAST_VALUES = 8  # a layer whose output hardly varies leaves most of its kernel with nothing to do
_BEFORE_PROOF = 20  # inputs. Few mutants need more, unless they are equivalent


@dataclass(frozen=True)
class Planted:
    place: int  # of the example in the campaign
    example: Example
    program: CompiledKernel  # for its first layer
    edit: Edit
    data_seed: int


def plant(stimulus: Stimulus, isa: str, number: int) -> Planted:
    random = Random(f"{stimulus.seed}:{isa}:{number}")
    place, example = random.choice(_candidates(stimulus, isa))
    layer = example.steps[0][0]
    program = compile_layer(layer, isa, example.arch, prefer=example.path)
    file = f"{layer.kind}-{digest(program.text)[:8]}"
    edit = next(shuffled(faults.mechanical(isa, file, program.text), random))
    return Planted(place, example, program, edit, random.getrandbits(32))


def judge(stimulus: Stimulus, isa: str, number: int) -> Mutant:
    from bittrue.mutation.operands import more_operands  # Hypothesis is slow to import

    planted = plant(stimulus, isa, number)
    layer, given, program = planted.example.steps[0][0], planted.example.inputs, planted.program
    mutant, text = Mutant.of(isa, planted.edit), planted.edit.apply(program.text)
    try:
        kernel = load(text, isa, program.launch)
    except InputError as error:
        return replace(mutant, verdict="invalid", detail=str(error))
    except ExecutionError as error:  # a hazard that shows without running
        return replace(mutant, verdict="killed", examples=1, detail=str(error))

    first = planted.example.steps[:1]
    example = replace(planted.example, steps=first, unsigned=False, state=(), later=())
    original = BackendCheck(isa, example.graph, example.settings)
    mutated = BackendCheck(isa, example.graph, replace(example.settings, kernel=kernel))

    def fault(operands: Sequence[Tensor]) -> str | None:
        interrupts.check()
        inputs = {tensor: x[None] for tensor, x in enumerate(operands)}
        golden = reference.evaluate_graph(example.graph, inputs)
        if (result := mutated.run(golden)).passed:
            return None
        if not (own := original.run(golden)).passed:
            cause = own.error or own.mismatch
            raise ExecutionError(f"{isa} fails {mutant.file} with no fault planted: {cause}")
        return str(result.error or "a wrong output")

    data = np.random.default_rng(planted.data_seed)
    for tried in range(1, stimulus.examples + 1):
        if detail := fault(given if tried == 1 else more_operands(data, layer, given)):
            return replace(mutant, verdict="killed", examples=tried, detail=detail)
        if tried == min(_BEFORE_PROOF, stimulus.examples):
            mutant = _after_proof(replace(mutant, examples=tried), planted, kernel)
            if mutant.verdict == "equivalent":
                return mutant
    return replace(mutant, examples=stimulus.examples)


def _after_proof(mutant: Mutant, planted: Planted, kernel: LoadedKernel) -> Mutant:
    """Return the mutant as equivalent, or else with the reason why that is not proved."""
    program, isa, launch = planted.program, mutant.backend, planted.program.launch
    try:
        prove_equivalent(program, load(program.text, isa, launch), kernel)
    except (UndecidedError, ToolError) as error:
        text = planted.edit.apply(program.text)
        if isa == "air" and optimised(text, launch) == optimised(program.text, launch):
            return mutant.equivalent("optimiser", "LLVM optimises both to the same module.")
        origin = f"the {program.path} kernel of example {planted.place}'s first layer"
        return replace(mutant, detail=f"{origin}; not proved equivalent: {error}")
    return mutant.equivalent("symbolic", "It stores what the original does, for every input.")


@cache
def _candidates(stimulus: Stimulus, isa: str) -> list[tuple[int, Example]]:
    examples = list(enumerate(each.example_for(isa) for each in drawn(stimulus)))
    return [each for each in examples if variety(each[1]) >= _LEAST_VALUES] or examples
