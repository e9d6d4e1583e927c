"""Nothing passes, and nothing is left unsaid, where little or nothing was checked."""

from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.base import progress
from bittrue.testing import Bench
from support.bringup import small_model

pytestmark = pytest.mark.usefixtures("in_empty_folder")

LAYER = """kind = "linear"
input_shape = [1, 8]
output_channels = 8
weights = { seed = 1 }
input_scale = 0.05
weight_scale = 0.004
"""
STUCK = """module stuck (
  input logic clk, rst, start, output logic done, y_we, output logic [2:0] x_addr, y_addr,
  input logic [7:0] x_dout, output logic [7:0] y_din
);
  logic [3:0] n;
  always_ff @(posedge clk) n <= rst || !start ? 0 : n + 4'(n < 9);
  assign {done, y_we, y_addr, x_addr, y_din} = {n == 9, n != 0 && n < 9, n[2:0], 3'd0, 8'd127};
endmodule
"""


@pytest.mark.parametrize("command", ["sim", "fuzz"])
def test_a_design_does_not_pass_on_a_constant_layer(cli, command):
    Path("layer.toml").write_text(f"{LAYER}bias = 2000000\noutput_scale = 0.01")
    Path("stuck.sv").write_text(STUCK)
    code, out, err = cli(f"{command} layer.toml --dut stuck.sv")
    assert (code, "PASS" in out, "output is constant" in err) == (2, False, True)
    with pytest.raises(bittrue.InputError, match="output is constant"):
        Bench("layer.toml", "stuck.sv")


def test_a_layer_that_is_mostly_saturated_is_still_checked(cli):
    Path("layer.toml").write_text(f"{LAYER}bias = 62000\noutput_scale = 0.01")
    Path("stuck.sv").write_text(STUCK)
    code, out, err = cli("fuzz layer.toml --dut stuck.sv --examples 100 --match litert")
    assert "reference kernels" in out
    assert (code, "are saturated" in err) == (1, True)
    assert "explained by" not in out  # whatever saturates every output would fit
    assert cli("sim layer.toml --dut stuck.sv")[0] == 1
    np.save("zeros.npy", np.zeros((3, 8), np.int8))
    code, out, _ = cli("sim layer.toml --dut stuck.sv --input zeros.npy")
    assert (code, "PASS" in out, "RAN" in out, "samples is 127" in out) == (0, False, True, True)
    code, _, err = cli("fuzz --examples 2 --out b layer.toml --dut stuck.sv")
    assert (code, "same output" in err) == (2, True)


@pytest.mark.parametrize("command", ["gen layer.toml --backend rtl --out o", "regress layer.toml"])
def test_sums_that_wrap_are_reported(cli, command):
    Path("layer.toml").write_text(f"{LAYER}bias = 2147483000\noutput_scale = 5000.0")
    code, _, err = cli(command)
    assert (code, "do not fit 32 bits, and wrap" in err) == (0, True)


@pytest.mark.parametrize("backend", ["rtl", "ptx"])
def test_a_folder_says_what_is_left_to_the_host(cli, examples, backend):
    _, out, _ = cli(f"gen {examples}/shapes/shapes.onnx --backend {backend} --out o")
    for text in (out, Path("o/host-work.txt").read_text()):
        assert "layer 1 (quantize)" in text
        assert "softmax" not in text
    cli(f"gen linear --backend {backend} --out o")
    assert not Path("o/host-work.txt").exists()


def test_expected_tensors_that_cover_part_of_a_run_say_so():
    x = np.zeros((3, 1, 2), np.int8)
    layer = bittrue.Linear((1, 2), [[1, 2]], bittrue.Requant.from_scale(1))
    report = bittrue.simulate(layer, "golden", input=x, expect={"tensor_1": [[0]]})
    assert report.unchecked == ["expect: the outputs of 2 samples were not given, so not checked"]
    assert "2 samples were not given" in str(report)


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        (
            "if (finished_i)",
            "if (finished_i && pass_o != 1)",
            r"Compute of layer 0 .*before layer 1",
        ),
        (
            "if (finished_i)",
            "if (finished_i && pass_o != 2)",
            r"Compute of layer 1 .*before layer 2",
        ),
        ("if (fetched_i)", "if (fetched_i && pass_o != 2)", r"Fetch of layer 2 \(\w+\): no done"),
    ],
)
def test_a_hang_names_its_layer(old, new, where):
    bittrue.generate(small_model(), "rtl", "rtl")
    control = Path("rtl/bt_control.sv")
    control.write_text(control.read_text().replace(old, new))
    error = bittrue.simulate(small_model(), "rtl", rtl="rtl").backends["rtl"].error
    with pytest.raises(bittrue.ExecutionError, match=f"hung in state {where}"):
        raise error


def test_a_long_simulation_moves_the_bar(monkeypatch):
    from bittrue.tb.messages import Alive
    from bittrue.tb.process import SimulatorProcess

    ask, lines = SimulatorProcess.ask, []

    def slowly(process, job, alive):
        alive(Alive(cycles=int(bittrue.info("linear").rtl.cycles * 4.5 / 2) + 1))
        lines.append(progress._Display()._line())
        return ask(process, job, alive)

    monkeypatch.setattr(SimulatorProcess, "ask", slowly)
    assert bittrue.simulate("linear", "rtl")
    assert "[##########..........] 50% " in lines[0]


@pytest.mark.parametrize(
    "name", ["bt_keyword", "bt", "module", "9 lives", "модель", "a$b`c", "x" * 240]
)
def test_any_file_name_works(cli, name):
    Path(f"{name}.toml").write_text(f"{LAYER}output_scale = 0.1")
    assert bittrue.simulate(f"{name}.toml", "ptx,air", out="out")
    assert cli(f"gen '{name}.toml' --backend rtl --out rtl")[0] == 0
