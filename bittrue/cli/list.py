from argparse import ArgumentParser, Namespace

import bittrue

SUMMARY = "list the built-in targets, or an interpreter's instructions"
EXAMPLE = "--instructions sass"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--instructions", metavar="ISA", help="ptx, sass, rdna or air")


def execute(arguments: Namespace) -> int:
    if arguments.instructions is not None:
        print("\n".join(bittrue.list_instructions(arguments.instructions)))
        return 0
    targets = bittrue.list_targets()
    for name, description in targets.items():
        print(name.ljust(max(map(len, targets))), description, sep="  ")
    return 0
