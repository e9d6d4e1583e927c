"""The programmable core against cocotbext-axi's host and memory. The cases are in bus_bench.py.

Icarus is four-state, so it shows an X on the bus. Verilator runs the corrupted images, which read
memory that was never written, and starts every register at a random value.
"""

import itertools
import pickle
import struct
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cocotb_tools import config

from bittrue.base.cache import cached_folder, digest
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.descriptor import FIELDS, Store
from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.compiler import compile_for
from bittrue.rtlgen.external.core import configure
from bittrue.rtlgen.external.design import TOP, core_sources
from bittrue.rtlgen.external.image import read_layout
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.tb.dut.launch import _icarus
from bittrue.tb.process import cocotb_environment
from bittrue.tb.sources import write_files
from bittrue.tb.verilator import build
from bittrue.tb.verilator.toolchain import MODEL_FLAGS, Toolchain, random_start
from support.rtl import Wiring, as_graph, random_inputs

BENCH = Path(__file__).with_name("bus_bench.py")
ORDER, BLOCKED = (
    "slaves_that_wait_for_the_other_write_channel",
    "writes_blocked_until_every_queue_is_full",
)
ALL = ["registers", "random_stalls", ORDER, BLOCKED, "bus_errors", "aborts", "refusals"]
ARRAYS = {  # by the bus's bits. A beat of results is wider than, or narrower than, a bus word.
    32: {"lanes": 8, "in_lanes": 1, "requantisers": 8},
    64: {"lanes": 4, "in_lanes": 2, "requantisers": 1},
    128: {"lanes": 4, "in_lanes": 1, "requantisers": 4},
}


def weights(*shape):
    return np.random.default_rng(1).integers(-127, 128, shape)


def linear(rows, inputs, outputs):
    return Linear((rows, inputs), weights(outputs, inputs), Requant.from_scale(0.005))


def tiled():
    """Its middle tensor is too large for the buffer, so it is stored and then loaded again."""
    add = Wiring((1, 7, 5, 1))
    x = add(Conv2d((1, 7, 5, 1), weights(9, 1, 3, 1), Requant.from_scale(0.005), padding="same"), 0)
    x = add(Conv2d((1, 7, 5, 9), weights(3, 2, 1, 9), Requant.from_scale(0.003), stride=2), x)
    return add.graph("tiled", (0,), (x,))


MODELS = {"small": linear(7, 3, 19), "tiled": tiled()}
LARGE = {  # each kind of unit, with more results than the write queues hold
    "linear": linear(60, 1, 40),
    "raw sums": RawSums(linear(120, 1, 20)),
    "softmax": Softmax((60, 40), 0.1),
    "formula": Formula(operand(0, (30, 1), np.int8) * operand(1, (1, 20), np.int8), np.int32),
}


def corruptible_words(image, bus_bytes):
    """Return the offsets of the commands' words, the descriptors', and those that aim a burst."""
    commands = range(read_layout(image).header.commands, len(image) - 4, abi.COMMAND_BYTES)
    names = [name for name in reversed(FIELDS) for _ in range(FIELDS[name][0])]
    fields = []
    for at in commands:
        source, *_, select, _, _ = struct.unpack_from("<8I", image, at)
        if select >> Store.DESCRIPTOR.number & 1:
            fields += zip(names, itertools.count(source, bus_bytes))
    return [
        [at + word for at in commands for word in range(0, abi.COMMAND_BYTES, 4)],
        [at for _, at in fields],
        [at for name, at in fields if name in ("destination", "skip")],
    ]


def prepared(core, model):
    graph = as_graph(model)
    compiled, inputs = compile_for(core, Schedule(graph)), random_inputs(graph, 1)
    golden = evaluate_graph(graph, inputs)
    return {
        "image": compiled.image,
        "input": b"".join(inputs[each].tobytes() for each in graph.inputs),
        "expected": b"".join(golden[each].tobytes() for each in graph.outputs),
        "cycles": compiled.cycles,
        "passes": len(compiled.results),
        "targets": corruptible_words(compiled.image, core.bus_bytes),
    }


def in_icarus(sources, folder):
    write_files(folder, {**sources, "options": "+timescale+1ns/1ps\n"})
    command = [_icarus() / "iverilog", "-g2012", "-f", "options", "-s", TOP, *sources]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return [_icarus() / "vvp", "-n", "-m", config.lib_entry("vpi", "icarus"), "a.out"]


def in_verilator(sources, _):
    """Build without the core's assertions, which a corrupted image may rightly break."""
    tools, main = Toolchain(timing=True), Path(build.__file__).with_name("main.cpp").read_text()
    public = f'`verilator_config\npublic_flat_rw -module "{TOP}" -var "*"\n'
    public += 'public_flat_rd -module "bt_dma" -var "almost_full"\n'
    sources = {"public.vlt": public, **sources}
    arguments = [*MODEL_FLAGS, "-DSYNTHESIS", "--timing", "--timescale", "1ns/1ps", "--vpi"]
    arguments += ["--top-module", TOP, *sources]

    def fill(folder):
        write_files(folder, {**sources, "main.cpp": main})
        tools.verilate(folder, TOP, arguments)
        flags = ["-Imodel", "-DBT_WAVES=0", "-DBT_COVERAGE=0", f"-I{build.cocotb_main().parent}"]
        objects = tools.compile_model(folder, flags, "-O1", build.cocotb_main().read_bytes())
        tools.link(folder, objects, *build.libraries(tools, waves=False))

    key = digest(tools.identity, main, *arguments, *sources.values())
    return [cached_folder("rtl", key, fill) / "simulator", *random_start(1)]


def run_bench(folder, bus_bits, cases, simulator=in_icarus, rounds=1, large=("linear",)):
    options = Options(
        **ARRAYS[bus_bits],
        memory="external",
        bus_bits=bus_bits,
        activation_buffer=256,
        weight_buffer=256,
        formulas="formula" in large,
    )
    core = configure(Schedule(MODELS["tiled"]), options)
    models = MODELS | {name: LARGE[name] for name in large}
    job = {"seed": bus_bits, "rounds": rounds, "large": large}
    job["models"] = {name: prepared(core, each) for name, each in models.items()}
    (folder / "job").write_bytes(pickle.dumps(job))
    environment = cocotb_environment(TOP, BENCH.stem)
    environment["PYTHONPATH"] += f":{BENCH.parent}"
    environment |= {"BUS_JOB": "job", "COCOTB_TEST_FILTER": "|".join(f"\\.{n}$" for n in cases)}
    if simulator is in_icarus:
        del environment["COCOTB_TRUST_INERTIAL_WRITES"]
    command = simulator(core_sources(core), folder)
    run = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    print(run.stdout, run.stderr)
    results = ElementTree.parse(folder / "results.xml").iter("testcase")
    passed = {each.get("name") for each in results if each.find("failure") is None}
    assert (passed, run.returncode, "ERROR:" in run.stdout) == (set(cases), 0, False)


@pytest.mark.parametrize(
    ("bus_bits", "others"), [(32, [ORDER]), (64, ["registers", "aborts"]), (128, ["refusals"])]
)
def test_the_bus_in_a_four_state_simulator(bus_bits, others, tmp_path):
    run_bench(tmp_path, bus_bits, ["random_stalls", "bus_errors", *others])


@pytest.mark.long
def test_every_case_and_corrupted_images(tmp_path):
    run_bench(tmp_path, 32, [*ALL, "corrupted_images"], in_verilator, rounds=3, large=list(LARGE))
