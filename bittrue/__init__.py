"""Generate INT8 kernels as RTL and GPU code, run them, and check them bit for bit.

The names below are the public API. Each is imported on first use, so `import bittrue` is instant.

Checking:    simulate, regress, fuzz, fuzz_design, mutate, mutate_design, prove
Building:    generate, compile_image, synthesize, draft
Models:      info, load, list_targets, build_graph, and layers such as Conv2d and Linear
Listings:    run, lift, assemble, lower, list_instructions
Kernels:     load_kernels, virtual_gpu
Installing:  doctor, cache_info, clear_cache

A bad argument or file raises InputError, and a missing or failed tool ToolError.
"""

from importlib import import_module

import lazy_loader

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # __init__.pyi lists them


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("bittrue")
    found = _find(name)
    if not isinstance(found, type):  # a class checks its own arguments
        found = import_module("bittrue.base.arguments").checked(found)
    globals()[name] = found
    return found
