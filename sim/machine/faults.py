"""Puts into words why the native loop stopped."""

from bittrue.errors import ExecutionError
from bittrue.sim.machine.processor import Processor
from bittrue.sim.microcode.layout import (
    BARRIERS,
    FROM_MEMORY,
    MAX_COPIES,
    ORIGIN_REGION,
    ORIGIN_STEP,
    STEP_BITS,
    YIELDED,
    State,
    Stop,
    Wave,
)
from bittrue.sim.microcode.microops import EXITED, LANES, MicroOp, Op, Row
from bittrue.sim.microcode.program import Source


class Fault:
    def __init__(self, processor: Processor) -> None:
        self._cpu, self._memory, self._program = processor, processor.memory, processor.plan.program
        self._op = self._micro_op(processor[State.STOP_MICRO_OP])
        self._detail = processor[State.STOP_DETAIL]

    def error(self, stop: Stop) -> ExecutionError:
        cpu = self._cpu
        return ExecutionError(
            f"{self._source(self._op.step)}: block {cpu.plan.coordinates(cpu[State.BLOCK])}, "
            f"wave {cpu[State.WAVE]}, lane {cpu[State.STOP_LANE]} {self._what(stop)}"
        )

    def _micro_op(self, host: int) -> MicroOp:
        code = self._cpu.image.code
        return MicroOp(*code[(host - code.ctypes.data) // code.strides[0]].tolist())

    def _source(self, step: int) -> Source:
        return self._program.source(step)

    def _other(self) -> Source:
        return self._source(self._cpu[State.OTHER_STEP])

    def _what(self, stop: Stop) -> str:
        cpu, op = self._cpu, self._op
        match stop:
            case Stop.BAD_ACCESS:
                return f"{self._access()}, {self._memory.explain(self._detail, op.size, op.align)}"
            case Stop.RACE_WITH_READ | Stop.RACE_WITH_WRITE:
                verb = "read" if stop is Stop.RACE_WITH_READ else "wrote"
                return (
                    f"{self._access(sized=False)}, which wave {cpu[State.OTHER_WAVE]} {verb} at "
                    f"{self._other()} with no barrier between: a race"
                )
            case Stop.PENDING_COPY:
                return (
                    f"{self._access(sized=False)} before the wait for the asynchronous copy that "
                    f"wave {cpu[State.OTHER_WAVE]} started at {self._other()}"
                )
            case Stop.UNDEFINED_DATA:
                return f"stores an undefined value at {self._target()}: {self._undefined_data()}"
            case Stop.UNDEFINED_ADDRESS:
                return f"uses an undefined address: {self._origin()}"
            case Stop.UNDEFINED_BRANCH:
                return f"branches on an undefined value: {self._origin()}"
            case Stop.SPLIT_BARRIER:
                return (
                    "is at a barrier that only part of the block reaches: threads of wave "
                    f"{cpu[State.OTHER_WAVE]} went to {self._other()} instead"
                )
            case Stop.SKIPPED_BARRIER:
                return self._skipped_barrier()
            case Stop.STUCK_WAVES:
                return (
                    "waits at a barrier that only part of the block reaches, a deadlock: "
                    f"{self._absent_wave()}"
                )
            case Stop.STUCK_LANES:
                return f"waits for lanes that never come, a deadlock{self._absent_lane()}"
            case Stop.REPORT:
                message = self._program.messages[cpu[State.MESSAGE] & 0xFFFF_FFFF]
                return message if isinstance(message, str) else message(self._detail)
            case Stop.TRAP:
                last = op.step == len(cpu.image.entries) - 1
                return "runs past the last instruction" if last else "traps"
        return {
            Stop.RUNAWAY: f"is still running after {cpu[State.BUDGET]:,} instructions, "
            "so it is taken to loop forever",
            Stop.BAD_JUMP: "jumps to an address that is not an instruction",
            Stop.BAD_BARRIER: f"needs a barrier below {BARRIERS} and a multiple of {LANES} threads",
            Stop.TOO_MANY_COPIES: f"has more than {MAX_COPIES:,} asynchronous stores in flight",
        }[stop]

    def _access(self, *, sized: bool = True) -> str:
        size = f" {self._op.size} byte{'s' if self._op.size > 1 else ''} at" if sized else ""
        verb = "reads" if self._op.op == Op.LOAD else "writes"
        return f"{verb}{size} {self._memory.place(self._detail)}"

    def _row(self, row: int) -> list[int]:
        values: list[int] = self._cpu.row(row).tolist()
        return values

    def _target(self) -> str:
        address = sum(
            self._row(row)[self._cpu[State.STOP_LANE]] for row in (self._op.a, self._op.b)
        )
        return self._memory.place(address % (1 << 64))

    def _undefined_data(self) -> str:
        bits = self._cpu.undefined_bits(self._op.c, self._cpu[State.STOP_LANE])
        missing = [str(byte) for byte in range(self._op.size) if bits >> (8 * byte) & 0xFF]
        if len(missing) == self._op.size:
            return self._origin()
        which = f"{self._origin()}; of the {self._op.size} bytes stored, that leaves byte"
        which += f"{'s' if len(missing) > 1 else ''} {', '.join(missing)} undefined"
        padding = " (if that is a struct's padding, zero the struct first)"
        return which + padding * bool(self._detail & FROM_MEMORY)

    def _origin(self) -> str:
        step, place = divmod(self._detail & ~FROM_MEMORY, 1 << ORIGIN_STEP)
        if self._detail & FROM_MEMORY:
            region, offset = divmod(place, 1 << ORIGIN_REGION)
            where = self._memory.place(self._memory.space.address(region) + offset)
            return f"{self._source(step - 1)} read {where}, which is uninitialised"
        name = self._program.register_names().get(place)
        register = f"register {name}" if name and not isinstance(name, int) else "a register"
        return f"{self._source(step - 1)} read {register}, which was never written"

    def _skipped_barrier(self) -> str:
        own, theirs = self._row(Row.PASSED)[self._cpu[State.STOP_LANE]], self._detail
        barrier = self._source(max(own, theirs) % (1 << STEP_BITS))
        wave, lane = divmod(self._cpu[State.MESSAGE], LANES)
        did, other = ("passed", "skipped") if own > theirs else ("skipped", "passed")
        return (
            f"{did} {barrier}, a barrier that only part of the block reaches: "
            f"wave {wave}, lane {lane} {other} it and came to the same store"
        )

    def _absent_wave(self) -> str:
        cpu = self._cpu
        name = cpu.waves[cpu[State.WAVE], Wave.BARRIER]
        for number, wave in enumerate(cpu.waves.tolist()):
            if not cpu[State.LIVE] >> number & 1:
                return f"wave {number} exited at {self._source(wave[Wave.EXIT_STEP])}"
            if wave[Wave.BARRIER] != name:
                step = self._micro_op(wave[Wave.MICRO_OP]).step
                return f"wave {number} waits at {self._source(step)}"
        return f"it expects {cpu.waves[cpu[State.WAVE], Wave.THREADS]} threads"

    def _absent_lane(self) -> str:
        for lane, pc in enumerate(self._row(Row.PC)):
            if pc != EXITED and pc % YIELDED != self._op.step:
                return f": lane {lane} waits at {self._source(pc % YIELDED)}"
        return ""
