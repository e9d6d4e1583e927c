"""The command line. Each command is a thin shell around its Python twin."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import bittrue
from bittrue import files
from bittrue.errors import BittrueError, ExecutionError, InputError, ToolError

_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals
_MODEL_OPTIONS = ("input", "seed", "layer", "match", "lanes", "options", "arch")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parser().parse_args(argv)
        code: int = arguments.handler(arguments)
        sys.stdout.flush()
    except BittrueError as error:
        _complain(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        _complain("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return _BROKEN_PIPE
    except (OSError, MemoryError) as error:
        _complain(str(error) or "out of memory")
        return ToolError.exit_code
    except Exception as error:
        _complain(f"internal error, {error!r}; the Python API shows where it arose")
        return ToolError.exit_code
    return code


def _sim(arguments: argparse.Namespace) -> int:
    layer = "" if arguments.layer is None else f"-layer{arguments.layer}"
    report = bittrue.simulate(
        arguments.target,
        out=arguments.out or Path("build", Path(arguments.target).stem + layer),
        **_given(arguments, "backend", "expect", "waves", "against_runtime", *_MODEL_OPTIONS),
        **_given(arguments, "netlist", "part", "rtl"),
        progress=True,
    )
    _save(arguments, report.outputs, report.to_json())
    print(report, flush=True)
    for warning in report.warnings:
        _complain(f"warning: {warning}")
    for name, result in report.rows.items():
        if result.verdict == "ERROR":
            _complain(f"{name}: {result.error}")
    return report.exit_code


def _gen(arguments: argparse.Namespace) -> int:
    options = _given(arguments, *_MODEL_OPTIONS)
    for path in bittrue.generate(arguments.target, arguments.backend, arguments.out, **options):
        print(path)
    return 0


def _info(arguments: argparse.Namespace) -> int:
    described = bittrue.info(
        arguments.target, **_given(arguments, "layer", "match", "lanes", "options")
    )
    _save(arguments, {}, described.to_json())
    print(described, flush=True)
    for warning in described.warnings:
        _complain(f"warning: {warning}")
    return 0


def _synth(arguments: argparse.Namespace) -> int:
    given = _given(arguments, "part", "layer", "match", "lanes", "options", "mhz", "out")
    report = bittrue.synthesize(arguments.target, **given, progress=True)
    _save(arguments, {}, report.to_json())
    print(report)
    return 0


def _run(arguments: argparse.Namespace) -> int:
    report = bittrue.run(
        arguments.listing, arguments.launch, arguments.inputs, expect=arguments.expect
    )
    _save(arguments, report.buffers, report.to_json())
    print(report)
    return 0 if report.passed else ExecutionError.exit_code


def _list(_: argparse.Namespace) -> int:
    targets = bittrue.list_targets()
    for name, description in targets.items():
        print(name.ljust(max(map(len, targets))), description, sep="  ")
    return 0


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed. The defaults belong to the Python API."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _save(arguments: argparse.Namespace, arrays: files.Arrays, summary: object) -> None:
    if arrays and arguments.output:
        files.write(arguments.output, files.npz(arrays))
    if arguments.json:
        files.write(arguments.json, json.dumps(summary, indent=2).encode() + b"\n")


def _complain(message: str) -> None:
    print(f"bittrue: {message}", file=sys.stderr)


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

    def command(
        name: str, handler: Callable[[argparse.Namespace], int], summary: str, example: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example: bittrue {name} {example}",
            allow_abbrev=False,  # so that a new option never breaks an old script
        )
        added.set_defaults(handler=handler)
        return added

    sim = command(
        "sim", _sim, "check backends against the golden model", "conv2d --backend rtl,ptx"
    )
    _add_model_options(sim)
    sim.add_argument("--backend", help="all (default), golden, or some of rtl,ptx,sass,rdna,air")
    sim.add_argument("--expect", metavar="FILE", help=".npy, or .npz with 'output', to match too")
    sim.add_argument(
        "--against-runtime", action="store_true", help="compare with the real runtime too"
    )
    sim.add_argument("--rtl", metavar="DIR", help="check this generated folder, edits and all")
    sim.add_argument("--netlist", action="store_true", help="simulate Yosys's output, not the RTL")
    sim.add_argument("--part", help="the netlist's: ecp5-85k (default) or ice40-up5k")
    sim.add_argument("--waves", action="store_true", help="write the RTL's waves.fst")
    sim.add_argument("--out", metavar="DIR", help="for generated files (default build/TARGET)")
    _add_result_options(sim, "the output of each backend and of the golden model")

    gen = command("gen", _gen, "write one backend's files", "linear --backend ptx --out kernel")
    _add_model_options(gen)
    gen.add_argument("--backend", required=True, help="rtl, ptx, sass, rdna or air")
    gen.add_argument("--out", required=True, metavar="DIR", help="where the files go")

    info = command("info", _info, "describe a model's layers", "examples/tinyconv.tflite")
    _add_target_options(info)
    _add_rtl_options(info)
    _add_json_option(info)

    synth = command("synth", _synth, "size and time the RTL on an FPGA", "linear --lanes 4")
    _add_target_options(synth)
    _add_rtl_options(synth)
    synth.add_argument("--part", help="ecp5-25k, ecp5-45k, ecp5-85k (default), ice40-up5k or xc7")
    synth.add_argument("--mhz", type=float, metavar="GOAL", help="default 100, or 24 on an iCE40")
    synth.add_argument("--out", metavar="DIR", help="keep the design, the netlist and the logs")
    _add_json_option(synth)

    example = "kernel.ptx --launch launch.json --inputs inputs.npz --expect expected.npz"
    run = command("run", _run, "interpret a GPU listing", example)
    run.add_argument("listing", metavar="LISTING", help="a .ptx, .sass, .s (RDNA) or .ll (AIR)")
    run.add_argument("--launch", required=True, metavar="FILE.json", help="grid, block, arguments")
    run.add_argument("--inputs", required=True, metavar="FILE.npz", help="each buffer at the start")
    run.add_argument("--expect", metavar="FILE.npz", help="buffers to match at the end")
    _add_result_options(run, "every buffer")

    command("list", _list, "list the built-in targets", "")
    return parser


def _add_target_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        metavar="TARGET",
        help="a built-in (see 'bittrue list'), a .toml, .tflite or .onnx",
    )
    add("--layer", type=int, metavar="N", help="only the operator with this index in the file")
    add("--match", metavar="RUNTIME", help="round as tflite-micro, litert or onnxruntime does")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    _add_target_options(parser)
    add = parser.add_argument
    add("--input", metavar="FILE", help=".npy, or .npz with 'input'; samples stack on axis 0")
    add("--seed", type=int, metavar="N", help="for the input, if none is given (default 0)")
    _add_rtl_options(parser)
    add("--arch", help="for RDNA: gfx1100 (default) or gfx1030")


class _RtlOptions(argparse.Action):
    """Gathers every NAME=VALUE into one dict. A value is JSON if it can be, and else a word."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        options = namespace.options = namespace.options or {}
        for setting in [f"preset={text}"] if flag == "--preset" else text.split(","):
            name, equals, value = (part.strip().lower() for part in setting.partition("="))
            if not equals:
                parser.error(f"--option takes NAME=VALUE, not {setting!r}")
            try:
                options[name] = json.loads(value)
            except ValueError:
                options[name] = value


def _add_rtl_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action=_RtlOptions, dest="options")
    parser.add_argument("--lanes", type=int, metavar="N", help="the RTL's multipliers, 1 to 128")
    add(
        "--preset", metavar="NAME", help="size (4 lanes), balance (16, the default) or latency (64)"
    )
    add("--option", metavar="NAME=VALUE", help="an RTL option, such as interface=axis; repeatable")


def _add_result_options(parser: argparse.ArgumentParser, arrays: str) -> None:
    parser.add_argument("--output", type=Path, metavar="FILE.npz", help=f"write {arrays}")
    _add_json_option(parser)


def _add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results as JSON")
