"""Making a Hypothesis seed mean the same in every process."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants


@contextmanager
def ignoring_imports() -> Iterator[None]:
    """Hypothesis also draws the constants of whichever local modules have been imported so far.

    It has no setting for that, so this reaches inside. The tests would notice a change there.
    """
    with mock.patch.multiple(providers, _get_local_constants=Constants, CONSTANTS_CACHE={}):
        yield
