"""Which definition each mnemonic of an architecture stands for."""

from functools import cache

from bittrue.isa.rdna.mnemonics import GENERATIONS, spellings
from bittrue.sim.rdna import (  # noqa: F401 (importing them fills the tables)
    barriers,
    control,
    division,
    fp8,
    lanes,
    lds,
    memory,
    packed,
    relative,
    scalar_floats,
    wave64,
    wmma,
)
from bittrue.sim.rdna.dual import DUAL
from bittrue.sim.rdna.table import ALU, SPECIAL
from bittrue.sim.rdna.timing import TIMING


@cache
def mnemonics(generation: str) -> dict[str, str]:
    """Return each mnemonic with its name in the tables. The assembler takes earlier names too.

    A renamed instruction keeps its definition, unless the tables have one under the new name.
    """
    defined, known = {*ALU, *SPECIAL, *TIMING, *DUAL}, dict[str, str]()
    so_far = GENERATIONS[: GENERATIONS.index(generation) + 1]
    for name in sorted(defined):
        if generation in (row := spellings(name)):
            names = [row[each] for each in reversed(so_far) if each in row]
            meaning = next(each for each in (*names, *row.values(), name) if each in defined)
            known |= dict.fromkeys(names, meaning)
    return known


def instructions() -> list[str]:
    """Return every mnemonic, without its encoding's suffix, and its generations unless all."""
    lines = []
    for name in sorted({name for each in GENERATIONS for name in mnemonics(each)}):
        have = [each for each in GENERATIONS if name in mnemonics(each)]
        lines.append(name if len(have) == len(GENERATIONS) else f"{name} (RDNA {', '.join(have)})")
    return lines
