from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common

SUMMARY = "describe a model's layers"
EXAMPLE = "conv2d --lanes 4"


def configure(parser: ArgumentParser) -> None:
    common.add_target_options(parser)
    common.add_rtl_options(parser)
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "layer", "match", "lanes", "options")
    described = bittrue.info(arguments.target, **options)
    common.save(arguments, {}, described.to_json())
    print(described, flush=True)
    for warning in described.warnings:
        common.complain(f"warning: {warning}")
    return 0
