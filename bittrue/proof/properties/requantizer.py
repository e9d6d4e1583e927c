"""bt_requant equals a rounding rule for every sum, bias, scale, zero point and clamp."""

from collections.abc import Sequence

from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS, SHIFTS
from bittrue.golden.quant.validate import INT8
from bittrue.proof.engines.datapath import Scaling, scaling_differs
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, unrolled
from bittrue.proof.logic.integers import Int, choose
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.properties.rounding import Operands, Rule, check_against_golden
from bittrue.proof.result import Counterexample, Finding, Standing

_MOST_LATENCY = 32
_TWICE, _AS_FLOAT = 64, 128  # flags in a shift word, as docs/hardware.md gives them


def rules(multiplier_bits: int, float_bits: int) -> list[str]:
    """List the rounding rules that a requantizer of these widths supports."""
    floats = [name for name in FLOAT_RULES if FRACTION_BITS[name] == float_bits]
    return ["q0.15" if multiplier_bits < FRACTION_BITS["q0.31"] else "q0.31", "single", *floats]


def _shift_word(name: str, shift: Int) -> Int:
    flags = _AS_FLOAT if name in FLOAT_RULES else choose(shift > 0, _TWICE * (name != "single"), 0)
    return Int.of(shift - SHIFTS[0] + flags)


def _accumulator(frame: Frame) -> Int:
    return Int.signed(words.apply("add", frame.word("sum_i"), frame.word("bias_i")))


def prove_requantizer(circuit: Circuit, solver: Solver, name: str) -> Finding:
    check_against_golden(name)
    rule = Rule(name, circuit.widths["multiplier_i"])
    bits = min(rule.point, FRACTION_BITS[name])
    multiplier, shift = Int.between(0, 2**bits - 1) << rule.point - bits, Int.between(*SHIFTS)
    held = {port: Int.between(*INT8) for port in ("zero_point_i", "low_i", "high_i")}
    scale = {"multiplier_i": multiplier, "shift_i": _shift_word(name, shift)}
    frames = unrolled(circuit, [held | scale])
    first = set(words.nodes_of(frames[0].word("sum_i")))
    while first.isdisjoint(words.cone([frames[-1].word("value_o")])):
        if len(frames) > _MOST_LATENCY:
            raise UndecidedError(f"no result depends on sum_i within {_MOST_LATENCY} cycles")
        frames += unrolled(circuit, [held], frames[-1].next_state())
    operands = Operands(_accumulator(frames[0]), multiplier, shift, *held.values())
    claim = Scaling(
        frames[-1].signed("value_o"),
        rule.operand(operands.accumulator),
        multiplier,
        lambda product: operands.finish(rule, product),
        shift,
        [word for frame in frames for word in frame.results],
        given=operands.low <= operands.high,
    )

    def explain(run: Sequence[Frame]) -> str | None:
        ports = _accumulator(run[0]), run[0]["multiplier_i"], (run[0]["shift_i"] & 63) + SHIFTS[0]
        seen = Operands(*(each.known for each in (*ports, *map(run[0].signed, held))))
        return seen.wrong(rule, run[-1].signed("value_o").known or 0)

    if model := scaling_differs(solver, claim):
        return Finding.refuted(Counterexample.of(frames, model, explain))
    sums = f"{circuit.widths['sum_i']}-bit sum and bias"
    return Finding(
        Standing.PROVED, f"every {sums}, {bits}-bit multiplier, shift, zero point and clamp"
    )
