"""Run samples through a generated design, under Verilator and cocotb."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bittrue.base import files, progress
from bittrue.errors import ExecutionError, InputError
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.messages import Alive, Fault, Job
from bittrue.tb.process import Launch, SimulatorProcess, cocotb_environment
from bittrue.tb.sources import HARNESS_TOP
from bittrue.tb.verilator.build import build
from bittrue.tb.verilator.coverage import Hits, read
from bittrue.tb.verilator.toolchain import random_start

_STRESS_RUNS = 3.5  # on average
_ASSERTION = re.compile(r"%(?:Error|Fatal): (.+?:\d+): Assertion failed in (\S+?):? (.*)")
_BAD_IMAGE = re.compile(r"%Warning: (.*\$readmem.*)")  # Verilator would carry on without it


@dataclass(frozen=True)
class RtlRun:
    outputs: NDArray[np.int8]  # (samples, output bytes)
    cycles: tuple[int, ...]  # of each sample, from start to done; on a stream, the first sample's
    probed: tuple[bytes, ...]  # what the design's probe saw of each sample


class Simulator:
    """A context manager that builds `design` and holds one live simulation of it.

    `seed` fixes the first values of registers and memories, and the stress. `waves` names an FST
    file, which is complete on leaving the context. After any error the next `run` works as usual.
    With `chunked`, each run continues the last: samples are numbered on, and stressed only once.
    """

    def __init__(
        self,
        design: Design,
        *,
        seed: int = 0,
        waves: Path | None = None,
        coverage: str | None = None,
        chunked: bool = False,
    ) -> None:
        self._chunked, self._done = chunked, 0
        self._coverage = coverage
        self._design = design
        self._seed = seed
        self._waves = waves
        self._draft: Path | None = None  # of the waves, so that two runs never write one file
        self._stack = ExitStack()
        self._process: SimulatorProcess | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._waves:
                self._draft = stack.enter_context(files.drafting(self._waves)).absolute()
            self._live_process()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            if self._process:
                self._process.close()

    def run(
        self, samples: NDArray[np.int8], design: Design | None = None, stress: bool = True
    ) -> RtlRun:
        """Runs `samples`, of shape (n, input bytes), one after another with no reset between.

        `design` may be another writable design with the same sources. With `stress`, the first
        sample must give the same result after a reset in mid-run, and straight after another run.
        """
        design = design or self._design
        self._check(samples, design)
        process = self._live_process()
        job = Job(
            samples=[sample.tobytes() for sample in samples],
            output_bytes=design.output_bytes,
            upload=design.upload,
            cycle_limit=design.cycle_limit,
            state_names=design.state_names,
            pass_names=design.pass_names,
            first_sample=self._done,
            stress=stress and not self._done,
            seed=self._seed,
            interface=design.interface,
            stream_bytes=design.stream_bytes,
            input_packets=design.input_packets,
            output_packets=design.output_packets,
            has_state=design.has_state,
        )
        self._done += len(samples) if self._chunked else 0
        runs = len(samples) + (_STRESS_RUNS if job.stress else 0)
        with progress.bar() as advance:

            def alive(sign: Alive) -> None:
                if each := design.cycles or sign.sample_cycles:
                    advance(sign.cycles / (each * runs))

            reply = process.ask(job, alive)
        log = process.new_output()
        name = design.top
        if image := _BAD_IMAGE.search(log):
            process.close()  # so that the next run is refused too
            raise ExecutionError(f"{name} could not load a memory image: {image[1]}.")
        if isinstance(reply, Fault):
            raise ExecutionError(f"{name} {reply.what or _assertion(log)}, {reply.stage}.")
        outputs = np.stack([np.frombuffer(run.output, np.int8) for run in reply])
        return RtlRun(
            outputs, tuple(run.cycles for run in reply), tuple(run.probed for run in reply)
        )

    def take_coverage(self) -> Hits:
        """Return the coverage since the last call. The counts of a process that died are lost."""
        process = self._process
        return read(process.take_coverage()) if process and process.running else Hits()

    def executable(self) -> Path:
        return build(self._design, waves=self._draft is not None, coverage=self._coverage)

    def _live_process(self) -> SimulatorProcess:
        if not (self._process and self._process.running):
            command = [str(self.executable()), *random_start(self._seed)]
            command += ["--trace", "--trace-file", str(self._draft)] if self._draft else []
            environment = cocotb_environment(HARNESS_TOP, "bittrue.tb.bench.server")
            launch = Launch(command, environment, writes_waves=self._draft is not None)
            self._process = SimulatorProcess(launch, self._design.images)
        return self._process

    def _check(self, samples: NDArray[np.int8], design: Design) -> None:
        if _hardware(design) != _hardware(self._design):
            raise InputError(
                f"This simulator holds other hardware than the {design.top} given: "
                "only the upload and the tensor sizes may differ."
            )
        for size, bits in (
            (design.input_bytes, design.x_address_bits),
            (design.output_bytes, design.y_address_bits),
        ):
            if size > 2**bits:
                raise InputError(f"{design.top} cannot reach {size} bytes by {bits} address bits.")
        if (
            samples.dtype != np.int8
            or samples.shape[1:] != (design.input_bytes,)
            or not len(samples)
        ):
            raise InputError(
                f"{design.top} takes int8 samples of shape (1 or more, {design.input_bytes}), "
                f"not {samples.dtype} of shape {samples.shape}."
            )


def _hardware(design: Design) -> tuple[object, ...]:
    ports = design.x_address_bits, design.y_address_bits, design.upload is None
    return design.top, design.sources, design.images, ports


def _assertion(log: str) -> str:
    """Describe the first assertion failure in a log, as words to follow the design's name."""
    if not (found := _ASSERTION.search(log)):
        return "called $stop"
    place, scope, message = found.groups()
    if not re.search(r"\.dut\b", scope):
        return message
    return f"failed an assertion at {place} ({scope.partition('.')[2]}): {message.rstrip('.')}"
