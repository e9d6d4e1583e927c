from argparse import ArgumentParser, Namespace
from pathlib import Path

import bittrue
from bittrue.check.verdict import Verdict
from bittrue.cli import common, outputs

SUMMARY = "check backends against the golden model"
EXAMPLE = "conv2d --backend rtl,ptx"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_model_options(parser)
    common.add_backend_option(parser, "golden, ")
    add("--expect", metavar="FILE", help="outputs to match too, in the same formats")
    add("--reset-every", type=int, metavar="N", help="reset a model's state after each N samples")
    add("--against-runtime", action="store_true", help="compare with the real runtime too")
    add("--rtl", metavar="DIR", help="check this generated folder, with your edits")
    common.add_dut_options(parser)
    add("--netlist", action="store_true", help="simulate Yosys's output, not the RTL")
    add("--part", help="the netlist's FPGA: ecp5-85k (default) or ice40-up5k")
    add("--waves", action="store_true", help="write the RTL's waves.fst")
    add("--out", metavar="DIR", help="where generated files go (default build/TARGET)")
    common.add_force_option(parser)
    common.add_device_option(parser)
    common.add_result_options(parser, "the output of each backend and of the golden model")
    outputs.add_html_option(parser)


def execute(arguments: Namespace) -> int:
    layer = "" if arguments.layer is None else f"-layer{arguments.layer}"
    own = ("backend", "expect", "waves", "against_runtime", "netlist", "part", "rtl", "device")
    report = bittrue.simulate(
        arguments.target,
        out=arguments.out
        or Path("build", (Path(arguments.target).stem.strip(".") or "model") + layer),
        **common.given(
            arguments, *own, "force", "reset_every", *common.MODEL_OPTIONS, *common.DUT_OPTIONS
        ),
        progress=True,
    )
    outputs.deliver(arguments, report, report.outputs)
    for name, result in report.rows.items():
        if result.verdict is Verdict.ERROR:
            common.complain(f"{name}: {result.error}")
    return report.exit_code
