from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common

SUMMARY = "size and time the RTL on an FPGA"
EXAMPLE = "linear --lanes 4"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_target_options(parser)
    common.add_rtl_options(parser)
    add("--part", help="ecp5-25k, ecp5-45k, ecp5-85k (default), ice40-up5k or xc7")
    add("--mhz", type=float, metavar="GOAL", help="default 100, or 24 on an iCE40")
    add("--out", metavar="DIR", help="keep the design, the netlist and the logs")
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "part", "layer", "match", "lanes", "options", "mhz", "out")
    report = bittrue.synthesize(arguments.target, **options, progress=True)
    common.save(arguments, {}, report.to_json())
    print(report)
    return 0
