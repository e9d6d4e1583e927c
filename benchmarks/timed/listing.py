"""For each listing named on a line of its input, prints the CPU time of one checked run."""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

from bittrue.listing.source import ISA_BY_SUFFIX
from bittrue.sim.run import load

try:
    from bittrue.listing.launch_file import read_launch
except ImportError:  # the previous release
    from bittrue.launch_file import read_launch


@cache
def arrays(path: Path) -> dict[str, np.ndarray]:
    return dict(np.load(path))


for line in sys.stdin:
    path = Path(line.strip())
    launch, _ = read_launch(path.with_name("launch.json"))
    inputs, expected = (arrays(path.with_name(name)) for name in ("inputs.npz", "expected.npz"))
    # Each run has a new kernel, so that it pays for optimising its own hot loops.
    kernel = load(path.read_text(), ISA_BY_SUFFIX[path.suffix], launch)
    started = time.process_time()
    buffers = kernel.run(inputs, cores=1).buffers
    taken = time.process_time() - started
    np.testing.assert_array_equal(buffers["y"], expected["y"])
    print(taken, flush=True)
