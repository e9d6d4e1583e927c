"""Two habits of Hypothesis that a campaign turns off.

It has no setting for either, so this reaches inside. The tests would notice a change there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.engine import ConjectureRunner
from hypothesis.internal.constants_ast import Constants


@contextmanager
def independent_draws() -> Iterator[None]:
    with (
        # It draws the constants of the modules imported so far, which differ between processes.
        mock.patch.multiple(providers, _get_local_constants=Constants, CONSTANTS_CACHE={}),
        # It follows each example with near copies, which here are mostly the same layer again.
        mock.patch.object(ConjectureRunner, "generate_mutations_from", return_value=None),
    ):
        yield
