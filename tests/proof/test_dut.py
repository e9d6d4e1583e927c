"""A user's requantizer and streams are proved, and their bugs are found and replayed."""

import shutil
from pathlib import Path

import pytest

import bittrue

DESIGNS = Path(__file__).parents[1] / "backends" / "dut"


@pytest.fixture
def prove(tmp_path, monkeypatch):
    def proved(name, old="", new="", **options):
        monkeypatch.chdir(shutil.copytree(DESIGNS / "real" / name, tmp_path / "design"))
        text = Path(f"{name}.sv").read_text()
        assert old in text
        Path(f"{name}.sv").write_text(text.replace(old, new))
        return bittrue.prove("layer.toml", dut="design.toml", out="out", **options)

    return proved


@pytest.mark.parametrize("name", ["requant_unit", "valid_only_conv", "weight_stream_int32"])
def test_a_sound_design_is_proved(name, prove):
    assert (report := prove(name)), report
    assert len(report.properties) == 1 + (name == "requant_unit")
    assert "only tested" in report.unchecked[0]


def test_a_wrong_tie_that_random_operands_miss_is_found(prove):
    wrong = "+ (product < 0 ? 64'sd1073741823 : 64'sd1073741824)"
    report = prove("requant_unit", "+ 64'sd1073741824", wrong, only="requantizer")
    (found,) = report.properties.values()
    assert (report.exit_code, "where q0.31 gives" in found.detail) == (1, True), report
    assert [Path(each).name for each in found.files] == ["counterexample.json", "waves.fst"]
    assert bittrue.prove("layer.toml", dut=DESIGNS / "real/requant_unit/design.toml", out="out")
    assert not any(Path(each).exists() for each in found.files)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("valid_only_conv", "column >= 2", "column >= 2 && {row, column} != 62", "lost a beat"),
        ("valid_only_conv", "in_valid && row", "row", "no input asked for"),
        ("weight_stream_int32", "32'(sum)", "32'(sum) ^ (o == 6 && y_tready)", "changed y_tdata"),
        ("wide_axis", "tlast  = second", "tlast = 1'b1", "had m_axis_tlast wrong"),
    ],
)
def test_a_broken_stream_fails_in_simulation_too(name, old, new, message, prove):
    report = prove(name, old, new)
    assert (report.exit_code, message in str(report)) == (1, True), report


def test_a_handshake_that_depends_on_data_is_only_bounded(prove):
    report = prove(
        "requant_unit",
        "{valid_q, in_valid}",
        "{valid_q, in_valid && acc[0] ^ !acc[0]}",
        only="streams",
    )
    (found,) = report.properties.values()
    assert (report.exit_code, found.standing, found.depth) == (3, "bounded", 24), report


def test_other_interfaces_are_refused_by_name(prove):
    with pytest.raises(bittrue.InputError, match="streams and parallel ports, not ap_ctrl_hs"):
        prove("hls_block")


@pytest.mark.parametrize(("rule", "standing"), [("single", "proved"), ("q0.31", "failed")])
def test_lanes_on_parallel_ports_share_a_fixed_scale(rule, standing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.toml").write_text(
        f'kind = "requantize"\nsize = 2\nrounding = "{rule}"\nmultiplier = 1518500250\nshift = 9'
    )
    Path("pair.sv").write_text(
        """module pair (input clk, input signed [31:0] sums[2], output logic [7:0] q[2]);
        for (genvar n = 0; n < 2; n++) begin : gen_lane
          wire signed [63:0] code = (64'(sums[n]) * 1518500250 + (64'sd1 <<< 39)) >>> 40;
          always @(posedge clk) q[n] <= code > 127 ? 127 : code < -128 ? -128 : code;
        end
        endmodule"""
    )
    Path("design.toml").write_text(
        'sources = ["pair.sv"]\nreset = []\n[[interface]]\nprotocol = "parallel"\nlatency = 1\n'
        'carries = { accumulator = "sums", output = "q" }'
    )
    (found,) = bittrue.prove("scale.toml", dut="design.toml").properties.values()
    assert found.standing == standing, found
