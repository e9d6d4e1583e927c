"""The interpreter loop: dispatch, write-back and the micro-ops that belong to no other part."""

from collections.abc import Callable
from functools import partial
from inspect import signature

from bittrue.sim.machine.native.access import Access
from bittrue.sim.machine.native.alu import ALU, cut, transposed
from bittrue.sim.machine.native.asynchronous import Asynchronous
from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.copies import Copies
from bittrue.sim.machine.native.core import MICRO_OP_BYTES, Core
from bittrue.sim.machine.native.order import Order
from bittrue.sim.machine.native.probes import Probes
from bittrue.sim.machine.native.races import Races
from bittrue.sim.machine.native.segments import Segments
from bittrue.sim.machine.native.tensor import Tensor
from bittrue.sim.machine.native.turns import Turns
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.machine.native.waves import Waves
from bittrue.sim.microcode.layout import FROM_MESSAGE, ORIGIN_STEP, State, Stop
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag, Op

_COMMON = {
    *(Op.MOVE, Op.ADD, Op.MUL, Op.AND, Op.XOR, Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.SELECT),
    *(Op.BEGIN, Op.GUARD, Op.LOAD, Op.BRANCH),
}


class Loop:
    """Writes the function `name(state) -> Stop` into `self.code`."""

    def __init__(self, name: str) -> None:
        core = self.core = Core(name)
        code = self.code = core.code
        undefined, order = Undefined(core), Order(core)
        self.undefined, races = undefined, Races(core, order)
        turns, copies = Turns(core, order), Copies(core, races.planes, order.knowledge)
        waves, access = Waves(core, undefined, turns), Access(core, undefined, races, copies)
        asynchronous = Asynchronous(core, undefined, order, races.planes)
        tensor = Tensor(core, undefined)
        segments = Segments(order, undefined, access.quick, tensor)
        access.turns.set(0)
        access.all_turns.set(0)
        undefined.doubt_origin.set(0)
        code.jump(turns.enter)
        turns.write()
        waves.write()

        # A micro-op that is not in the ALU's table is the method of that name in one of the parts.
        parts = (
            self,
            waves,
            access,
            order,
            copies,
            asynchronous,
            Probes(core, undefined),
            tensor,
        )
        others = {
            op: next(
                getattr(part, op.name.lower()) for part in parts if hasattr(part, op.name.lower())
            )
            for op in Op
            if op not in ALU
        }
        code.start(core.dispatch)
        segments.try_shortcut()
        with code.when(core.field("op") >= Op.BEGIN):
            self._choose(others)
        undefined.before_alu()
        self._choose({op: partial(self._compute, function) for op, function in ALU.items()})
        code.start(core.write_back)
        self._write_result()
        code.start(core.next)
        core.micro_op.add(MICRO_OP_BYTES)
        code.jump(core.dispatch)

    def _choose(self, handlers: dict[Op, Callable[[], None]]) -> None:
        blocks = {int(op): self.code.block() for op in handlers}
        self.code.switch(self.core.field("op"), blocks, _COMMON)
        for op, handler in handlers.items():
            self.code.start(blocks[op])
            handler()

    def _produce(self, result: Word) -> None:
        self.core.result.set(result)
        self.code.jump(self.core.write_back)

    def _compute(self, function: Callable[..., Word]) -> None:
        names = "abc"[: len(signature(function).parameters)]
        self._produce(function(*map(self.core.source, names)))

    def _write_result(self) -> None:
        core, code = self.core, self.code
        keep, sign, destination = (
            core.field("keep"),
            core.field("sign"),
            core.row(core.field("dst")),
        )

        result, lanes = cut(core.result.get(), keep, sign), core.active.get() | core.field("force")
        done = code.block()
        with code.when(lanes.equals(ALL_LANES)):
            destination.set(result)
            code.jump(done)
        destination.set(lanes.as_lanes().choose(result, destination.get()))
        code.jump(done)
        code.start(done)
        self.undefined.write(lanes, lambda bits: cut(bits, keep, sign))
        code.jump(core.next)

    def guard(self) -> None:
        self.undefined.guard()
        core = self.core
        core.active.set(core.true_lanes("a"))
        nobody = (core.active.get() | self.undefined.doubtful.get()).equals(0)
        with self.code.when(nobody & core.flag(Flag.MAY_SKIP)):
            core.point_at(core.field("step") + 1)
            self.code.jump(core.dispatch)
        self.code.jump(core.next)

    def defined(self) -> None:
        self.undefined.clear()
        self._produce(self.core.source("a"))

    def undefined_if(self) -> None:
        """Gives a, which is undefined in the lanes where b holds, for the reason in message c."""
        core, undefined = self.core, self.undefined
        undefined.clear()
        lanes = core.true_lanes("b")
        with self.code.when(
            (lanes | undefined.tag("a").get() | undefined.tag("b").get()).differs(0)
        ):
            unknown = (lanes | undefined.lanes_of("b", 1)).as_lanes()
            undefined.set(unknown.choose(-1, undefined.of("a")))
        with self.code.when(lanes.differs(0)):
            message = core.in_lane("c", lanes.lowest_lane())
            undefined.origin.set((core.field("step") + 1) << ORIGIN_STEP | message | FROM_MESSAGE)
            self._produce(
                lanes.as_lanes().choose(core.junk()(core.field("step")), core.source("a"))
            )
        self._produce(core.source("a"))

    def ballot(self) -> None:
        core, undefined = self.core, self.undefined
        holds, voters = (core.source("a") & 1).differs(0).as_bits(), self.code.variable()
        voters.set(core.active.get())
        with self.code.when(core.flag(Flag.EVERY_LANE)):
            voters.set(core.exited() ^ ALL_LANES)
        doubtful = undefined.doubtful.get()
        unknown = undefined.lanes_of("a", 1) & (voters.get() | doubtful) | doubtful & holds
        undefined.clear()
        with self.code.when(unknown.differs(0)):
            undefined.set(unknown)
        self._produce(holds & voters.get())

    def read_lane(self) -> None:
        core, undefined = self.core, self.undefined
        lanes = core.source("b") & (LANES - 1)
        undefined.clear()
        with self.code.when((undefined.tag("a").get() | undefined.tag("b").get()).differs(0)):
            moved = self.code.spill(undefined.of("a")).gather(lanes * 8)
            undefined.set((undefined.of("b") & LANES - 1).differs(0).choose(-1, moved))
        self._produce(core.address_of("a").permuted(core.address_of("b")))

    def transpose(self) -> None:
        self.undefined.clear()
        with self.code.when(self.undefined.tag("a").get().differs(0)):
            self.undefined.set(transposed(self.undefined.of("a")))
        self._produce(transposed(self.core.source("a")))

    def trap(self) -> None:
        self.undefined.require_guard()
        self.core.stop_if_any(Stop.TRAP, self.core.active.get())
        self.code.jump(self.core.next)

    def report(self) -> None:
        """Stops at the first lane in which a is known to hold, with message b and the detail c."""
        core, undefined = self.core, self.undefined
        lanes = core.true_lanes("a") & ~(undefined.lanes_of("a", 1) | undefined.doubtful.get())
        with self.code.when(lanes.differs(0)):
            core.state(State.MESSAGE).set(core.in_lane("b", lanes.lowest_lane()))
            core.stop(Stop.REPORT, lanes, core.in_lane("c", lanes.lowest_lane()))
        self.code.jump(core.next)
