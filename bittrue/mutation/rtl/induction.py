"""Prove by induction that two netlists give the same outputs in every cycle, on any inputs.

Register bits with the same name are presumed equal, and any for which that is not inductive are
dropped. The other bits may hold anything, unless they are shown to stay at zero. The base case
starts with every register at zero.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping

from bittrue.mutation.rtl.alignment import MEMORY, with_memories_of
from bittrue.proof.logic import words
from bittrue.proof.logic.cells import MEANINGS
from bittrue.proof.logic.circuit import Circuit, State, SymbolicFrame
from bittrue.proof.logic.integers import Int
from bittrue.proof.logic.netlist import Cell, Module, Net, Nets
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.logic.values import Values
from bittrue.proof.logic.words import Bit, Word

_DEPTHS = (1, 4, 13)  # cycles; the last is past the longest pipeline

Place = tuple[Cell, int]  # a register and a bit of it


class _Frame(SymbolicFrame):
    """The same cell on the same operands gives the same word in both netlists, even if it is X."""

    def __init__(
        self,
        circuit: Circuit,
        state: State,
        inputs: Mapping[str, Word],
        known: dict[Hashable, Word],
    ) -> None:
        self.circuit, self.state, self._known = circuit, state, known
        self._bits = {"0": 0, "1": 1}
        for name in circuit.widths:
            self._bits.update(zip(circuit.module.inputs[name], inputs[name], strict=True))
        for cell in (each for each in circuit.stores if each.kind != MEMORY):
            self._bits.update(zip(cell.output, state[cell], strict=True))
        for cell in circuit.order:
            self._bits.update(zip(cell.output, self._result(cell), strict=True))
        self.ports = {name: self._word(nets) for name, nets in circuit.module.outputs.items()}

    def _word(self, nets: Nets) -> Word:
        given = tuple([self._bits.get(net) for net in nets])
        if None in given and given not in self._known:
            self._known[given] = super()._word(nets)
        return self._known[given] if None in given else given  # type: ignore[return-value]

    def _result(self, cell: Cell) -> Word:
        if cell.kind == MEMORY:
            key: Hashable = self.state[cell], self._word(cell.ports["RD_ADDR"]), cell.number("SIZE")
            return self._known.get(key) or self._known.setdefault(key, self._read(cell))
        ports = {name: self._word(nets) for name, nets in cell.ports.items() if name != "Y"}
        key = cell.kind, len(cell.output), *cell.parameters.items(), *ports.items()
        if key not in self._known:
            self._known[key] = words.resized(MEANINGS[cell.kind](cell, ports), len(cell.output))
        return self._known[key]


def _named_bits(circuit: Circuit) -> Iterator[tuple[tuple[str, int], Place]]:
    places: dict[Net, Place] = {
        net: (cell, n)
        for cell in circuit.stores
        if cell.kind != MEMORY
        for n, net in enumerate(cell.output)
    }
    for name, nets in sorted(circuit.module.signals.items()):
        yield from (((name, n), places[net]) for n, net in enumerate(nets) if net in places)


def _memories(circuit: Circuit) -> dict[Hashable, Cell]:
    cells = (cell for cell in circuit.stores if cell.kind == MEMORY)
    sizes = ("WIDTH", "SIZE", "ABITS", "OFFSET")
    return {(cell.name, *map(cell.number, sizes)): cell for cell in cells}


def _cleared(state: State, places: Iterable[Place]) -> State:
    changed: dict[Cell, list[Bit]] = {}
    for cell, n in places:
        changed.setdefault(cell, list(state[cell]))[n] = 0
    return state | {cell: tuple(bits) for cell, bits in changed.items()}


def _staying_zero(circuit: Circuit, places: set[Place], solver: Solver) -> set[Place]:
    """Return those of the bits that never leave zero. A register's are kept or dropped together."""
    while places:
        after = circuit.frame(_cleared(circuit.any_state(), places), {}).next_state()
        moving = set()
        for cell in {cell for cell, _ in places}:
            bits = tuple(bit for n, bit in enumerate(after[cell]) if (cell, n) in places)
            if solver.satisfy([Int.unsigned(words.nonzero(bits))]):
                moving.add(cell)
        if not moving:
            break
        places = {place for place in places if place[0] not in moving}
    return places


def _resized(original: Module, mutant: Module) -> set[str]:
    theirs = mutant.signals
    return {k for k, nets in original.signals.items() if len(theirs.get(k, nets)) != len(nets)}


class _Pair:
    """Signals that are named in `apart` are not presumed equal."""

    def __init__(self, original: Circuit, mutant: Circuit, apart: set[str], solver: Solver) -> None:
        self._circuits, self._solver = (original, mutant), solver
        self._known: dict[Hashable, Word] = {}
        names = {name: place for name, place in _named_bits(original) if name[0] not in apart}
        memories = _memories(original)
        # For each of the mutant's bits and memories, the original's that it is presumed to equal.
        self._bits = {place: names[name] for name, place in _named_bits(mutant) if name in names}
        self._arrays = {c: memories[key] for key, c in _memories(mutant).items() if key in memories}
        paired = {*self._bits, *self._bits.values()}
        self._zeros = [
            _staying_zero(each, {place for _, place in _named_bits(each)} - paired, solver)
            for each in self._circuits
        ]

    def holds(self, depth: int) -> bool:
        while True:
            *_, (outputs, ours, theirs) = self._run(depth, from_zero=False)
            if self._differing(*outputs):
                return False
            if not self._drop_unequal(ours, theirs):
                break
        return not any(
            self._differing(*outputs) or self._drop_unequal(ours, theirs)
            for outputs, ours, theirs in self._run(depth, from_zero=True)
        )

    def _run(self, depth: int, from_zero: bool) -> Iterator[tuple[list[Word], State, State]]:
        """Give each cycle's outputs and next states. Each starts with the presumed bits equal."""
        original, mutant = self._circuits
        widths = original.widths | mutant.widths
        states = [circuit.any_state() for circuit in self._circuits]
        for state in states if from_zero else ():
            state |= {cell: (0,) * len(cell.output) for cell in state if cell.kind != MEMORY}
        for _ in range(depth):
            if self._solver.seconds_left < 0:
                raise UndecidedError("the proof ran out of time")
            inputs = {name: words.variable(width) for name, width in widths.items()}
            states = [*map(_cleared, states, self._zeros)]
            states[1] = self._joined(*states)
            pairs = zip(self._circuits, states, strict=True)
            frames = [_Frame(circuit, state, inputs, self._known) for circuit, state in pairs]
            states = [frame.next_state() for frame in frames]
            names = original.module.outputs
            outputs = [tuple(bit for name in names for bit in f.ports[name]) for f in frames]
            yield outputs, states[0], states[1]

    def _joined(self, ours: State, theirs: State) -> State:
        def bit(place: Place, own: Bit) -> Bit:
            twin = self._bits.get(place)
            return ours[twin[0]][twin[1]] if twin else own

        joined = {
            cell: value
            if cell.kind == MEMORY
            else tuple(bit((cell, n), x) for n, x in enumerate(value))
            for cell, value in theirs.items()
        }
        return joined | {cell: ours[twin] for cell, twin in self._arrays.items()}

    def _drop_unequal(self, ours: State, theirs: State) -> bool:
        before = len(self._bits) + len(self._arrays)
        for cell, value in theirs.items():
            if cell in self._arrays:
                index = words.variable(value.index_bits)
                twin = ours[self._arrays[cell]]
                if self._differing(words.selected(twin, index), words.selected(value, index)):
                    del self._arrays[cell]
            elif cell.kind != MEMORY:
                kept = [n for n in range(len(value)) if (cell, n) in self._bits]
                twins = tuple(ours[twin][n] for twin, n in (self._bits[cell, n] for n in kept))
                for place in self._differing(twins, tuple(value[n] for n in kept)):
                    del self._bits[cell, kept[place]]
        return len(self._bits) + len(self._arrays) < before

    def _differing(self, a: Word, b: Word) -> list[int]:
        """Return some places at which the words can differ, or none if they cannot."""
        places = [n for n, (x, y) in enumerate(zip(a, b, strict=True)) if x != y]
        if not places:
            return []
        a, b = (tuple(word[n] for n in places) for word in (a, b))
        if not (model := self._solver.satisfy([Int.unsigned(words.apply("eq", a, b)).negated])):
            return []
        values = Values(words.cone([a, b]), model)
        return [
            n for n, x, y in zip(places, a, b, strict=True) if values[x,] != values[y,]
        ] or places


def _port_widths(module: Module) -> list[dict[str, int]]:
    return [{k: len(nets) for k, nets in side.items()} for side in (module.inputs, module.outputs)]


def are_equivalent(original: Module, mutant: Module, solver: Solver) -> bool:
    """Say whether that is proved. Raise UndecidedError if the solver's time runs out."""
    if _port_widths(original) != _port_widths(mutant):
        return False
    if _wiring(original) == _wiring(mutant):
        return True
    clock = "aclk" if "aclk" in original.inputs else "clk_i"
    ours = Circuit(with_memories_of(mutant, original), clock)
    theirs = Circuit(with_memories_of(original, mutant), clock)
    # A resized counter keeps its low bits, but in a resized array all but one element have moved.
    choices = [set(), resized] if (resized := _resized(original, mutant)) else [resized]
    return any(_Pair(ours, theirs, x, solver).holds(depth) for depth in _DEPTHS for x in choices)


def _wiring(module: Module) -> object:
    cells = [(cell.kind, cell.parameters, cell.ports) for cell in module.cells]
    return cells, module.inputs, module.outputs
