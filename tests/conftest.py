import copy
import os
import shlex
import signal
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has its own pytest worker

import pytest
from hypothesis import HealthCheck, settings

from bittrue.cli import main
from bittrue.fuzzing.repeatable import independent_draws
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.isa import fusion

os.environ["BITTRUE_PROGRESS"] = "0"  # or what a command prints would depend on the machine's speed

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _the_same_examples_in_any_order():
    with independent_draws():
        yield


@pytest.fixture(scope="session")
def models():
    """The folder with the MLPerf Tiny models and their recordings."""
    if not (folder := os.environ.get("BITTRUE_MODELS")):
        pytest.skip("BITTRUE_MODELS does not name a folder with the MLPerf Tiny models")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, for its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def wrong_weight(monkeypatch):
    """Given a test of a layer, spoils one weight of its channel 1 in the PTX."""

    def spoil(chosen=lambda layer: True):
        real = fusion.compile_layer

        def compile_layer(layer, isa, *rest, **options):
            has_integer_weights = isinstance(layer, WeightedLayer) and len(layer.weights) > 1
            if isa == "ptx" and has_integer_weights and chosen(layer):
                layer = copy.copy(layer)
                layer.weights = layer.weights.copy()
                layer.weights[1].flat[0] = ~layer.weights[1].flat[0]
            return real(layer, isa, *rest, **options)

        monkeypatch.setattr(fusion, "compile_layer", compile_layer)

    return spoil


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
