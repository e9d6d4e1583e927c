"""Print a report and write its files. A failure to write one does not stop the others."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bittrue.cli.common import complain
from bittrue.cli.stale import OUTPUT_MARK


def add_html_option(parser: ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the results as one page")


def deliver(arguments: Namespace, report: Any, arrays: Any = None) -> None:
    """Print the report, and then write its files, even if printing fails on a closed pipe."""
    from bittrue.base import files  # --help and usage errors do not wait for numpy

    contents: dict[str, Callable[[], bytes]] = {
        "html": lambda: report.to_html().encode(),
        "junit": lambda: report.to_junit().encode(),
        "json": lambda: json.dumps(report.to_json(), indent=2).encode() + b"\n",
        **({"output": lambda: files.npz(arrays, OUTPUT_MARK)} if arrays else {}),
    }

    def write(option: str) -> None:
        if path := getattr(arguments, option, None):
            files.write(path, contents[option]())

    with ExitStack() as afterwards:
        for option in contents:
            afterwards.callback(write, option)
        print(report.text() if hasattr(report, "text") else report, flush=True)
        for warning in getattr(report, "warnings", ()):
            complain(f"warning: {warning}")
