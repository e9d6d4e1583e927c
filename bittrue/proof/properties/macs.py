"""bt_mac_array adds each step's products to its sums, whatever the operands and the sums so far."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bittrue.proof.engines.datapath import differs
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame, unrolled
from bittrue.proof.logic.integers import FALSE, Int
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.logic.words import Bit, Word
from bittrue.proof.result import Counterexample, Finding, Standing
from bittrue.rtlgen.configure.hardware import Hardware

_MOST_LATENCY = 32
_TILE_STEPS = 3
_KINDS = ((1, 0), (1, 1), (0, 0), (0, 1))  # of step: whether it is valid, and ends a tile


def _parts(word: Word, count: int) -> list[Word]:
    size = len(word) // count
    return [word[n * size : (n + 1) * size] for n in range(count)]


class _Array:
    def __init__(self, circuit: Circuit, hardware: Hardware) -> None:
        self._circuit, self._subtracts = circuit, not hardware.arithmetic.fast_mac
        self._terms = circuit.widths["terms_i"] // 8
        self.lanes = circuit.widths["weight_zeros_i"] // 8
        self.weight_bits = circuit.widths["weights_i"] // (self.lanes * self._terms)
        frames = unrolled(circuit, [{"rst_i": 0}] * _MOST_LATENCY)
        found = (n for n, f in enumerate(frames) if f.word("step_o") == frames[0].word("step_i"))
        if (latency := next(found, None)) is None:
            raise UndecidedError("step_o is not step_i, delayed")
        self.latency = latency

    def inputs(self, kind: tuple[Bit, Bit], lanewise: int) -> Mapping[str, Any]:
        flags = words.variable(self._circuit.widths["step_i"] - 2)
        return {"rst_i": 0, "lanewise_i": lanewise, "step_i": (*flags, kind[1], kind[0])}

    def products(self, frame: Frame, lane: int) -> Int:
        inputs = _parts(frame.word("terms_i"), self._terms)[::-1]
        if frame["lanewise_i"].known:
            channels = _parts(frame.word("channels_i"), len(frame.word("channels_i")) // 8)
            inputs[0] = channels[lane % len(channels)]
        weights = _parts(_parts(frame.word("weights_i"), self.lanes)[lane], self._terms)
        zeros = frame.word("input_zero_i"), _parts(frame.word("weight_zeros_i"), self.lanes)[lane]
        x_zero, w_zero = (Int.signed(each) if self._subtracts else FALSE for each in zeros)
        pairs = zip(map(Int.signed, inputs), map(Int.signed, weights), strict=True)
        return sum(((x - x_zero) * (w - w_zero) for x, w in pairs), FALSE)

    def _sums(self, frames: Sequence[Frame], step: int) -> list[Word]:
        return _parts(frames[step + self.latency].word("sums_o"), self.lanes)[::-1]

    def _run(self, steps: Sequence[Mapping[str, Any]]) -> list[SymbolicFrame]:
        return unrolled(self._circuit, [*steps, *[{"rst_i": 0}] * self.latency])

    def carries_on(self, solver: Solver, first: Mapping[str, Any], lanewise: int) -> bool:
        """Prove the induction step: from any state, a step adds its products to the last sum.

        The array's `sums_o` shows the accumulator on every step.
        """
        frames = self._run([first, self.inputs((1, words.variable(1)[0]), lanewise)])
        *_, ends, valid = frames[0].word("step_i")
        pairs = zip(self._sums(frames, 0), self._sums(frames, 1), strict=True)
        for lane, (before, got) in enumerate(pairs):
            kept = Int.signed(before)
            if first["rst_i"] or (valid and ends):
                kept = FALSE
            elif not valid:
                kept -= self.products(frames[0], lane)
            if differs(solver, got, (kept + self.products(frames[1], lane)).bits(len(got))):
                return False
        return True

    def _results(self, frames: Sequence[Frame]) -> Iterator[tuple[Word, Word]]:
        """Yield each lane's sum for the tile that ends the run, and the correct sum."""
        last, tile = len(frames) - 1 - self.latency, list[Frame]()
        for frame in frames[:last]:
            *_, ends, valid = frame.word("step_i")
            tile = (
                [] if frame["rst_i"].known or (valid and ends) else [*tile, *[frame] * bool(valid)]
            )
        for lane, got in enumerate(self._sums(frames, last)):
            total = sum((self.products(each, lane) for each in (*tile, frames[last])), FALSE)
            yield got, total.bits(len(got))

    def _explain(self, frames: Sequence[Frame]) -> str | None:
        for lane, pair in enumerate(self._results(frames)):
            got, right = (Int.signed(each).known for each in pair)
            if got != right:
                return f"gave the sum {got} in lane {lane}, for a tile whose sum is {right}"
        return None

    def wrong_tile(
        self, solver: Solver, steps: Sequence[Mapping[str, Any]]
    ) -> Counterexample | None:
        for got, expected in self._results(frames := self._run(steps)):
            if model := differs(solver, got, expected):
                return Counterexample.of(frames, model, self._explain)
        return None


def prove_macs(circuit: Circuit, solver: Solver, hardware: Hardware) -> Finding:
    array, cases = _Array(circuit, hardware), list(itertools.product((0, 1), (None, *_KINDS)))
    reset: Mapping[str, Any] = {"rst_i": 1}

    def step(kind: tuple[int, int] | None, lanewise: int) -> Mapping[str, Any]:
        return array.inputs(kind, lanewise) if kind else reset

    if all(array.carries_on(solver, step(kind, lanewise), lanewise) for lanewise, kind in cases):
        path = "ternary" if hardware.arithmetic.ternary else f"{array.weight_bits}-bit"
        return Finding(Standing.PROVED, f"every input, {path} weight and sum so far, in every lane")
    for lanewise, kind in cases:
        kinds = (None, (1, 0), kind, (1, 1))
        if found := array.wrong_tile(solver, [step(each, lanewise) for each in kinds]):
            return Finding.refuted(found)
    detail = (
        f"it holds for tiles of up to {_TILE_STEPS} steps after a reset, but not from every state"
    )
    return Finding(Standing.BOUNDED, detail, _TILE_STEPS)
