"""Runs samples through a DUT, in whichever simulator was chosen."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bittrue.base import files
from bittrue.errors import BittrueError, ExecutionError
from bittrue.tb.dut.design import DutDesign
from bittrue.tb.dut.launch import launcher
from bittrue.tb.dut_bench.job import (
    AFTER_FAULT,
    END,
    FIRST_RESET,
    MARK,
    POWER_UP,
    DutJob,
    Harness,
    Recording,
    Result,
)
from bittrue.tb.interfaces.base import Sample
from bittrue.tb.messages import Fault
from bittrue.tb.process import SimulatorProcess

# A failed assertion's place and message, as Verilator, Icarus and GHDL print them.
_FAILURE = re.compile(
    r"^(?:(?:\[\d+\] )?%(?:Error|Fatal): (?P<place>.+?:\d+): Assertion failed in (?P<scope>\S+?):? "
    r"|(?:ERROR|FATAL): (?P<icarus>.+?:\d+): ?"
    r"|(?P<ghdl>.+?:\d+):\d+:@\w+:\((?:assertion|report) (?:error|failure)\): )(?P<what>.*)",
    re.MULTILINE,
)
_BAD_IMAGE = re.compile(r"^(?:%Warning|ERROR): (.*\$readmem.*)", re.MULTILINE)
_CASE = re.compile(r"(?i)unique|priority|synthesis \w+_case")


class DutSimulator(ExitStack):
    """Builds and starts a DUT's simulation on first use, and keeps it running.

    `waves` gets the waveform of the first job that fails, or else of the first job.
    """

    def __init__(
        self,
        design: DutDesign,
        cycle_limit: int,
        waves: Path | None = None,
        has_state: bool = False,
    ) -> None:
        super().__init__()
        self._has_state = has_state
        self.design, self._cycle_limit, self._waves = design, cycle_limit, waves
        self.coverage: dict[str, bool] = {}
        self._process: SimulatorProcess | None = None
        self._folder: Path | None = None
        self._has_waves = self._has_failed = False

    def run(
        self,
        samples: Sequence[Sample],
        numbers: range,
        seed: str,
        plain: Result | None = None,
        effort: float = 1,
    ) -> Result:
        """Run samples from power-up. Given their `plain` result, run the stress scenarios."""
        process, harness = (
            self._live_process(),
            replace(self.design.harness, has_state=self._has_state),
        )
        waves = str(self._draft) if self._draft else None
        job = DutJob(harness, samples, numbers, seed, self._cycle_limit, waves, plain, effort)
        try:
            result = self._ask(process, job)
        except ExecutionError:
            self.keep_waves()
            raise
        if not self._has_waves:
            self.keep_waves(failed=False)
        for point, hit in result.coverage.items():
            self.coverage[point] = hit or self.coverage.get(point, False)
        return result

    def run_as(self, harness: Harness, samples: Sequence[Sample]) -> Result:
        """Run samples with another harness on the same build, to test a design file's variation."""
        job = DutJob(harness, samples, range(0), "", self._cycle_limit, None)
        return self._ask(self._live_process(), job)

    def record(self, samples: Sequence[Sample], seed: str, recording: Recording) -> Result:
        """Run from a reset, and return the steps for a board to play."""
        harness, limit = self.design.harness, self._cycle_limit
        job = DutJob(harness, samples, range(0), seed, limit, None, recording=recording)
        return self._ask(self._live_process(), job)

    def keep_waves(self, failed: bool = True) -> None:
        """Save the last job's waveform, unless an earlier failure's is already saved."""
        if self._waves and self._draft and self._draft.exists() and not self._has_failed:
            files.write(self._waves, self._draft.read_bytes())
            self._has_waves, self._has_failed = True, failed

    @property
    def _draft(self) -> Path | None:
        return self._folder / "waves.fst" if self._waves and self._folder else None

    def _live_process(self) -> SimulatorProcess:
        if not self._folder:
            self._folder = Path(tempfile.mkdtemp(prefix="bittrue-"))
            self.callback(self._end)
            self._launch, self._lasts = launcher(self.design, self._folder, self._draft)
        if not (self._process and self._process.running):
            design = self.design
            self._process = SimulatorProcess(self._launch, design.images, design.dut.folders)
        return self._process

    def _end(self) -> None:
        if self._process:
            self._process.close()
        if self._folder:
            shutil.rmtree(self._folder)
        self._folder = None

    def _ask(self, process: SimulatorProcess, job: DutJob) -> Result:
        name = self.design.dut.top
        try:
            reply = process.ask(job)
            log = process.new_output() if self._lasts else process.finish()
        except BittrueError as error:  # some simulators end at a fatal assertion
            reply, log = error, process.last_output
        if image := _BAD_IMAGE.search(log):
            raise ExecutionError(f"{name} could not load a memory image: {image[1]}.")
        # A simulator that exits after each job also runs final blocks after the stress, where they
        # do not count.
        ignored = END if job.plain and not self._lasts else None
        for stage, failure in _failures(log):
            if stage not in (ignored, AFTER_FAULT):
                raise ExecutionError(f"{name} {_worded(failure)}, {stage}.")
        if isinstance(reply, Fault):
            raise ExecutionError(f"{name} {reply.what or 'called $stop'}, {reply.stage}.")
        if isinstance(reply, BittrueError):
            raise reply
        assert isinstance(reply, Result)
        return reply


def _failures(log: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each assertion failure in a log, with the stage in which it happened.

    Registers hold random values until the first reset ends. So a failure before then counts only if
    it happens in every power-up, as a failed parameter check would.
    """
    before, *marked = re.split(rf"(?m)^{MARK}(.*)\n", log)
    sections = list(zip(marked[::2], marked[1::2], strict=True))
    starts = [text for stage, text in sections if stage == POWER_UP] or [""]
    resets = [text for stage, text in sections if stage == FIRST_RESET]
    ended_in_reset = bool(sections) and sections[-1][0] == FIRST_RESET
    early = {POWER_UP: [before + starts[0], *starts[1:]]}
    early |= {FIRST_RESET: resets} if len(resets) > 2 or ended_in_reset else {}
    for stage, texts in early.items():
        places = [{_place(found) for found in _FAILURE.finditer(text)} for text in texts]
        for found in _FAILURE.finditer(texts[0]):
            if all(_place(found) in each for each in places) and not _CASE.search(found["what"]):
                yield stage, found
    for stage, text in sections:
        if stage not in (POWER_UP, FIRST_RESET):
            yield from ((stage, found) for found in _FAILURE.finditer(text))


def _place(found: re.Match[str]) -> str:
    return str(found["place"] or found["icarus"] or found["ghdl"])


def _worded(found: re.Match[str]) -> str:
    scope = f" ({found['scope'].partition('.')[2]})" if found["scope"] else ""
    return f"failed an assertion at {_place(found)}{scope}: {found['what'].rstrip('.')}"
