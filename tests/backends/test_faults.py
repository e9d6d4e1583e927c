"""A PASS means something only if each backend can FAIL."""

import copy
import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

import bittrue
from bittrue.backends import rtl
from bittrue.backends.table import BACKENDS
from bittrue.cli import main
from bittrue.golden.graph import Graph, Stored
from bittrue.golden.ops.elementwise import Lookup
from bittrue.golden.reference import accumulators
from bittrue.isa import fusion as gpu


@pytest.fixture
def corrupt(monkeypatch):
    """Changes the layer that a generator is given, or what it gives back."""

    def corrupt(backend, before=lambda layer: layer, after=lambda product: product):
        module, name = (rtl, "generate") if backend == "rtl" else (gpu, "compile_layer")
        real = getattr(module, name)

        def generate(source, *rest, **options):
            if backend == "rtl":
                nodes = tuple(replace(node, layer=before(node.layer)) for node in source.nodes)
                return after(real(replace(source, nodes=nodes), *rest))
            if backend != rest[0]:
                return real(source, *rest, **options)
            return after(real(before(source), *rest, path="plain", **options))

        monkeypatch.setattr(module, name, generate)

    return corrupt


def with_wrong_weight(layer):
    changed = copy.copy(layer)
    changed.weights = layer.weights.copy()
    changed.weights[3].flat[5] ^= 0x40
    return changed


def edited(pattern, replacement):
    def edit(program):
        text, count = re.subn(pattern, replacement, program.text, count=1)
        assert count == 1
        return replace(program, listing=replace(program.listing, text=text))

    return edit


def test_a_design_that_departs_from_the_cycle_model_fails(corrupt):
    corrupt("rtl", after=lambda design: replace(design, cycles=design.cycles + 1))
    report = bittrue.simulate("linear", "rtl")
    assert not report
    assert "the cycle model says" in str(report)


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_wrong_weight_is_found_and_described(corrupt, backend):
    corrupt(backend, before=with_wrong_weight)
    layer = bittrue.load("conv2d").nodes[0].layer
    x = np.random.default_rng(1).integers(-128, 128, (2, 16, 16, 8), np.int8)
    x[0] = layer.input_zero_point  # the first sample cannot see any weight
    report = bittrue.simulate(layer, backend, input=x)
    assert (report.exit_code, bool(report)) == (1, False)
    got, golden = report.outputs[backend], report.outputs["golden"]
    wrong = np.argwhere(got != golden)
    assert set(wrong[:, 3]) == {3}
    _, y, z, _ = first = tuple(wrong[0])
    assert (
        f"{backend}: layer 0 (conv2d): {len(wrong)} of 9,728 outputs differ from the golden model\n"
        f"  first in sample 1 at [batch=0, y={y}, x={z}, channel=3]: got {got[first]}, "
        f"golden {golden[first]} (accumulator {accumulators(layer, x)[first]})"
    ) in str(report)


@pytest.mark.parametrize(
    ("backend", "pattern", "replacement"),
    [
        ("ptx", r"\bmin\.s32", "max.s32"),
        ("sass", r"LDG\.E\.S8|S8\.S8", lambda found: found[0].replace("S8", "U8", 1)),
        ("rdna", r"global_load_i8", "global_load_u8"),
        ("air", r"= sext i8 ", "= zext i8 "),
    ],
)
def test_one_wrong_instruction_is_found(corrupt, backend, pattern, replacement):
    corrupt(backend, after=edited(pattern, replacement))
    assert bittrue.simulate("conv2d", backend).backends[backend].mismatch


def test_one_wrong_line_of_rtl_is_found(corrupt):
    def edit(design):
        source = design.sources["bt_requant.sv"]
        wrong = source.replace("scaled < 0 ? -1 : 1", "scaled < 0 ? 1 : 1")  # negative ties only
        assert wrong != source
        return replace(design, sources={**design.sources, "bt_requant.sv": wrong})

    corrupt("rtl", after=edit)
    mismatch = bittrue.simulate("int4", "rtl").backends["rtl"].mismatch
    assert (mismatch.accumulator < 0, mismatch.got - mismatch.expected) == (True, 1)


@pytest.mark.parametrize("value", [0, -51])  # -51 is the usual fill, 0xCD
def test_an_output_that_is_never_stored_cannot_pass(corrupt, value):
    corrupt("ptx", after=edited(r".*\bst\.global.*", ""))
    layer = bittrue.Linear((1, 1), [[0]], bittrue.Requant(0, 0), output_zero_point=value)
    mismatch = bittrue.simulate(layer, "ptx").backends["ptx"].mismatch
    assert (mismatch.expected, mismatch.stored_by) == (value, "never stored by any thread")


@pytest.mark.parametrize("backend", ["ptx", "sass", "rdna", "air"])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_wrong_output_names_the_instruction_and_thread_that_stored_it(corrupt, backend, axes):
    table = np.arange(-128, 128, dtype=np.int8)
    layer = Lookup((1, 5, 7, 11), table)
    corrupt(backend, before=lambda _: Lookup(layer.input_shape, np.where(table == 9, 0, table)))
    graph = Graph.chain(layer)
    shape = tuple(layer.input_shape[axis] for axis in axes)
    graph = replace(graph, stored={graph.outputs[0]: Stored("y", shape, axes)})
    x = np.zeros((2, 5, 7, 11), np.int8)
    x[1].flat[200] = 9  # each thread has one element
    report = bittrue.simulate(graph, backend, input=x)
    block, thread = divmod(200, gpu.compile_layer(layer, backend).launch.block[0])
    place = rf"block \({block}, 0, 0\), wave {thread // 32}, lane {thread % 32}"
    store = r"stored by line \d+ \(.*(st\.global|STG|store).*\)"
    assert re.search(rf"got 0, golden 9\n  {store}: {place};", str(report))


@pytest.mark.parametrize("backend", ["rdna", "rtl"])
def test_the_first_layer_to_diverge_is_named(corrupt, backend):
    random, requant = np.random.default_rng(2), bittrue.Requant.from_scale(0.002)
    layers = [
        bittrue.Linear((1, 20), random.integers(-99, 99, (20, 20)), requant) for _ in range(3)
    ]
    corrupt(backend, before=lambda each: with_wrong_weight(each) if each is layers[1] else each)
    report = bittrue.simulate(Graph.chain(*layers), input=random.integers(-128, 128, (2, 20)))
    assert [name for name, result in report.backends.items() if not result.passed] == [backend]
    assert (report.backends[backend].mismatch.layer, report.backends["rtl"].compared) == (1, 120)
    assert (report.outputs[backend] != report.outputs["golden"]).any()  # it ran on its own results


def test_a_fault_is_a_row_and_the_others_still_run(corrupt, tmp_path, capsys):
    corrupt("ptx", after=edited(r"\bmin\.s32", "mystery.s32"))
    summary, out = tmp_path / "r.json", ["--out", str(tmp_path)]
    command = ["sim", "linear", "--backend", "ptx,air", "--seed", "9", "--json", str(summary)]
    assert main([*command, *out]) == 1
    printed = capsys.readouterr().out
    assert re.search(r"ptx +FAIL.*\nair +PASS.*\n\nptx: layer 0 \(linear\): .*mystery", printed)
    result = json.loads(summary.read_text())["backends"]["ptx"]
    assert f"replay: {result['replay']}" in printed
    assert shlex.split(result["replay"])[1:] == ["sim", "linear", "--backend", "ptx", "--seed", "9"]
