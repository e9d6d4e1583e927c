import threading

import pytest

import bittrue
from bittrue.backends.gpu import GpuBackend
from bittrue.tb import process


def test_the_rtl_runs_beside_the_gpu_backends_and_keeps_its_place(monkeypatch):
    both_running = threading.Barrier(2, timeout=300)
    for owner, name in ((GpuBackend, "run"), (process.SimulatorProcess, "ask")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, real=real: (both_running.wait(), real(*a))[1])
    report = bittrue.simulate("conv2d", "ptx,rtl")
    assert report.passed
    assert (list(report.backends), list(report.outputs)) == (
        ["rtl", "ptx"],
        ["golden", "rtl", "ptx"],
    )


def test_ctrl_c_in_a_gpu_backend_stops_the_simulator_in_mid_run(monkeypatch):
    asked, simulators, answers, real = threading.Event(), [], [], process.SimulatorProcess.ask

    def ask_often(simulator, *job):
        simulators.append(simulator)
        for _ in range(10_000):
            answers.append(real(simulator, *job))
            asked.set()
        return answers[-1]

    def interrupted(*_):
        assert asked.wait(300)
        raise KeyboardInterrupt

    monkeypatch.setattr(process.SimulatorProcess, "ask", ask_often)
    monkeypatch.setattr(GpuBackend, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bittrue.simulate("conv2d", "rtl,ptx")
    assert len(answers) < 10_000
    assert not simulators[0].running
    assert not any(thread.name.startswith("background") for thread in threading.enumerate())
