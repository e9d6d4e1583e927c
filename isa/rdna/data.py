"""Read the directives that lay out a listing's constants and variables."""

import re

from bittrue.isa.rdna.line import NAME, STRING, WORD, Line
from bittrue.isa.rdna.syntax import Variable

MAX_BYTES = 1 << 28

_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
DIRECTIVES = {*_SIZES, ".ascii", ".asciz", ".fill", ".zero"}
_POINTER = re.compile(rf"({WORD})([-+]\d{{1,10}})?")
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|.)")
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    if code[:1] in b"01234567":
        return bytes([int(code, 8) & 0xFF])
    return bytes([int(code[1:], 16)]) if len(code) > 1 else _CONTROLS.get(code, code)


class Data:
    """A listing's data.

    Each label starts a variable, so accesses are checked against its bounds.
    """

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self._current = Variable(writable=False)  # takes the bytes that precede every label
        self._alignment = 1
        self._total = 0

    def align(self, line: Line) -> None:
        self._alignment = 1 << min(max(line.number_value(), 0), 16)

    def start(self, name: str, writable: bool) -> None:
        self._current = self.variables[name] = Variable(writable, self._alignment)
        self._alignment = 1

    def common(self, line: Line) -> None:
        name = line.need(NAME, "a name")[0]
        line.close(",")
        self.start(name, writable=True)
        self._append(line, b"\0", line.number_value())

    def directive(self, name: str, line: Line) -> None:
        if len(self._current.data) % self._alignment:
            raise line.error("a .p2align inside a variable is not supported: pad it with .zero")
        self._alignment = 1
        if name in (".zero", ".fill"):
            count = line.number_value()
            size = line.number_value() if name == ".fill" and line.skip(",") else 1
            value = line.number_value() if line.skip(",") else 0
            self._append(line, (value % 2**32).to_bytes(8, "little")[: max(size, 0)], count)
        else:
            self._item(name, line)
            while line.skip(","):
                self._item(name, line)
        line.finish()

    def _item(self, name: str, line: Line) -> None:
        if name not in _SIZES:
            text = line.need(STRING, "a string")[1].encode(errors="replace")
            self._append(line, _ESCAPE.sub(_unescape, text) + (b"\0" if name == ".asciz" else b""))
        elif name == ".quad" and (pointer := line.take(_POINTER)):
            self._current.pointers[len(self._current.data)] = pointer[1], int(pointer[2] or 0)
            self._append(line, bytes(8))
        else:
            value = line.number_value() % 2**64
            self._append(line, value.to_bytes(8, "little")[: _SIZES[name]])

    def _append(self, line: Line, data: bytes, count: int = 1) -> None:
        self._total += max(len(data), 1) * max(count, 0)
        if self._total > MAX_BYTES:
            raise line.error(f"the listing's data is past the limit of {MAX_BYTES >> 20} MiB")
        self._current.data.extend(data * max(count, 0))
