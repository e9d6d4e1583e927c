"""Puts into words why the native loop stopped."""

from bittrue.errors import ExecutionError
from bittrue.sim.machine.async_report import (
    cluster_advice,
    describe_unfenced,
    describe_unfinished,
    describe_waits,
)
from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.race_report import Race
from bittrue.sim.microcode.layout import (
    BARRIERS,
    FROM_MEMORY,
    FROM_MESSAGE,
    MAX_COPIES,
    ORIGIN_REGION,
    ORIGIN_STEP,
    RACES,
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
        self._detail, lanes = processor[State.STOP_DETAIL], processor[State.STOP_LANES]
        self._lane = (lanes & -lanes).bit_length() - 1

    def error(self, stop: Stop) -> ExecutionError:
        cpu, lane = self._cpu, self._program.lane_in_wave(self._op.step, self._lane)
        lane = cpu[State.ISSUER] - 1 if cpu[State.ISSUER] else lane
        return ExecutionError(
            f"{self._source(self._op.step)}: block {cpu.plan.coordinates(cpu[State.BLOCK])}, "
            f"wave {cpu[State.WAVE]}, lane {lane} {self._what(stop)}"
            + (cluster_advice(cpu) if stop in RACES else "")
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
        if stop in RACES and (late := describe_unfinished(cpu, was_read=stop is RACES[0])):
            return self._access(sized=False) + late
        if stop is Stop.RUNAWAY and (waits := describe_waits(cpu)):
            return waits
        match stop:
            case Stop.UNFENCED:
                return self._access(sized=False) + describe_unfenced(cpu, op.flags)
            case Stop.BAD_ACCESS:
                return f"{self._access()}, {self._memory.explain(self._detail, op.size, op.align)}"
            case Stop.RACE_WITH_READ | Stop.RACE_WITH_WRITE | Stop.LOST_UPDATE:
                return self._access(sized=False) + Race(cpu, stop).describe()
            case Stop.UNDEFINED_DATA | Stop.COPIED_JUNK:
                return f"stores an undefined value at {self._target()}: {self._origin()}"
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
            case Stop.BYPASSED_BARRIER:
                wave, lane = divmod(self._detail, LANES)
                return (
                    f"is at a barrier that only part of the block reaches: wave {wave}, "
                    f"lane {lane} did not return, but went round it and on round the next"
                )
            case Stop.STUCK_WAVES:
                return (
                    "waits at a barrier that only part of the block reaches, a deadlock: "
                    f"{self._absent_wave()}"
                )
            case Stop.STUCK_LANES:
                return f"waits for lanes that never come, a deadlock{self._absent_lane()}"
            case Stop.REPORT if op.step in self._program.host_calls:
                return self._memory.host.failure
            case Stop.TRAP if self._memory.host.complaint:
                return f"traps after a failed assertion: {self._memory.host.complaint}"
            case Stop.REPORT:
                message = self._program.messages[cpu[State.MESSAGE] & 0xFFFF_FFFF]
                return message if isinstance(message, str) else message(self._detail)
            case Stop.TRAP:
                last = op.step == len(cpu.image.entries) - 1
                return "runs past the last instruction" if last else "traps"
        return {
            Stop.RUNAWAY: f"is still running after {self._runaway():,} instructions, "
            f"so it is taken to loop forever{self._other_blocks()}",
            Stop.BAD_JUMP: "jumps to an address that is not an instruction",
            Stop.BAD_BARRIER: f"needs a barrier below {BARRIERS} and a multiple of {LANES} threads",
            Stop.TOO_MANY_COPIES: f"has more than {MAX_COPIES:,} asynchronous accesses in flight",
        }[stop]

    def _runaway(self) -> int:
        return self._detail if self._cpu[State.PATIENCE] else self._cpu[State.BUDGET]

    def _access(self, *, sized: bool = True) -> str:
        size = f" {self._op.size} byte{'s' if self._op.size > 1 else ''} at" if sized else ""
        verb = "reads" if self._op.op == Op.LOAD else "writes"
        return f"{verb}{size} {self._memory.place(self._detail)}"

    def _row(self, row: int) -> list[int]:
        values: list[int] = self._cpu.row(row).tolist()
        return values

    def _target(self) -> str:
        address = sum(self._row(row)[self._lane] for row in (self._op.a, self._op.b))
        return self._memory.place(address % (1 << 64))

    def _other_blocks(self) -> str:
        cpu, plan = self._cpu, self._cpu.plan
        if cpu[State.ALONE_UNTIL] <= cpu[State.CHANGES]:
            return ""
        if cpu[State.NEXT_BLOCK] < plan.blocks:
            return f": a GPU holds at most {plan.most_resident:,} such blocks at once, and all wait"
        return ": every block that has not finished is waiting too"

    def _origin(self) -> str:
        step, place = divmod(self._detail % FROM_MESSAGE, 1 << ORIGIN_STEP)
        if self._detail & FROM_MESSAGE:
            return f"{self._source(step - 1)} {self._program.messages[place]}"
        if self._detail & FROM_MEMORY:
            region, offset = divmod(place, 1 << ORIGIN_REGION)
            where = self._memory.place(self._memory.space.address(region) + offset)
            return f"{self._source(step - 1)} read {where}, which is uninitialised"
        name = self._program.register_names().get(place)
        register = f"register {name}" if name and not isinstance(name, int) else "a register"
        return f"{self._source(step - 1)} read {register}, which was never written"

    def _passed(self) -> tuple[int, int]:
        return self._row(Row.PASSED)[self._lane], self._detail

    def skipped_barrier(self) -> int | None:
        """The step of a barrier that one of two threads never came to, if it is not in a loop."""
        fewer, more = (passed % (1 << STEP_BITS) for passed in sorted(self._passed()))
        return None if fewer == more else more

    def _skipped_barrier(self) -> str:
        own, theirs = self._passed()
        barrier = self._source(max(own, theirs) % (1 << STEP_BITS))
        wave, lane = divmod(self._cpu[State.MESSAGE], LANES)
        lane = self._program.lane_in_wave(self._op.step, lane)
        access = "load" if self._op.op == Op.LOAD else "store"
        did, other = ("passed", "skipped") if own > theirs else ("skipped", "passed")
        return (
            f"{did} {barrier}, a barrier that only part of the block reaches: "
            f"wave {wave}, lane {lane} {other} it and came to the same {access}"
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
