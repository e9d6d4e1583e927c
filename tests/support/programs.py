"""Running and judging generated GPU programs."""

import numpy as np
import pytest

from bittrue.golden.reference import evaluate
from bittrue.isa.compile import compile_layer
from bittrue.isa.sass.parse import parse_function
from support import judges
from support.sass_paths import faults
from support.sass_tools import READERS, inspect, meaning

every_target = pytest.mark.parametrize(
    "target",
    [("ptx",), ("sass",), ("rdna", "gfx1100"), ("rdna", "gfx1030"), ("air",)],
    ids="-".join,
)
# The SASS assembler has its own tests against nvdisasm.
every_text_target = pytest.mark.parametrize(
    "target", [("ptx",), ("rdna", "gfx1100"), ("rdna", "gfx1030"), ("air",)], ids="-".join
)


def judge(text, isa, *arch):
    """Raises judges.RejectedError unless the ISA's outside judge accepts the listing."""
    check = {"ptx": judges.assemble_ptx, "rdna": judges.assemble_rdna, "air": judges.verify_air}
    check[isa](text, *arch)


def execute(program, isa, expected, **inputs):
    """The program's output. Its buffer starts out wrong in every element."""
    from bittrue.sim.run import run

    buffers = {**program.constants, **inputs, program.output: np.invert(expected)}
    return run(program.text, isa, program.launch, buffers).buffers[program.output]


def check_layer(layer, operands, target, *, judged=False):
    program, expected = compile_layer(layer, *target), evaluate(layer, *operands)
    got = execute(program, target[0], expected, **dict(zip(program.inputs, operands, strict=True)))
    np.testing.assert_array_equal(got, expected)
    if judged and target[0] == "sass":
        ours = parse_function(program.text, program.launch.kernel)
        theirs = inspect(program.files()["kernel.cubin"], *READERS["nvdisasm"])
        assert meaning(parse_function(theirs, ours.name)) == meaning(ours)
        assert faults(ours) == set()
    elif judged:
        judge(program.text, *target)
    return program
