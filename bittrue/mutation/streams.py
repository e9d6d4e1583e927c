"""One change to one generated kernel, against the campaign's data for that layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random

import numpy as np

from bittrue.base import interrupts
from bittrue.base.cache import digest
from bittrue.check.case import Example
from bittrue.check.run import BackendCheck
from bittrue.errors import ExecutionError, InputError
from bittrue.golden import reference
from bittrue.golden.graph import Tensor
from bittrue.isa.compile import CompiledKernel, compile_layer
from bittrue.mutation import stream_faults
from bittrue.mutation.edits import Edit, shuffled
from bittrue.mutation.proofs import every_input, optimised
from bittrue.mutation.report import Mutant
from bittrue.mutation.stimulus import Stimulus, drawn, variety
from bittrue.sim.run import load

_LEAST_VALUES = 8  # a layer whose output hardly varies leaves most of its kernel with nothing to do


@dataclass(frozen=True)
class Planted:
    place: int  # of the example in the campaign
    example: Example
    program: CompiledKernel  # for its first layer
    edit: Edit
    data_seed: int


def plant(stimulus: Stimulus, isa: str, number: int) -> Planted:
    random = Random(f"{stimulus.seed}:{isa}:{number}")
    place, example = random.choice(_candidates(stimulus))
    layer = example.steps[0][0]
    program = compile_layer(layer, isa, example.arch, prefer=example.path)
    file = f"{layer.kind}-{digest(program.text)[:8]}"
    edit = next(shuffled(stream_faults.mechanical(isa, file, program.text), random))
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

    origin = f"the {program.path} kernel of example {planted.place}'s first layer"
    mutant = replace(mutant, examples=stimulus.examples, detail=origin)
    if isa == "air" and optimised(text, program.launch) == optimised(program.text, program.launch):
        detail = "LLVM optimises it and the original to the same module."
        return replace(mutant, verdict="equivalent", detail=detail, shown_by="optimiser")
    if (inputs := every_input(data, layer)) is None:
        return mutant
    if any(map(fault, inputs)):  # no kill, as it took more than the campaign's examples
        return replace(mutant, detail=f"{origin}; a real fault, as trying every input shows")
    detail = "Each output is right for every value of the codes that it depends on."
    return replace(mutant, verdict="equivalent", detail=detail, shown_by="exhaustion")


@cache
def _candidates(stimulus: Stimulus) -> list[tuple[int, Example]]:
    examples = [(place, example) for place, (_, example) in enumerate(drawn(stimulus))]
    return [each for each in examples if variety(each[1]) >= _LEAST_VALUES] or examples
