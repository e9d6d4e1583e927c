"""Mechanical ways to show that a change to a kernel changes no output."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from bittrue.golden.graph import Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Binary, Lookup
from bittrue.golden.ops.movement import Concat, Pad, Reshape, View
from bittrue.isa.launch import Launch

_Moving = Concat | Pad | Reshape | View


def every_input(random: Generator, layer: Layer) -> Iterator[list[Tensor]] | None:
    """Operands that give each output every code, or pair of codes, if it depends on no more."""
    if not isinstance(layer, Lookup | Binary | _Moving) or layer.input_dtype != np.int8:
        return None
    starts = [random.integers(256, size=shape) for shape in layer.input_shapes]
    turns = [[(start + step).astype(np.int8) for step in range(256)] for start in starts]
    together = itertools.product(*turns) if isinstance(layer, Binary) else zip(*turns, strict=True)
    return map(list, together)


def optimised(air: str, launch: Launch) -> str:
    """What LLVM makes of a valid module, given how many threads run it. Names are numbered."""
    from llvmlite import binding as llvm

    sizes = {
        "thread_position_in_threadgroup": launch.block[0],
        "threadgroup_position_in_grid": launch.grid[0],
    }
    for name, size in sizes.items():
        air = re.sub(rf"(?m)^(define .*i32 )(?=%{name}\b)", rf"\1range(i32 0, {size}) ", air)
    llvm.initialize_native_target()
    machine = llvm.Target.from_default_triple().create_target_machine()
    with llvm.create_context() as context, llvm.parse_assembly(air, context) as module:
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        passes.getModulePassManager().run(module, passes)
        text = re.sub(r" *;.*", "", str(module))
    numbers: dict[str, int] = {}
    return re.sub(
        r"(?m)(?<=%)[-\w.]+|^[-\w.]+(?=:)",
        lambda name: str(numbers.setdefault(name[0], len(numbers))),
        text,
    )
