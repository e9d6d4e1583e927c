"""What threads learn through releases and acquires, as a graph that only grows.

A vector clock would need a word for every thread of the launch. Here a release adds a few nodes,
a union adds one, and a query searches back only as far as the access that it is about.
"""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, entry, routine
from bittrue.sim.microcode.layout import BUCKETS, Node, State, Stop
from bittrue.sim.microcode.microops import ALL_LANES, LANES

_SPARE = 1024  # more than one micro-op can add to a table


class Knowledge:
    def __init__(self, core: Core) -> None:
        self.core, self.code = core, core.code

    def node(self, number: Word, field: Node) -> Cell:
        return entry(self.core[State.NODES], number, field)

    def any(self) -> Word:
        return self.core[State.NODE_COUNT].differs(0)

    def grow(self, table: State, room: State, used: Word, words: int, spare: int = _SPARE) -> None:
        """Makes sure that a table has room to spare."""
        core = self.core
        with self.code.rarely(core[room] < used + spare):
            count = (used + spare) * 2
            moved = self.code.library("realloc", core[table], count * (8 * words))
            core.stop_unless(Stop.NO_MEMORY, moved)
            core.state(table).set(moved)
            core.state(room).set(count)

    def reserve(self) -> None:
        """Comes before anything that adds nodes."""
        self.grow(State.NODES, State.NODE_ROOM, self.core[State.NODE_COUNT], len(Node))

    @routine
    def add(self, left: Word, right: Word, threads: Word, time: Word) -> Word:
        core = self.core
        core.state(State.NODE_COUNT).add(1)
        number, none = core[State.NODE_COUNT], self.code.word(0)
        fields = (left, right, core[State.TIME], core[State.BLOCK], threads, time, none, none)
        for field, value in zip(Node, fields, strict=True):
            self.node(number, field).set(value)
        return number

    @routine
    def union(self, a: Word, b: Word) -> Word:
        code, newer = self.code, a.at_least(b)
        older = a ^ b ^ newer
        with code.when(older.equals(0) | a.equals(b)):
            code.finish(newer)
        left, right = (self.node(newer, side).get() for side in (Node.LEFT, Node.RIGHT))
        with code.when(left.equals(older) | right.equals(older)):
            code.finish(newer)
        return self.add(a, b, 0, 0)

    def learn(self, cell: Cell, node: Word) -> None:
        cell.set(self.union(cell.get(), node))

    @routine
    def covers(self, root: Word, observed: Word, block: Word, thread: Word, time: Word) -> Word:
        """Whether `root`, or either of the two nodes in `observed`, knows of a thread's access."""
        core, code = self.core, self.code
        with code.when((root | observed).equals(0)):
            code.finish(0)
        same = root.equals(core[State.SEARCH_ROOT]) & observed.equals(core[State.SEARCH_OBSERVED])
        with code.when(~same):
            self._start_search(root, observed)
        with code.when(time < core[State.SEARCH_TIME]):
            self._search_back(time)
        wanted = (thread // LANES + LANES).bit() | (thread % LANES).bit()

        def answer_from(number: Word) -> None:
            knows = self.node(number, Node.BLOCK).get().equals(block)
            knows &= (self.node(number, Node.THREADS).get() & wanted).equals(wanted)
            with code.when(knows & (self.node(number, Node.TIME).get() >= time)):
                core.state(State.SEARCH_HIT).set(number)
                code.finish(1)

        with code.when(core[State.SEARCH_HIT].differs(0)):
            answer_from(core[State.SEARCH_HIT])
        at = code.holding(self._first_visited(block))
        with code.while_any(at):
            answer_from(at.get())
            at.set(self.node(at.get(), Node.NEXT).get())
        return code.word(0)

    def _bucket(self, block: Word) -> Word:
        """Two words: the search that last used it, and a list of nodes."""
        return self.core[State.SEARCH_INDEX] + block % BUCKETS * 16

    def _first_visited(self, block: Word) -> Word:
        search, first = (self._bucket(block).word(n).get() for n in range(2))
        return search.equals(self.core[State.SEARCH]).choose(first, 0)

    def _push(self, head: Cell, number: Word) -> None:
        self.node(number, Node.NEXT).set(head.get())
        head.set(number)

    def _meet(self, head: Cell, number: Word) -> None:
        with self.code.when(number.differs(0)):
            search = self.node(number, Node.SEARCH)
            with self.code.when(search.get().differs(self.core[State.SEARCH])):
                search.set(self.core[State.SEARCH])
                self._push(head, number)

    def _start_search(self, root: Word, observed: Word) -> None:
        state = self.core.state
        state(State.SEARCH).add(1)
        state(State.SEARCH_ROOT).set(root)
        state(State.SEARCH_OBSERVED).set(observed)
        state(State.SEARCH_TIME).set(-1)
        state(State.SEARCH_LEFT).set(0)
        state(State.SEARCH_HIT).set(0)
        for number in (root, observed & ALL_LANES, observed >> LANES):
            self._meet(state(State.SEARCH_LEFT), number)

    def _search_back(self, time: Word) -> None:
        """Visits the nodes that were made since `time`: no older one can know of it."""
        core, code, left = self.core, self.code, self.core.state(State.SEARCH_LEFT)
        pending = code.holding(left.get())
        left.set(0)
        core.state(State.SEARCH_TIME).set(time)
        with code.while_any(pending):
            number = pending.get()
            pending.set(self.node(number, Node.NEXT).get())
            too_old = self.node(number, Node.MADE).get() < time
            with code.when(too_old):
                self._push(left, number)
            with code.when(~too_old):
                for side in (Node.LEFT, Node.RIGHT):
                    self._meet(pending, self.node(number, side).get())
                with code.when(self.node(number, Node.THREADS).get().differs(0)):
                    block = self.node(number, Node.BLOCK).get()
                    self.node(number, Node.NEXT).set(self._first_visited(block))
                    self._bucket(block).word(0).set(core[State.SEARCH])
                    self._bucket(block).word(1).set(number)
