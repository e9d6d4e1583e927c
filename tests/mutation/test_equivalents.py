from collections import Counter
from dataclasses import replace

import numpy as np

from bittrue.mutation import equivalents, rtl_faults, streams
from bittrue.mutation.report import Mutant, MutationReport
from bittrue.mutation.stimulus import Stimulus, drawn
from bittrue.sim.run import ISAS

PUBLISHED = Stimulus(seed=0, examples=600)
RTL_SITES = {site for site in equivalents.reasons() if site[0].endswith(".sv")}


def test_no_reason_for_a_stream_has_lapsed():
    sample = (
        Mutant.of(isa, streams.plant(PUBLISHED, isa, n).edit) for isa in ISAS for n in range(80)
    )
    assert equivalents.reasons().keys() - RTL_SITES - set(map(equivalents.site, sample)) == set()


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


def test_a_reason_for_a_stream_holds_only_at_its_line():
    place, before, after = min(equivalents.reasons().keys() - RTL_SITES)
    file, line = place.split(":")
    mutant = Mutant("ptx", "opcode", file, int(line), before, after)
    assert equivalents.explained(mutant).shown_by == "reason"
    assert equivalents.explained(replace(mutant, line=0)).verdict == "survived"


def test_the_report_tells_proofs_from_reasons():
    mutant = Mutant("air", "opcode", "a", 1, "x", "y", "equivalent")
    mutants = [replace(mutant, shown_by=way) for way in ("optimiser", "exhaustion", "reason")]
    assert "2 shown mechanically, 1 by model-written" in str(MutationReport(0, 1.0, mutants))


def test_no_sum_of_the_excused_convolution_lands_between_its_two_margins():
    layer = drawn(PUBLISHED)[134][1].steps[0][0]
    scales = streams.compile_layer(layer, "ptx").constants
    weights = layer.weights.reshape(len(layer.bias), -1) - layer.weight_zero_point[:, None]
    reach = np.abs(weights).sum(axis=1) * 255 + np.abs(layer.bias)
    sums = np.arange(reach.max() + 1)[:, None]
    low, high = (sums * scales[name].view(np.uint32) for name in ("scale0", "scale1"))
    whole, fraction = np.divmod(high + (low >> 32), 2**32)
    fraction |= low % 2**32 != 0

    def rounded(*shifts):  # lines 115 to 142 of the listing
        smeared = 2 * whole + 1
        for shift in shifts:
            smeared |= smeared >> shift
        margin = ((smeared >> 1) + 1) << 7
        up = fraction >= 2**31 + np.where(whole % 2, -margin, margin + 1)
        return np.minimum(whole + up, 128)[sums <= reach]

    assert np.array_equal(rounded(1, 2, 4, 8), rounded(1, 3, 4, 8))
