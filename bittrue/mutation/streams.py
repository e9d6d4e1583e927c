"""One change to one generated kernel, against the campaign's data for that layer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from random import Random

import numpy as np

from bittrue.backends.gpu import launch_buffers
from bittrue.cache import digest
from bittrue.errors import ExecutionError, InputError
from bittrue.fuzzing.example import Example
from bittrue.golden import reference
from bittrue.golden.graph import Tensor
from bittrue.isa.compile import Program, compile_layer
from bittrue.mutation import stream_faults
from bittrue.mutation.edits import shuffled
from bittrue.mutation.report import Mutant
from bittrue.mutation.stimulus import Stimulus, drawn, variety
from bittrue.sim.run import Kernel, load

_LEAST_VALUES = 8  # a layer whose output hardly varies leaves most of its kernel with nothing to do


def judge(stimulus: Stimulus, isa: str, number: int) -> Mutant:
    from bittrue.strategies.operators import more_operands  # Hypothesis is slow to import

    random = Random(f"{stimulus.seed}:{isa}:{number}")
    place, example = random.choice(_candidates(stimulus))
    layer = example.steps[0][0]
    program = compile_layer(layer, isa, example.arch, prefer=example.path)
    file = f"{layer.kind}-{digest(program.text)[:8]}"
    edit = next(shuffled(stream_faults.mechanical(isa, file, program.text), random))
    mutant = Mutant.of(isa, edit)
    try:
        kernel = load(edit.apply(program.text), isa, program.launch)
    except InputError as error:
        return replace(mutant, verdict="invalid", detail=str(error))
    except ExecutionError as error:  # a hazard that shows without running
        return replace(mutant, verdict="killed", examples=1, detail=str(error))

    data = np.random.default_rng(random.getrandbits(32))
    for tried in range(1, stimulus.examples + 1):
        operands = example.inputs if tried == 1 else more_operands(data, example.inputs)
        expected = reference.evaluate(layer, *operands)
        if detail := _fault(kernel, program, operands, expected):
            if own := _fault(load(program.text, isa, program.launch), program, operands, expected):
                raise ExecutionError(f"{isa} fails {file} with no fault planted: {own}")
            return replace(mutant, verdict="killed", examples=tried, detail=detail)
    origin = f"the {program.path} kernel of example {place}'s first layer"
    return replace(mutant, examples=stimulus.examples, detail=origin)


def _fault(
    kernel: Kernel, program: Program, operands: Sequence[Tensor], expected: Tensor
) -> str | None:
    try:
        outcome = kernel.run(launch_buffers(program, operands, expected), cores=1)
    except (ExecutionError, InputError) as error:
        return str(error)
    right = outcome.buffers[program.output].tobytes() == expected.tobytes()
    return None if right else "a wrong output"


@cache
def _candidates(stimulus: Stimulus) -> list[tuple[int, Example]]:
    examples = [(place, example) for place, (_, example) in enumerate(drawn(stimulus))]
    return [each for each in examples if variety(each[1]) >= _LEAST_VALUES] or examples
