"""Build one module with Verilator, play a script on it, and compare its outputs."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any, cast

from bittrue.mutation.benches.script import (
    MismatchError,
    Places,
    Script,
    Session,
    ensure,
    with_inputs,
)
from bittrue.mutation.elaboration import Elaboration, elaborate
from bittrue.rtlgen import hdl
from bittrue.tb.sources import write_files
from bittrue.tb.verilator.toolchain import VERILATOR_FLAGS, Toolchain, random_start

TOP = "bench"
ARGUMENTS = (*(flag for flag in VERILATOR_FLAGS if flag != "--vpi"), "--top-module", TOP)

_HERE = Path(__file__).parent
_CLOCKS = ("clk_i", "aclk")
_BUS_BITS = 4096  # of all the inputs, and of all the outputs
_DRAIN = 40  # cycles after a script's end, for the outputs that it still expects


@dataclass(eq=False)
class Bench:
    """If this folder has MODULE_bench.sv, the script drives that, with the module inside."""

    module: str
    drive: Callable[[Any], None]  # given a Script, it writes the stimulus and the expected outputs
    parameters: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"the bench of {self.module}" + (f" ({values})" if 0 < len(values) < 100 else "")

    @cached_property
    def _driven(self) -> tuple[str, dict[str, str]]:
        """The name and the sources of the module that the script drives."""
        if not (path := _HERE / f"{self.module}_bench.sv").exists():
            return self.module, hdl.sources_for(self.module)
        text = path.read_text(encoding="utf-8")
        return path.stem, hdl.sources_for(text) | {path.name: text}

    @cached_property
    def _literals(self) -> dict[str, str]:
        wide = {k: f"{-(-v.bit_length() // 32) * 32}'h{v:x}" for k, v in self.parameters.items()}
        return {k: wide[k] if v >> 31 else str(v) for k, v in self.parameters.items()}

    @cached_property
    def elaboration(self) -> Elaboration:
        name, sources = self._driven
        flags = (f"-G{key}={value}" for key, value in self._literals.items())
        return elaborate(sources, name, *flags)

    @cached_property
    def _places(self) -> Places:
        places, used = {}, [0, 0]
        for name, port in self.elaboration.ports.items():
            if name not in _CLOCKS:
                places[name] = port.is_input, used[port.is_input], 2**port.bits - 1
                used[port.is_input] += port.bits
        assert max(used) <= _BUS_BITS
        return places

    def _row_bytes(self, inputs: bool) -> int:
        ports = self.elaboration.ports.values()
        return sum(port.bits for port in ports if port.is_input == inputs) // 8 + 1

    @cached_property
    def sources(self) -> dict[str, str]:
        """The module's, and a top that puts all of its ports on two buses."""
        name, sources = self._driven
        buses = f"input [{_BUS_BITS - 1}:0] in, output [{_BUS_BITS - 1}:0] out"
        ports = ", ".join(f".{each}({each})" for each in self.elaboration.ports)
        lines = [
            f"module {TOP}(input clk, {buses});",
            *(f"wire {each} = clk;" for each in _CLOCKS),
            *self._wires(),
        ]
        lines += [f"{name} #({hdl.parameters(self._literals)}) dut ({ports});", "endmodule\n"]
        return sources | {f"{TOP}.sv": "\n".join(lines)}

    def _wires(self) -> Iterator[str]:
        for name, (_, first, _) in self._places.items():
            is_input, width, elements = self.elaboration.ports[name]
            yield f"logic [{width - 1}:0] {name}{f'[{elements}]' if elements else ''};"
            for n in range(max(elements, 1)):
                own, part = name + f"[{n}]" * bool(elements), f"[{first + n * width}+:{width}]"
                yield f"assign {own} = in{part};" if is_input else f"assign out{part} = {own};"

    def failure(self, changed: Mapping[str, str] | None = None) -> str | None:
        """Run it, with `changed` in place of some sources, and return what is wrong."""
        sources, tools = self.sources | dict(changed or {}), Toolchain()
        with tempfile.TemporaryDirectory() as name:
            main = (_HERE / "main.cpp").read_text(encoding="utf-8")
            write_files(folder := Path(name), sources | {"main.cpp": main})
            tools.verilate(folder, self.module, [*ARGUMENTS, *sources])
            tools.link(folder, tools.compile_model(folder, ["-Imodel"], "-O0"))
            sizes = map(str, (self._row_bytes(inputs=True), self._row_bytes(inputs=False)))
            try:
                self._play([str(folder / "simulator"), *sizes, *random_start(0)], folder)
            except MismatchError as error:
                return f"{self}: {error}"
        return None

    @cached_property
    def own_failure(self) -> str | None:
        """What is wrong with no fault injected."""
        return self.failure()

    def _play(self, command: list[str], folder: Path) -> None:
        (folder / "rows").write_bytes(self._stimulus)
        with (folder / "rows").open("rb") as given:
            done = subprocess.run(command, stdin=given, capture_output=True)
        ensure(not done.returncode, done.stdout.decode(errors="replace").strip() or "it crashed")
        data, size = done.stderr, self._row_bytes(inputs=False)
        rows = [int.from_bytes(data[n : n + size], "little") for n in range(0, len(data), size)]

        @cache
        def trace(name: str) -> list[int]:
            _, first, mask = self._places[name]
            return [row >> first & mask for row in rows]

        for cycle, name, value in self._script.expected:
            if (got := trace(name)[cycle]) != (wanted := value & self._places[name][2]):
                raise MismatchError(f"{name} is {got:#x} in cycle {cycle}, not {wanted:#x}")
        for check in self._script.checks:
            check(trace)

    @cached_property
    def _script(self) -> Script:
        self.drive(script := Script(self.parameters))
        return script

    @cached_property
    def _stimulus(self) -> bytes:
        script, size, bus, rows = self._script, self._row_bytes(inputs=True), 0, []
        for cycle in range(script.now + _DRAIN):
            bus = with_inputs(bus, self._places, script.inputs.get(cycle, {}))
            rows.append(bus.to_bytes(size, "little"))
        return b"".join(rows)


class LiveBench(Bench):
    """Its `drive` is given a Session in place of a Script."""

    def _play(self, command: list[str], folder: Path) -> None:
        given, taken, pipe = self._row_bytes(inputs=True), self._row_bytes(False), subprocess.PIPE
        with subprocess.Popen(
            [*command, "+live"], bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe
        ) as process:
            sink, log, rows = cast(list[IO[bytes]], [process.stdin, process.stdout, process.stderr])

            def run(bus: int) -> int:
                with contextlib.suppress(BrokenPipeError):
                    sink.write(bus.to_bytes(given, "little"))
                if len(row := rows.read(taken)) < taken:
                    said = log.read().decode(errors="replace").strip()
                    raise MismatchError(said or "it crashed")
                return int.from_bytes(row, "little")

            self.drive(Session(self.parameters, self._places, run))
