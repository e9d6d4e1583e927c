from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common

SUMMARY = "check backends on random layers"
EXAMPLE = "--backend ptx,sass --examples 20"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", help="all (default), or some of rtl,ptx,sass,rdna,air")
    add("--examples", type=int, metavar="N", help="how many layers (default 100)")
    add("--seed", type=int, metavar="N", help="chooses the layers (default 0)")
    common.add_device_option(parser)
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "backend", "examples", "seed", "device")
    report = bittrue.fuzz(**options, progress=True)
    common.save(arguments, {}, report.to_json())
    print(report)
    return report.exit_code
