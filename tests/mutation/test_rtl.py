from random import Random

import pytest

import bittrue
from bittrue.base.cache import cache_root
from bittrue.mutation import edits
from bittrue.mutation.benches.bench import Bench
from bittrue.mutation.benches.table import all_benches
from bittrue.mutation.rtl import faults, judge, trials
from bittrue.mutation.rtl.equivalence import prove_equivalent
from bittrue.mutation.stimulus import Stimulus
from bittrue.proof.logic.solver import UndecidedError
from bittrue.rtlgen import hdl

SMALL = Stimulus(seed=0, examples=12)


def edit_of(module, old, new):
    (edit,) = edits.find(f"{module}.sv", hdl.module(module), "$^", {"test": [(old, new)]})
    return edit


@pytest.mark.long
def test_the_known_faults_come_first_and_the_report_names_what_is_left_out():
    report = bittrue.mutate("rtl", mutants=3, examples=SMALL.examples)
    assert [each.kind for each in report.mutants] == [each.kind for each in faults.known()]
    assert report.killed == 3
    assert "bt_pll_ecp5" in report.unmutated
    assert not {"bt_core", "bt_pkg", "bt_link", "bt_dma"} & set(report.unmutated)
    assert "bt_pll_ecp5" in str(report)


@pytest.mark.long
def test_a_whole_design_kills_a_fault_in_the_core_and_leaves_no_build():
    fault = edit_of("bt_core", r"sum_q <= beat\[n\];", "sum_q <= ~beat[n];  // left behind")
    assert judge.judge(SMALL, fault).verdict == "killed"
    built = cache_root().glob("rtl/*/bt_core.sv")
    assert not any("// left behind" in path.read_text() for path in built)


def only_the_bench_of(module, monkeypatch):
    (bench,) = (each for each in all_benches() if each.module == module)
    monkeypatch.setattr(judge, "trials", lambda _: [trials.BenchTrial(bench)])


def test_rtl_that_does_not_build_is_invalid(monkeypatch):
    only_the_bench_of("bt_crc32", monkeypatch)
    assert judge.judge(SMALL, edit_of("bt_crc32", "= ~state_q", "= ~")).verdict == "invalid"


def test_verilator_tells_a_real_change_from_another_spelling():
    trial = next(trials.BenchTrial(each) for each in all_benches() if each.module == "bt_crc32")
    for new, changes in [("(~state_q)", False), ("state_q", True)]:
        text = edit_of("bt_crc32", "~state_q", new).apply(hdl.module("bt_crc32"))
        assert trial.is_changed_by({"bt_crc32.sv": text}) == changes


@pytest.mark.long
@pytest.mark.parametrize(
    ("module", "old", "new", "harmless"),
    [
        ("bt_shift_down", r"\? Kept \+ 3", "? Kept + 4", True),
        ("bt_crc32", r"state_q == Residue", "!(state_q ^ Residue)", True),
        # Each of these shows only in one state, or on one input, of billions.
        ("bt_crc32", r"state_q == Residue", "state_q == Residue || state_q == 32'h12345678", False),
        ("bt_runner", r"cycles_o \+ 1'b1", "32'(31'(cycles_o + 1'b1))", False),
        ("bt_activations", r"= rotated_q\[n%WriteLanes\]", "= rotated_q[n%WriteLanes] | 1", False),
        ("bt_uart_tx", r"inverted_q = '0", "inverted_q = '1", False),  # only at power-up
        # Registers, memories and outputs of other sizes.
        ("bt_mac_sums", r"ProductBits \+ level <", "ProductBits - level <", True),
        ("bt_mac_sums", r"\? ProductBits \+ level", "? ProductBits", False),
        ("bt_dma_packer", r"8\*Span-1:0", "9*Span-1:0", True),
        ("bt_formula_ring", r"2\*\*RingBits", "3**RingBits", True),
        ("bt_formula_ring", r"2\*\*RingBits", "2**RingBits-1", False),
        ("bt_matrix", r"8\*Bytes-1:0\] words", "9*Bytes-1:0] words", True),
        ("bt_matrix", r"8\*Bytes-1:0\] words", "8*Bytes-2:0] words", False),
        ("bt_dma", r"7:0(?=\] +m_axi_awlen)", "6:0", True),
        ("bt_runner", r"31:0(?=\] +cycles_o)", "30:0", False),
    ],
)
def test_only_a_harmless_change_is_proved(module, old, new, harmless):
    designs = [each.elaboration for each in all_benches() if each.module == module]
    designs = designs or [x.elaboration for x in all_benches() if f"{module}.sv" in x.sources]
    if harmless:
        assert prove_equivalent(edit_of(module, old, new), designs) == module
    else:
        with pytest.raises(UndecidedError):
            prove_equivalent(edit_of(module, old, new), designs)


def test_a_rom_that_loses_its_image_is_not_proved():
    fault = edit_of("bt_rom", r"if \(WriteBytes > 0\)", "if (WriteBytes >= 0)")
    with pytest.raises(UndecidedError, match="image"):
        prove_equivalent(fault, [Bench("bt_rom", print, {"Depth": 4}).elaboration])


def test_a_line_that_no_design_uses_is_not_excused(monkeypatch):
    only_the_bench_of("bt_descriptors", monkeypatch)
    unused = edit_of("bt_descriptors", "fetched_o = 1'b1", "fetched_o = 1'b0")
    assert judge.judge(SMALL, unused).verdict == "survived"


def test_comments_and_assertions_are_left_alone():
    lines = hdl.module("bt_output_queue").split("\n")
    found = list(faults.mechanical(["bt_output_queue"]))
    assert "bt_core_checks" not in faults.HARDWARE
    assert max(edit.line for edit in found) <= lines.index("`ifndef SYNTHESIS")
    assert not any(edit.before.strip().startswith("//") for edit in found)
    order = list(edits.shuffled(found, Random(0)))
    assert len(order) == len(set(found)) == len(set(order))
