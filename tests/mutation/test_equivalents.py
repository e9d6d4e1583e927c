from collections import Counter
from dataclasses import replace

from bittrue.mutation import equivalents, rtl_faults
from bittrue.mutation.report import Mutant, MutationReport

RTL_SITES = set(equivalents.reasons())


def test_each_reason_for_the_rtl_names_exactly_one_line():
    edits = set(rtl_faults.mechanical({file for file, _, _ in RTL_SITES}))
    found = Counter(equivalents.site(Mutant.of("rtl", edit)) for edit in edits)
    assert {site: found[site] for site in RTL_SITES} == dict.fromkeys(RTL_SITES, 1)


def test_a_reason_for_the_rtl_follows_its_text_to_any_line():
    file, before, after = site = min(RTL_SITES)
    mutant = Mutant("rtl", "width", file, 999, before, after)
    excused = equivalents.explained(mutant)
    assert (excused.verdict, excused.detail) == ("equivalent", equivalents.reasons()[site])
    for change in ({"before": "x"}, {"after": "x"}, {"file": "x.sv"}, {"verdict": "killed"}):
        other = replace(mutant, **change)
        assert equivalents.explained(other) == other


def test_the_report_tells_proofs_from_reasons():
    mutant = Mutant("air", "opcode", "a", 1, "x", "y", "equivalent")
    mutants = [replace(mutant, shown_by=way) for way in ("optimiser", "exhaustion", "reason")]
    assert "2 shown mechanically, 1 by model-written" in str(MutationReport(0, 1.0, mutants))
