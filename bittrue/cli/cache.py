from argparse import ArgumentParser, Namespace

import bittrue
from bittrue.cli import common

SUMMARY = "show or clear the cache of tools and builds"
EXAMPLE = "--clear"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry not in use")


def execute(arguments: Namespace) -> int:
    cache = bittrue.clear_cache() if arguments.clear else bittrue.cache_info()
    print(cache, flush=True)
    if arguments.clear and cache.entries:
        common.complain("warning: what is left is in use by another run, or is read-only")
    return 0
