"""Read a suite file. docs/regression.md is the format's reference."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from bittrue.backends import selection
from bittrue.backends.base import Settings
from bittrue.backends.dut_target import block_of, graph_for, read_dut, read_target
from bittrue.base import files, schema
from bittrue.check.case import read as read_case
from bittrue.check.dut import operands
from bittrue.check.stimulus import Stimulus
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import Cut, cut_at, load
from bittrue.golden.quant import validate
from bittrue.rtlgen.board.boards import Board
from bittrue.rtlgen.board.sizing import options_for
from bittrue.rtlgen.options import read_options
from bittrue.tb.dut.launch import other_simulator
from bittrue.tb.interfaces.base import listed

FORMAT = 1
DEFAULT = Path(__file__).with_name("default.toml")
MAX_RANDOM = 10_000
_NOT_FOR_CASES = (
    *("layer", "until", "match", "lanes", "options", "vectors"),
    *("dut", "top", "max_cycles", "simulator"),
)


class VectorFiles(schema.Table, frozen=True):
    input: str
    expect: str | None = None


class Entry(schema.Table, frozen=True):
    """One [[test]] table."""

    name: str | None = None
    target: str | None = None
    layer: int | None = None
    until: tuple[int | str, ...] = ()
    match: str | None = None
    lanes: int | None = None
    options: dict[str, Any] | None = None
    dut: str | list[str] | None = None
    top: str | None = None
    max_cycles: int | None = None
    simulator: str | None = None
    backends: str | list[str] = "all"
    vectors: tuple[VectorFiles, ...] = ()
    random: int = 8
    cases: str | list[str] | None = None


class _SuiteFile(schema.Table, frozen=True):
    format: int = FORMAT
    test: tuple[Entry, ...] = ()


@dataclass(frozen=True)
class Recorded:
    label: str
    input: arrays.Named
    expect: arrays.Named | None = None
    expect_label: str = ""


@dataclass(frozen=True)
class Test:
    """One test. It holds its files' contents, not their paths, so that it runs on any machine."""

    name: str
    graph: Graph
    settings: Settings
    backends: tuple[str, ...]
    recorded: tuple[Recorded, ...]
    random: int


def read_suite(
    given: files.PathLike | None, flags: Entry, only: Sequence[str], board: Board | None
) -> list[Test]:
    """Read a suite's tests. A target in place of a suite is one test, which `flags` describe."""
    path = DEFAULT if given is None else Path(given)
    if (entries := _entries(path)) is None:
        bare = msgspec.structs.replace(flags, target=os.fspath(path), until=cut_at(given))
        _chosen([name := _name(bare)], only)
        return [_target(name, bare, Path(), board)]
    if flags != Entry() or cut_at(given):
        raise InputError("a suite's tests give their own lanes, options, match, layer and design")
    with files.blaming(path):
        found = list(_expanded(entries, path.parent))
        names = [name for name, _, _ in found]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"two tests are named {twice[0]!r}: give each its own name")
    chosen, tests = _chosen(names, only), []
    for name, entry, case in found:
        if name in chosen:
            with files.blaming(f"{path}: test {name!r}"):
                tests.append(
                    _case(name, entry, case) if case else _target(name, entry, path.parent, board)
                )
    return tests


def _entries(path: Path) -> Sequence[Entry] | None:
    """Return a suite file's [[test]] tables, or None if `path` is a target."""
    if path.suffix.lower() != ".toml":
        return None
    table = schema.read_table(path, FORMAT)
    if table.keys() & {"kind", "input_shape"}:
        return None
    with files.blaming(path):
        if isinstance(table.get("test"), dict):
            raise InputError("each test starts with [[test]], not [test]")
        if not (entries := schema.convert(table, _SuiteFile).test):
            raise InputError("a suite needs at least one [[test]]")
    return entries


def _expanded(entries: Sequence[Entry], folder: Path) -> Iterator[tuple[str, Entry, Path | None]]:
    """Yield each test's name, table and case file. Each saved case is a test of its own."""
    for number, entry in enumerate(entries):
        with files.blaming(f"test[{number}]"):
            if (entry.target is None) == (entry.cases is None):
                raise InputError("a test needs either the key 'target' or the key 'cases'")
            name = _name(entry)
            if entry.cases is None:
                yield name, entry, None
                continue
            for key in _NOT_FOR_CASES:
                if getattr(entry, key) not in (None, ()):
                    raise InputError(f"saved cases hold their own {key}")
            patterns = [entry.cases] if isinstance(entry.cases, str) else entry.cases
            if not patterns:
                raise InputError("'cases' names no file")
            for case in dict.fromkeys(path for each in patterns for path in _glob(folder, each)):
                yield f"{name}/{case.name.removesuffix('.case.json')}", entry, case


def _name(entry: Entry) -> str:
    if entry.name is not None:
        if not entry.name.strip():
            raise InputError("a test's name cannot be empty")
        return entry.name
    if entry.target is None:
        return "cases"
    stem = schema.beside(Path(), entry.target).stem
    return stem if entry.layer is None else f"{stem}-layer{entry.layer}"


def _glob(folder: Path, pattern: str) -> list[Path]:
    if (literal := schema.beside(folder, pattern)).is_file():
        return [literal]
    relative = str(schema.beside(Path(), pattern))
    # Path.glob takes no absolute pattern.
    matches = sorted(glob.glob(relative, root_dir=folder, recursive=True))  # noqa: PTH207
    if not (found := [folder / each for each in matches if (folder / each).is_file()]):
        raise InputError(f"no file matches {pattern!r} in {folder.absolute()}")
    return found


def _chosen(names: Sequence[str], only: Sequence[str]) -> set[str]:
    """Return the tests that --only names. The name of a `cases` table selects all its cases."""
    chosen: set[str] = set()
    for wanted in only:
        hits = [wanted] if wanted in names else [n for n in names if n.startswith(f"{wanted}/")]
        chosen.update(hits or [schema.choose("test", wanted, names)])
    return chosen or set(names)


def _target(name: str, entry: Entry, folder: Path, board: Board | None) -> Test:
    assert entry.target is not None
    options = read_options(entry.lanes, entry.options)
    target = schema.beside(Path(), entry.target)
    is_file = target.suffix or len(target.parts) > 1
    located = folder / target if is_file else target
    if (entry.dut, entry.top, entry.max_cycles) != (None, None, None):
        return _dut_test(name, entry, located, folder)
    graph = load(Cut(located, *entry.until), entry.layer, entry.match)
    if board and not graph.float_nodes and (core := selection.split("rtl", graph).core):
        options = options_for(board, core, options)
    recorded = [_recorded(graph, each, folder) for each in entry.vectors]
    settings = Settings(options, simulator_name=other_simulator(entry.simulator))
    return _test(name, entry, graph, settings, recorded)


def _dut_test(name: str, entry: Entry, target: Path, folder: Path) -> Test:
    if entry.lanes is not None or entry.options or entry.backends != Entry().backends:
        raise InputError("lanes, options and backends do not apply to your own design")
    sources = [schema.beside(folder, each) for each in listed(entry.dut or ())]
    dut = read_dut(target, sources, entry.top, entry.max_cycles, entry.simulator)
    graph = graph_for(read_target(Cut(target, *entry.until), entry.layer, entry.match), dut)
    settings = Settings(source=dut)
    recorded = [_recorded(graph, each, folder) for each in entry.vectors]
    return _test(name, msgspec.structs.replace(entry, backends="rtl"), graph, settings, recorded)


def _recorded(graph: Graph, named: VectorFiles, folder: Path) -> Recorded:
    path = schema.beside(folder, named.input)
    given = operands(graph, path) if block_of(graph) else arrays.loaded(graph, path, "input")
    with files.blaming(path):
        Stimulus(graph, given, 0)  # to fail before any run
    if named.expect is None:
        return Recorded(named.input, given)
    expect = arrays.loaded(graph, schema.beside(folder, named.expect), "output")
    return Recorded(named.input, given, expect, named.expect)


def _case(name: str, entry: Entry, path: Path) -> Test:
    saved = read_case(path)
    given = Recorded("the saved input", saved.named_inputs)
    return _test(name, entry, replace(saved.graph, name="case"), saved.settings, [given])


def _test(
    name: str, entry: Entry, graph: Graph, settings: Settings, recorded: Sequence[Recorded]
) -> Test:
    random = validate.integer("random", entry.random, (0, MAX_RANDOM))
    if graph.float_nodes and not (random or recorded):
        raise InputError("a float model has no directed vectors, so it needs random or its own")
    refused = selection.inapplicable(entry.backends, graph, settings.arch)
    applicable = [name for name in selection.select(entry.backends) if name not in refused]
    if not applicable:
        raise InputError("a test needs a backend to check against the golden model")
    return Test(name, graph, settings, tuple(applicable), tuple(recorded), random)
