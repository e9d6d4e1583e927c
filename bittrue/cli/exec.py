import argparse
import sys
import traceback
from pathlib import Path
from types import ModuleType

import bittrue
from bittrue.base.text import pip_install
from bittrue.cli import common
from bittrue.errors import BittrueError, ExecutionError, InputError

SUMMARY = "run a Python program with its GPU launches interpreted"
EXAMPLE = "--arch sm_80 test_softmax.py"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--arch", help="the GPU to compile for, such as sm_80 or gfx1100 (default sm_90)")
    common.add_schedule_options(parser)
    add("words", nargs=argparse.REMAINDER, metavar="SCRIPT.py [ARG ...]", help="as for python")


def execute(arguments: argparse.Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise InputError("a script is needed; see 'bittrue exec --help'")
    if not Path(words[0]).is_file():
        raise InputError(f"there is no file {words[0]}")
    options = common.given(arguments, "arch", "seed", "schedules", "max_steps")
    with bittrue.virtual_gpu(**options) as gpu:
        code = _run_script(words, gpu.hazards)
    for hazard in gpu.hazards:  # even one that the program caught
        print(hazard)
    sys.stdout.flush()
    common.complain(str(gpu))
    return ExecutionError.exit_code if gpu.hazards else code


def _run_script(words: list[str], hazards: list[ExecutionError]) -> int:
    """Runs it as Python would, and returns its exit code."""
    script, main = Path(words[0]).absolute(), ModuleType("__main__")
    main.__file__ = str(script)  # absolute, so Triton finds the source after a chdir
    before = sys.argv, sys.path, sys.modules["__main__"]
    sys.argv, sys.modules["__main__"] = words, main
    sys.path = [str(script.resolve().parent), *sys.path]
    try:
        exec(compile(script.read_bytes(), script, "exec"), vars(main))
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:
        return 1 if error in hazards else _report(error, script, words[0])
    finally:
        sys.argv, sys.path, sys.modules["__main__"] = before
    return 0


def _report(error: Exception, script: Path, typed: str) -> int:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(script):
        frames = frames.tb_next
    if isinstance(error, BittrueError):
        line = f"{typed}:{frames.tb_lineno}: " if frames else ""
        common.complain(f"{line}{error}")
        return error.exit_code
    traceback.print_exception(type(error), error, frames)
    if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "triton"):
        common.complain(f"`{pip_install('bittrue[triton]')}` installs PyTorch and Triton")
    return 1
