"""Check the arguments of the public functions against their type annotations."""

import functools
import inspect
import os
import reprlib
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any

from bittrue.base import overwrite_guard
from bittrue.base.text import suggestion
from bittrue.errors import InputError

_WORDS: Mapping[object, str] = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    Sequence: "a list",
    Mapping: "a dict",
    Callable: "a function",
}


def checked(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap a public function, so that a wrong call raises InputError before any work is done."""
    signature = inspect.signature(function, eval_str=True)

    @functools.wraps(function)
    def call(*values: object, **named: object) -> object:
        for name in named.keys() - signature.parameters.keys():
            hint = suggestion(name, signature.parameters)
            raise InputError(f"{function.__name__}() has no argument {name!r}{hint}")
        try:
            given: dict[str, Any] = signature.bind(*values, **named).arguments
        except TypeError as error:
            raise InputError(f"{function.__name__}(): {error}") from None
        for name, value in given.items():
            if not _fits(value, annotation := signature.parameters[name].annotation):
                raise InputError(f"{name} must be {_words(annotation)}, not {reprlib.repr(value)}")
        with overwrite_guard.for_output({"out": given.get("out")}):
            return function(*values, **named)

    call.__module__ = "bittrue"  # where pickle will look for it
    return call


def _choices(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _fits(value: Any, annotation: Any) -> bool:
    return any(_is(value, choice) for choice in _choices(annotation))


def _is(value: Any, annotation: Any) -> bool:
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    axes = getattr(value, "ndim", None)  # set for numpy's arrays and scalars
    if kind is bool:
        return isinstance(value, bool) or (axes == 0 and value.dtype == "bool")
    if kind in (int, float):
        return isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if kind in (str, os.PathLike):
        return isinstance(value, kind) and "\0" not in str(value)  # no path may hold a NUL
    if kind is Sequence:
        listed = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
        return listed and axes != 0 and all(_fits(item, parts[0]) for item in value)
    if kind is Mapping:  # the function checks the values itself, and names the key of a bad one
        return isinstance(value, Mapping) and all(_fits(key, parts[0]) for key in value)
    try:
        return isinstance(value, kind)
    except TypeError:  # the annotation is not a class, as with ArrayLike
        return True


def _words(annotation: Any) -> str:
    return " or ".join(dict.fromkeys(map(_word, _choices(annotation))))


def _word(annotation: Any) -> str:
    kind = typing.get_origin(annotation) or annotation
    word = _WORDS.get(kind) or f"a {kind.__name__}"
    if kind is Sequence:
        return f"{word} (each item {_words(typing.get_args(annotation)[0])})"
    return f"{word} with strings for keys" if kind is Mapping else word
