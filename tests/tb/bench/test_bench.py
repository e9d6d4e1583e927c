"""Every check of the bench, seen to fail on a kernel that commits the fault, under both clocks."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.tb.simulator import Simulator
from support.toy import CYCLES, expected, samples, toy

FAULTS = {
    "ReadsOutside": r"read x\[40\], outside the 40 input bytes, 8 cycles after start, on sample 0",
    "WritesOutside": r"wrote y\[40\], outside the 40 output bytes, 9 cycles after start",
    "SkipsOne": r"never wrote y\[7\] \(1 of 40 outputs",
    "WritesTwice": r"wrote y\[6\] more than once \(2 of 40 outputs",
    "WritesWhileIdle": r"wrote y\[0\] while idle, before its first start",
    "WritesAfterDone": r"wrote y\[0\] after done",
    "DoneWithoutStart": "raised done with no start",
    "DonePulses": "dropped done while start was still high",
    "DoneSticks": "hung in state Done: done still high 4 cycles after start fell",
    "Hangs": "hung in state Drain: no done 300 cycles after start",
    "Asserts": r"failed an assertion at toy_kernel.sv:\d+ \(dut.seventh\): the index reached 7",
    "Fatal": "failed an assertion at .*: the toy gives up",
}
STRESS_FAULTS = {
    "ResetMissesARegister": r"gave y\[0\] = .*, after a reset \d+ cycles into a run",
    "KeepsLastRun": r"gave y\[0\] = .*, in the second of two runs back to back",
    "SlowerAfterOtherData": "took 43 cycles for a sample that first took 42",
    "ReadsBeforeStart": r"gave y\[0\] = ",
}


@pytest.fixture(scope="module", params=["fast", "timed"])
def simulator(request, tmp_path_factory):
    waves = tmp_path_factory.mktemp("waves") / "toy.fst" if request.param == "timed" else None
    with Simulator(toy(), waves=waves) as simulator:
        yield simulator


def assert_sound(simulator):
    run = simulator.run(samples(3))
    np.testing.assert_array_equal(run.outputs, expected(samples(3)), strict=True)
    assert run.cycles == (CYCLES,) * 3


def test_a_sound_kernel_passes(simulator):
    assert_sound(simulator)


@pytest.mark.parametrize(("fault", "message"), (FAULTS | STRESS_FAULTS).items())
def test_a_fault_is_named_and_the_simulator_lives_on(simulator, fault, message):
    with pytest.raises(ExecutionError, match=f"^toy_kernel {message}"):
        simulator.run(samples(), toy(fault))
    assert_sound(simulator)


@pytest.mark.parametrize("fault", ["ResetMissesARegister", "KeepsLastRun"])
def test_stress_can_be_left_out(simulator, fault):
    run = simulator.run(samples(), toy(fault), stress=False)
    np.testing.assert_array_equal(run.outputs, expected(samples()))


def test_samples_follow_each_other_with_no_reset(simulator):
    outputs = simulator.run(samples(2), toy("KeepsLastRun"), stress=False).outputs
    assert np.argwhere(outputs != expected(samples(2))).tolist() == [[1, 0]]


def test_an_upload_longer_than_the_stream_buffer_arrives_whole(simulator):
    offsets = np.random.default_rng(0).integers(1, 256, 70_000).tolist()
    run = simulator.run(samples(), toy(offsets=offsets))
    np.testing.assert_array_equal(run.outputs, expected(samples(), offsets))


def test_the_reset_comes_at_a_cycle_fixed_by_the_sample(simulator):
    def message(sample):
        with pytest.raises(ExecutionError) as caught:
            simulator.run(sample[None], toy("ResetMissesARegister"))
        return str(caught.value).partition("after a reset")[2]

    cycles = [message(sample) for sample in samples(4)]
    assert len(set(cycles)) > 1
    assert cycles == [message(sample) for sample in samples(4)]


def test_registers_start_random_by_the_seed():
    def output(seed):
        with Simulator(toy("UsesUnsetRegister"), seed=seed) as simulator:
            return simulator.run(samples()).outputs.tobytes()

    assert output(0) == output(0) != output(2**40)
