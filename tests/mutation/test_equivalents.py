import math
from functools import cache

import numpy as np
import pytest

from bittrue.cache import digest
from bittrue.golden import reference
from bittrue.isa.compile import compile_layer
from bittrue.mutation import equivalents, streams
from bittrue.mutation.edits import Edit
from bittrue.mutation.stimulus import Stimulus, drawn
from bittrue.sim.run import ISAS, load

EXHAUSTED = [site for site, reason in equivalents.reasons().items() if "65,536 pairs" in reason]


@cache
def kernels():
    found = {}
    for _, example in drawn(Stimulus(seed=0, examples=600)):
        layer = example.steps[0][0]
        for isa in ISAS if layer.kind in ("add", "mul") else ():
            program = compile_layer(layer, isa, example.arch, prefer=example.path)
            found[f"{layer.kind}-{digest(program.text)[:8]}"] = isa, layer, program
    return found


@pytest.mark.parametrize("site", EXHAUSTED)
def test_no_pair_of_inputs_tells_the_mutant_apart(site):
    place, _, after = site.partition(" ")
    file, line = place.split(":")
    assert file in kernels(), "the reason has lapsed, as this kernel is no longer drawn"
    isa, layer, program = kernels()[file]
    text = Edit("", file, int(line), "", f"  {after}").apply(program.text)
    kernel, shapes = load(text, isa, program.launch), layer.input_shapes
    larger = int(math.prod(shapes[1]) >= math.prod(shapes[0]))
    size = math.prod(shapes[larger])
    for held in range(-128, 128):
        for start in range(0, 256, size):
            operands = [np.full(shape, held, np.int8) for shape in shapes]
            operands[larger].flat = np.arange(start, start + size).astype(np.int8)
            expected = reference.evaluate(layer, *operands)
            assert streams._fault(kernel, program, operands, expected) is None
