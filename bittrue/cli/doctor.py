from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common

SUMMARY = "list the tools found, and what each missing one would enable"
EXAMPLE = "--json tools.json"


def configure(parser: ArgumentParser) -> None:
    common.add_json_option(parser)


def execute(arguments: Namespace) -> int:
    report = bittrue.doctor()
    common.save(arguments, {}, report.to_json())
    print(report)
    return 0
