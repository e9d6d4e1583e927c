"""What a decoder builds: a listing as micro-ops, for one launch."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.sim.arguments import argument_bytes, check_shape, describe
from bittrue.sim.memory import AddressSpace
from bittrue.sim.microops import LANES, MicroOp, Row
from bittrue.sim.operands import Operand
from bittrue.sim.trace import Template, record
from bittrue.sim.values import BOOL, U64, Slot, Type, Value, branch, exit_lanes, only_if, trap

_ROW_FIELDS = slice(MicroOp._fields.index("dst"), MicroOp._fields.index("c") + 1)


@dataclass(frozen=True, eq=False)
class Definition:
    """What an instruction does. It keeps its traces, so make each definition only once."""

    function: Callable[..., Value | Sequence[Value] | None]
    src: tuple[Type, ...] = ()
    dst: tuple[Type, ...] = ()
    _templates: dict[Hashable, Template] = field(default_factory=dict, init=False, repr=False)

    def template(self, operands: Sequence[Operand]) -> Template:
        """The micro-ops for its destinations, its sources and perhaps a guard, in that order."""
        form = tuple([(view, len(rows)) for rows, view in operands])
        template = self._templates.get(form)
        if template is None:
            slots = sum(count for _, count in form)
            template = self._templates[form] = record(slots, lambda: self._trace(operands))
        return template

    def _trace(self, operands: Sequence[Operand]) -> None:
        numbers = iter(range(sum(len(rows) for rows, _ in operands)))
        views = [(view, [Slot(next(numbers)) for _ in rows]) for rows, view in operands]
        first_source, guard = len(self.dst), len(self.dst) + len(self.src)
        for view, slots in views[guard:]:
            only_if(view.read(BOOL, *slots))
        sources = zip(self.src, views[first_source:guard], strict=True)
        results = self.function(*(view.read(type, *slots) for type, (view, slots) in sources))
        if isinstance(results, Value):
            results = [results]
        destinations = zip(self.dst, results or (), views[:first_source], strict=True)
        for type, result, (view, slots) in destinations:
            view.write(result.view(type), *slots)


BRANCH = Definition(branch, src=(U64,))
EXIT = Definition(exit_lanes)
TRAP = Definition(trap)


@cache
def move(type: Type) -> Definition:
    return Definition(lambda value: value, src=(type,), dst=(type,))


class Source(NamedTuple):
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line} ({' '.join(self.text.split())})"


class Image(NamedTuple):
    """A linked program."""

    code: NDArray[np.int64]
    entries: NDArray[np.int64]  # each step's first micro-op
    sources: list[Source]  # each step's place in the listing
    constants: NDArray[np.uint64]  # the rows below zero
    rows: int  # how many there are from zero up


class Program:
    """Collects steps: one definition on particular operands. An instruction is one or more.

    With `whole_waves`, lanes that have no thread run too, and the ISA masks them off itself.
    """

    def __init__(self, launch: Launch, *, whole_waves: bool = False) -> None:
        check_shape(launch)
        self.launch, self.whole_waves = launch, whole_waves
        self.memory = AddressSpace()
        self.arguments = argument_bytes(launch, self.memory)
        self._registers: dict[Hashable, Operand] = {}
        self._pool: dict[tuple[str, Hashable], int] = {}  # constants, temporaries and labels
        self._extras: dict[Template, list[int]] = {}
        self._places: dict[Hashable, int] = {}
        self._first_uses: dict[Hashable, Source] = {}
        self._source = Source(1, "the start of the kernel")
        self._uncounted = 0
        self._steps: list[tuple[Template, int, int, Source]] = []
        self._rows: list[int] = []  # what the steps' slots stand for, one step after another

    def check_kernel(self, names: Collection[str]) -> None:
        if self.launch.kernel not in names:
            found = ", ".join(names) or "no kernel"
            raise InputError(
                f"the launch names the kernel {self.launch.kernel}, but the listing has {found}"
            )

    def check_arguments(self, sizes: Sequence[int]) -> None:
        """Holds the launch to the kernel's parameter sizes, in bytes."""
        kernel, args = self.launch.kernel, self.launch.args
        if len(sizes) != len(args):
            raise InputError(
                f"{kernel} takes {len(sizes)} arguments, but the launch gives {len(args)}"
            )
        for index, (size, data) in enumerate(zip(sizes, self.arguments, strict=True)):
            if size != len(data):
                raise InputError(
                    f"argument {index} of {kernel} has {size} bytes, "
                    f"but the launch gives {describe(args[index])}, which has {len(data)}"
                )

    def packed_arguments(self) -> bytes:
        """All the arguments, each aligned to its size."""
        packed = b""
        for data in self.arguments:
            packed += bytes(-len(packed) % len(data)) + data
        return packed

    def read_only(self, name: str, data: bytes) -> int:
        """Maps constant data, and gives its address."""
        return self.memory.add_data(name, data, writable=False)

    def register(self, name: Hashable) -> Operand:
        operand = self._registers.get(name)
        if operand is None:
            operand = self._registers[name] = Operand((len(Row) + len(self._registers),))
        return operand

    def constant(self, bits: int) -> Operand:
        return Operand((self._pooled("constant", bits & U64.mask),))

    def label(self, name: Hashable) -> Operand:
        self._first_uses.setdefault(name, self._source)
        return Operand((self._pooled("label", name),))

    def place(self, label: Hashable) -> None:
        if label in self._places:
            raise InputError(f"the label {label} is defined again after {self._source}")
        self._places[label] = len(self._steps)

    def at(self, line: int, text: str) -> None:
        """Starts the listing's next instruction."""
        self._source = Source(line, text)
        self._uncounted += 1

    def error(self, message: str) -> InputError:
        return InputError(f"{self._source}: {message}")

    def emit(
        self,
        definition: Definition,
        dst: Sequence[Operand] = (),
        src: Sequence[Operand] = (),
        guard: Operand | None = None,
    ) -> None:
        if len(dst) != len(definition.dst) or len(src) != len(definition.src):
            wanted = len(definition.dst) + len(definition.src)
            raise self.error(f"expected {wanted} operands, found {len(dst) + len(src)}")
        for operand in dst:
            if operand.rows and min(operand.rows) < len(Row):
                raise self.error("the destination is not a register that can be written")
        operands = [*dst, *src] if guard is None else [*dst, *src, guard]
        template = definition.template(operands)
        if template not in self._extras:
            self._extras[template] = [
                number if kind == "row" else self._pooled(kind, number)
                for kind, number in template.extras
            ]
        self._steps.append((template, len(self._rows), self._uncounted, self._source))
        self._uncounted = 0
        for operand in operands:
            self._rows += operand.rows
        self._rows += self._extras[template]

    def link(self) -> Image:
        """Ends the program, with a last step that traps whatever runs past its end."""
        self.emit(TRAP)
        for name, source in self._first_uses.items():
            if name not in self._places:
                raise InputError(f"{source}: the label {name} is not defined")
        templates, first_slots, counts, sources = zip(*self._steps, strict=True)
        lengths = np.array([len(template.code) for template in templates])
        entries = np.cumsum(lengths, dtype=np.int64) - lengths
        steps = np.repeat(np.arange(len(templates)), lengths)
        code = np.concatenate([template.code for template in templates]).view(np.int64)
        slots = code[:, _ROW_FIELDS] + np.array(first_slots)[steps, None]
        code[:, _ROW_FIELDS] = np.array(self._rows)[slots]
        code[:, MicroOp._fields.index("step")] = steps
        code[entries, MicroOp._fields.index("size")] = counts
        pool = [self._places[key] if kind == "label" else key for kind, key in self._pool]
        constants = np.repeat(np.array(pool[::-1], dtype=np.uint64), LANES).reshape(-1, LANES)
        return Image(code, entries, list(sources), constants, len(Row) + len(self._registers))

    def _pooled(self, kind: str, key: Hashable) -> int:
        return self._pool.setdefault((kind, key), -1 - len(self._pool))
