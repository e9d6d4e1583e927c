"""The hand-written SystemVerilog: its modules, and the templates of the tops."""

import re
import string
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_SEPARATORS = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))

PATHS = {
    path.stem: path
    for folder in ("modules", "external/modules", "board/modules")
    for path in (_HERE / folder).iterdir()
}


@cache
def module(name: str) -> str:
    return PATHS[name].read_text(encoding="utf-8")


def words(text: str) -> list[str]:
    """The keywords, names and numbers outside comments, however they are laid out."""
    code = " ".join(line.partition("//")[0] for line in text.splitlines())
    return code.translate(_SEPARATORS).split()


def top(template: str, **fields: object) -> str:
    text = (_HERE / "tops" / f"{template}.sv").read_text(encoding="utf-8")
    return string.Template(text.replace("$", "$$").replace("$${", "${")).substitute(fields)


def parameters(values: Mapping[str, object]) -> str:
    return ",\n".join(f"    .{name}({value})" for name, value in values.items())


def sources_for(text: str) -> dict[str, str]:
    """The modules that `text` names, each after those that it needs."""
    return _sources(words(text))


def _sources(names: Iterable[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    for name in filter(PATHS.__contains__, names):
        sources |= _with_dependencies(name)
    return sources


@cache
def _with_dependencies(name: str) -> dict[str, str]:
    others = (word for word in words(module(name)) if word != name)
    return _sources(others) | {f"{name}.sv": module(name)}


def identifier(name: str) -> str:
    """A user's name as the start of a module's or a file's."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:48]
    return plain if plain[:1].isalpha() else f"layer_{plain}".rstrip("_")
