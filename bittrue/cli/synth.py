from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "size and time the RTL on an FPGA, or build a bitstream"
EXAMPLE = "linear --lanes 4"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_target_options(parser)
    common.add_rtl_options(parser)
    common.add_dut_options(parser, simulator=False)
    add("--part", help="ecp5-12k, ecp5-25k, ecp5-45k, ecp5-85k (default), ice40-up5k or xc7")
    add("--board", metavar="NAME", help="build a bitstream: a built-in, such as ulx3s, or a .toml")
    add(
        "--mhz",
        type=float,
        metavar="GOAL",
        help="the clock to aim for (default 100, 24 on an iCE40, or the board's)",
    )
    add("--baud", type=int, metavar="N", help="the baud rate of the board's UART (default 1000000)")
    add("--out", metavar="DIR", help="keep the design, the netlist, the logs and the bitstream")
    common.add_force_option(parser)
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    names = ("part", "board", "baud", "layer", "match", "lanes", "options", "mhz", "out")
    options = common.given(arguments, *names, "force", "dut", "top", "max_cycles")
    report = bittrue.synthesize(arguments.target, **options, progress=True)
    outputs.deliver(arguments, report)
    return 1 if report.board and not report.board.bitstream else 0
