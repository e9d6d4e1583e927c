"""Bugs across interface styles: each is found, none is misnamed, and no correct design fails."""

import shutil
from pathlib import Path

import pytest

import bittrue

pytestmark = pytest.mark.long

# For each design, its target and the numbers of its bugs. Those from 100 are in common.svh.
DESIGNS = {
    "stream": ("layer", [*range(1, 17), 101, 103, 107, 121, 132]),
    "ram": ("layer", [*range(1, 13), 104, 108, 122, 131, 134]),
    "axi_lite": ("layer", [*range(1, 10), 21, 22, 23, 102, 125, 133, 135]),
    "apb": ("layer", [1, 2, 3, 4, 109]),
    "wishbone": ("layer", [1, 2, 3, 4, 5, 110]),
    "dma": ("layer", [*range(1, 17), 105, 106, 123, 124]),
    "matmul": ("product", [*range(1, 7)]),
    "requantizer": ("scaling", [1, 2, 3, 4, 102, 103, 105, 111]),
}
BUGS = [(design, bug) for design, (_, bugs) in DESIGNS.items() for bug in bugs]
# The layer's multiplier makes no exact ties, so these are one function of its sums.
ALIKE = (
    "rounding by rule single or rounding by rule float32 or rounding by rule float64 or "
    "rounding once, with ties to even or rounding once, with ties away from zero"
)
# The bugs that are among the known bug patterns. No cause may be named for any other.
CAUSES = {
    103: "rounding twice, with ties upward",
    104: "truncation in the final shift",
    105: "rounding by rule single",
    ("dma", 105): ALIKE,
    106: "a missing output zero point",
    107: "wrap-around in place of saturation",
    121: "the input read as unsigned",
    122: "the weights read as unsigned",
    123: "a missing input zero point",
    131: "a missing bias",
    132: "a bias cut to 8 bits",
    133: "a bias cut to 12 bits",
    135: "a bias cut to 16 bits",
    134: "an accumulator of only 17 bits",
    ("matmul", 3): "an accumulator of only 16 bits",
    ("matmul", 4): "the weights transposed",
    ("matmul", 5): "the input read as unsigned",
}
# What the bench says of some, so that each of its checks is seen to be the one that fires.
MESSAGES = {
    ("stream", 1): "stopped sink",
    ("stream", 4): "m_tready waits for m_tvalid",
    ("stream", 5): "dropped m_tvalid before m_tready",
    ("stream", 6): "sent beats that no input asked for",
    ("stream", 7): "changed m_tdata during a stall",
    ("stream", 8): "gave no TLAST",
    ("stream", 9): "m_tkeep 1111, not 0011",
    ("stream", 12): "in a long run with no reset",
    ("ram", 3): "never wrote out[0x4]",
    ("ram", 4): "with no run under way",
    ("ram", 5): "wrote out[0x8], outside",
    ("ram", 7): "raised done with no start",
    ("ram", 12): "hung: no done",
    ("axi_lite", 2): "answered bresp = 2 at address 0x104",
    ("axi_lite", 5): "dropped bvalid before bready",
    ("apb", 4): "raised PSLVERR at address 0x204",
    ("wishbone", 2): "raised wb_ack_o outside a bus cycle",
    ("dma", 1): "raised ap_idle in the middle of a run",
    ("dma", 3): "crossed a 4 KB boundary",
    ("dma", 5): "had WLAST 1 on beat 1",
    ("dma", 11): "said done before its writes were answered",
    ("dma", 2): "raised ap_done with no ap_ready",
    ("dma", 12): "overwrote the bytes after its output",
    ("dma", 13): "m_axi_awready waits for m_axi_wvalid",
    ("dma", 14): "m_axi_wready waits for m_axi_awvalid",
    ("dma", 15): "ap_idle stayed low",
    ("dma", 16): "with the start held for a second run",
    ("stream", 16): "m_tvalid high during a reset",
    ("axi_lite", 8): "requests in a row",
    ("axi_lite", 9): "changed rdata during a stall",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("bugs"), tmp_path / "bugs"))


def with_bug(design, bug):
    Path("bug.mem").write_text(f"{bug:x}\n")
    return {"target": f"{DESIGNS[design][0]}.toml", "dut": f"{design}.toml", "max_cycles": 3000}


def named(design, bug):
    return CAUSES.get((design, bug), CAUSES.get(bug))


@pytest.mark.parametrize(("design", "bug"), BUGS)
def test_sim_finds_the_bug_and_names_no_wrong_cause(design, bug):
    report = bittrue.simulate(**with_bug(design, bug))
    assert report.exit_code == 1, report
    assert MESSAGES.get((design, bug), "") in str(report)
    mismatch, cause = report.backends["rtl"].mismatch, named(design, bug)
    assert " or ".join(mismatch.explained_by if mismatch else ()) == (cause or "")


@pytest.mark.parametrize(("design", "bug"), BUGS)
def test_fuzz_finds_the_bug_and_names_no_wrong_cause(design, bug, monkeypatch):
    monkeypatch.setattr("bittrue.fuzzing.dut.causes.SHRINK_SECONDS", 0.1)
    for examples in (10, 200):  # the longer campaign begins as the shorter
        if not (report := bittrue.fuzz_design(**with_bug(design, bug), examples=examples)):
            break
    assert report.exit_code == 1, report
    causes = {each.cause.partition("wrong values: ")[2] for each in report.failures} - {""}
    assert causes <= {named(design, bug)}


@pytest.mark.parametrize("design", DESIGNS)
def test_a_correct_design_passes_on_any_seed(design):
    for seed in range(3):
        report = bittrue.simulate(**with_bug(design, 0), seed=seed)
        assert report, report
    report = bittrue.fuzz_design(**with_bug(design, 0), examples=30)
    assert report, report
    assert report.empty_bins == {"rtl": []}
