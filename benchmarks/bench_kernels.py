"""Executed instructions and registers of each path, on the shape of tests/silicon/bench-conv."""

import re
from collections.abc import Iterator

import numpy as np
from figure import ROOT, Figure, square_conv

from bittrue.base.array_files import read_arrays
from bittrue.errors import InputError
from bittrue.golden.reference.dispatch import evaluate
from bittrue.isa.builder import WAVE_SIZE
from bittrue.isa.compile import PATHS, compile_layer
from bittrue.listing.launch_file import read_launch
from bittrue.sim.run import run

CONV = ROOT / "tests" / "silicon" / "bench-conv"
COMPILED = {
    ("ptx",): "kernel.ptx",
    ("sass",): "kernel.sass",
    ("rdna", "gfx1100"): "kernel.gfx1100.s",
    ("rdna", "gfx1030"): "kernel.gfx1030.s",
    ("rdna", "gfx1201"): None,
    ("air",): None,
}


def measure() -> Iterator[Figure]:
    layer = square_conv(32, 32, 32)
    x = np.random.default_rng(0).integers(-128, 128, layer.input_shape, np.int8)
    expected = evaluate(layer, x)

    def per_mac(text, isa, launch, buffers, right) -> float:
        outcome = run(text, isa, launch, buffers)
        np.testing.assert_array_equal(outcome.buffers["y"], right)
        return outcome.instructions * WAVE_SIZE / layer.macs

    for target, listing in COMPILED.items():
        isa, name, goal = target[0], target[-1], None
        if listing:
            launch, inputs = read_launch(CONV / "launch.json")[0], read_arrays(CONV / "inputs.npz")
            recorded = read_arrays(CONV / "expected.npz")["y"]
            theirs = per_mac((CONV / listing).read_text(), isa, launch, inputs, recorded)
            yield Figure(f"{name}, the compiler's listing", theirs, "per MAC")
            goal = round(theirs / 4, 3)
        for path in reversed(PATHS):
            try:
                program = compile_layer(layer, *target, path=path)
            except InputError:
                if path in ("plain", "dot", "tiled"):  # every ISA has these
                    raise
                continue
            buffers = {**program.constants, "x": x, "y": np.invert(expected)}
            ours = per_mac(program.text, isa, program.launch, buffers, expected)
            at_most = None if path == "plain" else goal
            yield Figure(f"{name}, {path}", ours, "per MAC", at_most=at_most)
            goal = goal or round(ours / 2, 3)  # the rest are measured against the plain loop
            if program.launch.sass:
                yield Figure("  registers", program.launch.sass.registers, "")
            elif vgprs := re.search(r"\.vgpr_count: +(\d+)", program.text):
                yield Figure("  registers", int(vgprs[1]), "")
