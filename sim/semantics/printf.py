"""Formats a device's printf as C does."""

import math
import re
import struct
from collections.abc import Sequence
from typing import Protocol

from bittrue.sim.microcode.host_calls import Thread

_WIDEST = 1 << 16
_SPECIFIER = re.compile(
    rb"%([-+ #0]*)(\*|\d{1,9})?(?:\.(\*|\d{0,9}))?(hh|h|ll|l|z|t|j|L)?([diouxXcspfFeEgGaA%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, "": 32}  # the other lengths have 64
_PREFIXES = {"x": "0x", "X": "0X"}


class _Arguments(Protocol):
    def next(self, code: str) -> int:
        """Returns the next number, which has that code in the struct module."""

    def string(self, most: int | None) -> bytes: ...


class _Buffer:
    """CUDA's arguments: each at its own alignment, and a string as its address."""

    def __init__(self, thread: Thread, address: int) -> None:
        self._thread, self._address, self._offset, self.count = thread, address, 0, 0

    def next(self, code: str) -> int:
        size = struct.calcsize(code)
        start = self._offset + -self._offset % size
        self._offset, self.count = start + size, self.count + 1
        value: int = struct.unpack(code, self._thread.read(self._address + start, size))[0]
        return value

    def string(self, most: int | None) -> bytes:
        return self._thread.string(address, most) if (address := self.next("<Q")) else b"(null)"


class _Message:
    """ROCm's arguments: a word for each, and a string in place, padded to whole words."""

    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def next(self, code: str) -> int:
        word = self._data[self._offset : self._offset + 8].ljust(8, b"\0")
        self._offset += 8
        value: int = struct.unpack_from(code, word)[0]
        return value

    def string(self, most: int | None) -> bytes:
        text = self._data[self._offset :].partition(b"\0")[0]
        self._offset += len(text) // 8 * 8 + 8
        return text[:most]


def printf(thread: Thread, given: Sequence[int]) -> tuple[bytes, int]:
    """Returns the text and, as CUDA does, how many arguments it took, or -1 for a null format."""
    format, arguments = given[0], _Buffer(thread, given[1])
    if not format:
        return b"", -1
    return _format(thread.string(format), arguments), arguments.count


def format_message(data: bytes) -> bytes:
    """Formats a message of ROCm's: a format, and then its arguments."""
    arguments = _Message(data)
    return _format(arguments.string(None), arguments)


def _format(format: bytes, arguments: _Arguments) -> bytes:
    return _SPECIFIER.sub(lambda found: _field(found, arguments), format)


def _field(found: re.Match[bytes], arguments: _Arguments) -> bytes:
    flags, wide, precise, length, kind = (each.decode() for each in found.groups(b""))
    if kind == "%":
        return b"%"
    width = arguments.next("<i") if wide == "*" else int(wide or 0)
    digits = arguments.next("<i") if precise == "*" else int(precise or 0)
    precision = None if found[3] is None or digits < 0 else min(digits, _WIDEST)
    left, width = "-" in flags or width < 0, min(abs(width), _WIDEST)
    if kind == "c":
        text = bytes([arguments.next("<I") & 0xFF])
    elif kind == "s":
        text = arguments.string(precision)
    elif kind == "p":
        text = (hex(address) if (address := arguments.next("<Q")) else "(nil)").encode()
    else:
        if kind in "diouxX":
            prefix, body = _integer(arguments, flags, precision, length, kind)
            zeros = precision is None
        else:
            value = arguments.next("<d")
            prefix, body = _float(value, flags, precision, kind)
            zeros = math.isfinite(value)
        padded = zeros and "0" in flags and not left
        text = (prefix + body.rjust(width - len(prefix) if padded else 0, "0")).encode()
    return text.ljust(width) if left else text.rjust(width)


def _sign(negative: bool, flags: str) -> str:
    return "-" if negative else next((flag for flag in "+ " if flag in flags), "")


def _integer(
    arguments: _Arguments, flags: str, precision: int | None, length: str, kind: str
) -> tuple[str, str]:
    bits, signed = _INTEGER_BITS.get(length, 64), kind in "di"
    value = arguments.next("<Q" if bits == 64 else "<I") % (1 << bits)
    value -= (value >> (bits - 1) << bits) if signed else 0
    digits = format(abs(value), "d" if kind in "diu" else kind) if value else ""
    digits = digits.rjust(1 if precision is None else precision, "0")
    if signed:
        return _sign(value < 0, flags), digits
    if "#" in flags and kind == "o" and not digits.startswith("0"):
        return "", f"0{digits}"
    return _PREFIXES.get(kind, "") if "#" in flags and value else "", digits


def _float(value: float, flags: str, precision: int | None, kind: str) -> tuple[str, str]:
    sign, point = _sign(math.copysign(1, value) < 0, flags), "#" if "#" in flags else ""
    if kind not in "aA" or not math.isfinite(value):
        style = {"a": "f", "A": "F"}.get(kind, kind)
        return sign, f"%{point}.{6 if precision is None else precision}{style}" % abs(value)
    lead, fraction, exponent = re.split("[.p]", abs(value).hex()[2:])
    if precision is None:
        fraction = fraction.rstrip("0")
    elif (dropped := len(fraction) - precision) > 0:
        kept, rest = divmod(int(lead + fraction, 16), 16**dropped)
        kept += (rest, kept & 1) > (16**dropped // 2, 0)  # to the nearest, or the even one
        lead, fraction = (digits := f"{kept:0{precision + 1}x}")[0], digits[1:]
    fraction = fraction.ljust(precision or 0, "0")
    body = f"{lead}{'.' if fraction or point else ''}{fraction}p{exponent}"
    return (f"{sign}0x", body) if kind == "a" else (f"{sign}0X", body.upper())
