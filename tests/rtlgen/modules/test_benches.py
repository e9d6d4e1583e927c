"""Benches of single modules. Each must pass, and must fail once a fault is injected."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from bittrue.golden.quant.rounding import SHIFTS, Requant, rescale
from bittrue.rtlgen import hdl
from bittrue.tb.sources import write_files
from bittrue.tb.verilator.tools import find_verilator

COUNT = 4000


def run_bench(folder, name, fault):
    bench = Path(__file__).with_name(f"{name}_tb.sv").read_text()
    sources = hdl.sources_for(bench) | {"bench.sv": bench}
    if fault:
        assert fault[0] in sources[f"{name}.sv"]
        sources[f"{name}.sv"] = sources[f"{name}.sv"].replace(*fault)
    write_files(folder, sources)
    verilator = find_verilator()
    command = [verilator.program, "--binary", "--timing", "--assert", "--top-module", "bench"]
    command += ["-Wno-fatal", "-MAKEFLAGS", "CXX=c++ LINK=c++ AR=ar OPT_FAST=-O0 OPT_GLOBAL=-O0"]
    built = subprocess.run(
        [*command, *sources], cwd=folder, env=verilator.environment, capture_output=True
    )
    assert built.returncode == 0, built.stderr.decode()
    return subprocess.run(
        folder / "obj_dir/Vbench", cwd=folder, capture_output=True
    ).stdout.decode()


def requant_vectors():
    """Every shift, with sums on and beside the ties, as sum, bias, multiplier, shift, result."""
    random = np.random.default_rng(0)
    for rule in ("q0.31", "single"):
        shift = random.integers(SHIFTS[0], 24, COUNT // 2)
        multiplier = random.integers(2**30, 2**31, shift.size)
        multiplier[::2] = 2**30  # a power of two has exact ties
        requant = Requant(multiplier, shift, rule)
        ties = (random.integers(-140, 140, shift.size) + 0.5) / requant.scale
        total = np.clip(ties + random.integers(-1, 2, shift.size), -(2**30), 2**30).astype(int)
        bias = random.integers(-(2**20), 2**20, shift.size)
        flags = (shift > 0) * (rule != "single") << 6
        result = np.clip(rescale(total, requant) + 3, -120, 125)
        yield from zip(
            total - bias, bias, multiplier, shift - SHIFTS[0] + flags, result, strict=True
        )


@pytest.mark.long
@pytest.mark.parametrize("fault", [None, ("scaled < 0 ? -1 : 1", "1")])
def test_bt_requant(tmp_path, fault):
    rows = ("".join(f"{value % 2**32:08x}" for value in row) for row in requant_vectors())
    (tmp_path / "vectors.mem").write_text("\n".join(rows))
    said = run_bench(tmp_path, "bt_requant", fault)
    assert ("wrong result" if fault else f"PASS: {COUNT} sums") in said


@pytest.mark.long
@pytest.mark.parametrize("fault", [None, ("Mark = 192", "Mark = 500"), ("ready_i && Beat", "Beat")])
def test_bt_output_queue(tmp_path, fault):
    said = run_bench(tmp_path, "bt_output_queue", fault)
    assert ("Assertion failed" if fault else "PASS") in said


@pytest.mark.long
@pytest.mark.parametrize("fault", [None, ("signed'(weight_i)", "weight_i")])
def test_bt_lut_multiply(tmp_path, fault):
    said = run_bench(tmp_path, "bt_lut_multiply", fault)
    assert ("wrong product" if fault else "PASS: 262144 pairs") in said
