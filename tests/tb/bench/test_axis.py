"""The AXI4-Stream wrapper, and the bench that checks it."""

from dataclasses import replace

import numpy as np
import pytest

from bittrue import Conv2d, ExecutionError, InputError, Linear, Requant, simulate
from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.elementwise import CODES, Add, Lookup
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options
from bittrue.tb.simulator import Simulator
from bittrue.tb.verilator.lint import lint, lint_harness

AXIS = {"interface": "axis"}
FAULTS = {
    "no TLAST": ("{out_last_i, out_byte_i}", "{out_last_i && fault != 1, out_byte_i}"),
    "valid in reset": ("m_valid && !rst_i", "rst_i ? fault == 2 : m_valid"),
    "ignores ready": (".ready_i(m_ready_i), .data_o", ".ready_i(m_ready_i || fault == 3), .data_o"),
    "never starts": ("in_valid_o && !done_i", "in_valid_o && !done_i && fault != 4"),
    "no flag": (".error_o(frame_error_o)", ".error_o(error)"),
}
SWITCH = """
  logic [7:0] faults[1], fault;
  logic error;
  initial $readmemh("fault.mem", faults);
  assign fault = faults[0];
  assign frame_error_o = error && fault != 5;
  logic [7:0] held_byte;
"""
WIDE = Options(2, interface="axis", stream_bits=32, writable=True)
# A module, its text, the faulty text, and what the bench must say.
WIDE_FAULTS = {
    "always keeps": (
        "axis_packer",
        "keep_o <= valid_i ? grown",
        "keep_o <= ON && valid_i && last_i ? '1 : valid_i ? grown",
        "had TKEEP wrong on beat 1 of a 1-byte tensor",
    ),
    "takes a null byte": (
        "axis_unpacker",
        "valid_i ? keep_i",
        "ON && valid_i && !last_i ? '1 : valid_i ? keep_i",
        "under stalls",
    ),
    "takes the filler": (
        "axis_wide_ports",
        "|| filler)",
        "|| (filler && !ON))",
        "left frame_error low, after a packet of 299 bytes and an empty last beat",
    ),
    "uploads the filler": (
        "axis_upload",
        "!filler)",
        "(ON || !filler))",
        r"left frame_error low, after an upload of \d+ bytes and an empty last beat",
    ),
    "runs on a long upload": (
        "upload_arbiter",
        "<= last_i && whole_i",
        "<= ON ? whole_i || (loaded_q && last_i) : last_i && whole_i",
        "ran a sample without a whole upload, after an upload of",
    ),
    "uploads in mid-run": (
        "upload_arbiter",
        "&& !running_q",
        "&& (ON || !running_q)",
        r"with an upload \d+ cycles later",
    ),
    "forgets at a reset": (
        "upload_arbiter",
        "    if (rst_i)",
        "    if (ON && rst_i) loaded_q <= '0;\n    if (rst_i)",
        "hung in state Idle",
    ),
}


def two_in_two_out(seed=0):
    shapes = {0: (1, 300), 1: (1, 1), 2: (1, 300), 3: (1, 300), 4: (1, 1)}
    weights = np.random.default_rng(seed).integers(-128, 128, (1, 300))
    nodes = (
        Node(0, Add([(1, 300), (1, 1)], [CODES, -CODES], Requant.from_scale(0.5)), (0, 1), 2),
        Node(1, Lookup((1, 300), CODES[::-1]), (2,), 3),
        Node(2, Linear((1, 300), weights, Requant.from_scale(5e-4)), (3,), 4),
    )
    return Graph("pair", shapes, nodes, (0, 1), (4, 3))


@pytest.mark.parametrize("seed", range(3))
def test_several_inputs_and_outputs_under_stalls(seed):
    rng = np.random.default_rng(seed)
    graph = two_in_two_out()
    design = generate(graph, Options(2, interface="axis"))
    inputs = {t: rng.integers(-128, 128, (3, *graph.shapes[t]), np.int8) for t in graph.inputs}
    given = design.streams.input(inputs, 3)
    with Simulator(design, seed=seed) as simulator:
        run = simulator.run(given)
    got = design.streams.tensors(given, run.probed, run.outputs)
    for tensor, expected in evaluate_graph(graph, inputs).items():
        np.testing.assert_array_equal(got[tensor], expected)
    assert run.cycles[0] == design.cycles
    assert lint(design) == lint_harness(design) == ""


def test_sim_compares_every_tensor():
    report = simulate(two_in_two_out(), "rtl", lanes=2, options=AXIS)
    assert report.passed, str(report)
    assert report.backends["rtl"].compared == 601


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, "gave no TLAST after a 1-byte tensor, on sample 0"),
        (2, "had m_axis_tvalid high during reset"),
        (3, "m_axis_t.* (during a stall|before m_axis_tready).*under stalls"),
        (4, "hung in state Idle: 2 of 301 input beats taken and 0 of 301 output beats sent"),
        (5, r"left frame_error low, after a packet of \d+ bytes in place of 300"),
    ],
    ids=FAULTS,
)
def test_the_bench_catches_a_faulty_wrapper(fault, message):
    design = generate(two_in_two_out(), Options(2, interface="axis"))
    source = design.sources["bt_axis_ports.sv"]
    for old, new in [*FAULTS.values(), ("  logic [7:0] held_byte;\n", SWITCH)]:
        assert source.count(old) == 1
        source = source.replace(old, new)
    faulty = replace(
        design,
        sources={**design.sources, "bt_axis_ports.sv": source},
        images={**design.images, "fault.mem": f"{fault}\n"},
    )
    with Simulator(faulty) as simulator, pytest.raises(ExecutionError, match=message):
        simulator.run(np.arange(301).astype(np.int8)[None])


def test_wide_streams_take_a_retrained_model():
    first, second = (generate(two_in_two_out(seed), WIDE) for seed in range(2))
    assert first.upload != second.upload
    assert lint(first) == lint_harness(first) == ""
    rng = np.random.default_rng(0)
    with Simulator(first) as simulator:
        for design in (first, second):
            graph = design.plan.program.graph
            inputs = {t: rng.integers(-128, 128, (2, *graph.shapes[t]), np.int8) for t in (0, 1)}
            given = design.streams.input(inputs, 2)
            run = simulator.run(given, design, stress=design is first)
            got = design.streams.tensors(given, run.probed, run.outputs)
            for tensor, expected in evaluate_graph(graph, inputs).items():
                np.testing.assert_array_equal(got[tensor], expected)
            assert run.cycles[0] == design.cycles == design.plan.cycles + 2


@pytest.mark.parametrize("bits", [8, 128])
def test_the_cycles_of_an_input_that_outlasts_the_output(bits):
    weights = np.random.default_rng(0).integers(-128, 128, (3, 1, 1, 3))
    conv = Conv2d((1, 8, 9, 3), weights, Requant.from_scale(0.004), stride=(8, 8))
    report = simulate(conv, "rtl", lanes=2, options=AXIS | {"stream_bits": bits})
    assert report.passed, str(report)


def test_a_width_needs_streams():
    with pytest.raises(InputError, match="stream_bits needs the option interface=axis"):
        Options(stream_bits=32)


@pytest.mark.parametrize("fault", WIDE_FAULTS)
def test_the_bench_catches_faulty_wide_and_upload_ports(fault):
    weights = np.random.default_rng(0).integers(-128, 128, (1, 300))
    design = generate(Linear((1, 300), weights, Requant.from_scale(5e-4)), WIDE)
    sources = dict(design.sources)
    switch = ');\n  logic [7:0] faults[1];\n  initial $readmemh("fault.mem", faults);\n'
    for number, (module, old, new, _) in enumerate(WIDE_FAULTS.values()):
        text = sources[f"bt_{module}.sv"]
        assert text.count(old) == 1
        text = text if "faults" in text else text.replace("\n);\n", f"\n{switch}", 1)
        sources[f"bt_{module}.sv"] = text.replace(
            old, new.replace("ON", f"(faults[0] == {number})")
        )
    images = {"fault.mem": f"{[*WIDE_FAULTS].index(fault)}\n"}
    with (
        Simulator(replace(design, sources=sources, images=images)) as simulator,
        pytest.raises(ExecutionError, match=WIDE_FAULTS[fault][-1]),
    ):
        simulator.run(np.arange(300).astype(np.int8)[None])
