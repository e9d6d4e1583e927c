"""Asynchronous operations, such as bulk copies, and the mbarriers that signal their completion.

Each operation is performed at once, but is recorded as the work of a block of its own, with a
name in place of a number. No thread is ordered after it until a wait gives it a node of that name.
"""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core
from bittrue.sim.machine.native.order import Order
from bittrue.sim.machine.native.planes import Cells, Planes
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    ASYNC_BLOCK,
    ASYNC_NAME_BITS,
    REGION_BITS,
    REGION_SHIFT,
    SPAN_SHIFT,
    Held,
    Node,
    Plane,
    Proxy,
    Region,
    State,
    Stop,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES

_SPAN = 1 << SPAN_SHIFT


class Asynchronous:
    def __init__(self, core: Core, undefined: Undefined, order: Order, planes: Planes) -> None:
        self.core, self.code, self._undefined = core, core.code, undefined
        self._order, self._knowledge, self._planes = order, order.knowledge, planes
        self._index, self._count, self._head, self._lanes = (core.code.holding(0) for _ in range(4))

    def _uniform(self, name: str) -> Word:
        return self.core.in_lane(name, self.core.active.get().lowest_lane())

    def _is_active(self) -> Word:
        return self.core.active.get().differs(0)

    # A loop within one step.

    def repeat(self) -> None:
        """Runs the micro-ops up to END_REPEAT a times, or once with no lanes if that is zero."""
        core = self.core
        self._undefined.require_guard()
        self._undefined.require("a", -1, core.active.get(), Stop.UNDEFINED_BRANCH)
        for cell, word in (
            (self._index, 0),
            (self._count, 0),
            (self._head, core.micro_op.get()),
            (self._lanes, core.active.get()),
        ):
            cell.set(word)
        with self.code.when(self._is_active()):
            self._count.set(self._uniform("a"))
        core.active.set(self._count.get().equals(0).choose(0, core.active.get()))
        self.code.jump(core.next)

    def iteration(self) -> None:
        self._undefined.clear()
        self.core.result.set(self._index.get())
        self.code.jump(self.core.write_back)

    def enlist(self) -> None:
        """The lanes in which a holds, wherever they are, act for the lane that began the loop."""
        core = self.core
        with self.code.when(self._count.get().differs(0)):
            self._undefined.require("a", 1, self.code.word(ALL_LANES), Stop.UNDEFINED_ADDRESS)
            core.state(State.ISSUER).set(self._lanes.get().lowest_lane() + 1)
            core.active.set((core.source("a") & 1).differs(0).as_bits())
        self.code.jump(core.next)

    def end_repeat(self) -> None:
        core = self.core
        core.state(State.ISSUER).set(0)
        core.state(State.SLOWNESS).add(1)
        core.active.set(self._lanes.get())
        self._index.add(1)
        with self.code.when(self._index.get() < self._count.get()):
            core.micro_op.set(self._head.get())
        self.code.jump(core.next)

    # Operations.

    def _block_named(self, name: Word) -> Word:
        return self.core[State.BLOCK] << ASYNC_NAME_BITS | name | ASYNC_BLOCK

    def _node_of(self, name: Word) -> Word:
        """Add a node that knows of all the operations of this name."""
        self._knowledge.reserve()
        node = self._knowledge.add(0, 0, -1, -1)
        self._knowledge.node(node, Node.BLOCK).set(self._block_named(name))
        return node

    def start_async(self) -> None:
        """Names the wave's next asynchronous loads a and its stores b. Zero asks for a new name."""
        core, span = self.core, (self.core[State.TIME] >> SPAN_SHIFT) + 1
        with self.code.when(self._is_active()):
            for step, source in enumerate("ab"):
                name = self._uniform(source)
                named = self._block_named(name.equals(0).choose(span, name))
                core[State.SPANS].word(span + step).set(named)
            core.wave(Wave.ASYNC_TIME).set(span * _SPAN)
            core.state(State.TIME).set((span + 2) * _SPAN - 1)
            self._order.tick()
        self._undefined.clear()
        core.result.set(span)
        self.code.jump(core.write_back)

    def finish_async(self) -> None:
        """Orders the active lanes after the operations named a."""
        with self.code.when(self._is_active()):
            self._order.learn(self.core.active.get(), self._node_of(self._uniform("a")))
        self.code.jump(self.core.next)

    def fence_proxy(self) -> None:
        """Lets the proxies in the mask a see the ordinary stores so far."""
        core = self.core
        with self.code.when(self._is_active()):
            for proxy in Proxy:
                with self.code.when(self._uniform("a").has(1 << proxy)):
                    core.state(State(State.SHARED_FENCED + proxy)).set(core[State.TIME])
            self._order.tick()
        self.code.jump(core.next)

    # An mbarrier's first word carries what all its arrivals released, and its second word what
    # those of its completed phases did.

    def _carried(self, address: Word, word: int) -> Cell:
        number = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
        offset = address - self.core.region(number, Region.ADDRESS).get() + 4 * word
        cell = offset >> self.core.region(number, Region.GRAIN).get()
        return Cells(self._planes, number).needed(Plane.RELEASED).word(cell)

    def arrive_on(self) -> None:
        """One lane updates the mbarrier a, for itself or the operation c. If b, a phase ends."""
        code, knowledge = self.code, self._knowledge
        with code.when(self._is_active()):
            self._order.use_release()
            node = code.holding(self._order.held(Held.RELEASED_IN_BLOCK).get())
            with code.when(self._uniform("c").differs(0)):
                node.set(self._node_of(self._uniform("c")))
            knowledge.reserve()
            pending = self._carried(self._uniform("a"), 0)
            knowledge.learn(pending, node.get())
            with code.when(self._uniform("b").has(1)):
                self._carried(self._uniform("a"), 1).set(pending.get())
        code.jump(self.core.next)

    def test_phase(self) -> None:
        """The lanes in which b holds have seen a phase of the mbarrier a end."""
        core, code, passed = self.core, self.code, self.core.true_lanes("b")
        with code.distinct(core.source("a"), passed) as (address, _):
            self._knowledge.reserve()
            observed = self._order.held(Held.OBSERVED_IN_BLOCK)
            self._knowledge.learn(observed, self._carried(address, 1).get())
            core.wave(Wave.AWAITED).set(0)
        waiting = core.active.get() & ~passed
        with code.when(waiting.differs(0)):
            core.wave(Wave.AWAITED).set(core.in_lane("a", waiting.lowest_lane()))
        code.jump(core.next)
