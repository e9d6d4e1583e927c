"""What Yosys's combinational cells compute. Where Verilog gives X, they may give anything."""

from collections.abc import Callable, Mapping
from functools import reduce

from bittrue.proof.logic import words
from bittrue.proof.logic.netlist import Cell
from bittrue.proof.logic.words import Word, apply, choose, inverted, nonzero, resized

Ports = Mapping[str, Word]
Meaning = Callable[[Cell, Ports], Word]  # a result that is too short is filled with zeros


def _is_signed(cell: Cell) -> bool:
    return bool(cell.number("A_SIGNED") and cell.number("B_SIGNED"))


def _pair(cell: Cell, ports: Ports, width: int) -> tuple[Word, Word]:
    a, b = (resized(ports[name], width, _is_signed(cell)) for name in "AB")
    return a, b


def _first(cell: Cell, ports: Ports, width: int) -> Word:
    return resized(ports["A"], width, bool(cell.number("A_SIGNED")))


def _modular(op: str) -> Meaning:
    return lambda cell, ports: apply(op, *_pair(cell, ports, len(cell.output)))


def _negated(meaning: Meaning) -> Meaning:
    return lambda cell, ports: inverted(meaning(cell, ports))


def _widest(ports: Ports) -> int:
    return max(len(ports["A"]), len(ports["B"]))


def _equal(cell: Cell, ports: Ports) -> Word:
    return apply("eq", *_pair(cell, ports, _widest(ports)))


def _less(order: int) -> Meaning:
    def less(cell: Cell, ports: Ports) -> Word:
        a, b = _pair(cell, ports, _widest(ports))[::order]
        return apply("slt" if _is_signed(cell) else "ult", a, b)

    return less


def _division(remainder: bool) -> Meaning:
    def divided(cell: Cell, ports: Ports) -> Word:
        a, b = _pair(cell, ports, max(_widest(ports), len(cell.output)))
        quotient = apply("sdiv" if _is_signed(cell) else "udiv", a, b)
        result = apply("sub", a, apply("mul", quotient, b)) if remainder else quotient
        return choose(nonzero(b), result, words.variable(len(a)))

    return divided


def _moved(op: str, value: Word, places: Word) -> Word:
    width = max(len(value), len(places))
    return apply(op, resized(value, width, op == "ashr"), resized(places, width))[: len(value)]


def _shift(op: str) -> Meaning:
    def shifted(cell: Cell, ports: Ports) -> Word:
        value = _first(cell, ports, max(len(ports["A"]), len(cell.output)))
        return _moved(
            "shr" if op == "ashr" and not cell.number("A_SIGNED") else op, value, ports["B"]
        )

    return shifted


def _either_way(cell: Cell, value: Word, places: Word) -> Word:
    down = _moved("shr", value, places)
    if not cell.number("B_SIGNED"):
        return down
    return choose(places[-1:], _moved("shl", value, apply("sub", (0,) * len(places), places)), down)


def _part_select(cell: Cell, ports: Ports) -> Word:
    width = max(len(ports["A"]), len(cell.output))
    value, inside = (
        _either_way(cell, resized(each, width), ports["B"])[: len(cell.output)]
        for each in (ports["A"], (1,) * len(ports["A"]))
    )
    return apply("or", value, apply("and", inverted(inside), words.variable(len(inside))))


def _one_hot(cell: Cell, ports: Ports) -> Word:
    result, width = ports["A"], len(ports["A"])
    for n, bit in enumerate(ports["S"]):
        result = choose((bit,), ports["B"][n * width : (n + 1) * width], result)
    return result


def _parity(_: Cell, ports: Ports) -> Word:
    return reduce(
        lambda a, b: apply("xor", a, b), [(bit,) for bit in ports["A"]], words.constant(0, 1)
    )


def _any(_: Cell, ports: Ports) -> Word:
    return nonzero(ports["A"])


def _extended(cell: Cell, ports: Ports) -> Word:
    return _first(cell, ports, len(cell.output))


MEANINGS: dict[str, Meaning] = {
    **{f"${op}": _modular(op) for op in ("add", "sub", "mul", "and", "or", "xor")},
    "$xnor": _negated(_modular("xor")),
    "$div": _division(remainder=False),
    "$mod": _division(remainder=True),
    **dict.fromkeys(("$pos", "$buf"), _extended),
    "$not": _negated(_extended),
    "$neg": lambda cell, ports: apply("sub", (0,) * len(cell.output), _extended(cell, ports)),
    **dict.fromkeys(("$eq", "$eqx"), _equal),
    **dict.fromkeys(("$ne", "$nex"), _negated(_equal)),
    "$lt": _less(1),
    "$gt": _less(-1),
    "$ge": _negated(_less(1)),
    "$le": _negated(_less(-1)),
    **dict.fromkeys(("$shl", "$sshl"), _shift("shl")),
    "$shr": _shift("shr"),
    "$sshr": _shift("ashr"),
    "$shift": lambda cell, ports: _either_way(
        cell, _first(cell, ports, max(len(ports["A"]), len(cell.output))), ports["B"]
    ),
    "$shiftx": _part_select,
    "$mux": lambda _, ports: choose(ports["S"], ports["B"], ports["A"]),
    "$pmux": _one_hot,
    **dict.fromkeys(("$reduce_or", "$reduce_bool"), _any),
    "$logic_not": _negated(_any),
    "$reduce_and": lambda _, ports: inverted(nonzero(inverted(ports["A"]))),
    "$reduce_xor": _parity,
    "$reduce_xnor": _negated(_parity),
    "$logic_and": lambda _, ports: apply("and", nonzero(ports["A"]), nonzero(ports["B"])),
    "$logic_or": lambda _, ports: apply("or", nonzero(ports["A"]), nonzero(ports["B"])),
}
