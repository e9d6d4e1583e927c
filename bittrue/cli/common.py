"""The options that several commands share."""

import argparse
import json
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import bittrue
from bittrue.backends.table import BACKENDS
from bittrue.errors import InputError

MODEL_OPTIONS = ("input", "seed", "layer", "match", "lanes", "options", "arch")
DUT_OPTIONS = ("dut", "top", "max_cycles", "simulator")


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options that the user gave, leaving the defaults to the Python API."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def complain(message: str) -> None:
    with suppress(OSError):  # a closed stderr must not change the exit code
        print(f"bittrue: {message}", file=sys.stderr, flush=True)


def add_target_options(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    add = parser.add_argument
    add(
        "target",
        metavar="TARGET",
        nargs="?" if optional else None,
        help="a built-in (see 'bittrue list'), a .toml, .tflite or .onnx",
    )
    add("--layer", type=int, metavar="N", help="only the operator with this index in the file")
    add_until_option(parser)
    add(
        "--match",
        metavar="RUNTIME",
        help="tflite-micro, xnnpack (default LiteRT), litert (reference kernels) or onnxruntime",
    )


def add_until_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--until",
        action="append",
        metavar="TENSOR",
        help="end the model at this tensor: a .tflite's index, or an .onnx's name; repeatable",
    )


def with_cut(arguments: argparse.Namespace) -> argparse.Namespace:
    """Fold --until into the target, as a `Cut`."""
    if until := getattr(arguments, "until", None):
        name = "target" if hasattr(arguments, "target") else "suite"
        if getattr(arguments, name) is None:
            raise InputError("--until needs a TARGET")
        setattr(arguments, name, bittrue.Cut(getattr(arguments, name), *until))
    return arguments


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)
    add = parser.add_argument
    add("--input", metavar="FILE", help="the samples: .npy, .npz with 'input', .csv or .bin")
    add("--seed", type=int, metavar="N", help="seeds the input, if none is given (default 0)")
    add_rtl_options(parser)
    add("--arch", help="GPU architectures, one of each vendor, such as sm_80,gfx1030")


class _RtlOptions(argparse.Action):
    """Gathers every NAME=VALUE into one dict. A value is JSON if it can be, and else a word."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        options = namespace.options = namespace.options or {}
        for setting in [f"preset={text}"] if flag == "--preset" else text.split(","):
            name, equals, value = (part.strip().lower() for part in setting.partition("="))
            if not equals:
                parser.error(f"--option takes NAME=VALUE, not {setting!r}")
            with suppress(ValueError):
                value = json.loads(value)
            if options.setdefault(name, value) != value:
                parser.error(f"{name} takes one value, and was given {options[name]} and {value}")


class _Backends(argparse.Action):
    """Joins the lists of a repeated --backend."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        namespace.backend = text if namespace.backend is None else f"{namespace.backend},{text}"


def add_backend_option(parser: argparse.ArgumentParser, more: str = "") -> None:
    some = f"some of {','.join(BACKENDS)}; repeatable"
    parser.add_argument("--backend", action=_Backends, help=f"all (default), {more}or {some}")


def add_rtl_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action=_RtlOptions, dest="options")
    parser.add_argument("--lanes", type=int, metavar="N", help="the RTL's multipliers, 1 to 256")
    add(
        "--preset", metavar="NAME", help="size (4 lanes), balance (16, the default) or latency (64)"
    )
    add("--option", metavar="NAME=VALUE", help="an RTL option, such as interface=axis; repeatable")


def add_result_options(parser: argparse.ArgumentParser, arrays: str) -> None:
    parser.add_argument("--output", type=Path, metavar="FILE.npz", help=f"write {arrays}")
    add_json_option(parser)


def add_dut_options(parser: argparse.ArgumentParser, simulator: bool = True) -> None:
    add = parser.add_argument
    add("--dut", nargs="+", action="extend", metavar="FILE", help="your RTL, or its design file")
    add("--top", metavar="NAME", help="your RTL's top module")
    add("--max-cycles", type=int, metavar="N", help="report a hang if one sample takes longer")
    if simulator:
        add("--simulator", metavar="NAME", help="verilator (default), icarus, or ghdl for VHDL")


def add_schedule_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, type=int, metavar="N")
    add("--max-steps", help="instructions that one wave may execute")
    add("--seed", help="the order of blocks and waves (default 0: in order)")
    add("--schedules", help="try this many seeds, from --seed up")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", action="store_true", help="run PTX and SASS on the GPU too")


def add_force_option(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--force", action="store_true", help="overwrite files in DIR that you wrote or edited")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results as JSON")
