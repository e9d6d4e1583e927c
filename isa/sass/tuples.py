"""Place variables side by side where a wide instruction wants them, so that it needs no copies."""

from collections.abc import Iterator, Sequence

from bittrue.isa import ir
from bittrue.isa.regalloc import Part, Register
from bittrue.isa.sass.virtual import WORDS

MATRIX_PRODUCT = "mma.s8"
FRAGMENTS = slice(0, 4), slice(4, 6), slice(6, 10)  # A, B and C among its sources


def aligned(name: str, width: int) -> Register:
    return Register(WORDS, name, width=width, align=width)


def homes(body: Sequence[ir.Statement]) -> dict[ir.Var, Part]:
    """Assign variables to words of tuples.

    The first group to claim a variable gets it, and any other gathers it by copies.
    """
    placed: dict[ir.Var, Part] = {}
    for group in _groups(list(ir.walk(body))):
        free = [v for v in dict.fromkeys(group) if isinstance(v, ir.Var) and v not in placed]
        if len(free) == len(group) > 1:
            register = aligned(free[0].name, len(free))
            placed.update((var, register[word]) for word, var in enumerate(free))
    return placed


def is_run(words: Sequence[object]) -> bool:
    """Tell whether these are neighbours in one tuple, in order and aligned to their number."""
    first = words[0]
    if not isinstance(first, Part) or first.word % len(words):
        return False
    return all(word == Part(first.register, n) for n, word in enumerate(words, first.word))


def _groups(statements: Sequence[ir.Statement]) -> Iterator[Sequence[ir.Operand]]:
    products = [s for s in statements if isinstance(s, ir.Intrinsic) and s.name == MATRIX_PRODUCT]
    yield from (s.results for s in statements if isinstance(s, ir.LoadWords))
    yield from (product.results for product in products)
    yield from (product.sources[fragment] for product in products for fragment in FRAGMENTS)
    yield from (s.values for s in statements if isinstance(s, ir.StoreWords))
