"""What the GPU backends do around their kernels: state, shared kernels and the wiring file."""

import json

import numpy as np
import pytest

import bittrue
from bittrue.backends.base import Settings
from bittrue.backends.gpu import GpuBackend
from bittrue.golden import reference
from bittrue.golden.graph import Graph
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.movement import Reshape
from bittrue.isa.fusion import compile
from bittrue.sim import run as interpreters
from support.stateful import FRAMES, running_sum


@pytest.mark.parametrize("isa", ["ptx", "sass", "rdna", "air"])
def test_a_backend_carries_its_own_state(isa):
    graph = running_sum()
    golden = reference.evaluate_graph(graph, {0: FRAMES})
    spoilt = {tensor: values * (tensor == 0) for tensor, values in golden.items()}
    backend = GpuBackend(isa, graph, Settings())
    for _ in range(2):  # each run starts from a reset
        got = backend.run(spoilt).tensors[graph.outputs[0]]
        np.testing.assert_array_equal(got, 100_000 + FRAMES.cumsum(axis=0))


def test_the_wiring_file_is_enough_to_run_the_frames(tmp_path):
    bittrue.generate(running_sum(), "ptx", out=tmp_path)
    (path,) = tmp_path.rglob("wiring.json")
    wiring, initial = json.loads(path.read_text()), np.load(path.with_name("state.npz"))
    tensors = {each["tensor"]: initial[name] for name, each in wiring["state"].items()}
    for frame in FRAMES:
        tensors[wiring["inputs"]["input"]] = frame
        for kernel in wiring["kernels"]:
            folder = path.parent / kernel["folder"]
            buffers = dict(np.load(folder / "inputs.npz"))
            buffers |= {name: tensors[tensor] for name, tensor in kernel["reads"].items()}
            ran = bittrue.run(folder / "kernel.ptx", folder / "launch.json", buffers)
            tensors |= {tensor: ran.buffers[name] for name, tensor in kernel["writes"].items()}
        tensors |= {each["tensor"]: tensors[each["next"]] for each in wiring["state"].values()}
    assert np.array_equal(tensors[wiring["outputs"]["output"]], 100_000 + FRAMES.sum(axis=0))


def test_equal_layers_are_compiled_and_decoded_once(monkeypatch):
    steps = [Formula(operand(n, (2, 3)) * factor, np.int8) for n, factor in enumerate((3, 3, 5, 3))]
    tables = [Lookup((2, 3), np.roll(CODES, n)) for n in (1, 2)]
    graph = Graph.chain(*steps, *tables)
    assert len({id(stage.program) for stage in compile(graph, "ptx")}) == 4

    decoded, load = [], interpreters.load
    monkeypatch.setattr(interpreters, "load", lambda *args: decoded.append(args) or load(*args))
    samples = np.random.default_rng(0).integers(-128, 128, (150, 2, 3), np.int8)  # two chunks
    assert bittrue.simulate(graph, "ptx", input=samples).passed
    assert len(decoded) == 3  # the tables differ only in a buffer


def test_only_a_reshape_that_gives_an_output_has_a_kernel():
    flatten, unflatten = Reshape((2, 3), (6,)), Reshape((6,), (2, 3))
    graph = Graph.chain(flatten, unflatten, Lookup((2, 3), CODES[::-1]), flatten)
    assert [(s.inputs, s.node.output) for s in compile(graph, "ptx")] == [((0,), 3), ((3,), 4)]
    assert bittrue.simulate(graph, "ptx").passed


def test_a_kernel_keeps_its_layers_folder_when_it_is_the_only_one_left(tmp_path):
    bittrue.generate(Graph.chain(Reshape((2, 3), (6,)), Lookup((6,), CODES)), "ptx", out=tmp_path)
    (path,) = tmp_path.rglob("wiring.json")
    assert json.loads(path.read_text())["kernels"] == [
        {"folder": "layer1", "reads": {"x": 0}, "writes": {"y": 2}}
    ]
    assert (path.parent / "layer1/kernel.ptx").exists()
