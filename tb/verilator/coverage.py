"""Verilator's line and toggle coverage of the RTL modules: asking for it, and reading it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from bittrue.rtlgen import hdl

FLAGS = {"line": ("--coverage-line",), "toggle": ("--coverage-line", "--coverage-toggle")}

# Verilator says nothing of what it did not elaborate, nor of a scope that only has assignments.
# So each module and generate block is given an empty process, whose point shows that it was there.
_MARK = " initial begin end "


class Point(NamedTuple):
    """A block of statements, one arm of a condition, or a scope."""

    file: str
    line: int
    column: int
    what: str


class Toggle(NamedTuple):
    file: str
    signal: str
    edge: str  # which bit, and which way


@dataclass
class Hits:
    """Plain data. Whatever one instance in one design has hit is hit."""

    points: dict[Point, bool] = field(default_factory=dict)
    lines: dict[Point, set[int]] = field(default_factory=dict)  # those that each point stands for
    toggles: dict[Toggle, bool] = field(default_factory=dict)

    def add_point(self, point: Point, hit: bool, lines: set[int]) -> None:
        self.points[point] = hit or self.points.get(point, False)
        self.lines.setdefault(point, {point.line}).update(lines)

    def add_toggle(self, toggle: Toggle, hit: bool) -> None:
        self.toggles[toggle] = hit or self.toggles.get(toggle, False)

    def update(self, other: "Hits") -> None:
        for point, hit in other.points.items():
            self.add_point(point, hit, other.lines[point])
        for toggle, hit in other.toggles.items():
            self.add_toggle(toggle, hit)


@cache
def modules() -> dict[str, str]:
    core = (name for name, path in sorted(hdl.PATHS.items()) if path.parts[-3] != "board")
    return {f"{name}.sv": hdl.module(name) for name in core}


def _scope(line: str) -> str | None:
    """The generate block that this line opens, or the module that it ends."""
    match hdl.words(line):
        case ["endmodule", *_]:
            return "the module"
        case [*_, "begin", label] if label.startswith("gen_"):
            return label
    return None


def _marked(line: str) -> str:
    if (scope := _scope(line)) is None:
        return line
    return _MARK + line if scope == "the module" else line.replace(scope, scope + _MARK, 1)


@cache
def scopes() -> dict[tuple[str, int], Point]:
    """Every module and generate block, by the file and line of its mark."""
    return {
        (file, number): Point(file, number, 0, f"{scope} is in no design")
        for file, text in modules().items()
        for number, line in enumerate(text.split("\n"), 1)
        if (scope := _scope(line))
    }


def instrumented(sources: Mapping[str, str]) -> dict[str, str]:
    """Every line keeps its number. The top and the harness are not measured."""
    others = (f'coverage_off -file "{name}"\n' for name in sources if name not in modules())
    return {"coverage.vlt": "".join(["`verilator_config\n", *others])} | {
        name: "\n".join(map(_marked, text.split("\n"))) if name in modules() else text
        for name, text in sources.items()
    }


def read(data: str) -> Hits:
    """From the text of a coverage.dat."""
    found = re.findall(r"^C '(.*)' (\d+)$", data, re.MULTILINE)
    return gather(((keys, count != "0") for keys, count in found), modules().__contains__, scopes())


def gather(
    points: Iterable[tuple[str, bool]],
    is_measured: Callable[[str], bool],
    marks: Mapping[tuple[str, int], Point],
) -> Hits:
    """From Verilator's description of each point, and whether it was hit."""
    hits = Hits()
    for keys, hit in points:
        fields = dict(re.findall("\x01([^\x02]*)\x02([^\x01]*)", keys))
        file, line, what = fields["f"], int(fields["l"]), fields["o"]
        if not is_measured(file):
            continue
        if fields["page"].startswith("v_toggle"):
            signal = re.sub(r"\[-?\d+\]|:.*", "", what)
            hits.add_toggle(Toggle(file, signal, what), hit)
        elif scope := marks.get((file, line)):
            hits.add_point(scope, True, set())
        else:
            # Verilator also lists the earlier line that declares a genvar which the block reads.
            lines = {each for each in _numbers(fields.get("S", "")) if each > line}
            hits.add_point(Point(file, line, int(fields["n"]), what), hit, lines)
    return hits


def _numbers(ranges: str) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
        yield from range(int(first), int(last or first) + 1)
