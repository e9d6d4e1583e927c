"""Leave some of a test's cases to `make test-long`."""

import pytest


def long(*values):
    """Mark one case of a parametrized test as long."""
    return pytest.param(*values, marks=pytest.mark.long)


def counts(quick, full):
    """Parametrize `count`: `make test` draws a few examples, and `make test-long` all of them."""
    return pytest.mark.parametrize("count", [quick, long(full)])
