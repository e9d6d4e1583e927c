from argparse import ArgumentParser, Namespace
from pathlib import Path

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "prove the RTL's arithmetic and protocols for every input"
EXAMPLE = "conv2d --option interface=axis"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_target_options(parser)
    common.add_rtl_options(parser)
    add("--rtl", metavar="DIR", help="a folder that gen wrote, as you have edited it")
    add("--dut", nargs="+", action="extend", metavar="FILE", help="your RTL, or its design file")
    add("--top", metavar="NAME", help="your RTL's top module")
    add("--only", action="append", metavar="NAME", help="just this property; repeatable")
    add("--seconds", type=float, metavar="S", help="CPU time for each property (default 300)")
    add(
        "--out",
        metavar="DIR",
        default="build/prove",
        help="where counterexamples go (default build/prove)",
    )
    add("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    common.add_json_option(parser)
    outputs.add_html_option(parser)


def execute(arguments: Namespace) -> int:
    names = ("layer", "match", "lanes", "options", "rtl", "dut", "top", "only", "seconds", "out")
    report = bittrue.prove(arguments.target, **common.given(arguments, *names), progress=True)
    outputs.deliver(arguments, report)
    return report.exit_code
