"""The command line. Each command is a thin shell around its Python twin.

A command is a module here with `SUMMARY`, `EXAMPLE`, `configure(parser)` and `execute(arguments)`.
All are imported for every run, so they leave their heavy imports to `execute`.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from bittrue.cli.common import complain
from bittrue.errors import BittrueError, InputError, ToolError

COMMANDS = (
    *("sim", "gen", "info", "synth", "regress", "fuzz", "mutate"),
    *("run", "lower", "lift", "asm", "list"),
)
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        arguments = _parser().parse_args(argv)
        code: int = arguments.execute(arguments)
        sys.stdout.flush()
    except BittrueError as error:
        complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        complain("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return _BROKEN_PIPE
    except (OSError, MemoryError) as error:
        complain(str(error) or "out of memory")
        return ToolError.exit_code
    except Exception as error:
        complain(f"internal error, {error!r}; the Python API shows where it arose")
        return ToolError.exit_code
    return code


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bittrue",
        description="Generate INT8 kernels as RTL and GPU code, and check them bit for bit.",
        epilog="example: bittrue sim conv2d",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        command = import_module(f"{__name__}.{name}")
        added = commands.add_parser(
            name,
            help=command.SUMMARY,
            description=command.SUMMARY,
            epilog=f"example: bittrue {name} {command.EXAMPLE}",
            allow_abbrev=False,  # so that a new option never breaks an old script
        )
        added.set_defaults(execute=command.execute)
        command.configure(added)
    return parser
