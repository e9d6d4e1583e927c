"""Loads the kernels of a source file, a listing or a binary, and calls them with numpy arrays."""

import operator
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bittrue.api.run_report import RunReport
from bittrue.base import files
from bittrue.base.demangle import demangle, split_signature
from bittrue.base.files import PathLike
from bittrue.base.text import counted, suggestion
from bittrue.errors import InputError
from bittrue.host.gpu import VirtualGpu
from bittrue.host.parameters import Arguments
from bittrue.isa.launch import Argument, Bytes, Launch
from bittrue.isa.targets import one_target
from bittrue.listing.compilers import COMPILERS, compile_source
from bittrue.listing.signatures import (
    Parameter,
    Signature,
    blank_launch,
    declared_signature,
    find_signatures,
)
from bittrue.listing.source import Source, identify, is_amd_binary, read_source
from bittrue.listing.variables import Variable, declared_variables, require_variable

if TYPE_CHECKING:
    from bittrue.sim.microcode.memory import FinalValue

Shape = int | Sequence[int]
_RAW = "pass its bytes, with .view(np.uint8)"


def load_kernels(
    source: PathLike, *, arch: str | None = None, options: Sequence[str] = ()
) -> "Kernels":
    """Compiles a .cu or a .hip with those options, or reads a listing or a binary.

    `arch` is by default that of `bittrue exec`, or else sm_90 for CUDA and gfx1100 for HIP.
    It also chooses among the architectures of an offload bundle.
    """
    path = Path(source)
    if path.suffix.lower() not in COMPILERS:
        if options or (arch is not None and not is_amd_binary(path)):
            raise InputError(f"arch and options are for a .cu or a .hip, and {path} is compiled")
        return Kernels(*identify(path, None, COMPILERS), arch)
    isa, default, _ = COMPILERS[path.suffix.lower()]
    gpu = VirtualGpu.current
    target = gpu.target if arch is None and gpu and gpu.chosen else one_target(arch or default)
    if target.isa != isa:
        raise InputError(f"{path} cannot be compiled for {target.name}; try {default}")
    return Kernels(compile_source(path, target, options), isa)


class Kernels:
    """A file's kernels, by name or as attributes, and the variables that they share."""

    def __init__(self, origin: Path | str, isa: str, arch: str | None = None) -> None:
        self._origin, self._isa, self._arch = origin, isa, arch
        self._signatures = find_signatures(origin, isa, arch)
        self._kernels: dict[str, Kernel] = {}
        self._values: dict[str, bytes | tuple[Any, ...]] = {}  # each variable's next start value
        self._latest: dict[str, bytes] = {}  # each variable's bytes after the last launch

    def __repr__(self) -> str:
        return "\n".join(map(str, self._signatures))

    def __getattr__(self, name: str) -> "Kernel":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> "Kernel":
        """Find a kernel by its symbol, or by enough of its C++ signature to be unique."""
        signature = self._find(name) if self._signatures else Signature(name, None)
        if signature.symbol not in self._kernels:
            source = read_source(
                self._origin, self._isa, blank_launch(signature.symbol), self._arch
            )
            declared = declared_signature(source) if signature.parameters is None else signature
            self._kernels[signature.symbol] = Kernel(self, source, declared)
        return self._kernels[signature.symbol]

    def _find(self, name: str) -> Signature:
        wanted = name.replace(" ", "")
        spellings = [(each, _spellings(each.symbol)) for each in self._signatures]
        for rank in range(len(spellings[0][1])):
            found = [each for each, names in spellings if names[rank].replace(" ", "") == wanted]
            if len(found) > 1:
                raise InputError(f"{name!r} could be {_listed(found)}")
            if found:
                return found[0]
        hint = suggestion(name, [names[-1] for _, names in spellings])
        raise InputError(
            f"there is no kernel {name!r}{hint or f', only {_listed(self._signatures)}'}"
        )

    def _variable(self, name: str) -> Variable:
        if not self._signatures:
            return require_variable(name, [])
        source = self[self._signatures[0].symbol].source
        return require_variable(name, declared_variables(source, self._isa))

    def _keep(self, variables: Mapping[str, "FinalValue"]) -> None:
        for symbol, final in variables.items():
            self._latest[symbol] = final.data.tobytes()
            if isinstance(self._values.get(symbol), tuple):
                continue
            if final.is_listings_own:  # It may hold addresses, which differ in each launch.
                self._values.pop(symbol, None)
            else:
                self._values[symbol] = self._latest[symbol]

    def write_variable(self, name: str, value: NDArray[Any] | np.generic | tuple[Any, ...]) -> None:
        """Fills a __constant__ or __device__ variable from its start. A tuple is a struct."""
        variable = self._variable(name)
        if isinstance(value, tuple):
            with files.blaming(name):
                variable.check_fits(Arguments({}).member(name, value).size)
            self._values[variable.symbol] = value
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            variable.check_takes(value)
            earlier = self._values.get(variable.symbol)
            rest = earlier[value.nbytes :] if isinstance(earlier, bytes) else b""
            self._values[variable.symbol] = value.tobytes() + rest
        else:
            raise InputError(
                f"{name} takes an array, a numpy number such as np.int32(1), or a tuple"
            )

    def read_variable(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        """Returns what the launches so far have left in a __device__ variable."""
        variable = self._variable(name)
        data = self._values.get(variable.symbol)
        if not isinstance(data, bytes):
            data = self._latest.get(variable.symbol)
        if data is None:
            raise InputError(f"no launch has left a value in {name}")
        if len(data) % np.dtype(dtype).itemsize:
            raise InputError(
                f"{name} has {len(data)} bytes, not a multiple of {np.dtype(dtype)}'s size"
            )
        return np.frombuffer(data, dtype).copy()


class Kernel:
    def __init__(self, owner: Kernels, source: Source, signature: Signature) -> None:
        self._owner, self.source, self._signature = owner, source, signature

    def __repr__(self) -> str:
        return str(self._signature)

    def __call__(
        self,
        *args: object,
        grid: Shape,
        block: Shape,
        shared_bytes: int = 0,
        cluster: Shape | None = None,
    ) -> RunReport:
        """Runs the kernel, which changes the arrays in place. A hazard raises ExecutionError."""
        from bittrue.listing.element_types import check_buffers, check_scalars

        owner, symbol = self._owner, self._signature.symbol
        caller = sys._getframe(1)
        names = {id(v): name for name, v in {**caller.f_globals, **caller.f_locals}.items()}
        arguments = Arguments(names)
        launch = replace(
            self.source.launch,
            grid=_shape("grid", grid),
            block=_shape("block", block),
            shared_bytes=_shape("shared bytes", shared_bytes, 1)[0],
            cluster=None if cluster is None else _shape("cluster", cluster),
            args=self._convert(args, arguments),
            variables=_initial_values(owner._values, arguments),
        )
        gpu = VirtualGpu.current or VirtualGpu()

        def load(launch: Launch) -> Any:
            return gpu.load(replace(self.source, launch=launch), owner._isa, arguments.memory)

        def check_types(buffers: Mapping[str, NDArray[Any]], footprints: Any, kernel: Any) -> None:
            unchecked = {n: array for n, array in buffers.items() if n not in arguments.typed}
            check_buffers(unchecked, footprints, kernel, f"{_RAW}; its signature is {self!r}")

        check_scalars(launch, kernel := load(launch), load)
        untyped = arguments.memory.named.keys() - arguments.typed
        outcome = gpu.run(symbol, kernel, arguments.memory, check_types if untyped else None)
        owner._keep(outcome.variables)
        report = partial(RunReport, symbol, {}, outcome.instructions, outcome.seconds)
        return report(checks_off=kernel.checks_off, printed=kernel.printed)

    def _convert(self, values: Sequence[object], arguments: Arguments) -> tuple[Argument, ...]:
        parameters = self._signature.parameters
        if parameters is not None and len(parameters) != len(values):
            wanted = counted(len(parameters), "argument")
            raise InputError(f"{self!r} takes {wanted}, but is given {len(values)}")
        converted = []
        for n, value in enumerate(values):
            try:
                parameter = parameters[n] if parameters else Parameter()
                converted.append(arguments.convert(f"arg{n}", value, parameter))
            except InputError as error:
                raise InputError(f"{self!r}: argument {n} {error}") from None
        return tuple(converted)


def _spellings(symbol: str) -> tuple[str, ...]:
    """Returns the names that a kernel goes by, the most exact first."""
    name, whole = split_signature(symbol)[0], demangle(symbol)
    plain = name.partition("<")[0]
    return symbol, whole, whole.removeprefix("void "), name, plain, plain.rpartition("::")[2]


def _listed(signatures: Sequence[Signature]) -> str:
    more = f" or {len(signatures) - 8} more" if len(signatures) > 8 else ""
    return " or ".join(map(str, signatures[:8])) + more


def _shape(what: str, shape: Any, most: int = 3) -> tuple[int, int, int]:
    try:
        sizes = [operator.index(size) for size in (shape if np.ndim(shape) else [shape])]
    except (TypeError, ValueError):
        sizes = []
    if not 1 <= len(sizes) <= most:
        wanted = "one to three whole numbers" if most > 1 else "a whole number"
        raise InputError(f"the {what} must be {wanted}, not {shape!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def _initial_values(values: Mapping[str, object], arguments: Arguments) -> dict[str, Argument]:
    return {
        symbol: Bytes(value) if isinstance(value, bytes) else arguments.member(symbol, value)
        for symbol, value in values.items()
    }
