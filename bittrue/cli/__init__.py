"""The command line. Each command is a thin shell around an API function.

A command is a module here with `SUMMARY`, `EXAMPLE`, `configure(parser)` and `execute(arguments)`.
All are imported for every run, so they leave their heavy imports to `execute`.
"""

import argparse
import io
import itertools
import os
import re
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NoReturn

import bittrue
from bittrue.base import overwrite_guard, progress
from bittrue.base.text import suggestion
from bittrue.check.verdict import INTERRUPTED
from bittrue.cli import common
from bittrue.cli.common import complain
from bittrue.cli.stale import withdrawn_results
from bittrue.errors import BittrueError, InputError, ToolError

COMMANDS = (
    *("sim", "gen", "compile", "info", "synth", "regress", "fuzz", "mutate", "prove", "draft"),
    *("run", "exec", "lower", "lift", "asm", "list", "doctor", "cache"),
)
_PROGRAM = "exec"  # its arguments and the terminal belong to the user's program
_OUTPUT_FILES = ("output", "json", "junit", "html")
_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(=.*)?", re.DOTALL)
_BROKEN_PIPE = 141  # as a shell reports SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    words = sys.argv[1:] if argv is None else argv
    _open_closed_streams()
    if _PROGRAM not in words[:1]:
        # numpy's threads spin while they wait, which takes cores from the simulators.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with withdrawn_results(() if _PROGRAM in words[:1] else words):
        return _run(words)


def _open_closed_streams() -> None:
    """Open any closed standard stream on /dev/null.

    Otherwise the next file opened would take its descriptor, and receive a tool's messages.
    """
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # the lowest that is free
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


def _run(words: Sequence[str]) -> int:
    try:
        arguments = parse(words)
        outputs = {f"--{name}": getattr(arguments, name, None) for name in _OUTPUT_FILES}
        # A baseline may be read and then saved, so it is only checked against the other outputs.
        overwrite_guard.distinct(
            outputs | {"--save-baseline": getattr(arguments, "save_baseline", None)}
        )
        with (
            overwrite_guard.for_output(outputs),
            progress.showing(arguments.command != _PROGRAM, f"bittrue {arguments.command}"),
        ):
            code: int = arguments.execute(arguments)
        sys.stdout.flush()
    except BittrueError as error:
        complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        complain("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return _BROKEN_PIPE
    except (OSError, MemoryError) as error:
        complain(str(error) or "out of memory")
        return ToolError.exit_code
    except Exception as error:
        complain(f"internal error, {error!r}; call the Python API to get a traceback")
        return ToolError.exit_code
    return code


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    choices = f"; choose from {', '.join(commands)}, or see 'bittrue --help'"
    if not words:
        raise InputError(f"a command is needed{choices}")
    if not words[0].startswith("-") and words[0] not in commands:
        hint = suggestion(words[0], commands) or choices
        raise InputError(f"unknown command {words[0]!r}{hint}")
    try:
        return common.with_cut(parser.parse_args(words))
    except InputError:  # report a misspelled flag, not the required flag that it was meant to be
        if words[0] in commands:
            commands[words[0]].check_flags(words[1:])
        else:
            parser.check_flags(words[:1])
        raise


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            **settings,
            formatter_class=argparse.RawDescriptionHelpFormatter,  # keeps an example on one line
            allow_abbrev=False,  # so that a new option never breaks an old script
        )
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")

    def check_flags(self, words: Sequence[str]) -> None:
        known = self._option_string_actions
        # With dashes, all would seem similar.
        names = [flag[2:] for flag in known if flag.startswith("--")]
        for word in itertools.takewhile("--".__ne__, words):
            if (flag := _FLAG.fullmatch(word)) and flag[1] not in known:
                hint = suggestion(flag[1].lstrip("-"), names).replace("'", "'--", 1)
                hint = hint or f"; see '{self.prog} --help'"
                raise InputError(f"unknown option {flag[1]!r}{hint}")


class _StoreOnce(argparse.Action):
    """Refuses two different values for one option. argparse would silently keep the last."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("_given", {})
        if repr(given.setdefault(self.dest, value)) != repr(value):  # NaN differs from itself
            parser.error(f"{flag} takes one value, and was given {given[self.dest]} and {value}")
        setattr(namespace, self.dest, value)


class _Version(argparse.Action):
    """Prints the version. Unlike argparse's action, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"bittrue {bittrue.__version__}")
        parser.exit()


def _parsers() -> tuple[_Parser, Mapping[str, _Parser]]:
    parser = _Parser(
        prog="bittrue",
        description="Generate INT8 kernels as RTL and GPU code, and check them bit for bit.",
        epilog="example: bittrue sim conv2d",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        command = import_module(f"{__name__}.{name}")
        added = commands.add_parser(
            name,
            help=command.SUMMARY,
            description=command.SUMMARY,
            epilog=f"example: bittrue {name} {command.EXAMPLE}",
        )
        added.set_defaults(execute=command.execute)
        command.configure(added)
    return parser, commands.choices
