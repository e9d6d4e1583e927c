"""A user's requantizer equals its rounding rule for every operand in the target's ranges."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from bittrue.base.text import counted
from bittrue.errors import InputError
from bittrue.golden.ops.blocks import Block
from bittrue.proof.engines.datapath import Scaling, scaling_differs
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, unrolled
from bittrue.proof.logic.integers import TRUE, Int
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.logic.words import Word
from bittrue.proof.properties.dut_ports import DutPorts
from bittrue.proof.properties.rounding import Operands, Rule, check_against_golden
from bittrue.proof.result import Counterexample, Finding, Standing
from bittrue.tb.interfaces.packing import Field
from bittrue.tb.interfaces.wires import Pin

_MOST_LATENCY = 100

Inputs = list[Mapping[str, Any]]


class _Requantizer:
    """A DUT that takes one beat, or held parallel ports, and gives one beat or word."""

    def __init__(self, circuit: Circuit, dut: DutPorts, block: Block) -> None:
        self._circuit, self._dut, self._block = circuit, dut, block
        self.rule = Rule(block.layer.requant.rule, block.layer.requant.fraction_bits)
        sources = [each for each in dut.streams if not each.is_output]
        self._source = next(iter(sources), None)
        self._sink = next((each for each in dut.streams if each.is_output), None)
        self._held = {f.name: (f, pin) for each in dut.parallels for f, pin in each.fields}
        beats = [each.beats[0].packet for each in dut.streams]
        self._fields = self._held | {f.name: (f, pin) for beat in beats for f, pin in beat}
        output = self._fields[block.output][0]
        self.lanes = [n for n in range(output.count) if output.offset(n) is not None]
        there = (self._place(name, n) for name in block.operands for n in self.lanes)
        if sources[1:] or bool(sources) != bool(self._sink) or None in there:
            raise InputError(
                "a requantizer is proved if it takes each result's operands in one beat and sends "
                "it in another, or if all its ports are parallel"
            )
        self._start = [*dut.resetting(), *[dut.idle()] * min(dut.harness.reset_wait, _MOST_LATENCY)]
        self.latency = self._latency()

    def _place(self, name: str, lane: int) -> tuple[Field, Pin, slice] | None:
        if name not in self._fields:
            return None
        field, pin = self._fields[name]
        at = field.offset(lane if field.count > 1 else 0)
        return None if at is None else (field, pin, slice(at, at + field.bits))

    def _read(self, frame: Frame, name: str, lane: int) -> Int:
        place = self._place(name, lane)
        assert place
        field, pin, part = place
        return (Int.signed if field.is_signed else Int.unsigned)(frame.word(pin.name)[part])

    def _is_high(self, frame: Frame, role: str) -> Int:
        stream = self._source if role == "ready" else self._sink
        return frame[stream.pins[role].name] if stream and stream.pins[role] else TRUE

    def _offering(self) -> dict[str, Any]:
        given: dict[str, Any] = self._dut.idle()
        if source := self._source:
            first = source.beats[0]
            levels = {"valid": 1, "last": first.last, "keep": first.keep, "strobe": first.keep}
            given |= {source.pins[role].name: int(level) for role, level in levels.items()}
        return given

    def _latency(self) -> int:
        if not self._source:
            return next(
                p.settings.latency for p in self._dut.parallels if p.settings.latency is not None
            )
        *_, frame = unrolled(self._circuit, [*self._start, self._offering()])
        for latency in range(_MOST_LATENCY + 1 if self._is_high(frame, "ready").known else 0):
            if (valid := self._is_high(frame, "valid").known) is None:
                break
            if valid:
                return latency
            frame = self._circuit.frame(frame.next_state(), self._dut.idle())
        raise UndecidedError(
            f"it does not answer its first beat in a fixed time of up to {_MOST_LATENCY} cycles"
        )

    def _operands(self, values: Mapping[str, Any]) -> Operands:
        layer = self._block.layer
        fixed = {
            "multiplier": int(layer.requant.multiplier[0]),
            "shift": int(layer.requant.shift[0]),
            "zero_point": layer.output_zero_point,
        }
        return Operands(**{**fixed, **values}, low=layer.clamp[0], high=layer.clamp[1])

    def _stimulus(self, lane: int, from_reset: bool) -> tuple[Inputs, Operands]:
        """Return the inputs for one lane's symbolic operands. Other lanes and cycles are free."""
        ports: dict[str, Word] = {
            pin.name: words.variable(pin.bits) for _, pin in self._fields.values()
        }
        values = {name: Int.between(*each.range) for name, each in self._block.operands.items()}
        for name, value in values.items():
            place = self._place(name, lane)
            assert place
            field, pin, part = place
            word = ports[pin.name]
            ports[pin.name] = word[: part.start] + value.bits(field.bits) + word[part.stop :]
        is_captured = any(each.settings.captured for each in self._dut.parallels)
        held = {} if is_captured else {pin.name: ports[pin.name] for _, pin in self._held.values()}
        others = self._dut.idle() | held
        before: Inputs = [*self._start] if from_reset else []
        if self._source:
            if self._source.pins["ready"]:  # let it drain, as a stall may have left beats inside
                before += [self._dut.idle() | held] * (self.latency + 2) * (not from_reset)
            if not self._source.settings.gap and self._dut.overlaps:
                del others[self._source.pins["valid"].name]
        inputs = [*before, self._offering() | ports, *[others] * self.latency]
        return inputs, self._operands(values)

    def _explain(self, lane: int, frames: Sequence[Frame]) -> str | None:
        given, last = frames[-1 - self.latency], frames[-1]
        if not self._is_high(last, "valid").known:
            return f"gave no result {counted(self.latency, 'cycle')} after a beat"
        values = {name: self._read(given, name, lane).known for name in self._block.operands}
        return self._operands(values).wrong(
            self.rule, self._read(last, self._block.output, lane).known or 0
        )

    def refuted(self, solver: Solver, lane: int, from_reset: bool) -> Counterexample | None:
        inputs, operands = self._stimulus(lane, from_reset)
        frames = unrolled(self._circuit, inputs)
        claim = Scaling(
            self._read(frames[-1], self._block.output, lane),
            self.rule.operand(Int.of(operands.accumulator)),
            Int.of(operands.multiplier),
            partial(operands.finish, self.rule),
            Int.of(operands.shift),
            [word for frame in frames for word in frame.results],
            given=self._is_high(frames[-1 - self.latency], "ready"),
            also=self._is_high(frames[-1], "valid"),
        )
        model = scaling_differs(solver, claim)
        return (
            None
            if model is None
            else Counterexample.of(frames, model, partial(self._explain, lane))
        )


def prove_dut_requantizer(circuit: Circuit, solver: Solver, dut: DutPorts, block: Block) -> Finding:
    design = _Requantizer(circuit, dut, block)
    check_against_golden(design.rule.name)
    from_any_state = True
    for lane in design.lanes:
        if not from_any_state or design.refuted(solver, lane, from_reset=False):
            from_any_state = False
            if found := design.refuted(solver, lane, from_reset=True):
                return Finding.refuted(found)
    ranges = ", ".join(
        f"{name} from {a} to {b}" for name, each in block.operands.items() for a, b in [each.range]
    )
    if from_any_state:
        return Finding(Standing.PROVED, f"every {ranges}, from any state")
    detail = (
        f"it holds for the first beat after a reset, with every {ranges}, but not from any state"
    )
    return Finding(Standing.BOUNDED, detail, design.latency + 1)
