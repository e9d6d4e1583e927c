from argparse import ArgumentParser, Namespace
from pathlib import Path

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "run a suite in simulation, on the netlist or on a board"
EXAMPLE = "--virtual --junit results.xml"

_PASSED_ON = (
    "suite port virtual board baud netlist part layer match lanes options "
    "only failed baseline jobs scheduler out dut top max_cycles simulator"
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", nargs="?", help="a suite's .toml or one TARGET; optional")
    add("--port", metavar="DEVICE", help="test the board on this serial port")
    add("--virtual", action="store_true", help="test a simulated board through a pseudo-terminal")
    add("--board", metavar="NAME", help="choose the lanes as synth does for this board")
    add("--baud", type=int, metavar="N", help="the serial link's baud rate (default 1000000)")
    add("--netlist", action="store_true", help="simulate Yosys's output too")
    add("--part", help="the netlist's FPGA: ecp5-85k (default) or ice40-up5k")
    add("--only", action="append", metavar="NAME", help="just this test; repeatable")
    add("--failed", action="store_true", help="only what failed, changed or never ran")
    add("--baseline", metavar="FILE", help="fail tests that take more cycles than it says")
    add("--save-baseline", metavar="FILE", help="record the cycles of the tests that pass")
    add("--jobs", type=int, metavar="N", help="processes on this machine (default 1)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add(
        "--out",
        metavar="DIR",
        default="build/regress",
        help="where results are saved (default build/regress)",
    )
    add("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    common.add_json_option(parser)
    outputs.add_html_option(parser)
    add("--layer", type=int, metavar="N", help="for a TARGET: only the operator with this index")
    common.add_until_option(parser)
    add("--match", metavar="RUNTIME", help="round a TARGET as this runtime does")
    common.add_rtl_options(parser)
    common.add_dut_options(parser)


def execute(arguments: Namespace) -> int:
    report = bittrue.regress(**common.given(arguments, *_PASSED_ON.split()), progress=True)
    try:
        outputs.deliver(arguments, report)
    finally:
        if arguments.save_baseline:
            report.save_baseline(arguments.save_baseline)
    return report.exit_code
