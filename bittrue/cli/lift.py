from argparse import ArgumentParser, Namespace

import bittrue

SUMMARY = "print a SASS listing as Python"
EXAMPLE = "kernel.sass > kernel.py"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("listing", metavar="LISTING", help="a .sass file")


def execute(arguments: Namespace) -> int:
    print(bittrue.lift(arguments.listing), end="")
    return 0
