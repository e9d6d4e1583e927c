import shlex
from pathlib import Path

import numpy as np
import pytest

from bittrue.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `bittrue regress` in an empty folder, for its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bittrue.base.progress.PIPE_SECONDS", (3600, 3600))
    return lambda line="": (main(["regress", *shlex.split(line)]), *capsys.readouterr())


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return Path(name)

    return write


@pytest.fixture
def suite(tmp_path, write):
    """Two quick tests in a folder of their own. The first has weights and vectors in files."""
    write(
        "suite/layer.toml",
        'kind = "linear"\ninput_shape = [2]\nweights = "w.npy"\n'
        "input_scale = 1.0\nweight_scale = 1.0\noutput_scale = 1.0\n",
    )
    for name, values in {"w": [[1, 2], [3, -4]], "x": [[10, 20]], "y": [[50, -50]]}.items():
        np.save(tmp_path / "suite" / name, np.array(values, np.int8))
    return write(
        "suite/suite.toml",
        '[[test]]\ntarget = "layer.toml"\nbackends = "ptx"\n'
        'vectors = [{ input = "x.npy", expect = "y.npy" }]\n'
        '[[test]]\ntarget = "linear"\nbackends = ["sass"]\nrandom = 1\n',
    )
