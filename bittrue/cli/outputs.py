"""The copies of a report that sim, fuzz and regress write, each whatever becomes of the others."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from bittrue.cli import common


class _Report(Protocol):
    def to_json(self) -> dict[str, Any]: ...

    def to_html(self) -> str: ...


def add_html_option(parser: ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the results as one page")


def written_afterwards(arguments: Namespace, report: _Report) -> ExitStack:
    """The report is printed inside this, so a bad path loses nothing, nor does a closed pipe."""
    from bittrue.base import files  # --help and usage errors do not wait for numpy

    afterwards = ExitStack()
    if arguments.html:
        afterwards.callback(lambda: files.write(arguments.html, report.to_html().encode()))
    afterwards.callback(common.save, arguments, {}, report.to_json())
    return afterwards
