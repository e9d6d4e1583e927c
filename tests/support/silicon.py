"""The H100 recordings in tests/silicon."""

import json
from pathlib import Path

import numpy as np

from bittrue.isa.launch import Buffer, Launch, SassResources, Scalar
from bittrue.sim.run import run

ROOT = Path(__file__).parents[1] / "silicon"
ISAS = {".ptx": "ptx", ".sass": "sass", ".s": "rdna"}


def listings(pattern):
    """Every listing whose file name matches, as "case/file"."""
    return sorted(f"{path.parent.name}/{path.name}" for path in ROOT.glob(f"*/{pattern}"))


LISTINGS = sorted(name for suffix in ISAS for name in listings(f"*{suffix}"))


def read_fields(case):
    return json.loads((ROOT / case / "launch.json").read_text())


def read_launch(case):
    fields = read_fields(case)
    args = tuple(
        Buffer(value) if kind == "buffer" else Scalar(kind, value)
        for arg in fields["args"]
        for kind, value in arg.items()
    )
    grid, block = tuple(fields["grid"]), tuple(fields["block"])
    sass = SassResources(**fields["sass"])
    return Launch(fields["kernel"], grid, block, args, fields["shared_bytes"], sass)


def read_banks(case):
    path = ROOT / case / "kernel.banks.json"
    banks = json.loads(path.read_text()) if path.exists() else {}
    return {int(number): bytes.fromhex(data) for number, data in banks.items()}


def read_arrays(case, name):
    with np.load(ROOT / case / f"{name}.npz") as arrays:
        return dict(arrays)


def assert_reproduces(listing, text=None):
    """Runs "case/file", or a text in its place, and checks every buffer against the card's."""
    path = ROOT / listing
    case = path.parent.name
    inputs = read_arrays(case, "inputs")
    banks = read_banks(case) if path.suffix == ".sass" else None
    outcome = run(text or path.read_text(), ISAS[path.suffix], read_launch(case), inputs, banks)
    tolerances = read_fields(case).get("tolerance", {})
    for name, expected in (inputs | read_arrays(case, "expected")).items():
        got, bits = outcome.buffers[name], f"u{expected.itemsize}"
        if name in tolerances:
            np.testing.assert_allclose(got, expected, **tolerances[name], err_msg=name)
        else:
            np.testing.assert_array_equal(got.view(bits), expected.view(bits), name)
    return outcome
