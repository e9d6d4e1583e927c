from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.backend_table import BACKENDS
from bittrue.cli import common

SUMMARY = "write one backend's files"
EXAMPLE = "linear --backend ptx --out kernel"


def configure(parser: ArgumentParser) -> None:
    common.add_model_options(parser)
    parser.add_argument("--backend", required=True, help=f"one of {', '.join(BACKENDS)}")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the files go")
    common.add_force_option(parser)


def execute(arguments: Namespace) -> int:
    options = common.given(arguments, "force", *common.MODEL_OPTIONS)
    for path in bittrue.generate(arguments.target, arguments.backend, arguments.out, **options):
        print(path)
    return 0
