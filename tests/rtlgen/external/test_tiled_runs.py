"""Run tiled models on cores whose buffers are tiny, and compare every tensor."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

from bittrue.backends.base import Generated, Settings
from bittrue.check.run import BackendCheck
from bittrue.fuzzing.check import check
from bittrue.fuzzing.shard import TILED_EVERY, Shard, explore
from bittrue.fuzzing.tiled import CORES, as_tiled
from bittrue.golden.reference import evaluate_graph
from bittrue.rtlgen.external import buffers
from bittrue.rtlgen.external.features import TILING_FEATURES
from bittrue.rtlgen.options import read_options
from bittrue.strategies import examples
from support import rtl
from support.slow import long

pytestmark = pytest.mark.long


def failures(core, count):
    found, features = [], Counter()

    @settings(max_examples=count, suppress_health_check=list(HealthCheck))
    @given(examples())
    def run(example):
        if tiled := as_tiled(example, core):
            failure, reached = check(tiled, "rtl")
            found.extend([failure] if failure else [])
            features.update(reached)

    run()
    return found, features


@pytest.mark.parametrize("core", [0, long(2)])
def test_random_models_are_exact_however_they_are_cut(core):
    found, features = failures(core, 250)
    assert not found
    assert set(features) == set(TILING_FEATURES)


def test_a_load_that_does_not_wait_for_its_buffer_is_caught(monkeypatch):
    place = buffers.Buffer.place

    def impatient(*arguments):
        slot = place(*arguments)
        return slot._replace(after_passes=slot.after_passes and slot.after_passes - 1)

    monkeypatch.setattr(buffers.Buffer, "place", impatient)
    assert failures(0, 40)[0]


def test_a_campaign_gives_some_shards_to_these_cores():
    explored = explore(Shard(0, TILED_EVERY - 1, 20, ("rtl",)))
    assert not explored.failures
    assert explored.bins["rtl"]["a tile loaded in 1-D"] > 0


@pytest.mark.parametrize("graph", [rtl.attention(6, 2, 8), rtl.streaming()], ids=lambda x: x.name)
def test_matrices_and_state_are_exact_and_the_estimate_is_close(graph):
    options = read_options(None, {"memory": "external", **CORES[0]})
    golden = evaluate_graph(graph, rtl.random_inputs(graph, 4))
    chosen = replace(Settings(options), source=Generated(writable=True))
    result = BackendCheck("rtl", graph, chosen).run(golden)
    assert result.passed, result.error or result.mismatch
    np.testing.assert_allclose(result.execution.plan.cycles, result.execution.cycles, rtol=0.05)
