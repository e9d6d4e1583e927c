"""The faults that can be planted in the hand-written SystemVerilog."""

import re
from collections.abc import Iterable, Iterator

from bittrue.mutation.edits import Edit, Rules, find, swaps
from bittrue.rtlgen import hdl

_TESTBENCH = r"\w+_checks?|bt_axi_memory|bt_test_vectors"
HARDWARE = sorted(name for name in hdl.PATHS if not re.fullmatch(_TESTBENCH, name))
_NOT_HARDWARE = "|".join(
    [
        r"//.*|/\*.*\*/",
        r"`ifndef SYNTHESIS[\s\S]*?`endif",
        r"`ifdef __ICARUS__[\s\S]*?`else",  # mutants run in Verilator
        r".*: gen_bad_\w+\n.*",  # checks of parameters
        r"^ *(?:logic|assign) +unused_.*",
        r"^ *parameter .*",  # defaults, which instances override
        r"for \(.*?;.*?;.*?\)",
        r'".*?"',
    ]
)
RULES: Rules = {
    "operator": swaps("+ -", "<< >>", "& |", "^ |", "* +", around="(?<= ){}(?= )"),
    "signedness": [(r"\bsigned'", "unsigned'"), (r"\blogic signed\b", "logic"), (">>>", ">>")],
    "width": [
        (r"-1:0\]", "-2:0]"),
        (r"(?<=\[)[1-9]\d*(?=:0\])|\b[1-9]\d*(?='\()", lambda bits: str(int(bits[0]) - 1)),
    ],
    "constant": [
        *swaps("1'b0 1'b1", "'0 '1", around=r"(?<!\w){}\b"),
        (r"(?<![\w':])\d+(?![\w':])", lambda number: str(int(number[0]) + 1)),
    ],
    "condition": [
        *swaps("&& ||", "== !=", "> >=", around="(?<= ){}(?= )"),
        (" < ", " <= "),
        (r"!(?=[\w(])", ""),
        (r"(?<=if \()(?=\w+\))", "!"),
    ],
}
# Faults that another generator, rlx-fpga, has shipped. All are in bt_requant here.
_KNOWN = {
    "an unsigned compare in the fused ReLU": (
        "rounded_q < HalvesBits'(low_i)",
        "rounded_q < HalvesBits'(low_i[7:0])",
    ),
    "a shift cut to four bits": ("places_q <= shift[5:0]", "places_q <= 6'(shift[3:0])"),
    "multipliers of 1 or more broken": (
        "places_q <= shift[5:0]",
        "places_q <= shift[5:0] < 6'd14 ? 6'd14 : shift[5:0]",
    ),
}


def known() -> list[Edit]:
    rules = {name: [(re.escape(old), new)] for name, (old, new) in _KNOWN.items()}
    return list(find("bt_requant.sv", hdl.module("bt_requant"), _NOT_HARDWARE, rules))


def mechanical(modules: Iterable[str]) -> Iterator[Edit]:
    for name in modules:
        yield from find(f"{name}.sv", hdl.module(name), _NOT_HARDWARE, RULES)
