import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from bittrue.fuzzing.repeatable import independent_draws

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
