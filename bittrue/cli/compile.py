from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.base import overwrite_guard
from bittrue.cli import common, outputs

SUMMARY = "compile a model into an image for a core with external memory"
EXAMPLE = "linear --core core --out linear.bin"


def configure(parser: ArgumentParser) -> None:
    common.add_target_options(parser)
    add = parser.add_argument
    add("--core", required=True, metavar="DIR", help="the core's folder, or its core.json")
    add("--out", required=True, metavar="FILE", help="where the image goes")
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    overwrite_guard.distinct({"--out": arguments.out, "--json": arguments.json})
    options = common.given(arguments, "layer", "match")
    report = bittrue.compile_image(arguments.target, arguments.core, arguments.out, **options)
    outputs.deliver(arguments, report)
    return 0
