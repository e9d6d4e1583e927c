"""Optimise an AIR module with LLVM, so that equivalent ones come out the same."""

import re

from bittrue.isa.launch import Launch


def optimised(air: str, launch: Launch) -> str:
    """Return LLVM's form of a valid module, given the launch's size. Names are numbered."""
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
