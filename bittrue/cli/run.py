from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "interpret a GPU listing"
EXAMPLE = "kernel.ptx --launch launch.json --inputs inputs.npz --expect expected.npz"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "listing",
        metavar="LISTING",
        help="a .ptx, .sass, .cubin, .fatbin, .s, .hsaco, .ll or .metallib",
    )
    add("--launch", required=True, metavar="FILE.json", help="grid, block, arguments")
    add("--inputs", required=True, metavar="FILE.npz", help="each buffer at the start")
    add("--expect", metavar="FILE.npz", help="buffers to match at the end")
    add("--arch", help="the member of a fatbin (default the newest) or an offload bundle to run")
    add("--jobs", type=int, metavar="N", help="cores to spread the blocks over (default all)")
    common.add_schedule_options(parser)
    add(
        "--trace",
        nargs="?",
        const="0",
        metavar="THREAD",
        help="print what a thread executes: its number in the grid, or BLOCK:THREAD as in 2,1:17",
    )
    add("--stats", action="store_true", help="count instructions, divergence and memory traffic")
    common.add_device_option(parser)
    common.add_result_options(parser, "every buffer")


def execute(arguments: Namespace) -> int:
    options = common.given(
        arguments,
        "expect",
        "arch",
        "jobs",
        "max_steps",
        "seed",
        "schedules",
        "trace",
        "stats",
        "device",
    )
    report = bittrue.run(arguments.listing, arguments.launch, arguments.inputs, **options)
    outputs.deliver(arguments, report, report.buffers)
    return report.exit_code
