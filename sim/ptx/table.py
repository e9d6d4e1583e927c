"""The table of PTX instructions, by spelling, and the decorator that fills it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

from bittrue.isa.ptx.syntax import TYPE_BITS
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BF16, F16, F32, F64, Type, Value

Function = TypeVar("Function", bound=Callable[..., Any])
Choice = str | Mapping[str, Any]

TYPES = {name: Type(bits, name[0] == "s") for name, bits in TYPE_BITS.items() if bits <= 64}
TYPES |= {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64}
# These name what a register is packed with.
TYPES |= dict.fromkeys(("tf32", "e4m3", "e5m2", "s4", "u4", "b1"), Type(32))
TYPES |= dict.fromkeys(("e4m3x2", "e5m2x2"), Type(16))
TYPES |= dict.fromkeys(("e2m1", "e2m3", "e3m2"), Type(32))
TYPES |= dict.fromkeys(("e2m3x2", "e3m2x2", "ue8m0x2"), Type(16))
TYPES |= {"e2m1x2": Type(8), "f32x2": Type(64)}
BITS, UNSIGNED, SIGNED = "b16 b32 b64", "u16 u32 u64", "s16 s32 s64"
INTEGERS = f"{UNSIGNED} {SIGNED}"
REGISTER_TYPES = f"{BITS} {INTEGERS} f32 f64"


@dataclass(frozen=True, eq=False)
class Form:
    """One spelling. Its operands are as `instruction` describes them, with the fields filled."""

    opcode: str
    function: Callable[..., Any]
    dst: tuple[str, ...]
    src: tuple[str, ...]


class _Entry(NamedTuple):
    pattern: str
    operands: str
    choices: Mapping[str, Choice]
    function: Callable[..., Any]

    def forms(self, within: str | None = None) -> Iterator[Form]:
        """Every spelling, or only those whose choices all occur in the opcode `within`."""
        code, choices = self.function.__code__, self.choices
        wanted = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        options = [
            [word for word in _words(choice) if within is None or _occurs(word, within)]
            for choice in choices.values()
        ]
        for words in product(*options):
            chosen = dict(zip(choices, words, strict=True))
            given = {
                name: _meaning(choices[name], chosen[name]) for name in chosen if name in wanted
            }
            opcode = self.pattern.format_map(chosen).replace(".-", "")
            if "wide" in self.operands:
                chosen["wide"] = f"{chosen['t'][0]}{2 * TYPES[chosen['t']].bits}"
            dst, src = (
                tuple("*".join(chosen.get(part, part) for part in word.split("*")) for word in side)
                for side in map(str.split, self.operands.split("="))
            )
            yield Form(opcode, partial(self.function, **given), dst, src)


FLAGS = ("cc", "_")
_SPECIAL = {"cc": "pred", "_": "pred", "address": "u64", "base": "u64", "offset": "u64"}
_SPECIAL["shared"] = "u64"
_ENTRIES: defaultdict[str, list[_Entry]] = defaultdict(list)  # by the opcode's first word
# For some first words, a regular expression of the modifiers that are not part of a spelling.
QUALIFIERS: dict[str, str] = {}


def spelling(opcode: str) -> tuple[str, ...]:
    """Types come in a fixed order, and the other modifiers in any."""
    name, *modifiers = opcode.split(".")
    types = [word for word in modifiers if word in TYPES]
    return name, *sorted(word for word in modifiers if word not in TYPES), *types


def instruction(pattern: str, operands: str, **choices: Choice) -> Callable[[Function], Function]:
    """Defines `pattern` for every combination of choices for its {fields}.

    `operands` is "destinations = sources". Each is a type or a field, `wide` (`t` doubled), `t*4`
    (a vector, which the function sees flattened), `t?` (optional, and last), `address`, `base
    offset` (an address in two parts), `shared` (one in that space),
    `literal`, `cc` (the carry flag) or `_` (a dropped one). The
    function is given those choices that it names as keyword-only parameters: a mapping's value, a
    type, or else the word itself. The word "-" leaves a modifier out. Nothing is expanded until it
    is looked up.
    """

    def define(function: Function) -> Function:
        first = pattern.partition(".")[0]
        fields = [name for name in choices if f"{{{name}}}" in first]
        for words in product(*(_words(choices[name]) for name in fields)):
            name = first.format_map(dict(zip(fields, words, strict=True))).partition(".")[0]
            narrowed = {
                field: {word: _meaning(choices[field], word)}
                for field, word in zip(fields, words, strict=True)
            }
            _ENTRIES[name].append(_Entry(pattern, operands, choices | narrowed, function))
        return function

    return define


def _words(choice: Choice) -> Iterable[str]:
    return choice.split() if isinstance(choice, str) else choice


def _meaning(choice: Choice, word: str) -> Any:
    return TYPES.get(word, word) if isinstance(choice, str) else choice[word]


def _occurs(word: str, opcode: str) -> bool:
    return all(part in opcode or part == "-" for part in word.split("."))


def forms() -> list[Form]:
    every = (form for family in _ENTRIES.values() for entry in family for form in entry.forms())
    return list({spelling(form.opcode): form for form in every}.values())


def _unqualified(opcode: str) -> list[str]:
    name, *modifiers = opcode.split(".")
    return [name, *(word for word in modifiers if not re.fullmatch(QUALIFIERS.get(name, ""), word))]


@lru_cache(maxsize=4096)
def find(opcode: str) -> Form | None:
    """Of two entries with one spelling, the later counts."""
    words = _unqualified(opcode)
    wanted = spelling(".".join(words))
    for entry in _ENTRIES.get(words[0], [])[::-1]:
        for form in entry.forms(opcode):
            if spelling(".".join(_unqualified(form.opcode))) == wanted:
                return form
    return None


@lru_cache(maxsize=4096)
def state_space(opcode: str) -> str:
    """The one that an opcode names, if any."""
    match = re.search(r"\.(global|shared(?:::cluster)?|local|const|param)\b", opcode)
    return match[1] if match else ""


@cache
def shape(operand: str) -> tuple[Type, int]:
    """The type of a form's operand, and how many elements it has."""
    name, _, count = operand.rstrip("?").partition("*")
    return TYPES[_SPECIAL.get(name, name)], int(count.strip("v-") or 1)


@lru_cache(maxsize=4096)
def definition(form: Form, literal: int | None, sources: int) -> Definition:
    """`sources` counts the values that are given, since the last may be left out."""
    function = form.function if literal is None else partial(form.function, literal=literal)
    src, dst = (
        [shape(name) for name in names if name != "literal"] for names in (form.src, form.dst)
    )

    def results(*values: Value) -> Value | Sequence[Value] | None:
        result = function(*values)
        return result if dst else None  # a reduction drops what its atomic gives

    return Definition(results, _flat(src)[:sources], _flat(dst))


def _flat(shapes: list[tuple[Type, int]]) -> tuple[Type, ...]:
    return tuple(type for type, count in shapes for _ in range(count))


def why_unknown(opcode: str) -> str:
    name, *modifiers = _unqualified(opcode)
    if name not in _ENTRIES:
        return f"unknown instruction {name}"
    known = {
        word for entry in _ENTRIES[name] for form in entry.forms() for word in spelling(form.opcode)
    }
    for modifier in modifiers:
        if modifier not in known:
            return f"unknown modifier .{modifier} on {name}"
    return f"unknown combination of modifiers in {opcode}"
