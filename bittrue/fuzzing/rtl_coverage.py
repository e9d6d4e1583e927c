"""A campaign's line and toggle coverage of the RTL, as the report gives it."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bittrue.tb.dut.wrapper import TOP
from bittrue.tb.verilator.coverage import Hits, Point, gather, modules, scopes

# What no legal run can reach, as patterns for "file: the source line", whether it was hit or not.
_UNREACHABLE = {
    r": gen_bad_\w+$": "refuses illegal parameters",
    r": gen_read_back$": "is only on a board, which `regress` tests",
    r"^bt_test_vectors\.sv": "belongs to the standalone testbench, not to a design",
    r"^bt_axis_framer\.sv: .*\blongest\b": "is worked out at elaboration",
    r"default: state_d =": "an unused state",
}


@dataclass(frozen=True)
class RtlCoverage:
    lines: int
    lines_hit: int
    uncovered_lines: Mapping[str, str]  # "file:line" to what was missed there
    excluded_lines: Mapping[str, str]  # "file:line" to the reason
    toggles: int | None  # two for each bit; None unless they were asked for
    toggles_hit: int | None
    untoggled: Mapping[str, Sequence[str]]  # by file, the signals that missed any

    @classmethod
    def of(cls, hits: Hits, level: str) -> Self:
        return cls._counted(hits, dict.fromkeys(scopes().values(), False), _unreachable, level)

    @classmethod
    def of_dut(cls, points: Mapping[str, bool], level: str) -> Self:
        hits = gather(points.items(), lambda file: file != f"{TOP}.sv", {})
        return cls._counted(hits, {}, lambda _: None, level)

    @classmethod
    def _counted(
        cls,
        hits: Hits,
        known: dict[Point, bool],
        unreachable: Callable[[Point], str | None],
        level: str,
    ) -> Self:
        """A line is hit if every block and arm on it is."""
        lines: defaultdict[str, list[str]] = defaultdict(list)
        excluded = {}
        for point, hit in sorted((known | hits.points).items()):
            if reason := unreachable(point):
                excluded[f"{point.file}:{point.line}"] = reason
                continue
            for line in sorted(hits.lines.get(point, {point.line})):
                lines[f"{point.file}:{line}"] += [] if hit else [point.what]
        uncovered = {place: ", ".join(missed) for place, missed in lines.items() if missed}
        untoggled = defaultdict(list)
        for file, signal in sorted({each[:2] for each, hit in hits.toggles.items() if not hit}):
            untoggled[file].append(signal)
        return cls(
            len(lines),
            len(lines) - len(uncovered),
            uncovered,
            excluded,
            len(hits.toggles) if level == "toggle" else None,
            sum(hits.toggles.values()) if level == "toggle" else None,
            dict(untoggled),
        )

    def __str__(self) -> str:
        hit, excluded = _share(self.lines_hit, self.lines), len(self.excluded_lines)
        text = [f"rtl lines: {hit}, with {excluded} excluded as unreachable"]
        text += [f"  {place}: {missed}" for place, missed in self.uncovered_lines.items()]
        if self.toggles:
            text.append(f"rtl toggles: {_share(self.toggles_hit or 0, self.toggles)}")
            counts = (f"{file} {len(signals)}" for file, signals in self.untoggled.items())
            listed = f"signals that missed some: {', '.join(counts) or 'none'}"
            text += textwrap.wrap(listed, 100, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(text)


def _unreachable(point: Point) -> str | None:
    source = f"{point.file}: {modules()[point.file].splitlines()[point.line - 1]}"
    return next((why for rule, why in _UNREACHABLE.items() if re.search(rule, source)), None)


def _share(hit: int, total: int) -> str:
    return (
        f"{hit:,} of {total:,} ({1000 * hit // max(total, 1) / 10}%)"  # rounded down: 100% is all
    )
