"""Instructions that only wait, or give hints. On the machine every result is ready at once."""

from collections.abc import Callable
from functools import partial

from bittrue.isa.rdna.mnemonics import expand
from bittrue.isa.rdna.syntax import Instruction, Name
from bittrue.sim.microcode.program import Definition
from bittrue.sim.rdna import hostcall
from bittrue.sim.rdna.operands import Operands

WAIT = Definition(lambda: None)  # a step of its own, so that a jump past it does not count it

_COUNTERS = ("vmcnt", "lgkmcnt", "expcnt")
_DEPENDENCIES = ("hold_cnt", "sa_sdst", "va_sdst", "va_ssrc", "va_vcc", "va_vdst", "vm_vsrc")


def number_or_fields(fields: tuple[str, ...], operands: Operands, instruction: Instruction) -> None:
    for operand in operands.expect(instruction, 0 if instruction.modifiers else 1, fields):
        if not isinstance(operand, int):
            raise operands.program.error(f"expected a number, found {operand}")


def wait_for_counter(operands: Operands, instruction: Instruction) -> None:
    register, count = operands.expect(instruction, 2)
    if register != Name("null") or not isinstance(count, int):
        raise operands.program.error(f"{instruction.mnemonic} takes null and a number")


def cache_control(operands: Operands, instruction: Instruction) -> None:
    operands.expect(instruction, 0, ("scope", "th"))


def hint(count: int, operands: Operands, instruction: Instruction) -> None:
    operands.expect(instruction, count)


def send_message(operands: Operands, instruction: Instruction) -> None:
    if hostcall.interrupts(instruction):
        hostcall.interrupt(operands.program)
    elif instruction.operands or instruction.modifiers != {"sendmsg": "MSG_DEALLOC_VGPRS"}:
        raise operands.program.error(
            "the messages supported are MSG_DEALLOC_VGPRS and MSG_INTERRUPT"
        )


TIMING: dict[str, Callable[[Operands, Instruction], None]] = {
    "s_waitcnt": partial(number_or_fields, _COUNTERS),
    **{f"s_waitcnt_{counter}": wait_for_counter for counter in (*_COUNTERS, "vscnt")},
    "s_waitcnt_depctr": partial(number_or_fields, tuple(f"depctr_{x}" for x in _DEPENDENCIES)),
    "s_delay_alu": partial(number_or_fields, ("instid0", "instskip", "instid1")),
    **dict.fromkeys(
        ("s_nop", "s_sleep", "s_clause", "s_setprio", "s_set_inst_prefetch_distance"),
        partial(number_or_fields, ()),
    ),
    **dict.fromkeys(
        expand("s_wait_{load,store,sample,bvh,exp,ds,km}cnt s_wait_{load,store}cnt_dscnt"),
        partial(number_or_fields, ()),
    ),
    **dict.fromkeys(("global_inv", "global_wb", "global_wbinv"), cache_control),
    **dict.fromkeys(expand("s_prefetch_{inst,data} s_buffer_prefetch_data"), partial(hint, 4)),
    **dict.fromkeys(expand("s_prefetch_{inst,data}_pc_rel"), partial(hint, 3)),
    "s_sleep_var": partial(hint, 1),
    **dict.fromkeys(
        expand("{v,ds}_nop s_wait_idle s_wakeup buffer_gl{0,1}_inv s_{dcache,gl1,icache}_inv"),
        partial(hint, 0),
    ),
    "s_sendmsg": send_message,
}
