import sys
from argparse import ArgumentParser, Namespace

import bittrue

SUMMARY = "rewrite an AIR module's asynchronous copies as plain loops"
EXAMPLE = "kernel.ll > plain.ll"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("module", metavar="MODULE.ll", help="AIR, with typed or opaque pointers")


def execute(arguments: Namespace) -> int:
    sys.stdout.buffer.write(bittrue.lower(arguments.module).encode())
    return 0
