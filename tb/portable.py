"""Run a generated design in a simulator other than Verilator, by treating it as a DUT."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.importers.toml.ports import Ports
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.dut.design import elaborated, with_ports_table
from bittrue.tb.dut.design_file import DesignFile
from bittrue.tb.dut.simulator import DutSimulator
from bittrue.tb.interfaces.packing import TensorSpec
from bittrue.tb.simulator import RtlRun
from bittrue.tb.sources import write_files


class Portable(ExitStack):
    """Works like a chunked `Simulator`, but sees only the design's ports."""

    def __init__(self, design: Design, simulator: str, seed: int, waves: Path | None) -> None:
        super().__init__()
        if design.upload is not None:
            raise InputError(f"a programmable core runs only in Verilator, not in {simulator}")
        self._seed, self._done = seed, 0
        self._inputs, self._outputs = (
            {name: sizes[n] for name, n in arrays.keys(word, range(len(sizes))).items()}
            for word, sizes in (
                ("input", design.input_packets or (design.input_bytes,)),
                ("output", design.output_packets or (design.output_bytes,)),
            )
        )
        specs = {
            name: TensorSpec((size,), 8, 8, True, name in self._outputs)
            for name, size in (self._inputs | self._outputs).items()
        }
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        write_files(folder, design.sources)
        sources = tuple(str(folder / name) for name in design.sources)
        # One cycle of reset is all that a generated design may need.
        dut = elaborated(DesignFile(sources=sources, top=design.top, reset_cycles=1), None)
        dut = replace(dut, file=with_ports_table(dut, Ports()), simulator=simulator, folders=())
        bound = dut.bind(specs, design.images)
        simulated = DutSimulator(bound, design.cycle_limit, waves, design.has_state)
        self._simulator = self.enter_context(simulated)

    def run(
        self, samples: NDArray[np.int8], design: Design | None = None, stress: bool = True
    ) -> RtlRun:
        ends = list(accumulate(self._inputs.values()))[:-1]
        given = [
            dict(zip(self._inputs, np.split(sample.astype(np.int64), ends), strict=True))
            for sample in samples
        ]
        numbers, seed = range(self._done, self._done + len(given)), str(self._seed)
        plain = self._simulator.run(given, numbers, seed)
        if stress and not self._done:
            self._simulator.run(given, numbers, seed, plain)
        self._done += len(given)
        outputs = [np.concatenate([each[name] for name in self._outputs]) for each in plain.outputs]
        return RtlRun(np.array(outputs, np.int8), (plain.cycles,) * len(given), ())
