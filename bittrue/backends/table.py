"""The backends, and how they differ. It imports nothing heavy, so that --help can list them."""

from typing import NamedTuple


class Traits(NamedTuple):
    module: str  # in bittrue.backends: it has `create(name, graph, settings)` and `bins(name)`
    paths: tuple[str, ...] = ()  # of isa/compile.py: those that a campaign is meant to reach
    floats: bool = False  # it runs the float layers
    half_products: bool = False  # and the half-precision linear layer
    flushes_denormals: bool = False
    carries_uint8: bool = False  # as it is, so the host need not offset it


_EVERY_GPU = ("plain", "dot", "tiled")

BACKENDS = {  # in the order of a report's rows
    "rtl": Traits("rtl", carries_uint8=True),
    "ptx": Traits("gpu", (*_EVERY_GPU, "tensor"), floats=True, half_products=True),
    "sass": Traits("gpu", (*_EVERY_GPU, "tensor"), floats=True),
    "rdna": Traits("gpu", _EVERY_GPU, floats=True),
    "air": Traits("gpu", (*_EVERY_GPU, "async"), floats=True, flushes_denormals=True),
}
