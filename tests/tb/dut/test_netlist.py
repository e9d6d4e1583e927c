import numpy as np
import pytest

import bittrue
from bittrue.golden.graph import Graph
from bittrue.rtlgen import generate

pytestmark = pytest.mark.long  # Yosys takes minutes to compile itself on first use


def dense(inputs, outputs):
    weights = np.random.default_rng(inputs).integers(-127, 128, (outputs, inputs))
    weights[-1, -1] = -1  # every bit of the ROM's last word matters
    return bittrue.Linear((1, inputs), weights, bittrue.Requant.from_scale(0.003))


def simulate(model, **more):
    return bittrue.simulate(model, "rtl", lanes=1, **more)


def test_a_fully_mapped_ice40_keeps_the_last_word_of_a_rom_that_ends_inside_a_ram():
    report = simulate(dense(33, 31), netlist=True, part="ice40-up5k")
    assert report.passed, str(report)
    assert "fully mapped; only the outputs were compared" in str(report)


def test_a_fully_mapped_ice40_keeps_both_products_of_an_adder_tree():
    split = {"lanes": 2, "in_lanes": 2}
    report = bittrue.simulate(dense(33, 31), "rtl", options=split, netlist=True, part="ice40-up5k")
    assert report.passed, str(report)


def test_an_ecp5_netlist_counts_only_the_outputs_as_compared():
    report = simulate(Graph.chain(dense(6, 5), dense(5, 3)), netlist=True)
    assert report.passed, str(report)
    assert report.backends["rtl"].compared == 3
    assert "stopped before DSP and RAM mapping" in str(report)


def test_it_catches_a_line_that_only_simulation_reads(monkeypatch):
    sources_for, line = generate.hdl.sources_for, "y_din_o <= out_byte_i;"
    edit = f"y_din_o <= ~out_byte_i;\n`ifndef SYNTHESIS\n{line}\n`endif\n"

    def edited(text):
        sources = sources_for(text)
        if ports := sources.get("bt_memory_ports.sv"):
            sources["bt_memory_ports.sv"] = ports.replace(line, edit)
        return sources

    monkeypatch.setattr(generate.hdl, "sources_for", edited)
    assert simulate(dense(5, 3)).passed
    result = simulate(dense(5, 3), netlist=True).backends["rtl"]
    assert result.verdict == "fail"
    assert result.mismatch.got == ~result.mismatch.expected


@pytest.mark.parametrize(
    ("backend", "arguments", "message"),
    [
        ("rtl", {"part": "ice40-up5k"}, "add --netlist"),
        ("ptx", {"netlist": True}, "needs the rtl backend"),
        ("rtl", {"netlist": True, "part": "xc7"}, "not xc7's"),
    ],
)
def test_what_cannot_be_simulated_is_refused(backend, arguments, message):
    with pytest.raises(bittrue.InputError, match=message):
        bittrue.simulate("linear", backend, **arguments)
