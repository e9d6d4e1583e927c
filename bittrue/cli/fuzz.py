from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs
from bittrue.errors import InputError

SUMMARY = "check backends on random small models"
EXAMPLE = "--backend ptx,sass --examples 20"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_backend_option(parser)
    add("--examples", type=int, metavar="N", help="how many examples to try (default 200)")
    add("--time", type=float, dest="seconds", metavar="SECONDS", help="run for this long instead")
    add("--seed", type=int, metavar="N", help="chooses the examples (default 0)")
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="processes that each run whole shards (default 1, with helpers on the other cores)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add(
        "--out",
        metavar="DIR",
        default="build/fuzz",
        help="where failures are saved (default build/fuzz)",
    )
    add(
        "--coverage",
        nargs="?",
        const="line",
        metavar="KIND",
        help="measure the RTL's coverage: line (default), or toggle for both",
    )
    common.add_target_options(parser, optional=True)
    common.add_dut_options(parser)
    common.add_device_option(parser)
    common.add_json_option(parser)
    outputs.add_html_option(parser)


def execute(arguments: Namespace) -> int:
    if common.given(arguments, "target", "layer", "match", *common.DUT_OPTIONS):
        report = _fuzz_design(arguments)
    else:
        names = ("backend", "examples", "seconds", "seed", "jobs", "scheduler", "device", "out")
        report = bittrue.fuzz(**common.given(arguments, *names, "coverage"), progress=True)
    outputs.deliver(arguments, report)
    if report.error:
        common.complain(report.error)
    return report.exit_code


def _fuzz_design(arguments: Namespace) -> "bittrue.FuzzReport":
    if None in (arguments.target, arguments.dut):
        raise InputError("fuzzing your own design needs a TARGET and --dut")
    for name in ("backend", "scheduler", "device"):
        if getattr(arguments, name) not in (None, False):
            raise InputError(f"--{name} does not apply to --dut")
    names = ("target", "layer", "match", "examples", "seconds", "seed", "out", *common.DUT_OPTIONS)
    return bittrue.fuzz_design(**common.given(arguments, *names, "jobs", "coverage"), progress=True)
