"""The statistics of `run --stats`, summed from the interpreter's counts for each instruction."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bittrue.base.text import printable, table
from bittrue.sim.machine.probes import Counts

_WORST = 3  # lines shown for each cost
# Finds the mnemonic after any label, address, control prefix or guard, and AIR's result and call
# markers.
_MNEMONIC = re.compile(
    r"""(?: /\*.*?\*/ | \[.*?\] | [\w$.]+:(?!:) | @\S+ | %(?:".*?"|\S+)\s*= | tail\b | [\s{] )*
        (?: call\b [^@]* @ (?=air\.|llvm\.) )? ([\w.:]+)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class LineStats:
    line: int
    text: str
    executions: int  # by a wave
    lanes: int  # active lanes, summed over the executions
    divergent: int  # times that it split a wave
    transactions: int  # 32-byte sectors of global memory
    shared_accesses: int
    bank_conflicts: int  # passes beyond the fewest possible


@dataclass(frozen=True)
class Stats:
    mix: dict[str, int]  # executions by mnemonic, most first
    active_lanes: float  # on average
    divergent: int
    transactions: int
    shared_accesses: int
    bank_conflicts: int
    lines: list[LineStats]
    wave_size: int

    @classmethod
    def of(cls, counts: Sequence[Counts]) -> "Stats":
        lines = [
            LineStats(
                each.source.line,
                " ".join(each.source.text.split()),
                each.executions,
                each.lanes,
                each.divergent,
                each.sectors,
                each.shared_accesses,
                each.bank_conflicts,
            )
            for each in counts
        ]
        mix = Counter[str]()
        for line in lines:
            mix[mnemonic(line.text)] += line.executions
        return cls(
            dict(mix.most_common()),
            sum(line.lanes for line in lines) / max(mix.total(), 1),
            sum(line.divergent for line in lines),
            sum(line.transactions for line in lines),
            sum(line.shared_accesses for line in lines),
            sum(line.bank_conflicts for line in lines),
            lines,
            counts[0].wave_size if counts else 0,
        )

    def __str__(self) -> str:
        total = sum(self.mix.values())
        mix = [[name, f"{count:,}", f"{count / total:.1%}"] for name, count in self.mix.items()]
        return "\n".join(
            [
                *table([["instruction", "executions", "share"], *mix], "<>>"),
                "",
                f"active lanes: {self.active_lanes:.1f} of {self.wave_size}",
                *self._cost("divergent branches", "divergent"),
                *self._cost("32-byte global memory transactions", "transactions"),
                f"shared memory accesses: {self.shared_accesses:,}",
                *self._cost("bank conflicts", "bank_conflicts"),
            ]
        )

    def _cost(self, title: str, key: str) -> Iterator[str]:
        yield f"{title}: {getattr(self, key):,}"
        for line in sorted(self.lines, key=lambda line: -getattr(line, key))[:_WORST]:
            if count := getattr(line, key):
                yield printable(f"  {count:,} at line {line.line} ({line.text})")


def mnemonic(text: str) -> str:
    found = _MNEMONIC.match(text)
    return found[1] if found else text
