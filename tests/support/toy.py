"""A tiny writable kernel that commits a chosen fault, for testing the testbench."""

import re
from pathlib import Path

import numpy as np

from bittrue.rtlgen.emit.design import Design

SOURCE = (Path(__file__).parents[1] / "tb" / "toy_kernel.sv").read_text()
FAULTS = re.findall(r"\w+", re.search(r"\{([^{]*)\} fault_e", SOURCE)[1])
SIZE = 40
CYCLES = SIZE + 2
TABLE = (1, 2, 3, 4)


def toy(fault="None", offsets=(5,), table=TABLE):
    return Design(
        top="toy_kernel",
        sources={"toy_kernel.sv": SOURCE},
        images={"weights/toy.mem": "".join(f"{value:02x}\n" for value in table)},
        x_address_bits=6,
        y_address_bits=6,
        input_bytes=SIZE,
        output_bytes=SIZE,
        cycle_limit=300,
        state_signal="state_q",
        state_names=("Idle", "Copy", "Drain", "Done"),
        upload=bytes([*offsets, FAULTS.index(fault)]),
    )


def samples(count=1):
    return np.random.default_rng(count).integers(-128, 128, (count, SIZE), dtype=np.int8)


def expected(inputs, offsets=(5,), table=TABLE):
    return (inputs + np.resize(table, SIZE) + sum(offsets)).astype(np.int8)
