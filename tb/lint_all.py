"""Run Verilator's lint on a range of generated designs and the harness, for `make lint`."""

import sys
from collections.abc import Iterator

from bittrue.errors import BittrueError
from bittrue.golden.graph import Graph
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant import seeded, validate
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.board.programmable import programmable_for
from bittrue.rtlgen.board.sdram import generate_controller
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options, read_options
from bittrue.rtlgen.synth.yosys import Sources
from bittrue.tb.verilator.lint import lint, lint_harness


def _designs() -> Iterator[tuple[str, Design | Sources]]:
    for lanes, bits, rule in [(1, 8, "q0.31"), (3, 4, "q0.15"), (16, 8, "q0.31"), (64, 2, "q0.31")]:
        weights = seeded.integers("lint", 0, (19, 3, 3, 5), validate.signed_range(bits))
        requant = Requant.from_scale(0.01, rule)
        conv = Conv2d((1, 6, 7, 5), weights, requant, padding="same", weight_bits=bits)
        linear = Linear((1, 1), weights[:1, 0, 0, :1], requant, weight_bits=bits)
        options, settings = Options(lanes=lanes), f"{lanes} lanes, {bits}-bit weights, {rule}"
        yield f"conv2d, {settings}", generate(conv, options)
        yield f"linear, {settings}", generate(linear, options)
        yield f"stream, {settings}", generate(conv, Options(lanes=lanes, interface="axis"))
        wide = Options(lanes=lanes, interface="axis", stream_bits=32, writable=bits < 8)
        yield f"wide stream, {settings}", generate(conv, wide)
        yield f"writable, {settings}", generate(conv, options, Capacity())
        in_luts = Options(lanes=lanes, lut_lanes=(lanes + 1) // 2, fast_mac=lanes < 16)
        yield f"LUT lanes, {settings}", generate(conv, in_luts)
        bus_bits = 32 if lanes < 16 else 64 if lanes == 16 else 128
        external = read_options(lanes, {"memory": "external", "bus_bits": bus_bits})
        yield f"external, {settings}", generate(conv, external, Capacity() if bits < 8 else None)
        chosen = Options(lanes=lanes, writable=bits < 8)
        yield f"board, {settings}", generate_board(Graph.chain(conv), chosen).design
    sdram = load_board("ulx3s").sdram
    assert sdram
    controller, external = generate_controller(sdram, 50_000_000), Options(memory="external")
    yield "board with SDRAM", programmable_for(Graph.chain(conv), external, controller)[0].design


def main() -> int:
    status = 0
    for name, design in _designs():
        warnings = lint(design)
        if isinstance(design, Design) and not design.top.endswith("_board"):
            warnings = warnings or lint_harness(design)
        if warnings:
            print(f"{name}:\n{warnings}")
            status = 1
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BittrueError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
