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

    from bittrue.cache_report import cache_info as cache_info
    from bittrue.cache_report import clear_cache as clear_cache
    from bittrue.errors import BittrueError as BittrueError
    from bittrue.errors import ExecutionError as ExecutionError
    from bittrue.errors import InputError as InputError
    from bittrue.errors import ToolError as ToolError
    from bittrue.fuzzing.campaign import fuzz as fuzz
    from bittrue.fuzzing.own import fuzz_design as fuzz_design
    from bittrue.fuzzing.report import FuzzReport as FuzzReport
    from bittrue.golden.floats import FloatAdd as FloatAdd
    from bittrue.golden.floats import FloatConv2d as FloatConv2d
    from bittrue.golden.floats import FloatLinear as FloatLinear
    from bittrue.golden.floats import FloatMul as FloatMul
    from bittrue.golden.floats import FloatRelu as FloatRelu
    from bittrue.golden.floats import HalfLinear as HalfLinear
    from bittrue.golden.layers import Conv2d as Conv2d
    from bittrue.golden.layers import Linear as Linear
    from bittrue.golden.rounding import Requant as Requant
    from bittrue.golden.targets import list_targets as list_targets
    from bittrue.golden.targets import load as load
    from bittrue.golden.wiring import build_graph as build_graph
    from bittrue.installation import doctor as doctor
    from bittrue.listing.lifting import assemble as assemble
    from bittrue.listing.lifting import lift as lift
    from bittrue.listing.lowering import lower as lower
    from bittrue.listing.report import RunReport as RunReport
    from bittrue.listing.run import list_instructions as list_instructions
    from bittrue.listing.run import run as run
    from bittrue.mutation.report import MutationReport as MutationReport
    from bittrue.mutation.run import mutate as mutate
    from bittrue.regression.report import RegressReport as RegressReport
    from bittrue.regression.run import regress as regress
    from bittrue.report import Report as Report
    from bittrue.simulation import generate as generate
    from bittrue.simulation import simulate as simulate
    from bittrue.summary import ModelInfo as ModelInfo
    from bittrue.summary import info as info
    from bittrue.synth_report import SynthReport as SynthReport
    from bittrue.synthesis import synthesize as synthesize
else:
    _HOMES = {
        "cache_info": "cache_report",
        "clear_cache": "cache_report",
        "doctor": "installation",
        "BittrueError": "errors",
        "ExecutionError": "errors",
        "InputError": "errors",
        "ToolError": "errors",
        "FuzzReport": "fuzzing.report",
        "fuzz": "fuzzing.campaign",
        "fuzz_design": "fuzzing.own",
        "FloatAdd": "golden.floats",
        "FloatConv2d": "golden.floats",
        "FloatLinear": "golden.floats",
        "FloatMul": "golden.floats",
        "FloatRelu": "golden.floats",
        "HalfLinear": "golden.floats",
        "build_graph": "golden.wiring",
        "Conv2d": "golden.layers",
        "Linear": "golden.layers",
        "Requant": "golden.rounding",
        "list_targets": "golden.targets",
        "load": "golden.targets",
        "assemble": "listing.lifting",
        "lift": "listing.lifting",
        "lower": "listing.lowering",
        "RunReport": "listing.report",
        "list_instructions": "listing.run",
        "run": "listing.run",
        "MutationReport": "mutation.report",
        "mutate": "mutation.run",
        "RegressReport": "regression.report",
        "regress": "regression.run",
        "Report": "report",
        "generate": "simulation",
        "simulate": "simulation",
        "ModelInfo": "summary",
        "info": "summary",
        "SynthReport": "synth_report",
        "synthesize": "synthesis",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("bittrue")
        if name not in _HOMES:
            raise AttributeError(f"module 'bittrue' has no attribute {name!r}")
        found = getattr(import_module(f"bittrue.{_HOMES[name]}"), name)
        if not isinstance(found, type):  # a class checks its own arguments
            found = import_module("bittrue.arguments").checked(found)
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return __all__
