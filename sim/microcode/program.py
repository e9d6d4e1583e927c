"""What a decoder builds: a listing as micro-ops, for one launch."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.base.demangle import demangle
from bittrue.base.text import counted
from bittrue.errors import InputError
from bittrue.isa.launch import Launch, join, layout
from bittrue.sim.microcode.arguments import argument_bytes, check_shape, describe, pack
from bittrue.sim.microcode.host_calls import HostCall
from bittrue.sim.microcode.layout import MAX_SITES, STEP_BITS
from bittrue.sim.microcode.memory import AddressSpace, Area
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag, Op, Row, column
from bittrue.sim.microcode.model import Lost, MemoryModel
from bittrue.sim.microcode.operands import PLAIN, Operand
from bittrue.sim.microcode.trace import Message, Template, record
from bittrue.sim.microcode.unsupported import UnsupportedError
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Slot,
    Type,
    Value,
    branch,
    exit_lanes,
    only_if,
    report,
    trap,
)

_FIXED_ROWS = len(Row)
_ROW_FIELDS = slice(column("dst"), column("c") + 1)


@dataclass(frozen=True, eq=False)
class Definition:
    """What an instruction does. It keeps its traces, so make each definition only once."""

    function: Callable[..., Value | Sequence[Value] | None]
    src: tuple[Type, ...] = ()
    dst: tuple[Type, ...] = ()
    _templates: dict[Hashable, Template] = field(default_factory=dict, init=False, repr=False)

    def template(self, operands: Sequence[Operand]) -> Template:
        """The micro-ops for its destinations, its sources and perhaps a guard, in that order."""
        # Most views are plain, and hashing one is slow.
        form = tuple([len(rows) if view is PLAIN else (view, len(rows)) for rows, view in operands])
        template = self._templates.get(form)
        if template is None:
            slots = sum(len(rows) for rows, _ in operands)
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
_REPORT = Definition(report, src=(BOOL, U32, U64))
MAX_MICRO_OPS = 1 << STEP_BITS


@cache
def move(type: Type) -> Definition:
    return Definition(lambda value: value, src=(type,), dst=(type,))


class Source(NamedTuple):
    line: int
    text: str
    origin: str = ""  # the file and line that it was compiled from, if the listing says

    def __str__(self) -> str:
        where = f"line {self.line} ({' '.join(self.text.split())})"
        return f"{where} from {self.origin}" if self.origin else where


class Image(NamedTuple):
    """A linked program."""

    code: NDArray[np.int64]
    entries: NDArray[np.int64]  # each step's first micro-op
    constants: NDArray[np.uint64]  # the value of each row below zero
    first_tags: NDArray[np.uint64]  # for each of the others, the lanes that start undefined
    sites: NDArray[np.int64]  # the steps that access memory


class Program:
    """Collects steps: one definition on particular operands. An instruction is one or more.

    With `whole_waves`, lanes that have no thread run too, and the ISA masks them off itself.
    With `strict_barriers`, every thread must reach the same barrier, and none may exit instead.
    With `spaced`, shared and local variables have gaps between them, which nothing may touch.
    """

    def __init__(
        self,
        launch: Launch,
        *,
        model: MemoryModel | None = None,
        whole_waves: bool = False,
        strict_barriers: bool = False,
        spaced: bool = False,
        shared_base: int = 0,
    ) -> None:
        check_shape(launch)
        self.launch, self.whole_waves = launch, whole_waves
        self.strict_barriers = strict_barriers
        self.wave_size = LANES  # a wave of 64 runs a step for each half, on the same lanes
        self.halves: dict[int, int] = {}  # for each such step, which half
        self.model = model or MemoryModel()
        self.lost: set[Lost] = set()  # of the checks that this kernel needs
        self.find_origin: Callable[[int], str] = lambda line: ""
        self._marks: list[tuple[int, int, int, int]] = []
        self.messages: list[Message] = []
        self.host_calls: dict[int, HostCall] = {}  # by their steps
        self.hostcall_buffer = 0  # its address, if the kernel uses ROCm's
        self.signature = demangle(launch.kernel)
        self.memory = AddressSpace(shared_base, launch.shared_bytes, spaced)
        self.cluster, self.relaxes_cluster_barrier = launch.cluster or (1, 1, 1), False
        if math.prod(self.cluster) > 1:
            self.memory.add_peers(math.prod(self.cluster))
        self.arguments = argument_bytes(launch, self.memory)
        self._registers: dict[Hashable, Operand] = {}
        self._state_rows: set[int] = set()
        self._message_operands: dict[Message, Operand] = {}
        self._micro_ops = 0
        self._pool: dict[tuple[str, Any], int] = {}  # constants, temporaries and labels
        self._extras: dict[Template, list[int]] = {}
        self._places: dict[Hashable, int] = {}
        self._first_uses: dict[Hashable, Source] = {}
        self._source = Source(1, "the start of the kernel")
        self._uncounted = 0
        self._steps: list[tuple[Template, int, int, Source]] = []
        self._operands: list[tuple[Definition, list[Operand]]] = []  # of each step
        self._rows: list[int] = []  # what the steps' slots stand for, one step after another

    def check_kernel(self, names: Collection[str]) -> None:
        if self.launch.kernel not in names:
            found = ", ".join(names) or "no kernel"
            raise InputError(
                f"the launch names the kernel {self.launch.kernel}, but the listing has {found}"
            )

    def check_block(
        self, most: int | None, required: Sequence[int] | None, spelt: tuple[str, str]
    ) -> None:
        """Checks the launch against the kernel's own bounds. `spelt` has their names."""
        kernel, block = self.launch.kernel, tuple(self.launch.block)
        if most is not None and math.prod(block) > most:
            raise InputError(
                f"{kernel} allows {most} threads in a block ({spelt[0]}), "
                f"but the launch has {math.prod(block)}"
            )
        if required and block != (required := (*required, 1, 1)[:3]):
            raise InputError(
                f"{kernel} requires the block {required} ({spelt[1]}), but the launch has {block}"
            )

    def check_arguments(self, sizes: Sequence[int], types: Sequence[str] = ()) -> None:
        """Checks the launch against the kernel's parameter sizes, in bytes.

        `types` are as the listing spells them, for a kernel whose name does not hold its signature.
        """
        kernel, args = self.launch.kernel, self.launch.args
        if self.signature == kernel:
            self.signature += f"({', '.join(types or [counted(size, 'byte') for size in sizes])})"
        if len(sizes) != len(args):
            raise InputError(
                f"{kernel} takes {len(sizes)} arguments, but the launch gives {len(args)}; "
                f"its signature is {self.signature}"
            )
        for index, (size, data) in enumerate(zip(sizes, self.arguments, strict=True)):
            if size != len(data):
                raise InputError(
                    f"argument {index} of {kernel} has {size} bytes, "
                    f"but the launch gives {describe(args[index])}, which has {len(data)}; "
                    f"its signature is {self.signature}"
                )

    def packed_arguments(self, offsets: Sequence[int] | None = None) -> bytes:
        """All the arguments, at these offsets or else each at its own alignment."""
        return join(offsets or layout(self.launch.args), self.arguments)

    def initial_value(self, symbol: str, size: int) -> bytes:
        """Returns the first bytes of a variable, as far as the launch gives them."""
        if symbol not in self.launch.variables:
            return b""
        what = f"the variable {demangle(symbol)}"
        data = pack(what, self.launch.variables[symbol], self.memory)
        if len(data) > size:
            raise InputError(f"{what} has {size:,} bytes, but the launch gives it {len(data):,}")
        return data

    def add_variable(self, symbol: str, data: bytes | bytearray, *, writable: bool) -> int:
        """Maps a variable of the listing's, and gives its address. `data` is read at each run."""
        first, buffer = self.initial_value(symbol, len(data)), self.launch.variable_buffers
        return self.memory.add_area(
            Area(f"variable {symbol}", data, writable, buffer.get(symbol), symbol, first)
        )

    def read_only(self, name: str, data: bytes) -> int:
        """Maps constant data, and gives its address."""
        return self.memory.add_data(name, data, writable=False)

    def register(self, name: Hashable) -> Operand:
        operand = self._registers.get(name)
        if operand is None:
            operand = self._registers[name] = Operand((_FIXED_ROWS + len(self._registers),))
        return operand

    def state(self, name: Hashable) -> Operand:
        """A register that starts as zero, for what hardware keeps out of a listing's sight."""
        operand = self.register(name)
        self._state_rows.add(operand.rows[0])
        return operand

    def register_names(self, *, state: bool = True) -> dict[int, Hashable]:
        names = {operand.rows[0]: name for name, operand in self._registers.items()}
        return {row: name for row, name in names.items() if state or row not in self._state_rows}

    def constant_rows(self) -> dict[int, int]:
        """Return the value of each row that holds a constant or a label."""
        return {
            row: self._places[key] if kind == "label" else key
            for (kind, key), row in self._pool.items()
            if kind != "temporary"
        }

    def labelled_steps(self) -> set[int]:
        """Return the steps whose labels an instruction uses."""
        return {self._places[name] for name in self._first_uses}

    def message(self, message: Message) -> Operand:
        if message not in self._message_operands:
            self._message_operands[message] = self.constant(len(self.messages))
            self.messages.append(message)
        return self._message_operands[message]

    def report(
        self,
        message: Message,
        when: Operand | None = None,
        guard: Operand | None = None,
        detail: Operand | None = None,
    ) -> None:
        """Emits a step that stops the run at the first lane in which `when` holds."""
        sources = [when or self.constant(1), self.message(message), detail or self.constant(0)]
        self.emit(_REPORT, src=sources, guard=guard)

    @property
    def step(self) -> int:
        """The number of the next step."""
        return len(self._steps)

    def source(self, step: int) -> Source:
        source = self._steps[step][-1]
        return source._replace(origin=self.find_origin(source.line))

    def float_operands(self, step: int) -> tuple[dict[int, Type], dict[int, Type]]:
        """Returns the rows that a step writes as floats, and those that it reads as floats."""
        definition, operands = self._operands[step]
        dst, src = (
            {row: type for type, each in typed if type.floating for row in each.rows}
            for typed in (
                zip(definition.dst, operands, strict=False),
                zip(definition.src, operands[len(definition.dst) :], strict=False),
            )
        )
        return dst, src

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

    def unsupported(self, message: str) -> "UnsupportedError":
        return UnsupportedError(f"{self._source}: {message}")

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
            if operand.rows and min(operand.rows) < _FIXED_ROWS:
                raise self.error("the destination is not a register that can be written")
        operands = [*dst, *src] if guard is None else [*dst, *src, guard]
        template = definition.template(operands)
        if template not in self._extras:
            self._extras[template] = [self._extra(*extra) for extra in template.extras]
        self._micro_ops += len(template.code)
        if self._micro_ops > MAX_MICRO_OPS:
            raise self.error(f"the kernel is past the limit of {MAX_MICRO_OPS:,} micro-operations")
        self._steps.append((template, len(self._rows), self._uncounted, self._source))
        self._operands.append((definition, operands))
        self._uncounted = 0
        for operand in operands:
            self._rows += operand.rows
        self._rows += self._extras[template]

    def mark(self, first_step: int, *, loads: int = 0, stores: int = 0) -> None:
        """Adds flags to the accesses of the steps from that one to the last so far."""
        self._marks.append((first_step, len(self._steps), loads, stores))

    def mark_half(self, first_step: int, half: int) -> None:
        """Says that the steps from that one to the last so far serve one half of a wave of 64."""
        self.halves |= dict.fromkeys(range(first_step, self.step), half)
        if half:
            self.mark(first_step, loads=Flag.UPPER, stores=Flag.UPPER)

    def lane_in_wave(self, step: int, lane: int) -> int:
        return lane + LANES * self.halves.get(step, 0)

    def link(self) -> Image:
        """Ends the program, with a last step that traps whatever runs past its end."""
        self.emit(TRAP)
        self.memory.dynamic_shared()
        for name, source in self._first_uses.items():
            if name not in self._places:
                raise InputError(f"{source}: the label {name} is not defined")
        templates, first_slots, counts, _ = zip(*self._steps, strict=True)
        lengths = np.array([len(template.code) for template in templates])
        entries = np.cumsum(lengths, dtype=np.int64) - lengths
        steps = np.repeat(np.arange(len(templates)), lengths)
        code = np.concatenate([template.code for template in templates]).view(np.int64)
        slots = code[:, _ROW_FIELDS] + np.array(first_slots)[steps, None]
        code[:, _ROW_FIELDS] = np.array(self._rows)[slots]
        code[:, column("step")] = steps
        code[entries, column("size")] = counts
        pool = [self._places[key] if kind == "label" else key for kind, key in self._pool]
        tags = np.full(_FIXED_ROWS + len(self._registers), ALL_LANES, np.uint64)
        tags[[*Row, *self._state_rows]] = 0
        return Image(code, entries, np.array(pool[::-1], np.uint64), tags, self._number_sites(code))

    def _number_sites(self, code: NDArray[np.int64]) -> NDArray[np.int64]:
        """Gives each access its site and its marks."""
        ops, steps, flags = (code[:, column(name)] for name in ("op", "step", "flags"))
        loads, stores = (np.flatnonzero(ops == op) for op in (Op.LOAD, Op.STORE))
        marks = np.zeros((len(self._steps), 2), np.int64)
        for first, end, *added in self._marks:
            marks[first:end] |= added
        flags[loads] |= marks[steps[loads], 0]
        flags[stores] |= marks[steps[stores], 1]
        flags[stores[1:][np.diff(steps[stores]) == 0]] |= Flag.FOLLOWS
        accesses = np.concatenate([loads, stores])
        sites, code[accesses, column("width")] = np.unique(steps[accesses], return_inverse=True)
        if len(sites) > MAX_SITES:
            raise InputError(f"the kernel is past the limit of {MAX_SITES:,} loads and stores")
        return sites

    def _extra(self, kind: str, key: Any) -> int:
        if kind == "message":
            return self.message(key).rows[0]
        return int(key) if kind == "row" else self._pooled(kind, key)

    def _pooled(self, kind: str, key: Hashable) -> int:
        return self._pool.setdefault((kind, key), -1 - len(self._pool))
