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


def test_a_shuffle_reaches_lanes_at_another_instruction():
    shuffle = "shfl.sync.bfly.b32 %r0, {}, 1, 31, -1"
    first, second = shuffle.format("%a0"), shuffle.format("%a1")
    (text,) = probes.assemble(
        [f"@%p bra A; {first}; st.b32 [%own], 1; bra B; A: {second}; B: bar.warp.sync -1"]
    )
    buffers = probes.buffers()
    offered = np.where(buffers["in"][:, 7] >> 31, buffers["in"][:, 1], buffers["in"][:, 0])
    got = run(text, "sass", probes.launch(0), buffers).buffers["out"][:, 0]
    np.testing.assert_array_equal(got, offered[np.arange(probes.THREADS) ^ 1])
