import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

import bittrue
from bittrue.base import interrupts
from bittrue.base.workers import helpers, workers
from bittrue.check import case
from bittrue.cli import main
from bittrue.fuzzing import campaign, check, shard
from bittrue.isa import fusion as isa_graph


@pytest.fixture
def faulty(monkeypatch):
    """PTX whose every signed minimum is a maximum, which breaks each clamp."""
    real = isa_graph.compile_layer

    def compile_layer(layer, isa, *args, **options):
        program = real(layer, isa, *args, **options)
        text = program.text.replace("min.s32", "max.s32") if isa == "ptx" else program.text
        return replace(program, listing=replace(program.listing, text=text))

    monkeypatch.setattr(isa_graph, "compile_layer", compile_layer)
    monkeypatch.setattr(shard, "SHRINK_SECONDS", 2)
    return monkeypatch


def test_every_backend_runs_every_example(tmp_path):
    arguments = ["fuzz", "--examples=25", f"--out={tmp_path}", f"--json={tmp_path}/report.json"]
    assert main(arguments) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["passed"]
    assert report["examples"] == dict.fromkeys(("rtl", "ptx", "sass", "rdna", "air"), 25)
    assert (report["coverage"]["rtl"]["writable"], report["coverage"]["rtl"]["fixed"]) == (25, 1)
    empty = [name for name, count in report["coverage"]["air"].items() if not count]
    assert report["empty_bins"]["air"] == empty != []
    assert bittrue.fuzz("ptx", examples=1, out=tmp_path).replayed == 0


def test_failures_are_grouped_shrunk_saved_replayed_and_tried_first(faulty, tmp_path):
    report = bittrue.fuzz("ptx,rdna", examples=12, out=tmp_path)
    assert (report.exit_code, report.examples) == (1, {"ptx": 12, "rdna": 12})
    assert {failure.backend for failure in report.failures} == {"ptx"}
    assert sum(failure.count for failure in report.failures) > len(report.failures)
    assert sorted(tmp_path.iterdir()) == sorted(Path(failure.file) for failure in report.failures)
    linear = next(failure for failure in report.failures if failure.cause == "linear wrong")
    assert case.read(Path(linear.file)).graph.macs == 1
    assert f"bittrue sim {linear.file} --backend ptx" in str(report)

    assert not bittrue.simulate(linear.file, "ptx")
    again = bittrue.fuzz("ptx", examples=1, seed=9, out=tmp_path)
    assert again.replayed == len(report.failures) <= len(again.failures)
    faulty.undo()
    assert bittrue.simulate(linear.file, "ptx,rtl", out=tmp_path / "replay")


def test_a_simulator_that_dies_is_a_finding_and_is_restarted(monkeypatch):
    real, calls = check._live_simulator, []

    def dying(design):
        simulator = real(design)
        calls.append(design)
        if len(calls) == 3:
            process = simulator._live_process()
            ask = process.ask
            process.ask = lambda *job: (process._process.kill(), ask(*job))[1]
        return simulator

    monkeypatch.setattr(check, "_live_simulator", dying)
    monkeypatch.setattr(shard, "REBUILD_EVERY", 10**9)
    report = bittrue.fuzz("rtl", examples=8)
    (failure,) = report.failures
    assert (failure.count, report.examples["rtl"]) == (1, 8)
    assert "simulator died" in failure.cause


def test_a_broken_tool_ends_the_campaign_and_loses_no_finding(monkeypatch, tmp_path):
    outcomes = iter([(check.Failure("ptx", "planted", ""), set())])

    def failing_then_broken(*_):
        for outcome in outcomes:
            return outcome
        raise bittrue.ToolError("the compiler is gone")

    monkeypatch.setattr(shard, "check", failing_then_broken)
    report = bittrue.fuzz("ptx", examples=500, out=tmp_path)
    assert (report.error, report.exit_code) == ("the compiler is gone", 1)
    assert [str(path) for path in tmp_path.iterdir()] == [report.failures[0].file]
    assert bittrue.fuzz("ptx", examples=500).exit_code == 3


def test_jobs_change_nothing_but_the_time(monkeypatch):
    monkeypatch.setattr(campaign, "SHARD_SIZE", 10)
    alone, shared = (bittrue.fuzz("ptx", examples=35, seed=3, jobs=jobs) for jobs in (1, 2))
    assert alone.examples == shared.examples == {"ptx": 35}
    assert alone.coverage == shared.coverage
    assert alone.coverage != bittrue.fuzz("ptx", examples=35, seed=4).coverage


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_helpers_change_nothing_but_the_time(faulty, two_cores):
    with helpers() as pool:
        both = [shard.explore(shard.Shard(3, 1, 20, ("ptx",)), None, each) for each in (None, pool)]
    alone, helped = (
        (each.examples, each.bins, each.failures, [(f.place, f.text) for f in each.findings])
        for each in both
    )
    assert alone == helped
    assert both[1].failures.total() > shard._UNHELPED


def test_a_helper_that_dies_ends_the_campaign_with_an_error(monkeypatch, two_cores):
    real, host = shard.check, os.getpid()
    monkeypatch.setattr(shard, "check", lambda *a: real(*a) if os.getpid() == host else os._exit(1))
    report = bittrue.fuzz("ptx", examples=20)
    assert (report.exit_code, report.examples) == (3, {"ptx": shard._UNHELPED})
    assert report.error.startswith("a helper died")


def test_a_campaign_can_run_by_time():
    report = bittrue.fuzz("ptx", seconds=1.5)
    assert report.passed
    assert report.examples["ptx"] > 0


@pytest.mark.parametrize("signals", [[signal.SIGINT], [signal.SIGTERM] * 2], ids=["ctrl-c", "farm"])
def test_a_signal_leaves_a_report(signals, tmp_path):
    script = (
        "import sys; from bittrue.cli import main; from bittrue.fuzzing import shard;"
        "real = shard.check; shard.check = lambda *a: (print(flush=True), real(*a))[1];"
        "sys.exit(main(['fuzz', '--backend=ptx', '--time=100', '--json=report.json']))"
    )
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        for number in signals:
            process.send_signal(number)
        assert "interrupted" in process.communicate(timeout=60)[0]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["interrupted"]) == (130, True)
    assert report["examples"]["ptx"] > 0


@pytest.mark.long
def test_a_cluster_loses_no_shard_when_a_worker_is_killed(monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client, LocalCluster

    monkeypatch.setattr(campaign, "SHARD_SIZE", 30)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        pids = client.run(os.getpid)
        run = pool.submit(bittrue.fuzz, "ptx", examples=120, scheduler=cluster.scheduler_address)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not run.done(), run.result()
            time.sleep(0.02)
        os.kill(pids[busy[0]], signal.SIGKILL)
        report = run.result(timeout=120)
    assert report.examples == {"ptx": 120}
    assert report.coverage == bittrue.fuzz("ptx", examples=120).coverage


@pytest.mark.parametrize("ending", ["ctrl-c", "lost scheduler"])
def test_a_cluster_with_no_workers_still_leaves_a_report(ending, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(host="127.0.0.1", n_workers=0, dashboard_address=None) as cluster:
        script = (
            "import sys; from bittrue.cli import main; from bittrue.base import workers;"
            "workers.CONNECT_SECONDS = 2; sys.exit(main(sys.argv[1:]))"
        )
        command = [sys.executable, "-c", script, "fuzz", f"--scheduler={cluster.scheduler_address}"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
            try:
                while not cluster.scheduler.tasks:
                    assert process.poll() is None
                    time.sleep(0.02)
                process.send_signal(signal.SIGINT) if ending == "ctrl-c" else cluster.close()
                report = process.communicate(timeout=60)[0]
            finally:
                process.kill()
    word, code = ("interrupted", 130) if ending == "ctrl-c" else ("ended early", 3)
    assert (word in report, process.returncode) == (True, code)


def test_a_cluster_runs_one_task_at_a_time_in_a_process_and_leaves_the_default_client():
    from distributed import Client, LocalCluster, default_client

    def span():
        began = time.monotonic()
        time.sleep(0.1)
        return began, time.monotonic()

    options = {"n_workers": 1, "threads_per_worker": 3, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as theirs,
        workers(1, cluster.scheduler_address) as (executor, room),
    ):
        spans = sorted(future.result() for future in [executor.submit(span) for _ in range(3)])
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
        assert (room(), default_client()) == (1, theirs)


def test_a_worker_notes_sigterm_and_so_can_hand_its_findings_in():
    with workers(2, None) as (pool, _):
        assert pool.submit(signal.raise_signal, signal.SIGTERM).exception() is None


def test_workers_end_when_the_campaign_is_killed():
    script = (
        "import os, time; from bittrue.base.workers import workers\n"
        "with workers(2, None) as (pool, _):\n"
        "    print(pool.submit(os.getpid).result(), flush=True); time.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        worker = int(process.stdout.readline())
        process.kill()
        try:
            process.communicate(
                timeout=30
            )  # the pipe closes when the worker, which shares it, ends
        except subprocess.TimeoutExpired:
            os.kill(worker, signal.SIGKILL)
            raise


@pytest.mark.parametrize(("flag", "code"), [("--out", 1), ("--json", 2)])
def test_a_path_that_cannot_be_written_loses_no_report(flag, code, faulty, tmp_path, capsys):
    faulty.setattr(shard, "SHRINK_SECONDS", 0)
    (tmp_path / "file").touch()
    paths = {"--out": tmp_path, flag: tmp_path / "file/below"}
    arguments = [f"{option}={path}" for option, path in paths.items()]
    assert main(["fuzz", "--backend=ptx", "--examples=12", *arguments]) == code
    printed = capsys.readouterr()
    assert "ptx: linear wrong" in printed.out
    assert "cannot write" in printed.err


def end_a_tool_by_ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)
    raise bittrue.ToolError("exit status -2")


def test_a_tool_that_ctrl_c_ends_is_not_blamed(monkeypatch, tmp_path):
    with pytest.raises(KeyboardInterrupt), interrupts.deferred():
        end_a_tool_by_ctrl_c()

    drawn = []
    shard.draw(shard.Shard(0, 0, 1, ("ptx",)), drawn.append)
    (tmp_path / "saved.case.json").write_text(case.to_text(drawn[0].integer))
    monkeypatch.setattr(campaign, "check", end_a_tool_by_ctrl_c)
    report = bittrue.fuzz("ptx", out=tmp_path)
    assert (report.exit_code, report.replayed, report.error) == (130, 0, None)


@pytest.mark.parametrize(
    "options",
    [
        {"examples": 0},
        {"seed": -1},
        {"backend": "golden"},
        {"seconds": 0},
        {"seconds": 1, "examples": 1},
        {"jobs": 0},
    ],
)
def test_a_campaign_that_would_check_nothing_is_refused(options):
    with pytest.raises(bittrue.InputError):
        bittrue.fuzz(**options)
