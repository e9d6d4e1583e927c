"""Running and judging generated GPU programs."""

import numpy as np
import pytest

from support import judges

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
