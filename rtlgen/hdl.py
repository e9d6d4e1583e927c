"""The hand-written SystemVerilog, and the facts that the generator reads from it."""

import re
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def module(name: str) -> str:
    return (_HERE / "modules" / f"{name}.sv").read_text(encoding="utf-8")


def top(template: str, **fields: object) -> str:
    text = (_HERE / "tops" / f"{template}.sv").read_text(encoding="utf-8")
    return re.sub(r"\$\{(\w+)\}", lambda found: str(fields[found[1]]), text)


def sources_for(text: str) -> dict[str, str]:
    """The files that `text` needs, each after those that it needs."""
    sources: dict[str, str] = {}
    for name in _mentioned(text):
        sources |= _with_dependencies(name)
    return sources


@cache
def descriptor_fields() -> tuple[str, ...]:
    """The names in bt_pkg's pass_t, most significant first."""
    return tuple(re.findall(r"^    field_t\s+(?:\[.*?\] )?(\w+);", module("bt_pkg"), re.MULTILINE))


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
