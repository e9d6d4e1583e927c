"""The testbench and the packaging that `gen` writes for a core with external memory."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bittrue
from support.folders import icarus_testbench, verilator_lint
from support.rtl import streaming

OPTIONS = {"memory": "external", "lanes": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model with state and two outputs, on three frames."""
    path = tmp_path_factory.mktemp("external") / "a b"
    frames = np.random.default_rng(0).integers(-128, 128, (3, 1, 3), np.int8)
    bittrue.generate(streaming(), "rtl", path, input=frames, options=OPTIONS)
    return path


def test_the_testbench_passes_and_can_fail(folder, tmp_path):
    folder = shutil.copytree(folder, tmp_path / "copy")
    run = icarus_testbench(folder, "bittrue_core")
    assert "PASS: 42 output bytes match" in run()
    expected = folder / "vectors/expected.mem"
    *lines, last = expected.read_text().split()
    expected.write_text("\n".join([*lines, f"{int(last, 16) ^ 1:02x}\n"]))
    assert "sample 2, output byte 13: got" in run()
    image = folder / "streaming.bin"
    image.write_bytes(image.read_bytes()[:8] + b"core" + image.read_bytes()[12:])
    assert "sample 0 ended with error 3" in run()
    image.write_bytes(image.read_bytes()[:-1])
    assert "is not a whole image" in run()
    image.unlink()
    assert "cannot open" in run()


def test_fusesoc_gathers_all_that_the_testbench_needs(folder, tmp_path):
    (tmp_path / "fusesoc.conf").write_text(f"[main]\ncache_root = {tmp_path / 'cache'}\n")
    command = [sys.executable, "-m", "fusesoc.main", "--config", "fusesoc.conf"]
    command += ["--cores-root", folder, "run", "--setup", "--work-root", "work", "--target", "sim"]
    subprocess.run([*command, "bittrue:generated:bittrue_core"], cwd=tmp_path, check=True)
    work = tmp_path / "work"
    for name in ("streaming.bin", "vectors/input.mem", "vectors/expected.mem"):
        assert (work / name).read_bytes() == (folder / name).read_bytes()
    sources = [line for line in next(work.glob("*.vc")).read_text().split() if line.endswith(".sv")]
    verilator_lint(work, "bittrue_core_tb", *sources)


def test_the_vivado_wrapper_is_plain_verilog_with_every_port(folder):
    wrapper = "vivado/bittrue_core_ip.v"
    verilator_lint(folder, "bittrue_core_ip", "-Wall", "+1364-2001ext+v", "-f", "files.f", wrapper)


def test_the_vivado_script_maps_every_port_as_the_wrapper_does(folder, tmp_path):
    wrapper = (folder / "vivado/bittrue_core_ip.v").read_text()
    ports = re.findall(r'INFO = "\S+ (\w+) (\w+)".*\n.* (\w+)', wrapper)
    assert len(ports) == wrapper.count("put wire") == 55
    stubs = Path(__file__).with_name("vivado_stubs.tcl")
    command = ["tclsh", stubs, folder / "vivado/package_ip.tcl", *(name for *_, name in ports)]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    found = dict(line.split(" ", 1) for line in lines)
    expected = {
        **{f"core/{bus}/{logical}.physical_name": name for bus, logical, name in ports},
        **dict.fromkeys([*(folder / "files.f").read_text().split(), "bittrue_core_ip.v"], "1"),
        "core/s_axil.slave_memory_map_ref": "s_axil",
        "core/m_axi.master_address_space_ref": "m_axi",
        "core/m_axi.interface_mode": "master",
        "core/aclk/ASSOCIATED_BUSIF.value": "s_axil:m_axi",
        "core/irq.abstraction_type_vlnv": "xilinx.com:signal:interrupt_rtl:1.0",
        "saved": "yes",
    }
    assert {key: found.get(key) for key in expected} == expected
