"""Reports and suites for models with state, or with tensors wider than int8."""

from dataclasses import replace

import numpy as np
import pytest

import bittrue
from bittrue.backends.gpu import GpuBackend
from bittrue.check.compare import compare_node
from bittrue.check.stimulus import golden_tensors
from bittrue.golden.graph import Graph, Node
from bittrue.golden.importers.decompose.joins import with_short_joins
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat
from bittrue.golden.ops.weighted import Linear, RawSums
from bittrue.golden.quant.rounding import Requant
from support.stateful import FRAMES, running_sum

ONE = Requant.from_scale(1.0)


def test_info_lists_the_state():
    info = bittrue.info(running_sum())
    assert "\nstate: int32 2x3\n" in str(info)
    assert info.to_json()["state"] == [{"dtype": "int32", "shape": (2, 3)}]


def test_info_counts_the_weights_of_raw_sums_and_many_equal_operands():
    info = bittrue.info(RawSums(Linear((1, 4), np.full((3, 4), 127), ONE)))
    assert (info.weight_bytes, info.layers[0].accumulator_bits) == (12, 17)
    assert "1x3, 9 of 1x2 " in str(bittrue.info(Concat([(1, 3), *[(1, 2)] * 9], 1)))


@pytest.mark.parametrize(
    "layer",
    [
        RawSums(Linear((1, 2), [[1, 1]], ONE, bias=2**31 - 2)),
        MatMul([(1, 40_000), (40_000, 1)], (-128, -128), Requant.from_scale(1e-8)),
    ],
)
def test_sums_that_wrap_are_foreseen_and_counted(layer):
    assert any("and wrap at 32" in each for each in bittrue.info(layer).warnings)
    given = [np.full(shape, 127, np.int8) for shape in layer.input_shapes]
    named = dict(zip(("input_0", "input_1"), given, strict=True)) if given[1:] else given[0]
    warnings = bittrue.simulate(layer, "ptx", input=named).warnings
    assert any("1 of 1 sums do not fit 32 bits" in each for each in warnings)


def test_a_wrong_int64_is_reported_to_its_last_bit(monkeypatch):
    def run(self, golden):
        execution = honest(self, golden)
        execution.tensors[1][0, 1] += 20
        return execution

    honest, large = GpuBackend.run, 2**62
    monkeypatch.setattr(GpuBackend, "run", run)
    layer = Formula(operand(0, (3,), np.int16) + large, np.int64)
    report = bittrue.simulate(layer, "ptx", input=np.int16([1, 2, 3]))
    mismatch = report.backends["ptx"].mismatch
    assert f"got {large + 22}, golden {large + 2}\n  stored by" in str(mismatch)
    assert mismatch.heat.whole.cells == ("040",)
    assert str(large + 22) in report.to_html()


def test_a_suite_runs_each_file_as_one_sequence(monkeypatch, tmp_path):
    def run(self, golden):
        lengths.append(len(golden[0]))
        return honest(self, golden)

    honest, lengths = GpuBackend.run, []
    monkeypatch.setattr(GpuBackend, "run", run)
    monkeypatch.setattr("bittrue.regression.suite.load", lambda *_, **__: running_sum())
    monkeypatch.chdir(tmp_path)
    for name, frames in ("a", FRAMES), ("b", np.tile(FRAMES, (25, 1, 1))):
        np.savez(name, input=frames, output=(100_000 + frames.cumsum(axis=0)).astype(np.int32))
    files = ", ".join(f'{{input = "{name}.npz", expect = "{name}.npz"}}' for name in "ab")
    suite = f'[[test]]\ntarget = "linear"\nbackends = "ptx"\nrandom = 3\nvectors = [{files}]'
    (tmp_path / "suite.toml").write_text(suite)
    report = bittrue.regress("suite.toml", jobs=1)
    assert report.passed, str(report)
    assert lengths == [8, 5, 125, 3]


def test_a_long_concat_is_joined_in_groups_that_air_can_bind():
    tables = [np.arange(127, -129, -1) if n % 2 else None for n in range(70)]
    graph = Graph.chain(Concat([(2, 1 + n % 3) for n in range(70)], 1, tables))
    grouped = with_short_joins(graph)
    assert [len(node.inputs) for node in grouped.nodes] == [29, 29, 12, 3]
    outputs = bittrue.simulate(grouped, "air").outputs
    assert np.array_equal(outputs["air"], bittrue.simulate(graph, "golden").outputs["golden"])


def test_a_fault_is_not_blamed_on_an_earlier_layer_that_reads_it_a_frame_later(monkeypatch):
    def launch(self, stage, *args):
        outputs, instructions = honest(self, stage, *args)
        return outputs + (stage.node.index == 1), instructions

    honest = GpuBackend._launch
    monkeypatch.setattr(GpuBackend, "_launch", launch)
    graph, shape = running_sum(), FRAMES.shape[1:]
    add = Formula(operand(0, shape, np.int16) + operand(1, shape, np.int32), np.int32)
    copy = Formula(operand(2, shape, np.int32), np.int32)
    graph = replace(graph, nodes=(Node(0, add, (0, 1), 2), Node(1, copy, (2,), 3)))
    result = bittrue.simulate(graph, "ptx", input=FRAMES).backends["ptx"]
    assert (result.mismatch.layer, result.mismatch.sample) == (1, 0)
    assert tuple(result.by_layer) == ("downstream", "fail")


def test_a_constant_step_inside_an_operator_is_no_weak_data():
    x = operand(0, (9,))
    graph = Graph.chain(Formula(x & 0, np.int8), Formula(x + np.arange(9), np.int8))
    assert "every output is 0" in bittrue.simulate(graph, "golden").warnings[0]
    as_one = replace(graph, nodes=tuple(replace(node, index=0) for node in graph.nodes))
    assert not bittrue.simulate(as_one, "golden").warnings


def test_wrong_raw_sums_are_diagnosed():
    layer = Linear((4, 5), np.arange(15).reshape(3, 5), ONE, bias=[900, -70, 3])
    graph = Graph.chain(RawSums(layer))
    golden = golden_tensors(graph, None, 0)
    got = (golden[1] - layer.bias).astype(np.int32)
    assert "a missing bias" in compare_node(graph, graph.nodes[0], golden, got).explained_by
