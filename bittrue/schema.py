"""Checking names and documents that people type, with messages that name the key."""

import difflib
import json
import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from bittrue.errors import InputError

T = TypeVar("T")


class Table(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A TOML table or a JSON object with fixed keys."""


def choose(what: str, name: str, known: Collection[str]) -> str:
    """The one of `known` that `name` spells, in any case."""
    if (plain := name.strip().lower()) in known:
        return plain
    hint = _near(name, known) or f"; choose from {', '.join(known)}"
    raise InputError(f"unknown {what} {name!r}{hint}")


def convert(document: object, schema: type[T]) -> T:
    """A parsed document as `schema`. A whole number may be written 3 or 3.0."""
    try:
        return msgspec.convert(_with_integers(document), schema, str_keys=True)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        problem = f"unknown key {unknown[1]!r}{_near(unknown[1], _keys(schema) - {unknown[1]})}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"the key {missing[1]!r} is missing"
    problem = problem[0].lower() + problem[1:].replace(" | null", "").replace(" | ", " or ")
    key = place.strip("`$.")
    raise InputError(f"{key}: {problem}" if key else problem)


def from_json(text: str, schema: type[T]) -> T:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error})") from None
    return convert(document, schema)


def _near(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name.lower(), known, n=1)
    return f"; did you mean {near[0]!r}?" if near else ""


def _keys(schema: type) -> set[str]:
    _, tables = msgspec.json.schema_components([schema])
    return {key for table in tables.values() for key in table.get("properties", ())}


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    # Zero keeps its sign, and past 2**53 a float no longer says which integer was meant.
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return value if repr(value) == "-0.0" else int(value)
    return value
