"""Run a generated folder's plain testbench."""

import subprocess

from bittrue.tb.dut.launch import _icarus
from bittrue.tb.verilator.tools import find_verilator

# conda's Verilator names a compiler that is not installed. Unoptimized code compiles soonest.
QUICK_BUILD = "CXX=c++ LINK=c++ AR=ar VM_PARALLEL_BUILDS=0 OPT_FAST=-O0 OPT_GLOBAL=-O0"


def icarus_testbench(folder, top):
    """Compile it, and return a function that runs it and returns what it printed."""
    program = folder.parent / f"{folder.name}.vvp"
    command = [_icarus() / "iverilog", "-g2012", "-s", f"{top}_tb", "-o", program]
    built = subprocess.run(
        [*command, "-f", "files.f", "-f", "testbench.f"], cwd=folder, capture_output=True
    )
    assert built.returncode == 0, built.stderr.decode()

    def run():
        result = subprocess.run([_icarus() / "vvp", program], cwd=folder, capture_output=True)
        said = result.stdout.decode()
        assert (result.returncode == 0) == ("PASS" in said)
        assert "ERROR" not in said
        return said

    return run


def verilator_lint(folder, top, *arguments):
    verilator = find_verilator()
    command = [verilator.program, "--lint-only", "--timing", "--top-module", top, *arguments]
    linted = subprocess.run(command, cwd=folder, env=verilator.environment, capture_output=True)
    assert linted.returncode == 0, linted.stderr.decode()
