"""Generate INT8 kernels as RTL and GPU code, run them, and check them bit for bit.

The names below are the public API. Each is imported on first use, so `import bittrue` is instant.

Checking:    simulate, regress, fuzz, fuzz_design, mutate
Building:    generate, synthesize
Models:      info, load, list_targets, build_graph, and layers such as Conv2d and Linear
Listings:    run, lift, assemble, lower, list_instructions
Installing:  doctor, cache_info, clear_cache

A bad argument or file raises InputError, and a missing or failed tool ToolError.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    __version__: str

    from bittrue.api.cache import cache_info as cache_info
    from bittrue.api.cache import clear_cache as clear_cache
    from bittrue.api.doctor import doctor as doctor
    from bittrue.api.generate import generate as generate
    from bittrue.api.info import ModelInfo as ModelInfo
    from bittrue.api.info import info as info
    from bittrue.api.lifting import assemble as assemble
    from bittrue.api.lifting import lift as lift
    from bittrue.api.lowering import lower as lower
    from bittrue.api.report import Report as Report
    from bittrue.api.run import list_instructions as list_instructions
    from bittrue.api.run import run as run
    from bittrue.api.run_report import RunReport as RunReport
    from bittrue.api.simulate import simulate as simulate
    from bittrue.api.synth_report import SynthReport as SynthReport
    from bittrue.api.synthesis import synthesize as synthesize
    from bittrue.errors import BittrueError as BittrueError
    from bittrue.errors import ExecutionError as ExecutionError
    from bittrue.errors import InputError as InputError
    from bittrue.errors import ToolError as ToolError
    from bittrue.fuzzing.campaign import fuzz as fuzz
    from bittrue.fuzzing.dut.campaign import fuzz_design as fuzz_design
    from bittrue.fuzzing.report import FuzzReport as FuzzReport
    from bittrue.golden.build import build_graph as build_graph
    from bittrue.golden.importers.load import list_targets as list_targets
    from bittrue.golden.importers.load import load as load
    from bittrue.golden.ops.floats import FloatAdd as FloatAdd
    from bittrue.golden.ops.floats import FloatConv2d as FloatConv2d
    from bittrue.golden.ops.floats import FloatLinear as FloatLinear
    from bittrue.golden.ops.floats import FloatMul as FloatMul
    from bittrue.golden.ops.floats import FloatRelu as FloatRelu
    from bittrue.golden.ops.floats import HalfLinear as HalfLinear
    from bittrue.golden.ops.weighted import Conv2d as Conv2d
    from bittrue.golden.ops.weighted import Linear as Linear
    from bittrue.golden.quant.rounding import Requant as Requant
    from bittrue.mutation.report import MutationReport as MutationReport
    from bittrue.mutation.run import mutate as mutate
    from bittrue.regression.report import RegressReport as RegressReport
    from bittrue.regression.run import regress as regress
else:
    _HOMES = {
        "cache_info": "api.cache",
        "clear_cache": "api.cache",
        "doctor": "api.doctor",
        "BittrueError": "errors",
        "ExecutionError": "errors",
        "InputError": "errors",
        "ToolError": "errors",
        "FuzzReport": "fuzzing.report",
        "fuzz": "fuzzing.campaign",
        "fuzz_design": "fuzzing.dut.campaign",
        "FloatAdd": "golden.ops.floats",
        "FloatConv2d": "golden.ops.floats",
        "FloatLinear": "golden.ops.floats",
        "FloatMul": "golden.ops.floats",
        "FloatRelu": "golden.ops.floats",
        "HalfLinear": "golden.ops.floats",
        "build_graph": "golden.build",
        "Conv2d": "golden.ops.weighted",
        "Linear": "golden.ops.weighted",
        "Requant": "golden.quant.rounding",
        "list_targets": "golden.importers.load",
        "load": "golden.importers.load",
        "assemble": "api.lifting",
        "lift": "api.lifting",
        "lower": "api.lowering",
        "RunReport": "api.run_report",
        "list_instructions": "api.run",
        "run": "api.run",
        "MutationReport": "mutation.report",
        "mutate": "mutation.run",
        "RegressReport": "regression.report",
        "regress": "regression.run",
        "Report": "api.report",
        "generate": "api.generate",
        "simulate": "api.simulate",
        "ModelInfo": "api.info",
        "info": "api.info",
        "SynthReport": "api.synth_report",
        "synthesize": "api.synthesis",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("bittrue")
        if name not in _HOMES:
            raise AttributeError(f"module 'bittrue' has no attribute {name!r}")
        found = getattr(import_module(f"bittrue.{_HOMES[name]}"), name)
        if not isinstance(found, type):  # a class checks its own arguments
            found = import_module("bittrue.base.arguments").checked(found)
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return __all__
