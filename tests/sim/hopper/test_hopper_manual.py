"""The examples in docs/isa/hopper.md."""

import re
from pathlib import Path

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from support import hopper

PAGE = (Path(__file__).parents[3] / "docs" / "isa" / "hopper.md").read_text()
EXAMPLES = dict(re.findall(r"### (.*)\n\n```cuda\n((?:.*\n){5})```", PAGE))
REPORTS = {
    "Reading an accumulator before its wait": r"the accumulator of the wgmma at line \d+, before",
    "Overwriting a factor before its wait": "before the wait for the asynchronous product",
    "A missing proxy fence": "a proxy fence is missing. Put fence.proxy.async between",
    "Reading a copy before its mbarrier": "Wait on its mbarrier first",
    "A transaction count that is too small": "have the transaction count",
    "A transaction count that is too large": "expects 512 more bytes: the transaction count",
    "Reusing the source of a bulk store": "wait with cp.async.bulk.wait_group.read",
    "A race between the blocks of a cluster": "barrier of the cluster between",
    "Reaching a block that has exited": "put a barrier of the cluster",
}


@pytest.fixture(scope="module")
def listing(tmp_path_factory):
    start = re.search(r"```cpp\n__global__ void (.*) k((?:.*\n){6})", PAGE)
    kernels = (
        f"KERNEL {start[1]} {twin}{number}{start[2]}{body.replace(old, '')}}}\n"
        for number, body in enumerate(EXAMPLES.values())
        for twin, old in (("faulty", ""), ("mended", "// fix:"))
    )
    path = tmp_path_factory.mktemp("hopper") / "examples.cu"
    path.write_text('#include "hopper.h"\n' + "".join(kernels))
    return hopper.ptx(path)


def test_every_example_is_tried():
    assert list(EXAMPLES) == list(REPORTS)
    assert PAGE.count("```cuda") == len(EXAMPLES)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("number", "title"), list(enumerate(EXAMPLES)))
def test_an_example_is_reported_until_it_is_mended(listing, number, title, seed):
    x = np.random.default_rng(0).integers(1, 2**31, 256, np.int32)

    def run(twin):
        buffers = {"x": x, "y": np.zeros_like(x)}
        return hopper.run("ptx", f"{twin}{number}", "xy", buffers, 2, 128, listing, seed)

    assert run("mended")["y"].any()
    with pytest.raises(ExecutionError, match=REPORTS[title]):
        run("faulty")
