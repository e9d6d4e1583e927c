"""Dual issue: two vector instructions in one, which both read before either writes."""

from dataclasses import replace
from functools import cache
from typing import Any

from bittrue.isa.rdna.mnemonics import expand
from bittrue.isa.rdna.syntax import Instruction, Name
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import Value
from bittrue.sim.rdna.alu import Step, bind
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.packed import DOT2_BFLOATS
from bittrue.sim.rdna.table import ALU, UnsupportedError

DUAL = {
    f"v_dual_{name}": ALU[f"v_{name}"]
    for name in expand(
        "{mov,cndmask,lshlrev,and}_b32 add_nc_u32 dot2acc_f32_f16 "
        "{add,sub,subrev,mul,mul_dx9_zero,min,max,min_num,max_num,fmac,fmaak,fmamk}_f32"
    )
} | {"v_dual_dot2acc_f32_bf16": DOT2_BFLOATS}


@cache
def _together(x: Definition, y: Definition) -> Definition:
    split = len(x.src)

    def function(*sources: Value) -> Any:
        return x.function(*sources[:split]), y.function(*sources[split:])

    return Definition(function, x.src + y.src, x.dst + y.dst)


def bind_pair(operands: Operands, *pair: tuple[str, Instruction]) -> Step:
    """Bind two instructions, each of which comes with its name in DUAL."""
    if operands.wave64:
        raise UnsupportedError("dual issue needs wave32")
    steps = []
    for name, each in pair:
        if name == "v_dual_cndmask_b32":
            each = replace(each, operands=(*each.operands, Name("vcc_lo")))
        operands.expect(each, len(each.operands))
        steps.append(bind(operands, DUAL[name], each))
    x, y = steps
    return Step(_together(x.definition, y.definition), x.dst + y.dst, x.src + y.src, x.guard)
