"""Read users' TOML and JSON documents into typed structs, with errors that name the key."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from bittrue.base import files
from bittrue.base.text import suggestion
from bittrue.errors import InputError

MAX_DOCUMENT_BYTES = 2**24  # parsing is slow, and large arrays belong in .npy files

T = TypeVar("T")


class Table(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A TOML table or a JSON object with fixed keys."""


class _Versioned(msgspec.Struct):
    format: int | msgspec.UnsetType = msgspec.UNSET


def choose(what: str, name: str, known: Collection[str]) -> str:
    """Return the member of `known` that `name` spells in any case, or refuse it with a hint."""
    if (plain := name.strip().lower()) in known:
        return plain
    raise InputError(f"unknown {what} {name!r}{_hint(name, known)}")


def convert(document: object, schema: type[T]) -> T:
    """Convert a parsed document to `schema`. A whole number may be written 3 or 3.0."""
    try:
        return msgspec.convert(_with_integers(document), schema, str_keys=True)
    except RecursionError:
        raise InputError("its lists or tables nest too deeply") from None
    except UnicodeError as error:
        raise InputError(f"it holds text that is not Unicode ({error})") from None
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
    key = place.strip("`$.")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        others = _properties(schema).keys() - {unknown[1]}
        problem = f"unknown key {unknown[1]!r}{suggestion(unknown[1], others)}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        absent = [missing[1]] if key else _absent(document, schema)
        listed = ", ".join(map(repr, absent))
        problem = f"the keys {listed} are missing" if absent[1:] else f"the key {listed} is missing"
    elif word := re.fullmatch(r"Invalid enum value ('?(.*?)'?)", problem, re.DOTALL):
        problem = f"unknown value {word[1]}{_hint(word[2], _choices(schema, key))}"
    problem = problem[0].lower() + problem[1:].replace(" | null", "").replace(" | ", " or ")
    raise InputError(f"{key}: {problem}" if key else problem)


def read(path: Path, schema: type[T], version: int) -> T:
    """Read a .toml or JSON file as `schema`."""
    table = read_table(path, version)
    with files.blaming(path):
        return convert(table, schema)


def read_table(path: Path, version: int) -> dict[str, Any]:
    """Parse a .toml or JSON file, and check that its key `format`, if present, is `version`."""
    text = files.read_text(path, MAX_DOCUMENT_BYTES)
    with files.blaming(path):
        return check_format(_parse(text, is_toml=path.suffix.lower() == ".toml"), version)


def check_format(document: object, version: int) -> dict[str, Any]:
    """Check a document's version. Call this first, as another version may have other keys."""
    if (stated := convert(document, _Versioned).format) not in (version, msgspec.UNSET):
        raise InputError(f"this release reads format {version}, not {stated}")
    return cast(dict[str, Any], document)


def beside(folder: Path, name: str) -> Path:
    """Resolve a path that a document in `folder` names. Backslashes separate folders too."""
    if "\0" in name:
        raise InputError(f"{name!r} is not a file's name")
    return folder / name.replace("\\", "/")


def _parse(text: str, *, is_toml: bool) -> object:
    try:
        return tomllib.loads(text) if is_toml else json.loads(text, object_pairs_hook=_once_each)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid {'TOML' if is_toml else 'JSON'} ({error})") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice")
    return table


def _absent(table: Any, schema: type) -> list[str]:
    fields = msgspec.structs.fields(schema)
    return [field.name for field in fields if field.required and field.name not in table]


def _hint(name: str, known: Collection[str]) -> str:
    return suggestion(name, known) or f"; choose from {', '.join(known)}"


def _properties(schema: type) -> dict[str, Any]:
    """Return the JSON schema of each key of `schema` and of the tables in it."""
    _, tables = msgspec.json.schema_components([schema])
    return {
        key: form for each in tables.values() for key, form in each.get("properties", {}).items()
    }


def _choices(schema: type, key: str) -> list[str]:
    form = _properties(schema)[key.rpartition(".")[2]]
    return [str(value) for each in form.get("anyOf", [form]) for value in each.get("enum", ())]


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    # Zero keeps its sign, and past 2**53 a float no longer says which integer was meant.
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return value if repr(value) == "-0.0" else int(value)
    return value
