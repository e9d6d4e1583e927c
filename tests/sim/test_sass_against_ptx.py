"""What ptxas makes of a statement must do what the PTX interpreter says that statement does."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from bittrue.sim.run import run
from support import sass_probes as probes

LINES = Path(__file__).with_name("sass_statements.txt").read_text().splitlines()
STATEMENTS = [each for line in LINES if line[0] != "#" for each in probes.expand(line)]
# Unoptimised code is long, and differs most where there is control flow.
UNOPTIMISED = [each for each in STATEMENTS if re.search(r"sync|bar|\.local|cvta", each)]
CASES = {3: STATEMENTS, 0: UNOPTIMISED}


@cache
def listings(level):
    return dict(zip(CASES[level], probes.assemble(CASES[level], level), strict=True))


@pytest.mark.parametrize(
    ("level", "statement"), [(level, each) for level, cases in CASES.items() for each in cases]
)
def test_sass_agrees_with_ptx(level, statement):
    launch, buffers = probes.launch(CASES[level].index(statement)), probes.buffers()
    got = run(listings(level)[statement], "sass", launch, buffers).buffers
    expected = run(probes.module([statement]), "ptx", probes.launch(0), buffers).buffers
    for name in buffers:
        np.testing.assert_array_equal(got[name], expected[name], name)
