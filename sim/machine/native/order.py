"""Happens-before: which earlier accesses each thread is ordered after.

Every access is stamped with the launch's one clock, which ticks at each synchronisation. A thread
knows the past at three levels: a time for each wave of its block, from barriers; one for each lane
of its wave, from warp barriers; and a node of `Knowledge`, from what it has acquired.
"""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, entry, routine
from bittrue.sim.machine.native.knowledge import Knowledge
from bittrue.sim.microcode.layout import (
    ASYNC_BLOCK,
    BARRIERS,
    IN_FLIGHT,
    MAX_TIME,
    SPAN_SHIFT,
    THREAD_MASK,
    TIME_SHIFT,
    Clock,
    Held,
    Node,
    State,
    Stop,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag, Row

_EXITED = LANES + BARRIERS  # holders of clocks and nodes are the waves, the barriers, and this
_SKIPPED_BY = {
    Clock.READS: 0,
    Clock.SHARED_WRITES: Flag.SKIPS_SHARED,
    Clock.BUFFER_WRITES: Flag.SKIPS_BUFFERS,
}


def wave_of(event: Word) -> Word:
    return (event & THREAD_MASK) // LANES


class Order:
    def __init__(self, core: Core) -> None:
        self.core, self.code, self.knowledge = core, core.code, Knowledge(core)

    def clock(self, holder: Word, kind: Word | int) -> Word:
        """The address of a row."""
        return self.core[State.CLOCKS] + (holder * len(Clock) + kind) * (8 * LANES)

    def floor(self, kind: Word | int) -> Word:
        """A time up to which the present wave knows all the waves of its block."""
        return self.core[State.FLOORS].word(self.core[State.WAVE] * len(Clock) + kind).get()

    def _lane_clock(self, lane: Word) -> Word:
        return self.core[State.LANE_CLOCKS] + self.core.thread(lane) * (8 * LANES)

    def held(self, field: Held, holder: Word | int | None = None) -> Cell:
        return entry(
            self.core[State.HELD], self.core[State.WAVE] if holder is None else holder, field
        )

    def _acquired(self, wave: Word | None = None) -> Cell:
        return self.core.wave(Wave.ROWS, wave).get().row(Row.ACQUIRED)

    # Time.

    def tick(self) -> None:
        core = self.core
        time = core[State.TIME] + 1
        with self.code.when((time % (1 << SPAN_SHIFT)).equals(0)):
            core.stop_unless(Stop.NO_TIME, (time < MAX_TIME).choose(1, 0))
            self.knowledge.grow(State.SPANS, State.SPAN_ROOM, time >> SPAN_SHIFT, 1)
            core[State.SPANS].word(time >> SPAN_SHIFT).set(core[State.BLOCK])
        core.state(State.TIME).set(time)

    def resume_block(self) -> None:
        """Time runs on from block to block, so that no clock or history need be cleared."""
        core = self.core
        core.state(State.TIME).set(core[State.TIME] | (1 << SPAN_SHIFT) - 1)
        self.tick()
        core.state(State.RESUME_TIME).set(core[State.TIME])

    def start_block(self) -> None:
        self.resume_block()
        self.core.state(State.BLOCK_TIME).set(self.core[State.TIME])
        words = self.knowledge.any().choose((_EXITED + 1) * len(Held), 0)
        with self.code.count(0, words) as index:
            self.core[State.HELD].word(index).set(0)

    def block_of(self, event: Word) -> Word:
        return self.core[State.SPANS].word(event >> (TIME_SHIFT + SPAN_SHIFT)).get()

    def is_unfinished_copy(self, event: Word) -> Word:
        """Other asynchronous accesses keep their mark for good, and are past once acquired."""
        return event.has(IN_FLIGHT) & ~self.block_of(event).has(ASYNC_BLOCK)

    @routine
    def is_past(self, event: Word, lane: Word, kind: Word, coherent: Word) -> Word:
        """Whether an event happens before what a lane does now.

        A coherent access bypasses the caches, so for it, what was observed counts as acquired.
        """
        core, code, wave = self.core, self.code, self.core[State.WAVE]
        time, block, thread = event >> TIME_SHIFT, self.block_of(event), event & THREAD_MASK
        with code.when(self.is_unfinished_copy(event)):
            code.finish(0)
        lane = core[State.ISSUER].equals(0).choose(lane, core[State.ISSUER] - 1)
        with code.when(block.equals(core[State.BLOCK])):
            in_wave = core[State.LOCKSTEP].differs(0) | (thread % LANES).equals(lane)
            in_wave |= self._lane_clock(lane).word(thread % LANES).get() >= time
            by_barrier = self.clock(wave, kind).word(wave_of(event)).get() >= time
            with code.when(by_barrier | in_wave & wave_of(event).equals(wave)):
                code.finish(1)
        observed = self.held(Held.OBSERVED).get() << LANES
        observed |= self.held(Held.OBSERVED_IN_BLOCK).get()
        root = core.wave(Wave.ROWS).get().word(lane + Row.ACQUIRED * LANES).get()
        also = coherent.differs(0).choose(observed, 0)
        return self.knowledge.covers(root, also, block, thread, time)

    @routine
    def unless_awaited(self, events: Word, lanes: Word) -> Word:
        """Leave out the lanes that have waited for the asynchronous operation of their event.

        All of an operation's accesses end together, so one search answers for many lanes.
        """
        code, left, roots = self.code, self.code.holding(lanes), self._acquired().get()
        pending = code.holding(lanes)
        with code.while_any(pending):
            lane = pending.get().lowest_lane()
            event = events.word(lane).get()
            with code.when(~self.block_of(event).has(ASYNC_BLOCK)):
                code.finish(left.get())
            apart = (events.row(0).get() ^ event) >> TIME_SHIFT | roots ^ roots.lane(lane)
            alike = apart.resized(32).equals(0).as_bits()
            with code.when(self.is_past(event, lane, Clock.READS, 0).differs(0)):
                left.set(left.get() & ~alike)
            pending.set(pending.get() & ~alike)
        return left.get()

    # Barriers.

    def _merge(self, into: Word, other: Word) -> None:
        into.row(0).set(into.row(0).get().at_least(other))

    @routine
    def _all_acquired(self, lanes: Word) -> Word:
        node = self.code.holding(0)
        with self.code.distinct(self._acquired().get(), lanes) as (root, _):
            self.knowledge.learn(node, root)
        return node.get()

    def _hand_nodes_to(self, holder: Word | int) -> None:
        with self.code.when(self.knowledge.any()):
            self.knowledge.reserve()
            self.use_release()
            self.held(Held.ACQUIRED).set(self._all_acquired(ALL_LANES))
            for field in Held:
                self.knowledge.learn(self.held(field, holder), self.held(field).get())

    def exit_wave(self) -> None:
        self._hand_nodes_to(_EXITED)

    def signal_barrier(self) -> None:
        self.core.state(State.SPLIT_BARRIERS).set(1)
        self.core.wave(Wave.SIGNAL_TIME).set(self.core[State.TIME])
        self.tick()
        self.code.jump(self.core.next)

    def _unless_split(self, word: Word, if_split: Word | int) -> Word:
        return self.core[State.SPLIT_BARRIERS].equals(0).choose(word, if_split)

    def arrive(self, name: Word) -> None:
        """The present wave comes to a barrier, with the present micro-op."""
        core, wave = self.core, self.core[State.WAVE]
        time = self._unless_split(core[State.TIME], core.wave(Wave.SIGNAL_TIME).get())
        for kind, skips in _SKIPPED_BY.items():
            with self.code.when(~core.flag(skips)):
                gathered = self.clock(name + LANES, kind)
                self._merge(gathered, self.clock(wave, kind).row(0).get())
                gathered.word(wave).set(time)
        self._hand_nodes_to(name + LANES)

    def pass_barrier(self, name: Word, waiting: Word, whole_block: Word) -> None:
        """A barrier of the whole block also waits for the waves that exit instead."""
        core, code, holder = self.core, self.code, name + LANES
        idle = whole_block.choose(core[State.WAVES].bit() - 1 & ~core[State.LIVE], 0)
        idle |= self._unless_split(waiting, 0)
        for kind in Clock:
            gathered = self.clock(holder, kind).row(0)
            with code.when(gathered.get().largest() >= core[State.BLOCK_TIME]):
                known = idle.as_lanes().choose(core[State.TIME], gathered.get())
                floor = (core[State.WAVES].bit() - 1).as_lanes().choose(known, -1).smallest()
                with code.each(waiting) as wave:
                    self._merge(self.clock(wave, kind), known)
                    entry(core[State.FLOORS], wave, kind).set(floor)
                gathered.set(0)
        with code.when(self.knowledge.any()):
            self.knowledge.reserve()
            for field in Held:
                node = self.held(field, holder)
                self.knowledge.learn(node, whole_block.choose(self.held(field, _EXITED).get(), 0))
                with code.each(waiting) as wave:
                    held = self.held(field, wave)
                    (self._acquired(wave) if field is Held.ACQUIRED else held).set(node.get())
                node.set(0)

    def meet_lanes(self) -> None:
        """Lanes that wait for each other have finished their loads, whatever their stores do."""
        wave = self.core[State.WAVE]
        self.clock(wave, Clock.READS).word(wave).set(self.core[State.TIME])
        self.tick()

    def sync_lanes(self, lanes: Word) -> None:
        """Orders the accesses of these lanes, as far as the present micro-op's flags allow."""
        core, code = self.core, self.code
        with code.when(~core.flag(Flag.SKIPS_SHARED)):
            self.knowledge.reserve()
            exited = code.holding(0)
            with code.when(lanes.differs(ALL_LANES)):
                exited.set(core.exited())
            self._share(lanes, exited.get())
        self.meet_lanes()

    @routine
    def _share(self, lanes: Word, exited: Word) -> None:
        core, code, wave = self.core, self.code, self.core[State.WAVE]
        everyone = (lanes | exited).equals(ALL_LANES)
        with code.when(everyone):
            for kind in Clock:
                self.clock(wave, kind).word(wave).set(core[State.TIME])
        with code.when(~everyone):
            known = lanes.as_lanes().choose(core[State.TIME], self._known_to(lanes))
            with code.each(lanes) as lane:
                self._lane_clock(lane).row(0).set(known)
            core.wave(Wave.LANE_TIME).set(core[State.TIME])
        with code.when(self.knowledge.any()):
            acquired = self._acquired()
            acquired.set(lanes.as_lanes().choose(self._all_acquired(lanes), acquired.get()))

    def _known_to(self, lanes: Word) -> Word:
        """For each lane, the latest time that any of these knows."""
        known = self.code.variable(row=True)
        known.set(0)
        with self.code.each(lanes) as lane:
            known.set(known.get().at_least(self._lane_clock(lane).row(0).get()))
        return known.get()

    def order_lanes(self) -> None:
        with self.code.when(self.core.active.get().differs(0)):
            self.sync_lanes(self.core.active.get())
        self.code.jump(self.core.next)

    # Releases and acquires. `wide` is 1 for the scope of the device, and 0 for that of the block.

    def fence(self) -> None:
        core, code, lanes = self.core, self.code, self.core.active.get()
        with code.when(core[State.HANDS_OVER].differs(0) & lanes.differs(0)):
            wide = core.flag(Flag.NARROW).choose(0, 1)
            self.knowledge.reserve()
            with code.when(core.flag(Flag.ACQUIRE)):
                self.acquire(lanes, wide)
            with code.when(core.flag(Flag.RELEASE)):
                seen = core.flag(Flag.CUMULATIVE).choose(self.held(Held.OBSERVED).get(), 0)
                self.release(lanes, wide, seen)
                self.tick()
                core.wave(Wave.STORING).set(0)
        code.jump(core.next)

    def _together(self, lanes: Word) -> Word:
        return self.core[State.LOCKSTEP].differs(0).choose(ALL_LANES, lanes)

    @routine
    def acquire(self, lanes: Word, wide: Word) -> None:
        union, acquired = self.knowledge.union, self._acquired()
        near = self.held(Held.OBSERVED_IN_BLOCK).get()
        far = wide.differs(0).choose(self.held(Held.OBSERVED).get(), 0)
        with self.code.distinct(acquired.get(), self._together(lanes)) as (root, same):
            acquired.set(same.as_lanes().choose(union(union(root, near), far), acquired.get()))

    @routine
    def learn(self, lanes: Word, node: Word) -> None:
        acquired = self._acquired()
        with self.code.distinct(acquired.get(), lanes) as (root, same):
            acquired.set(same.as_lanes().choose(self.knowledge.union(root, node), acquired.get()))

    @routine
    def release(self, lanes: Word, wide: Word, also: Word) -> None:
        """Gathers all that the lanes know, and another node, for their wave's strong stores."""
        core, code, knowledge = self.core, self.code, self.knowledge
        self._replace_unused_release((core[State.WAVE] * 2 + wide) << LANES | lanes)
        own_wave, node = core.wave_bit() << LANES, code.holding(self._all_acquired(lanes))
        knowledge.learn(node, also)
        kind = wide.differs(0).choose(Clock.BUFFER_WRITES, Clock.SHARED_WRITES)
        times = self.clock(core[State.WAVE], kind).row(0).get()
        with code.distinct(times, (times >= core[State.BLOCK_TIME]).as_bits()) as (time, waves):
            node.set(knowledge.add(node.get(), 0, waves << LANES | ALL_LANES, time))
        with code.when(core.wave(Wave.LANE_TIME).get() >= core[State.BLOCK_TIME]):
            times = self._known_to(lanes)
            with code.distinct(times, (times >= core[State.BLOCK_TIME]).as_bits()) as (time, some):
                node.set(knowledge.add(node.get(), 0, own_wave | some, time))
        near, far = self.held(Held.RELEASED_IN_BLOCK), self.held(Held.RELEASED)
        threads = own_wave | self._together(lanes)
        earlier = wide.differs(0).choose(far.get(), near.get())
        node.set(knowledge.add(node.get(), earlier, threads, core[State.TIME]))
        knowledge.learn(near, node.get())
        with code.when(wide.differs(0)):
            far.set(node.get())
        core.state(State.RELEASE_LAST).set(core[State.NODE_COUNT])

    def _replace_unused_release(self, releaser: Word) -> None:
        """Takes back the nodes of the same lanes' last release, if no store has carried them."""
        core = self.core
        unused = core[State.RELEASER].equals(releaser)
        unused &= core[State.RELEASE_LAST].equals(core[State.NODE_COUNT])
        for saved, cell in (
            (State.RELEASE_FIRST, core.state(State.NODE_COUNT)),
            (State.RELEASED_IN_BLOCK, self.held(Held.RELEASED_IN_BLOCK)),
            (State.RELEASED, self.held(Held.RELEASED)),
        ):
            cell.set(unused.choose(core[saved], cell.get()))
            core.state(saved).set(cell.get())
        core.state(State.RELEASER).set(releaser)

    def use_release(self) -> None:
        """Comes before the nodes of a wave's releases are passed on."""
        self.core.state(State.RELEASER).set(0)

    def _in_block(self, carried: Word) -> Word:
        """The node that a value carries to its own block, if that is the present one."""
        node = self.code.holding(carried & ALL_LANES)
        with self.code.when(node.get().differs(0)):
            maker = self.knowledge.node(node.get(), Node.BLOCK).get()
            node.set(maker.equals(self.core[State.BLOCK]).choose(node.get(), 0))
        return node.get()

    @routine
    def observe(self, carried: Word, wide: Word) -> None:
        """A strong load reads a value that carries these two nodes."""
        self.knowledge.learn(self.held(Held.OBSERVED_IN_BLOCK), self._in_block(carried))
        self.knowledge.learn(self.held(Held.OBSERVED), wide.differs(0).choose(carried >> LANES, 0))

    @routine
    def publish(self, carried: Word, wide: Word) -> Word:
        """Adds what the wave has released to the two nodes that a value carries."""
        union = self.knowledge.union
        self.use_release()
        near = union(self._in_block(carried), self.held(Held.RELEASED_IN_BLOCK).get())
        far = union(carried >> LANES, wide.differs(0).choose(self.held(Held.RELEASED).get(), 0))
        return far << LANES | near
