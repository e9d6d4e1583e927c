"""Run a module on symbolic values, a cycle at a time."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bittrue.proof.logic import words
from bittrue.proof.logic.cells import MEANINGS
from bittrue.proof.logic.integers import Int
from bittrue.proof.logic.netlist import Cell, Module, Net, Nets
from bittrue.proof.logic.solver import UndecidedError
from bittrue.proof.logic.words import Bit, Node, Word

State = dict[Cell, Any]  # each register's word, and each memory's array

_MEMORY = "$mem_v2"
_MOST_ROM_WORDS = 1024  # a larger ROM is taken to hold anything


class Frame:
    """The ports in one cycle, symbolic or as a simulator saw them."""

    def __init__(self, ports: Mapping[str, Word]) -> None:
        self.ports = ports

    def word(self, name: str) -> Word:
        return self.ports[name]

    def __getitem__(self, name: str) -> Int:
        return Int.unsigned(self.word(name))

    def signed(self, name: str) -> Int:
        return Int.signed(self.word(name))


class Circuit:
    """A module with one clock, on whose rising edge every register changes."""

    def __init__(self, module: Module, clock: str) -> None:
        self.module = module
        self.widths = {name: len(nets) for name, nets in module.inputs.items() if name != clock}
        self.stores = [cell for cell in module.cells if cell.kind in ("$dff", _MEMORY)]
        self._check(module.inputs.get(clock, ()))
        logic = [cell for cell in module.cells if cell.kind != "$dff"]
        drivers = {net: cell for cell in logic for net in cell.output}
        needs = {cell: [drivers[n] for n in _read_at_once(cell) if n in drivers] for cell in logic}
        try:
            self.order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError:
            raise UndecidedError(f"{module.name} has a combinational loop, or a latch") from None

    def _check(self, clock: Nets) -> None:
        name = self.module.name
        for cell in self.module.cells:
            if cell not in self.stores and cell.kind not in MEANINGS:
                raise UndecidedError(
                    f"{name} has a cell that proofs do not know, Yosys's {cell.kind}"
                )
        for cell in self.stores:
            own = "WR_" if cell.kind == _MEMORY else ""
            clocks, rising = cell.ports[f"{own}CLK"], cell.number(f"{own}CLK_POLARITY").bit_count()
            if set(clocks) - set(clock) or rising < len(clocks) or cell.number("RD_CLK_ENABLE"):
                raise UndecidedError(
                    f"{name} has a register that is not on the clock's rising edge"
                )

    def any_state(self) -> State:
        return {
            cell: _contents(cell) if cell.kind == _MEMORY else words.variable(len(cell.output))
            for cell in self.stores
        }

    def frame(self, state: State, given: Mapping[str, Word | Int | int]) -> "SymbolicFrame":
        """Evaluate one cycle. An input that is not given may have any value."""
        inputs = {}
        for name, width in self.widths.items():
            value = given[name] if name in given else words.variable(width)
            inputs[name] = value if isinstance(value, tuple) else Int.of(value).bits(width)
        return SymbolicFrame(self, state, inputs)


def _read_at_once(cell: Cell) -> Iterator[Net]:
    names = ("RD_ADDR",) if cell.kind == _MEMORY else ("A", "B", "S")
    return (net for name in names for net in cell.ports.get(name, ()))


def _contents(cell: Cell) -> Node:
    width, size, index_bits = (cell.number(each) for each in ("WIDTH", "SIZE", "ABITS"))
    array, digits = words.new_array(index_bits or 1, width), cell.parameters["INIT"][::-1]
    for n in range(0 if cell.number("WR_PORTS") or size > _MOST_ROM_WORDS else size):
        if set(word := digits[n * width : (n + 1) * width]) <= set("01"):
            array = words.stored(array, words.constant(n, array.index_bits), tuple(map(int, word)))
    return array


class SymbolicFrame(Frame):
    """One cycle of a symbolic run, with the internal signals as well as the ports."""

    def __init__(self, circuit: Circuit, state: State, inputs: Mapping[str, Word]) -> None:
        self.circuit, self.state, self.inputs = circuit, state, inputs
        self._bits: dict[Net, Bit] = {"0": 0, "1": 1}
        self.results: list[Word] = []  # of every cell, operands first
        for name, word in inputs.items():
            self._bits.update(zip(circuit.module.inputs[name], word, strict=True))
        for cell in (each for each in circuit.stores if each.kind != _MEMORY):
            self._bits.update(zip(cell.output, state[cell], strict=True))
        for cell in circuit.order:
            if cell.kind == _MEMORY:
                result = self._read(cell)
            else:
                ports = {k: self._word(v) for k, v in cell.ports.items() if k != "Y"}
                result = words.resized(MEANINGS[cell.kind](cell, ports), len(cell.output))
            self._bits.update(zip(cell.output, result, strict=True))
            self.results.append(result)
        super().__init__(
            {**inputs, **{k: self._word(v) for k, v in circuit.module.outputs.items()}}
        )

    def _word(self, nets: Nets) -> Word:
        """Return the nets' bits. An X or an undriven wire is a fresh variable on each read."""
        try:
            return tuple([self._bits[net] for net in nets])
        except KeyError:
            anything = words.variable(len(nets))
            return tuple(self._bits.get(net, anything[n]) for n, net in enumerate(nets))

    def word(self, name: str) -> Word:
        return self.ports.get(name) or self._word(self.circuit.module.signals[name])

    def memory(self, name: str) -> Node:
        array: Node = {cell.name: each for cell, each in self.state.items()}[name]
        return array

    def _places(self, cell: Cell, side: str) -> Iterator[tuple[slice, Word, Word]]:
        """Yield each memory port's slice of the data, its index, and whether that is in range."""
        width, bits = cell.number("WIDTH"), cell.number("ABITS")
        addresses = self._word(cell.ports[f"{side}_ADDR"])
        for n in range(cell.number(f"{side}_PORTS")):
            address = Int.unsigned(addresses[n * bits : (n + 1) * bits])
            index = (address - words.signed(cell.number("OFFSET"), 32)).wrapped(bits or 1)
            inside = (
                (1,)
                if index.high < cell.number("SIZE")
                else (index < cell.number("SIZE")).condition
            )
            yield slice(n * width, (n + 1) * width), index.bits(bits or 1), inside

    def _read(self, cell: Cell) -> Word:
        array, result = self.state[cell], list[Bit]()
        for _, index, inside in self._places(cell, "RD"):
            result += words.choose(
                inside, words.selected(array, index), words.variable(array.width)
            )
        return tuple(result)

    def _written(self, cell: Cell) -> Node:
        array: Node = self.state[cell]
        data, enables = (self._word(cell.ports[name]) for name in ("WR_DATA", "WR_EN"))
        for part, index, _ in self._places(cell, "WR"):
            if words.known(enables[part]) != 0:
                kept = words.apply(
                    "and", words.selected(array, index), words.inverted(enables[part])
                )
                new = words.apply("or", kept, words.apply("and", data[part], enables[part]))
                array = words.stored(array, index, new)
        return array

    def next_state(self) -> State:
        return {
            cell: self._written(cell) if cell.kind == _MEMORY else self._word(cell.ports["D"])
            for cell in self.circuit.stores
        }


def unrolled(
    circuit: Circuit, inputs: Sequence[Mapping[str, Word | Int | int]], state: State | None = None
) -> list[SymbolicFrame]:
    """Run a cycle for each entry of `inputs`, from any state if none is given."""
    frames, state = [], circuit.any_state() if state is None else state
    for given in inputs:
        frames.append(frame := circuit.frame(state, given))
        state = frame.next_state()
    return frames
