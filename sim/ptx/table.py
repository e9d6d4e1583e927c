"""The table of PTX instructions, by spelling, and the decorator that fills it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, TypeVar

from bittrue.isa.ptx.syntax import TYPE_BITS
from bittrue.sim.program import Definition
from bittrue.sim.values import F32, Type

Function = TypeVar("Function", bound=Callable[..., Any])

# Floats other than f32 can only be moved, as bits.
TYPES = {name: Type(bits, name[0] == "s") for name, bits in TYPE_BITS.items() if bits <= 64}
TYPES["f32"] = F32
BITS, UNSIGNED, SIGNED = "b16 b32 b64", "u16 u32 u64", "s16 s32 s64"
INTEGERS = f"{UNSIGNED} {SIGNED}"
REGISTER_TYPES = f"{BITS} {INTEGERS} f32 f64"


@dataclass(frozen=True, eq=False)
class Form:
    """One spelling. Operands are types, `cc` (the carry flag), `_` (a dropped one) or `literal`."""

    opcode: str
    function: Callable[..., Any]
    dst: tuple[str, ...]
    src: tuple[str, ...]


FLAGS = ("cc", "_")
FORMS: dict[tuple[str, ...], Form] = {}


def spelling(opcode: str) -> tuple[str, ...]:
    """Types come in a fixed order, and the other modifiers in any."""
    name, *modifiers = opcode.split(".")
    types = [word for word in modifiers if word in TYPES]
    return name, *sorted(word for word in modifiers if word not in TYPES), *types


def instruction(
    pattern: str, operands: str, **choices: str | Mapping[str, Any]
) -> Callable[[Function], Function]:
    """Defines `pattern` for every combination of choices for its {fields}.

    `operands` is "destinations = sources", as types or fields; `wide` is `t` doubled. The function
    is given those choices that it names as keyword-only parameters: a mapping's value, a type, or
    else the word itself. The word "-" leaves a modifier out.
    """

    def define(function: Function) -> Function:
        code = function.__code__
        wanted = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        for words in product(*map(_words, choices.values())):
            chosen = dict(zip(choices, words, strict=True))
            given = {
                name: _meaning(choices[name], chosen[name]) for name in chosen if name in wanted
            }
            if "wide" in operands:
                chosen["wide"] = f"{chosen['t'][0]}{2 * TYPES[chosen['t']].bits}"
            dst, src = (
                tuple(chosen.get(word, word) for word in side.split())
                for side in operands.split("=")
            )
            opcode = pattern.format_map(chosen).replace(".-", "")
            FORMS[spelling(opcode)] = Form(opcode, partial(function, **given), dst, src)
        return function

    return define


def _words(choice: str | Mapping[str, Any]) -> Iterable[str]:
    return choice.split() if isinstance(choice, str) else choice


def _meaning(choice: str | Mapping[str, Any], word: str) -> Any:
    return TYPES.get(word, word) if isinstance(choice, str) else choice[word]


@cache
def definition(form: Form, literal: int | None) -> Definition:
    function = form.function if literal is None else partial(form.function, literal=literal)
    src, dst = (
        tuple(TYPES["pred" if name in FLAGS else name] for name in names if name != "literal")
        for names in (form.src, form.dst)
    )
    return Definition(function, src, dst)


def why_unknown(opcode: str) -> str:
    name, *modifiers = opcode.split(".")
    known = {word for key in FORMS if key[0] == name for word in key}
    if not known:
        return f"unknown instruction {name}"
    for modifier in modifiers:
        if modifier not in known:
            return f"unknown modifier .{modifier} on {name}"
    return f"unknown combination of modifiers in {opcode}"
