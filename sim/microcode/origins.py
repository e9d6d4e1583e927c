"""Finds the source file and line of an instruction, in the debug information of its listing.

The listing is read for it only when a report asks.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import PureWindowsPath

Marks = Iterator[tuple[int, str]]  # a line of the listing, and the origin of the code from there on

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+(?:"[^"\n]*"[ \t]+)?"([^"\n]*)"', re.MULTILINE)
_LOC = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)\s*(\d*)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_SASS = re.compile(r'//## File "([^"\n]*)", line (\d+)(?:.*inlined at "([^"\n]*)", line (\d+))?')
_FUNCTION = re.compile(r"\.(?:entry|func)\b|^\s*\.(?:type|section)\b|Function : ")
_NODE = re.compile(r"^!(\d+) = (?:distinct )?!DI\w+\((.*)\)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): (?:!(\d+)|(\d+)|"([^"]*)")')
_DEBUG = re.compile(r"!dbg !(\d+)")
_DEEPEST = 256  # of the chains in metadata, which may be circular


def _place(path: str | None, line: str) -> str:
    """Line 0 stands for code that the compiler made up."""
    return f"{PureWindowsPath(path).name}:{line}" if path and line != "0" else ""


def _inlined(inner: str, outer: str) -> str:
    return f"{inner}, inlined at {outer}" if inner and outer not in ("", inner) else inner or outer


def _directives(text: str) -> Marks:
    files = dict(_FILE.findall(text))
    outermost: dict[tuple[str, ...], str] = {}  # the call in the kernel, for each position
    in_asm = False  # there LLVM adds the line within the asm's text to that of the source
    for number, line in enumerate(text.split("\n") if files else (), 1):
        if line.endswith(("// begin inline asm", "// end inline asm")):
            in_asm = "// begin" in line
        elif not in_asm and (found := _LOC.match(line)):
            position, caller = found.groups()[:3], found.groups()[3:]
            outer = caller[0] and (outermost.get(caller) or _place(files.get(caller[0]), caller[1]))
            outermost[position] = outer
            yield number, _inlined(_place(files.get(position[0]), position[1]), outer or "")
        elif _FUNCTION.search(line):
            yield number, ""


def _comments(text: str) -> Marks:
    for number, line in enumerate(text.split("\n") if "//##" in text else (), 1):
        if found := _SASS.search(line):
            yield number, _inlined(_place(found[1], found[2]), _place(found[3], found[4]))
        elif _FUNCTION.search(line):
            yield number, ""


def _metadata(text: str) -> Marks:
    nodes = {
        name: {key: "".join(values) for key, *values in _FIELD.findall(fields)}
        for name, fields in _NODE.findall(text)
    }

    def last(node: dict[str, str], link: str, until: str = "") -> dict[str, str]:
        for _ in range(_DEEPEST):
            if until in node or node.get(link) not in nodes:
                break
            node = nodes[node[link]]
        return node

    def place(node: dict[str, str]) -> str:
        file = nodes.get(last(node, "scope", until="file").get("file", ""), {})
        return _place(file.get("filename"), node.get("line", "0"))

    for number, line in enumerate(text.split("\n") if nodes else (), 1):
        node = nodes.get(found[1], {}) if (found := _DEBUG.search(line)) else {}
        outer = place(last(node, "inlinedAt")) if "inlinedAt" in node else ""
        yield number, _inlined(place(node), outer)


_READERS: dict[str, Callable[[str], Marks]] = {
    "ptx": _directives,
    "rdna": _directives,
    "sass": _comments,
    "air": _metadata,
}


class Origins:
    def __init__(self, text: str, isa: str) -> None:
        self._text, self._read = text, _READERS[isa]

    @cached_property
    def _marks(self) -> list[tuple[int, str]]:
        return [(0, ""), *self._read(self._text)]

    def find(self, line: int) -> str:
        """Gives "file:line" for a line of the listing, or nothing."""
        return self._marks[bisect_right(self._marks, line, key=lambda mark: mark[0]) - 1][1]
