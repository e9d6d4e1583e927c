from argparse import ArgumentParser, Namespace

import bittrue

SUMMARY = "assemble a SASS listing, or lifted Python, into a cubin"
EXAMPLE = "kernel.py --launch launch.json --out kernel.cubin"


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("listing", metavar="LISTING", help="a .sass file, or a .py from `bittrue lift`")
    add("--launch", required=True, metavar="FILE.json", help="the kernel's name and arguments")
    add("--out", required=True, metavar="FILE.cubin", help="where the cubin goes")


def execute(arguments: Namespace) -> int:
    bittrue.assemble(arguments.listing, arguments.launch, arguments.out)
    print(arguments.out)
    return 0
