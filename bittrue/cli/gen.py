from argparse import ArgumentParser, Namespace
from dataclasses import replace

import bittrue
from bittrue.backends.table import BACKENDS
from bittrue.base.text import counted, printable
from bittrue.cli import common

SUMMARY = "write one backend's files"
EXAMPLE = "linear --backend ptx --out kernel"

_MOST_NAMED = 6


def configure(parser: ArgumentParser) -> None:
    common.add_model_options(parser)
    parser.add_argument("--backend", required=True, help=f"one of {', '.join(BACKENDS)}")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the files go")
    common.add_force_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "force", *common.MODEL_OPTIONS)
    paths = bittrue.generate(arguments.target, arguments.backend, arguments.out, **options)
    names = ", ".join(str(path.relative_to(arguments.out)) for path in paths)
    listed = f": {names}" if len(paths) <= _MOST_NAMED else ""
    print(printable(f"{counted(len(paths), 'file')} in {arguments.out}{listed}"))
    for line in (*paths.notes, *replace(paths.remarks, warnings=()).lines()):
        print(printable(line))
    for warning in paths.warnings:
        common.complain(f"warning: {warning}")
    return 0
