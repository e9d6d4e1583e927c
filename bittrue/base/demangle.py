"""Turns the symbols that a C++ compiler writes back into names, with the C++ runtime's own code."""

import ctypes
from functools import cache
from typing import Any

_RUNTIMES = ("libstdc++.so.6", "libc++abi.dylib", "libc++abi.so.1")
_LONGEST = 4096  # the demangler recurses, so a hostile symbol could overflow its stack


@cache
def _demangler() -> Any:
    for name in _RUNTIMES:
        try:
            function = ctypes.CDLL(name)["__cxa_demangle"]
        except (OSError, AttributeError):
            continue
        function.restype = ctypes.c_void_p
        return function
    return None


def demangle(symbol: str) -> str:
    """Return a symbol's C++ name, or the symbol if it is not mangled or there is no C++ runtime."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST or not symbol.isascii():
        return symbol
    function = _demangler()
    address = function and function(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not address:
        return symbol
    name = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return name


def split_signature(symbol: str) -> tuple[str, list[str] | None]:
    """Returns a function's name with its template arguments, and its parameters' types if known."""
    text = demangle(symbol).replace("(anonymous namespace)::", "")
    if text == symbol or not text.endswith(")"):
        return text, None
    depth, end, types = 0, len(text) - 1, []
    for at in range(len(text) - 1, -1, -1):
        depth += (text[at] in ")>]}") - (text[at] in "(<[{")
        if depth == 0 or (depth == 1 and text[at] == ","):
            types.append(text[at + 1 : end].strip())
            end = at
        if depth == 0:
            return text[:at].removeprefix("void "), [each for each in types[::-1] if each]
    return text, None


def parameter_types(symbol: str, count: int) -> list[str] | None:
    """Return the C++ parameter types in a symbol, or None unless it has exactly `count` of them."""
    _, types = split_signature(symbol)
    return types if types is not None and len(types) == count else None
