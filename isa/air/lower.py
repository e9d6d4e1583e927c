"""Rewrite a module's asynchronous copies, waits and null events as plain LLVM.

Each intrinsic's declaration gives way to an always-inlined function of the same type, at the end
of the module, and its calls take that function's name. So no block is split, no value is
renumbered, and every line keeps its number.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bittrue.isa.air.copy_loops import CALLED, REPLACEMENTS, opaque
from bittrue.isa.air.tokens import END, Cursor, error_at, tokenize, unquote
from bittrue.isa.air.verify import Module, verify

_FAMILY = re.compile(r"air\.(simdgroup_async_copy|\w+_simdgroup_event)")
_NEXT_ENTITY = re.compile(r"declare|define|attributes|target|source_filename|[@%!$].*")
_TYPE = r'(?:<2 x i64>|\{ \}|%"[^"]*"|[-%\w$.]+)(?: addrspace\(\d+\)|\*)*'
_SIZE = re.compile(r"\(i64 (?:noundef )?[1-9]\d*,")
_OFFSET_AND_MODE = re.compile(r".*<2 x i64> (?:noundef )?(.*), i32 (?:noundef )?([^)]*)\)")


class _Declaration(NamedTuple):
    first: int  # token
    last: int
    result: str
    parameters: list[str]

    def signature(self) -> str:
        return f"{opaque(self.result)} ({', '.join(map(opaque, self.parameters))})"


def lower_copies(text: str) -> str:
    source, spans = _scan(text)
    names = [unquote(token[1:]) if token[0] == "@" else "" for token in source.tokens]
    uses = [position for position, name in enumerate(names) if _FAMILY.match(name)]
    if not uses:
        return text
    module = verify(text.removeprefix("\ufeff"))
    declared = dict(_declarations(source))
    for position in uses:
        if names[position] not in REPLACEMENTS or names[position] not in declared:
            raise source.at(position).error(f"cannot lower '{names[position]}'")
    _check_calls(module)
    prefix = "lowered."
    while any(name.startswith(prefix) for name in names):
        prefix += "again."

    def check(name: str, signature: str) -> None:
        if (found := declared[name].signature()) != signature:
            raise source.at(declared[name].first).error(f"'{name}' is {signature}, not {found}")

    edits = {spans[n]: f"@{prefix}{REPLACEMENTS[names[n]].name}" for n in uses}
    added = ""
    for name in dict.fromkeys(names[position] for position in uses):
        check(name, REPLACEMENTS[name].signature)
        added += _definition(prefix, name, declared[name])
        start, end = spans[declared[name].first][0], spans[declared[name].last][1]
        edits[start, end] = re.sub(r"[^\r\n]", "", text[start:end])
    for name, (result, parameters) in CALLED.items():
        if f"@{name}(" not in added:
            continue
        if name in declared:
            check(name, f"{result} ({parameters})")
        elif name in names:
            raise source.at(names.index(name)).error(f"the name '{name}' belongs to an intrinsic")
        else:
            convergent = " convergent" if name.startswith("air.") else ""
            added += f"\ndeclare {result} @{name}({parameters}){convergent} nounwind\n"
    return _edited(text, edits) + added.replace("\n", "\r\n" if "\r\n" in text else "\n")


def _scan(text: str) -> tuple[Cursor, list[tuple[int, int]]]:
    """Return the tokens, and where each starts and ends."""
    source, spans = Cursor([], []), []
    for number, line in enumerate(re.finditer(r"\ufeff?([^\r\n]*)(?:\r\n?|\n|\Z)", text), 1):
        end = line.start(1)
        for token in tokenize(line[1]):
            start = text.index(token, end)
            spans.append((start, end := start + len(token)))
            source.tokens.append(token)
            source.lines.append(number)
    return source, spans


def _edited(text: str, edits: dict[tuple[int, int], str]) -> str:
    pieces, done = [], 0
    for (start, end), new in sorted(edits.items()):
        if start >= done:  # or else it is the name inside a declaration that has gone
            pieces += [text[done:start], new]
            done = end
    return "".join(pieces) + text[done:]


def _spelled(tokens: list[str]) -> str:
    spaced = " ".join(tokens)
    return re.sub(r'("[^"]*")| (?=[()*>])|(?<=[(<]) ', lambda found: found[1] or "", spaced)


def _declarations(source: Cursor) -> Iterator[tuple[str, _Declaration]]:
    """Find the declarations that the lowering replaces or calls."""
    for first in [n for n, token in enumerate(source.tokens) if token == "declare"]:
        cursor = source.at(first)
        while cursor.peek()[:1] != "@":
            cursor.take()
        head = _spelled(source.tokens[first : cursor.position])
        if (name := unquote(cursor.take()[1:])) not in REPLACEMENTS and name not in CALLED:
            continue
        types = [re.search(rf"{_TYPE}$", head)]
        cursor.expect("(")
        while not cursor.accept(")"):
            start = cursor.position
            while cursor.peek() not in (",", ")"):
                cursor.skip()
            types.append(re.match(_TYPE, _spelled(source.tokens[start : cursor.position])))
            cursor.accept(",")
        if not all(types):
            raise source.at(first).error(f"unsupported type in the declaration of '{name}'")
        while cursor.peek() != END and not _NEXT_ENTITY.fullmatch(cursor.peek()):
            cursor.skip()
        result, *parameters = (found[0] for found in types if found)
        yield name, _Declaration(first, cursor.position - 1, result, parameters)


def _definition(prefix: str, intrinsic: str, declared: _Declaration) -> str:
    replacement = REPLACEMENTS[intrinsic]
    types = dict(zip(replacement.parameters.split(), declared.parameters, strict=True))
    parameters = ", ".join(f"{kind} %{name}" for name, kind in types.items())
    return (
        f"\ndefine internal {declared.result} @{prefix}{replacement.name}({parameters})"
        f" alwaysinline convergent nounwind {{\n{replacement.body(declared.result, types)}\n}}\n"
    )


def _check_calls(module: Module) -> None:
    """Refuse the calls whose meaning is not known, as far as their constants show it."""
    for statements in module.functions.values():
        for line, text in statements:
            if "@air.wait_simdgroup_events(" in text and _air_version(module) >= (2, 9):
                raise error_at(line, "cannot lower a wait in AIR 2.9 or later: its barriers differ")
            if "@air.simdgroup_async_copy_" not in text:
                continue
            if not _SIZE.search(text):
                raise error_at(line, "a copy's element size must be a positive constant")
            if found := "_copy_2d." in text and _OFFSET_AND_MODE.match(text):
                offset, mode = found.groups()
                if mode[0] != "%" and mode not in ("0", "1"):
                    raise error_at(line, f"a copy's edge mode must be 0 or 1, not {mode}")
                if "_2d.p1i8" in text and offset[0] != "%" and offset != "zeroinitializer":
                    raise error_at(line, "cannot lower a copy to device memory with an offset")


def _air_version(module: Module) -> tuple[int, ...]:
    printed = "\n".join(module.preamble)
    node = re.search(r"^!air\.version = !\{(!\d+)", printed, re.MULTILINE | re.IGNORECASE)
    found = node and re.search(rf"^{node[1]} = !\{{i32 (\d+), i32 (\d+)", printed, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()
