"""The functions that a kernel imports from its runtime: printf, and the end of a failed assert."""

from collections.abc import Callable, Sequence
from functools import partial

from bittrue.sim.microcode.host_calls import HostCall, Thread
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Program, move
from bittrue.sim.microcode.values import BOOL, U64
from bittrue.sim.semantics.printf import printf


def _failed_assertion(thread: Thread, given: Sequence[int]) -> tuple[bytes, int]:
    claim, file, function = (thread.string(given[n]) if given[n] else b"?" for n in (0, 1, 3))
    line = given[2] & 0xFFFF_FFFF
    return b"fails an assertion at %s:%d, in %s: %s" % (file, line, function, claim), 0


def emit_host_call(
    function: Callable[[Thread, Sequence[int]], tuple[bytes, int]],
    fatal: bool,
    program: Program,
    arguments: Sequence[Operand],
    guard: Operand | None,
) -> Operand:
    """Emits a call, and returns the register that holds its result."""
    held = [program.state(("host argument", n)) for n in range(len(arguments))]
    enabled, result = program.state("calls the host"), program.state("host result")
    for register, argument in zip(held, arguments, strict=True):
        program.emit(move(U64), [register], [argument], guard)
    program.emit(move(BOOL), [enabled], [guard or program.constant(1)])
    rows = tuple(register.rows[0] for register in held)
    program.host_calls[program.step] = HostCall(
        function, rows, enabled.rows[0], result.rows[0], fatal
    )
    # A call that returns stops every running lane, so that all can be moved on to the next step.
    program.report("calls the host", enabled if fatal else None)
    return result


# By the function's name, and how many arguments it has.
LIBRARY = {
    ("vprintf", 2): partial(emit_host_call, printf, False),
    ("__assertfail", 5): partial(emit_host_call, _failed_assertion, True),
}
