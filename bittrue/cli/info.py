from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "describe a model's layers, and say whether it fits an FPGA"
EXAMPLE = "conv2d --lanes 4"


def configure(parser: ArgumentParser) -> None:
    common.add_target_options(parser)
    common.add_rtl_options(parser)
    add = parser.add_argument
    add("--part", metavar="NAME", help="estimate whether the RTL fits this FPGA, such as ecp5-85k")
    add("--board", metavar="NAME", help="the same for a board: ulx3s, icebreaker or a .toml file")
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "layer", "match", "lanes", "options", "part", "board")
    outputs.deliver(arguments, bittrue.info(arguments.target, **options))
    return 0
