from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "describe a model's layers"
EXAMPLE = "conv2d --lanes 4"


def configure(parser: ArgumentParser) -> None:
    common.add_target_options(parser)
    common.add_rtl_options(parser)
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "layer", "match", "lanes", "options")
    outputs.deliver(arguments, bittrue.info(arguments.target, **options))
    return 0
