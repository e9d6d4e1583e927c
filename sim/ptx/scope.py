"""Turns PTX operands into the machine's: registers, special registers, variables and literals."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import TYPE_BITS, Float, Label, Name, Variable
from bittrue.sim.microops import LANES
from bittrue.sim.operands import BLOCK_ID, LANE_ID, NOWHERE, THREAD_ID, WAVE_ID, Operand
from bittrue.sim.program import Program
from bittrue.sim.values import Type

MAX_VARIABLE_BYTES = 1 << 28


class Symbol(NamedTuple):
    """A register, or the address of a variable."""

    operand: Operand
    bits: int
    space: str = "reg"
    address: int = 0


def special_registers(program: Program) -> dict[str, Symbol]:
    operands = {"%laneid": LANE_ID, "%warpid": WAVE_ID, "WARP_SZ": program.constant(LANES)}
    for axis, letter in enumerate("xyz"):
        operands[f"%tid.{letter}"] = THREAD_ID[axis]
        operands[f"%ctaid.{letter}"] = BLOCK_ID[axis]
        operands[f"%ntid.{letter}"] = program.constant(program.launch.block[axis])
        operands[f"%nctaid.{letter}"] = program.constant(program.launch.grid[axis])
    return {name: Symbol(operand, 32) for name, operand in operands.items()}


class Scope:
    """The names that one pair of braces, or the module, declares."""

    def __init__(
        self, program: Program, outer: Scope | None, statements: Iterable[object] = ()
    ) -> None:
        self.program, self._outer = program, outer
        self.symbols = {} if outer else special_registers(program)
        self._variables: dict[str, Variable] = {}
        self._numbered: dict[str, Variable] = {}
        self._labels: dict[str, Label] = {}
        for statement in statements:
            if isinstance(statement, Label):
                self._labels[statement.name] = statement
            elif isinstance(statement, Variable):
                table = self._variables if statement.numbered is None else self._numbered
                table[statement.name] = statement

    def label(self, name: str) -> tuple[ScopedName, Label]:
        if name in self._labels:
            return ScopedName(self, name), self._labels[name]
        if self._outer is None:
            raise self.program.error(f"the label {name} is not defined")
        return self._outer.label(name)

    def symbol(self, name: str) -> Symbol:
        if name not in self.symbols:
            if variable := self._declaration(name):
                self.symbols[name] = self._allocate(variable, name)
            elif self._outer:
                return self._outer.symbol(name)
            else:
                raise self.program.error(f"{name} is not declared, nor a known special register")
        return self.symbols[name]

    def bind(self, variable: Variable, address: int) -> Symbol:
        symbol = Symbol(self.program.constant(address), 64, variable.space, address)
        self.symbols[variable.name] = symbol
        return symbol

    def source(self, operand: syntax.Operand, type: Type, *, may_be_wider: bool = False) -> Operand:
        if isinstance(operand, int | Float):
            return self.program.constant(self._literal(operand, type.bits, type.floating))
        if not isinstance(operand, Name):
            raise self.program.error("expected a register or a number as the operand")
        symbol = self.symbol(operand.text)
        if symbol.bits != type.bits and not (may_be_wider and symbol.bits > type.bits):
            raise self.program.error(
                f"{operand.text} has {symbol.bits} bits, where {type.bits} are needed"
            )
        if operand.negated:
            if symbol.bits != 1:
                raise self.program.error(f"{operand.text} is negated, but is not a predicate")
            return symbol.operand.map(operator.invert)
        if operand.offset:
            if symbol.space == "reg":
                raise self.program.error(f"the register {operand.text} cannot take an offset")
            return self.program.constant(symbol.address + operand.offset)
        return symbol.operand

    def target(self, operand: syntax.Operand, type: Type, *, may_be_wider: bool = False) -> Operand:
        if not isinstance(operand, Name) or operand.negated:
            raise self.program.error("the destination must be a register")
        if operand.text == "_":
            return NOWHERE
        return self.source(operand, type, may_be_wider=may_be_wider)

    def _declaration(self, name: str) -> Variable | None:
        if name in self._variables:
            return self._variables[name]
        # The stem may itself end in digits: %r1<4> declares %r10 to %r13.
        for split in range(max(len(name.rstrip("0123456789")), len(name) - 10), len(name)):
            variable, number = self._numbered.get(name[:split]), name[split:]
            if variable and number == str(int(number)) and int(number) < (variable.numbered or 0):
                return variable
        return None

    def _allocate(self, variable: Variable, name: str) -> Symbol:
        program, bits = self.program, TYPE_BITS[variable.type]
        if variable.space == "reg":
            if variable.elements != 1 or bits > 64:
                raise program.error(f"{name} is a vector or 128-bit register, which is unsupported")
            return Symbol(program.register((self, name)), bits)
        if variable.space not in ("const", "global"):
            raise program.error(f"{name} is a .{variable.space} variable, which is unsupported")
        if program.memory.data_bytes + variable.size > MAX_VARIABLE_BYTES:
            raise program.error(f"{name} takes the variables past {MAX_VARIABLE_BYTES:,} bytes")
        data = b""
        if variable.initial:
            words = (self._literal(v, bits, variable.type[0] == "f") for v in variable.initial)
            data = b"".join(
                (word % (1 << bits)).to_bytes(bits // 8 or 1, "little") for word in words
            )
        address = program.memory.add_data(
            f"variable {name}",
            data.ljust(variable.size, b"\0"),
            writable=variable.space == "global",
        )
        return self.bind(variable._replace(name=name), address)

    def _literal(self, literal: syntax.Operand, bits: int, floating: bool) -> int:
        if isinstance(literal, int) and not (floating and literal):
            return int(literal != 0) if bits == 1 else literal
        if not isinstance(literal, Float) or bits not in (32, 64):
            kind = "float" if floating else "integer"
            raise self.program.error(f"expected a {bits}-bit {kind} literal")
        data = literal.data
        if 8 * len(data) != bits:
            (value,) = struct.unpack("<f" if bits == 64 else "<d", data)
            with np.errstate(over="ignore"):
                data = np.array(value, f"<f{bits // 8}").tobytes()
        return int.from_bytes(data, "little")


class ScopedName(NamedTuple):
    scope: Scope
    name: str

    def __str__(self) -> str:
        return self.name
