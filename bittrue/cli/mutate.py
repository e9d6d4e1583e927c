from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs
from bittrue.errors import InputError

SUMMARY = "inject faults, and count those that fuzzing catches"
EXAMPLE = "--backend ptx --mutants 10 --examples 50"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_backend_option(parser)
    add("--mutants", type=int, metavar="N", help="faults for each backend (default 20)")
    add(
        "--examples",
        type=int,
        metavar="N",
        help="in the campaign (default 600). Unlike in fuzz, a GPU kernel (only of a layer with "
        "varied outputs) gets up to this many inputs, and the RTL meets benches and more designs",
    )
    add("--seed", type=int, metavar="N", help="chooses the faults and the examples (default 0)")
    add("--jobs", type=int, metavar="N", help="processes on this machine (default 1)")
    common.add_target_options(parser, optional=True)
    common.add_dut_options(parser, simulator=False)
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    names = ("backend", "mutants", "examples", "seed", "jobs")
    options = common.given(arguments, *names)
    if own := common.given(arguments, "target", "layer", "match", "dut", "top", "max_cycles"):
        if not own.keys() >= {"target", "dut"} or "backend" in options:
            raise InputError("mutating your own design needs a TARGET and --dut, and no --backend")
        report = bittrue.mutate_design(**own, **options, progress=True)
    else:
        report = bittrue.mutate(**options, progress=True)
    outputs.deliver(arguments, report)
    if report.interrupted:
        raise KeyboardInterrupt
    return 0
