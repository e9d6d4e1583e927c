"""The hand-written SystemVerilog, and the facts that the generator reads from it."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def module(name: str) -> str:
    (path,) = _HERE.glob(f"**/modules/{name}.sv")
    return path.read_text(encoding="utf-8")


def top(template: str, **fields: object) -> str:
    text = (_HERE / "tops" / f"{template}.sv").read_text(encoding="utf-8")
    return re.sub(r"\$\{(\w+)\}", lambda found: str(fields[found[1]]), text)


def parameters(values: Mapping[str, object]) -> str:
    return ",\n".join(f"    .{name}({value})" for name, value in values.items())


def sources_for(text: str) -> dict[str, str]:
    """The files that `text` needs, each after those that it needs."""
    sources: dict[str, str] = {}
    for name in _mentioned(text):
        sources |= _with_dependencies(name)
    return sources


@cache
def descriptor_fields() -> dict[str, int]:
    """The names in bt_pkg's pass_t, most significant first, and how many fields each is."""
    text = module("bt_pkg")
    (levels,) = re.findall(r" Levels = (\d+);", text)
    sizes = {"": 1, "1": 2, "Levels-1": int(levels)}
    found = re.findall(r"^    field_t\s+(?:\[(.*?):0\] )?(\w+);", text, re.MULTILINE)
    return {name: sizes[highest] for highest, name in found}


@cache
def controller_states() -> tuple[str, ...]:
    body = module("bt_control").partition("typedef enum")[2].partition("}")[0]
    return tuple(re.findall(r"^    (\w+)", body, re.MULTILINE))


@cache
def _with_dependencies(name: str) -> dict[str, str]:
    return sources_for(module(name)) | {f"{name}.sv": module(name)}


def _mentioned(text: str) -> list[str]:
    """The package if `text` uses it, then the modules that it instantiates."""
    package = ["bt_pkg"] if "bt_pkg::" in text else []
    return package + re.findall(r"^ +(bt_\w+) (?:#|u_)", text, re.MULTILINE)


def identifier(name: str) -> str:
    """A user's name as the start of a module's or a file's."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:48]
    return plain if plain[:1].isalpha() else f"layer_{plain}".rstrip("_")
