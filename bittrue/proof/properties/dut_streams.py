"""A DUT's streams keep their protocol, and answer each sample with exactly its output beats."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from bittrue.proof.engines.monitor import Ghosts, Monitor, Pick, Step
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame
from bittrue.proof.logic.integers import FALSE, TRUE, Int, choose, every, some
from bittrue.proof.properties.dut_ports import DutPorts
from bittrue.tb.interfaces.stream import Beat, Stream

_AHEAD_BITS = 16  # far more samples in flight than states can be enumerated


class _Channel:
    """One stream, whose ghosts are named after its valid port."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.pins, self.name = stream, stream.pins, stream.pins["valid"].name
        self.data = list(
            {pin.name: pin for beat in stream.beats for _, pin in beat.packet}.values()
        )
        self.place, self.stalled, self.pause = (
            f"{self.name} {n}" for n in ("place", "stalled", "pause")
        )

    @property
    def control(self) -> dict[str, int]:
        pause = {self.pause: self.stream.settings.gap.bit_length() or 1}
        return {self.place: len(self.stream.beats).bit_length(), self.stalled: 1} | pause

    def at(self, ghosts: Ghosts, of: Callable[[Beat], int]) -> Int:
        """Return something that depends on which beat of a sample is next."""
        places = defaultdict(list)
        for n, beat in enumerate(self.stream.beats):
            places[int(of(beat))].append(n)
        usual, *others = sorted(places, key=lambda value: -len(places[value]))
        found = Int.of(usual)
        for value in others:
            found = choose(some(*(ghosts[self.place] == n for n in places[value])), value, found)
        return found

    def ready(self, ports: Frame) -> Int:
        return ports[self.pins["ready"].name] if self.pins["ready"] else TRUE

    def step(self, ports: Frame, ghosts: Ghosts) -> tuple[Ghosts, Int]:
        """Return the updated ghosts, and whether a sample's last beat is transferred."""
        valid, place, pause = ports[self.name], ghosts[self.place], ghosts[self.pause]
        moves = valid & self.ready(ports)
        ends = moves & (place == len(self.stream.beats) - 1)
        return {
            self.place: choose(ends, 0, place + moves),
            self.stalled: valid & moves.negated,
            self.pause: choose(moves, self.stream.settings.gap, pause - (pause > 0)),
            **{pin.name: ports[pin.name] for pin in self.data},
        }, ends


class DutStreams(Monitor):
    scope = "under any stalls, beats hold and are framed, and none is lost or made up"

    def __init__(self, circuit: Circuit, dut: DutPorts) -> None:
        super().__init__(circuit)
        self._dut, self._channels = dut, [_Channel(each) for each in dut.streams]
        self._sources = [each for each in self._channels if not each.stream.is_output]
        self._sinks = [each for each in self._channels if each.stream.is_output]
        self._pairs = {
            (a, b): f"{a.name} ahead of {b.name}" for a in self._sources for b in self._sinks
        }
        held = (pin for each in dut.parallels for _, pin in each.fields)
        self._held = {pin.name: words.variable(pin.bits) for pin in held}
        control = {"waited": dut.harness.reset_wait.bit_length()}
        control |= dict.fromkeys(self._pairs.values(), _AHEAD_BITS)
        control |= {name: bits for each in self._channels for name, bits in each.control.items()}
        self.enumerated = tuple(control)
        self.registers = control | {pin.name: pin.bits for c in self._channels for pin in c.data}

    def resetting(self) -> list[Mapping[str, Any]]:
        return [*self._dut.resetting()]

    def _ahead(self, ghosts: Ghosts, source: _Channel, sink: _Channel) -> Int:
        """Return the number of whole samples that have gone in, minus those that have come out."""
        return Int.signed(ghosts[self._pairs[source, sink]].bits(_AHEAD_BITS))

    def _may_offer(self, ghosts: Ghosts, source: _Channel) -> Int:
        harness = self._dut.harness
        in_turn = (
            self._ahead(ghosts, source, sink) < 1 for sink in self._sinks if not self._dut.overlaps
        )
        return every(ghosts["waited"] == harness.reset_wait, ghosts[source.pause] == 0, *in_turn)

    def drive(self, ghosts: Ghosts, pick: Pick) -> Mapping[str, Any]:
        given: dict[str, Any] = {**self._dut.idle(), **self._held}
        for sink in self._sinks:
            given |= {name: pick(name)} if (name := sink.pins["ready"].name) else {}
        for source in self._sources:
            pins, stalled = source.pins, ghosts[source.stalled]
            must = (
                source.at(ghosts, lambda beat: beat.number > 0)
                if source.stream.settings.gapless
                else FALSE
            )
            valid = stalled | (pick(source.name) | must) & self._may_offer(ghosts, source)
            given[source.name] = valid
            if pins["last"]:
                is_last = source.at(ghosts, lambda beat: beat.last)
                given[pins["last"].name] = choose(valid, is_last, pick(pins["last"].name))
            for pin in filter(None, (pins["keep"], pins["strobe"])):
                noise = Int.unsigned(words.variable(pin.bits))
                given[pin.name] = choose(valid, source.at(ghosts, lambda beat: beat.keep), noise)
            for pin in source.data:
                fresh = Int.unsigned(words.variable(pin.bits))
                given[pin.name] = choose(stalled, ghosts[pin.name], fresh)
        return given

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        waited, ends = ghosts["waited"], {}
        step = Step({"waited": waited + (waited < self._dut.harness.reset_wait)}, {}, {})
        for channel in self._channels:
            after, ends[channel] = channel.step(ports, ghosts)
            step.ghosts |= after
        for (source, sink), name in self._pairs.items():
            step.ghosts[name] = self._ahead(ghosts, source, sink) + ends[source] - ends[sink]
        for sink in self._sinks:
            self._claim(step, ports, ghosts, sink)
            step.stalls |= step.ghosts[sink.stalled]
            step.covers[f"a whole sample on {sink.name}"] = ends[sink]
            is_due = (self._ahead(ghosts, each, sink) > 0 for each in self._sources)
            step.owes |= every(*is_due, ports[sink.name].negated)
        # A design may wait for the rest of a sample that has begun, on any of its inputs.
        begun = some(*(ghosts[each.place] > 0 for each in self._sources))
        step.is_calm = every(
            *(sink.ready(ports) for sink in self._sinks),
            *(self._is_calm(ports, ghosts, source, begun) for source in self._sources),
        )
        return step

    def _is_calm(self, ports: Frame, ghosts: Ghosts, source: _Channel, begun: Int) -> Int:
        sink = self._sinks[0]
        own = self._ahead(ghosts, source, sink)
        is_behind = some(*(self._ahead(ghosts, each, sink) > own for each in self._sources))
        offered = some(*(ghosts[each.stalled] for each in self._sources))
        wanted = (begun | is_behind | offered) & self._may_offer(ghosts, source)
        return ports[source.name] == some(ghosts[source.stalled], wanted)

    def _claim(self, step: Step, ports: Frame, ghosts: Ghosts, sink: _Channel) -> None:
        valid, pins, stalled = ports[sink.name], sink.pins, ghosts[sink.stalled]
        asked = (
            self._ahead(ghosts, each, sink) + ((ghosts[each.place] > 0) | ports[each.name]) > 0
            for each in self._sources
        )
        step.claims[f"sent a beat that no input asked for, on {sink.name}"] = valid.implies(
            some(*asked)
        )
        step.claims[f"dropped {sink.name} during a stall"] = stalled.implies(valid)
        for role in ("last", "keep"):
            if pin := pins[role]:
                right = sink.at(ghosts, lambda beat: getattr(beat, role))  # noqa: B023 - called at once
                step.claims[f"had {pin.name} wrong"] = valid.implies(ports[pin.name] == right)
        for n, pin in enumerate(sink.data):
            needed = sink.at(ghosts, lambda beat: beat.packet[n][0].masks[beat.number])  # noqa: B023
            held = (ports[pin.name] ^ ghosts[pin.name]) & needed == 0
            step.data_claims[f"changed {pin.name} during a stall"] = stalled.implies(held)
