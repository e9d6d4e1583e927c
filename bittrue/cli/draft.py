import re
from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common
from bittrue.errors import InputError

SUMMARY = "draft a design file from your RTL's ports"
EXAMPLE = "examples/own_rtl/layer.toml --dut examples/own_rtl/my_conv.sv"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="what the design should compute")
    add("--layer", type=int, metavar="N", help="only the operator with this index in the file")
    add("--dut", nargs="+", action="extend", required=True, metavar="FILE", help="its sources")
    add("--top", metavar="NAME", help="its top module")
    add(
        "--parameter",
        action="append",
        metavar="NAME=VALUE",
        help="a parameter of the top module; repeatable",
    )
    add("--out", metavar="FILE", help="write it here, and not to standard output")
    add("--force", action="store_true", help="overwrite that file")


def execute(arguments: Namespace) -> int:
    parameters: dict[str, int | str] = {}
    for setting in arguments.parameter or ():
        name, _, value = setting.partition("=")
        if not value:
            raise InputError(f"--parameter takes NAME=VALUE, not {setting!r}")
        parameters[name] = int(value) if re.fullmatch(r"-?[0-9]+", value) else value
    names = ("target", "dut", "top", "layer", "out", "force")
    text = bittrue.draft(**common.given(arguments, *names), parameters=parameters)
    print(text if arguments.out is None else f"wrote {arguments.out}\n", end="")
    return 0
