"""The barrier of a block: one instruction, or from RDNA 4 on a signal and a wait."""

from functools import partial

from bittrue.isa.rdna.syntax import Instruction
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, Value, constant, report
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.table import SPECIAL, UnsupportedError, scalar
from bittrue.sim.semantics.sync import barrier, signal_barrier

_OF_THE_BLOCK = (-1, 0xFFFF)  # as it is written, and as s_barrier_wait's is disassembled


def _signal(signalled: Value) -> Value:
    report(signalled, "signals the barrier again before it has waited for it")
    signal_barrier()
    return constant(1, BOOL)


def _wait(signalled: Value) -> Value:
    report(~signalled, "waits for a barrier that it has not signalled, a deadlock")
    barrier()
    return constant(0, BOOL)


def _split(definition: Definition, operands: Operands, instruction: Instruction) -> None:
    if operands.expect(instruction, 1)[0] not in _OF_THE_BLOCK:
        raise UnsupportedError("only barrier -1, the block's own, is supported")
    signalled = [operands.program.state("signalled")]
    operands.program.emit(definition, signalled, signalled)


scalar("s_barrier", (), (), lambda: barrier())
SPECIAL["s_barrier_signal"] = partial(_split, Definition(_signal, (BOOL,), (BOOL,)))
SPECIAL["s_barrier_wait"] = partial(_split, Definition(_wait, (BOOL,), (BOOL,)))
