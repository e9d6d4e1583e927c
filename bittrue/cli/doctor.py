from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common, outputs

SUMMARY = "list the tools found, and what each missing one would enable"
EXAMPLE = "--json tools.json"


def configure(parser: ArgumentParser) -> None:
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    outputs.deliver(arguments, bittrue.doctor())
    return 0
