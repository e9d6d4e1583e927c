"""No listing or launch may crash or hang the process, and layout means nothing."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bittrue
from support import listing_fuzz

ISAS = list(listing_fuzz.SUFFIXES)
COMMENTS = {"ptx": "// ld.u8 {", "sass": "// EXIT ;", "rdna": "; s_endpgm", "air": "; ret void }"}
SPIN = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry spin()
{
again:
    bra again;
}
"""
# Says when the kernel is about to start, which is after the imports and the compiling.
ANNOUNCING = """
import signal, sys
from bittrue.cli import main
from bittrue.sim.run import LoadedKernel

def announce(kernel, *args, run=LoadedKernel.run, **options):
    try:
        run(kernel, *args, **options | {"budget": 1})
    except Exception:
        print("running", flush=True)
    return run(kernel, *args, **options)

LoadedKernel.run = announce
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""


@pytest.mark.parametrize("isa", ISAS)
def test_damaged_listings_and_launches_end_in_a_report_or_a_refusal(isa):
    command = [sys.executable, "-m", "support.listing_fuzz", isa, "0", "150"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    last = done.stdout.splitlines()[-1]
    assert (done.returncode, done.stderr) == (0, ""), f"ended at {last}"
    assert set(json.loads(last)) == {"refused", "hazard", "finished"}


@pytest.mark.parametrize("isa", ISAS)
def test_line_ends_tabs_and_comments_change_nothing(isa):
    for text, launch, inputs in listing_fuzz.originals(isa)[::-9]:
        # RDNA's metadata is YAML, where none of this is neutral.
        code, marker, metadata = text.partition("\t.amdgpu_metadata")
        code = re.sub(r"(?m)^ +|(?<=,) ", "\t", code).replace("\n", f" {COMMENTS[isa]}\n")
        changed = (code + marker + metadata).replace("\n", "\r\n")
        plain, other = (bittrue.run(each, launch, inputs, isa=isa) for each in (text, changed))
        assert (other.failures, other.instructions) == ((), plain.instructions)
        for name, array in plain.buffers.items():
            assert other.buffers[name].tobytes() == array.tobytes()


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_stops_a_running_kernel(jobs, tmp_path):
    (tmp_path / "k.ptx").write_text(SPIN)
    (tmp_path / "l.json").write_text('{"kernel": "spin", "grid": 4096, "block": 32, "args": []}')
    np.savez(tmp_path / "i.npz", x=[0])
    flags = f"run k.ptx --launch l.json --inputs i.npz --jobs {jobs} --max-steps {2**60}"
    command = [sys.executable, "-c", ANNOUNCING, *flags.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
        try:
            assert child.stdout.readline() == "running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.5)
            child.send_signal(signal.SIGINT)
            _, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    assert (child.returncode, errors) == (130, "bittrue: interrupted\n")
