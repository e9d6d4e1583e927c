"""Share the kernel IR of a model's layers between the ISAs, so that it is built only once."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from hashlib import blake2b
from itertools import tee
from typing import TYPE_CHECKING

import numpy as np

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.formula import Formula
from bittrue.golden.quant.rounding import Requant

if TYPE_CHECKING:
    from bittrue.isa.kernels.plan import KernelPlan


class SharedPlans:
    """The kernel plans built so far. A layer must not change once it has been given."""

    def __init__(self) -> None:
        self._keys: dict[int, tuple[Layer, int]] = {}  # holding the layer keeps its id unique
        self._numbers: dict[Hashable, int] = {}
        self._plans: dict[Hashable, Iterator[KernelPlan]] = {}

    def key(self, layer: Layer) -> int:
        """Return a number that only equal layers share."""
        if id(layer) not in self._keys:
            number = self._numbers.setdefault(_identity(layer), len(self._numbers))
            self._keys[id(layer)] = layer, number
        return self._keys[id(layer)][1]

    def plans(
        self, layer: Layer, variant: Hashable, build: "Callable[[], Iterable[KernelPlan]]"
    ) -> "Iterator[KernelPlan]":
        """Yield the plans of one kernel variant. Each is built only when it is first reached."""
        key = self.key(layer), variant
        # The entry is out while a plan is being built, so a builder that raises is run again.
        kept, given = tee(self._plans.pop(key) if key in self._plans else build())
        for plan in given:
            self._plans[key] = kept
            yield plan
            del self._plans[key]
        self._plans[key] = kept


def _identity(value: object) -> Hashable:
    """Return a key that only equal values share."""
    match value:
        case int() | str() | None:
            return value
        case list() | tuple():
            return tuple(map(_identity, value))
        case np.ndarray():
            return value.dtype, value.shape, blake2b(value.tobytes()).digest()
        case dict():
            return tuple(value), tuple(map(_identity, value.values()))
        case Formula():  # whose arguments leave out which tensors it reads
            return Formula, _identity(value.arguments())
        case Layer() | Requant():
            return id(type(value)), _identity(vars(value))
    return repr(value) if isinstance(value, np.dtype) else value
