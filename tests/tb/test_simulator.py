"""The host's side: arguments, files, and the life of the simulator process."""

import dataclasses
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

import support.toy
from bittrue.errors import ExecutionError, InputError, ToolError
from bittrue.tb import process
from bittrue.tb.simulator import Simulator
from support.toy import expected, samples, toy

CHILD = """
import sys
from bittrue.tb.simulator import Simulator
from support.toy import expected, samples, toy

with Simulator(toy(sys.argv[1])) as simulator:
    print(simulator._process._process.pid, flush=True)
    print((simulator.run(samples()).outputs == expected(samples())).all())
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where simulators keep their working folders."""
    folder = tmp_path / "scratch space"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def host(fault, cwd):
    environment = {**os.environ, "PYTHONPATH": str(Path(support.toy.__file__).parents[1])}
    command = [sys.executable, "-c", CHILD, fault]
    return subprocess.Popen(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_waves_are_an_fst_with_the_designs_signals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Simulator(toy(), waves=Path("my waves/toy.fst")) as simulator:
        cycles = simulator.run(samples()).cycles[0]
    data, blocks = (tmp_path / "my waves/toy.fst").read_bytes(), {}
    while data:  # a block is its type, its length (which counts itself) and its body
        end = 1 + int.from_bytes(data[1:9])
        blocks[data[0]], data = data[9:end], data[end:]
    assert int.from_bytes(blocks[0][8:16]) > 10 * cycles  # the header's end time
    # The hierarchy is gzip (4) or lz4 (6, 7), which leaves a name's first use as it is.
    names = zlib.decompress(blocks[4][8:], 31) if 4 in blocks else blocks.get(6) or blocks[7]
    assert b"toy_kernel.state_e 4 Idle Copy Drain Done" in names


def test_waves_that_cannot_be_written_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        Simulator(toy(), waves=tmp_path / "file" / "toy.fst").__enter__()


def test_images_are_read_at_start_and_nothing_is_left_behind(scratch):
    with Simulator(toy(table=(9, 8, 7, 6))) as simulator:
        outputs = simulator.run(samples()).outputs
    np.testing.assert_array_equal(outputs, expected(samples(), table=(9, 8, 7, 6)))
    assert not list(scratch.iterdir())


def test_a_missing_image_is_an_error_every_time():
    with Simulator(dataclasses.replace(toy(), images={})) as simulator:
        for _ in range(2):
            with pytest.raises(ExecutionError, match=r"could not load .*weights/toy\.mem"):
                simulator.run(samples())


@pytest.mark.parametrize(
    ("inputs", "changes", "message"),
    [
        (samples().view(np.uint8), {}, "not uint8 of shape"),
        (samples()[0], {}, r"not int8 of shape \(40,\)"),
        (samples()[:0], {}, r"not int8 of shape \(0, 40\)"),
        (samples(), {"sources": {}}, "holds other hardware"),
        (samples(), {"images": {}}, "holds other hardware"),
        (samples(), {"output_bytes": 65}, "cannot reach 65 bytes by 6 address bits"),
    ],
)
def test_bad_arguments_are_refused(inputs, changes, message):
    with pytest.raises(InputError, match=message):
        Simulator(toy()).run(inputs, dataclasses.replace(toy(), **changes))


def test_a_simulator_that_dies_is_an_error_and_is_replaced():
    with Simulator(toy()) as simulator:
        with pytest.raises(ExecutionError, match=r"died: toy_kernel.sv:\d+: Verilog \$finish"):
            simulator.run(samples(), toy("Finishes"))
        simulator.run(samples())
        simulator._process._process.kill()
        with pytest.raises(ExecutionError, match="died: Killed") as caught:
            simulator.run(samples())
        assert "cocotb" in Path(re.search(r"log: (.*)\)", str(caught.value))[1]).read_text()
        np.testing.assert_array_equal(simulator.run(samples()).outputs, expected(samples()))


def test_a_simulator_that_stops_answering_is_an_error_and_is_ended(monkeypatch):
    monkeypatch.setattr(process, "PATIENCE", 0.5)
    with Simulator(toy("Spins")) as simulator:
        with pytest.raises(ExecutionError, match=r"no answer for 0\.5 seconds"):
            simulator.run(samples())
        assert simulator._process._process.returncode == -signal.SIGKILL


def test_a_long_run_is_not_taken_for_silence(monkeypatch):
    class InterruptError(Exception):
        pass

    replies, load = [], process.pickle.load

    def load_two(reader):  # the first says that the bench has started
        if len(replies) == 2:
            raise InterruptError
        replies.append(load(reader))
        return replies[-1]

    monkeypatch.setattr(process.pickle, "load", load_two)
    with Simulator(dataclasses.replace(toy("Hangs"), cycle_limit=2**60)) as simulator:
        with pytest.raises(InterruptError):
            simulator.run(samples())
        monkeypatch.undo()
        assert [reply.cycles > 0 for reply in replies] == [False, True]
        assert simulator.run(samples(), toy()).cycles  # not the interrupted job's answer


def test_a_simulator_that_cannot_start_is_a_tool_error(monkeypatch, tmp_path):
    monkeypatch.setenv("LIBPYTHON_LOC", str(tmp_path / "missing.so"))
    with Simulator(toy()) as simulator, pytest.raises(ToolError, match=r"did not start.*log: "):
        simulator.run(samples())


def test_a_stuck_simulator_does_not_outlive_its_host(tmp_path, scratch):
    with host("Spins", tmp_path) as parent:
        pid = parent.stdout.readline().strip()
        wait_until(lambda: "spinning" in next(scratch.glob("*/simulator.log")).read_text())
        parent.kill()

    def ended():
        try:
            return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[0] == "Z"
        except OSError:
            return True

    wait_until(ended)


def test_the_users_own_files_and_cocotb_settings_do_no_harm(tmp_path, monkeypatch):
    (tmp_path / "sim").mkdir()
    for name in ("tb.py", "golden.py", "sim/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    monkeypatch.setenv("COCOTB_TEST_FILTER", "my_own_test")
    monkeypatch.setenv("COVERAGE", "1")
    with host("None", tmp_path) as parent:
        assert parent.stdout.read().split()[1] == "True"
