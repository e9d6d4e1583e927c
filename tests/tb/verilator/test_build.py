"""Finding the tools, and building."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bittrue.errors import ToolError
from bittrue.tb.simulator import Simulator
from bittrue.tb.verilator import build as builder
from bittrue.tb.verilator import conda, toolchain, tools
from bittrue.tb.verilator.build import build
from support.toy import SOURCE, expected, samples, toy


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_images_and_uploads_share_a_build():
    assert build(toy()) == build(toy("Hangs", table=(0, 0, 0, 0)))


@pytest.mark.long  # it compiles Verilator's runtime afresh
def test_concurrent_cold_builds_under_paths_with_spaces(tmp_path, monkeypatch):
    """Verilator, cocotb and the cache all lie under such a path; each tool runs once."""
    home = tmp_path / "a b, c"
    home.mkdir()
    real = tools.find_verilator()
    (home / "verilator").symlink_to(real.root)
    (home / "cocotb").symlink_to(builder.cocotb_folder())
    moved = dataclasses.replace(real, root=home / "verilator")
    monkeypatch.setattr(toolchain, "find_verilator", lambda: moved)
    monkeypatch.setattr(builder, "cocotb_folder", lambda: home / "cocotb")
    monkeypatch.setenv("BITTRUE_CACHE", str(home / "cache"))
    logs = []

    def run_tool(task, command, log, environment=None, **options):
        logs.append(log)
        quick = ["-O0" if part == "-O1" else part for part in command]
        tools.run_tool(task, quick, log, environment, **options)

    def simulate(_):
        with Simulator(toy()) as simulator:
            return simulator.run(samples()).outputs

    monkeypatch.setattr(toolchain, "run_tool", run_tool)
    with ThreadPoolExecutor(2) as pool:
        for outputs in pool.map(simulate, range(2)):
            np.testing.assert_array_equal(outputs, expected(samples()))
    assert len(logs) == len(set(logs)) > 4


def test_a_changed_source_is_rebuilt():
    source = SOURCE.replace("y_din = x_dout +", "y_din = 8'd1 + x_dout +")
    with Simulator(dataclasses.replace(toy(), sources={"toy_kernel.sv": source})) as simulator:
        np.testing.assert_array_equal(simulator.run(samples()).outputs, expected(samples()) + 1)


def test_rtl_that_does_not_compile_names_the_line_and_the_log():
    design = dataclasses.replace(toy(), sources={"toy_kernel.sv": "module toy_kernel; )"})
    with pytest.raises(ToolError, match=r"toy_kernel\.sv:1:.*syntax error") as caught:
        build(design)
    assert "syntax error" in Path(str(caught.value).partition("log: ")[2][:-2]).read_text()


def test_no_compiler(monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match=r"needs a C\+\+ compiler"):
        build(toy())
    monkeypatch.setenv("CXX", "g++-99")
    with pytest.raises(ToolError, match=r"CXX names, 'g\+\+-99', was not found"):
        build(toy())


@pytest.mark.parametrize(("version", "used"), [("5.006", False), ("5.036", True), ("6.002", True)])
def test_verilator_on_path_is_used_if_new_enough(version, used, monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "_PINNED", None)  # as CI sets it
    program = script(tmp_path / "verilator", f"echo Verilator {version} 2025-01-01")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(conda, "install", lambda *_, **__: tmp_path / "conda")
    assert (tools.find_verilator().program == program) == used


def test_a_conda_verilator_on_path_brings_its_libraries(monkeypatch, tmp_path):
    monkeypatch.setattr(tools, "_PINNED", None)  # as CI sets it
    for name in ("bin", "conda-meta"):
        (tmp_path / name).mkdir()
    script(tmp_path / "bin" / "verilator", "echo Verilator 5.052")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert tools.find_verilator().prefix == tmp_path


def test_a_failed_fetch_is_one_line_and_is_not_cached(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("BITTRUE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(conda, "CHANNEL", (tmp_path / "no-channel").as_uri())
    for _ in range(2):
        with pytest.raises(ToolError, match=r"^Could not fetch verilator from [^\n]*\.$"):
            conda.install(["verilator"])
        assert "Fetching verilator from" in capsys.readouterr().err


def test_a_pinned_version_is_used_whatever_is_on_path(monkeypatch):
    monkeypatch.setattr(tools.shutil, "which", lambda _: "/usr/bin/verilator")
    monkeypatch.setattr(tools, "ask", lambda *_: "Verilator 6.002")
    monkeypatch.setattr(tools, "_PINNED", None)
    assert tools._verilator_on_path()
    monkeypatch.setattr(tools, "_PINNED", "5.052")
    assert tools._verilator_on_path() is None
