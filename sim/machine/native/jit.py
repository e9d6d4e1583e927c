"""Compiles the loop for this host, once, and loads it from the cache."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from bittrue.base.cache import cached_folder, digest
from bittrue.sim.microcode import layout, microops
from bittrue.sim.microcode.collector import collector_paused

_NAME = "bittrue_interpret"
RUN_SEGMENT = "Segments._run"


@cache
def native_loop() -> Callable[[int], int]:
    """Return the function from the host address of a `State` to a `Stop`."""
    return _function(_NAME, 1)


@cache
def native_segment() -> Callable[[int, int, int, int, int], int]:
    """Return the function that runs a segment, from a state, it, a micro-op, rows and tags."""
    return _function(RUN_SEGMENT, 5)


def _function(name: str, arguments: int) -> Callable[..., int]:
    prototype = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * arguments)
    return prototype(_engine().get_function_address(name))


@cache
def _engine() -> Any:
    """Load the machine code. The engine owns it, so the cache keeps the engine alive."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(triple).create_target_machine(cpu, features, jit=True)

    sources = [
        Path(layout.__file__),
        Path(microops.__file__),
        *sorted(Path(__file__).parent.glob("*.py")),
    ]
    key = digest(llvmlite.__version__, triple, cpu, features, *map(Path.read_bytes, sources))
    doing = "compiling the interpreter, once"
    folder = cached_folder("machine", key, lambda to: _compile(target, to / "loop.o"), doing)
    path = folder / "loop.o"

    library = ctypes.CDLL(None)
    for name in ("calloc", "realloc", "free", "madvise"):
        llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
    engine.add_object_file(llvm.ObjectFileRef.from_data(path.read_bytes()))
    engine.finalize_object()
    return engine


@collector_paused()
def _compile(target: Any, path: Path) -> None:
    from bittrue.sim.machine.native.loop import Loop

    code = Loop(_NAME).code
    code.export(RUN_SEGMENT)
    module = llvm.parse_assembly(str(code.module))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    passes = llvm.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    path.write_bytes(target.emit_object(module))
