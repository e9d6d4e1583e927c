"""Turns PTX operands into the machine's: registers, special registers, variables and literals."""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import (
    TYPE_BITS,
    Address,
    Element,
    Float,
    Group,
    Instruction,
    Label,
    Name,
    Pointer,
    Variable,
)
from bittrue.isa.targets import Feature, GpuTarget
from bittrue.sim.microcode.memory import shortened
from bittrue.sim.microcode.operands import NOWHERE, Operand
from bittrue.sim.microcode.values import Type
from bittrue.sim.ptx.depots import describe
from bittrue.sim.ptx.frames import CallGraph, Frame
from bittrue.sim.ptx.symbols import WINDOWS, Indexed, Sum, Symbol, special_registers
from bittrue.sim.semantics.clusters import ClusterBarrier

MAX_VARIABLE_BYTES = 1 << 28
MAX_POINTER_CHAIN = 64  # variables, each of which is initialised with the next one's address
DYNAMIC_SHARED = "dynamic shared memory"  # the state that holds its offset
WORKSPACE_WORDS = {"%envreg1": 32, "%envreg2": 0}  # cooperative groups find its address there
_COMPONENTS = dict(zip("xyzwrgba", "xyzwxyzw", strict=True))


class Scope:
    """The names that one pair of braces, a function's parameters or the module declares."""

    def __init__(
        self, calls: CallGraph, frame: Frame, outer: Scope | None, statements: Iterable[object] = ()
    ) -> None:
        self.program, self.calls, self.frame, self._outer = frame.program, calls, frame, outer
        self.symbols = {} if outer else special_registers(self.program)
        self.gpu: GpuTarget | None = outer.gpu if outer else None
        self.cluster_barrier: ClusterBarrier | None = outer.cluster_barrier if outer else None
        self._variables: dict[str, Variable] = {}
        self._numbered: dict[str, Variable] = {}
        self._labels: dict[str, Label] = {}
        self._initialising = 0
        self._identity = object()  # a label that held the scope would tie the program in a cycle
        for statement in statements:
            if isinstance(statement, Label):
                self._labels[statement.name] = statement
            elif isinstance(statement, Variable):
                table = self._variables if statement.numbered is None else self._numbered
                table[statement.name] = statement

    def need(self, feature: Feature, instruction: Instruction) -> None:
        if self.gpu and not self.gpu.has(feature):
            name = instruction.opcode.partition(".")[0]
            raise self.program.unsupported(f"the .target {self.gpu.name} lacks this kind of {name}")

    def scoped(self, name: str) -> ScopedName:
        return ScopedName(self._identity, name)

    def label(self, name: str) -> tuple[ScopedName, Label]:
        if name in self._labels:
            return self.scoped(name), self._labels[name]
        if self._outer is None:
            raise self.program.error(f"the label {name} is not defined")
        return self._outer.label(name)

    def symbol(self, name: str) -> Symbol:
        if name in self.symbols:
            return self.symbols[name]
        stem, _, component = name.partition(".")
        if variable := self._declaration(stem):
            if variable.space == "reg":
                symbol = self._register(variable, stem, component)
            else:
                symbol = self.symbol(stem) if component else self._allocate(variable, name)
        elif self._outer:
            symbol = self._outer.symbol(name)
        elif name in WORKSPACE_WORDS:
            word = self.program.memory.grid_workspace() >> WORKSPACE_WORDS[name] & 0xFFFF_FFFF
            symbol = Symbol(self.program.constant(word), 32, "sreg")
        elif function := self.calls.functions.get(name):
            address = self.calls.addresses[function.name]
            symbol = Symbol(self.program.constant(0), 64, "func", address)
        else:
            raise self.program.error(f"{name} is not declared, nor a known special register")
        self.symbols[name] = symbol
        return symbol

    def operands(self, instruction: Instruction, *counts: int) -> tuple[syntax.Operand, ...]:
        """Its operands, less a cache policy. There must be one of these numbers of them."""
        operands = instruction.operands
        if "L2::cache_hint" in instruction.opcode and len(operands) - 1 in counts:
            self.source(operands[-1], Type(64))
            return operands[:-1]
        if len(operands) not in counts:
            wanted = " or ".join(map(str, counts))
            raise self.program.error(f"expected {wanted} operands, found {len(operands)}")
        return operands

    def elements(self, operand: syntax.Operand) -> tuple[syntax.Operand, ...]:
        """Those of a vector in braces, of a vector register or of a 128-bit one."""
        if isinstance(operand, Group) and operand.kind == "{":
            return operand.items
        if isinstance(operand, Name) and operand.text != "_":
            symbol = self.symbol(operand.text)
            if symbol.space == "vector":
                return tuple(Name(f"{operand.text}.{part}") for part in "xyzw"[: symbol.size])
        return (operand,)

    def source(self, operand: syntax.Operand, type: Type, *, may_be_wider: bool = False) -> Operand:
        if not isinstance(operand, Name):
            if isinstance(operand, int | Float):
                return self.program.constant(self._literal(operand, type.bits, type.floating))
            if isinstance(operand, Element):
                return self._element(operand, self.source(Name(operand.array), type))
            raise self.program.error("expected a register or a number as the operand")
        text, negated, offset, minus = operand
        symbol = self.symbols.get(text) or self.symbol(text)
        if symbol.bits == type.bits and symbol.space == "reg" and not (negated or offset or minus):
            return symbol.operand
        if symbol.space == "param" and not symbol.window and type.bits == 32:  # for cvta.param
            return self.program.constant(shortened(symbol.offset) + offset)
        may_be_wider = may_be_wider or symbol.space == "sreg" or bool(symbol.window)
        if symbol.bits != type.bits and not (may_be_wider and symbol.bits > type.bits):
            raise self.program.error(f"{text} has {symbol.bits} bits, where {type.bits} are needed")
        if symbol.space == "vector":
            raise self.program.error(f"{text} is a vector, where one element is needed")
        if minus or (negated and type.bits != 1):
            raise self.program.error(f"{text} cannot be negated here")
        if symbol.space not in ("reg", "sreg"):
            return self._sum(symbol, offset, Sum())
        if offset:
            raise self.program.error(f"the register {text} cannot take an offset")
        return symbol.operand.map(operator.invert) if negated else symbol.operand

    def target(self, operand: syntax.Operand, type: Type, *, may_be_wider: bool = False) -> Operand:
        if not isinstance(operand, Name) or operand.negated:
            raise self.program.error("the destination must be a register")
        if operand.text == "_":
            return NOWHERE
        symbol = self.symbol(operand.text)
        if symbol.bits == type.bits and symbol.space == "reg" and not any(operand[1:]):
            return symbol.operand
        if symbol.space not in ("reg", "vector"):
            raise self.program.error("the destination is not a register that can be written")
        return self.source(operand, type, may_be_wider=may_be_wider)

    def address(self, operand: syntax.Operand, space: str) -> Operand:
        """The generic address that square brackets give, in a state space or in none."""
        program = self.program
        if isinstance(operand, Element):
            return self._element(operand, self.address(Address(operand.array, 0), space))
        if not isinstance(operand, Address):
            raise program.error("expected an address in square brackets")
        base = self.symbol(operand.base) if operand.base else Symbol(program.constant(0), 64)
        if base.space == "reg":
            in_frame = space == "param" and not self.frame.function.is_kernel
            window = "local" if in_frame else space if space in WINDOWS else ""
            if base.bits != 64 and not (window and base.bits == 32):
                raise program.error(f"{operand.base} has {base.bits} bits, where 64 are needed")
        elif base.space in ("sreg", "func", "vector"):
            raise program.error(f"{operand.base} cannot be used as an address")
        elif space and space.partition("::")[0] not in (base.space, base.window):
            raise program.error(f"{operand.base} is in the .{base.space} space, not .{space}")
        else:
            window = base.window
        return self._sum(base, operand.offset, Sum(base.bits, window))

    def _element(self, element: Element, start: Operand) -> Operand:
        """Moves the address of an array on to one of its elements."""
        scope: Scope | None = self
        while scope and not scope._declaration(element.array):
            scope = scope._outer
        array = scope._declaration(element.array) if scope else None
        if array is None or array.space == "reg" or not isinstance(view := start.view, Sum):
            raise self.program.error(f"{element.array} is not an array in memory")
        stride, (register, count) = max(TYPE_BITS[array.type] // 8, 1), element.place
        fixed = self._sum(self.symbol(element.array), count * stride, view)
        if register is None:
            return fixed
        index = self.symbol(register)
        if index.space != "reg":
            raise self.program.error(f"the index {register} is not a register")
        indexed = Indexed(view.bits, view.window, index.bits, stride)
        return Operand(fixed.rows + index.operand.rows, indexed)

    def _sum(self, symbol: Symbol, offset: int, view: Sum) -> Operand:
        displacement = self.program.constant(symbol.offset + offset)
        return Operand(symbol.operand.rows + displacement.rows, view)

    def _declaration(self, name: str) -> Variable | None:
        if name in self._variables:
            return self._variables[name]
        # The stem may itself end in digits: %r1<4> declares %r10 to %r13.
        for split in range(max(len(name.rstrip("0123456789")), len(name) - 10), len(name)):
            variable, number = self._numbered.get(name[:split]), name[split:]
            if variable and number == str(int(number)) and int(number) < (variable.numbered or 0):
                return variable
        return None

    def _register(self, variable: Variable, name: str, component: str) -> Symbol:
        bits = TYPE_BITS[variable.type]
        bits, count = (64, 2) if bits == 128 else (bits, variable.elements)
        if count not in (1, 2, 4):
            raise self.program.error(f"{name} is an array of registers, which is unsupported")
        if count > 1 and not component:
            return Symbol(NOWHERE, bits * count, "vector", size=count)
        if component:
            if count == 1 or _COMPONENTS.get(component, "?") not in "xyzw"[:count]:
                raise self.program.error(f"{name} has no element .{component}")
            name = f"{name}.{_COMPONENTS[component]}"
            if component not in "xyzw":
                return self.symbol(name)
        self.frame.registers.append(self.program.register(_RegisterName(name)))
        return Symbol(self.frame.registers[-1], bits)

    def _allocate(self, variable: Variable, name: str) -> Symbol:
        program, space, size = self.program, variable.space, variable.size
        if space in ("local", "param"):
            label = describe(space, name, self.frame.function.name)
            offset = self.frame.allocate(label, size, variable.align)
            return Symbol(self.frame.base, 64, space, offset, "local", size)
        if space == "shared" and variable.external:
            return Symbol(program.state(DYNAMIC_SHARED), 64, space, window=space)
        if variable.external:
            raise program.error(f"{name} is .extern, and the listing does not define it")
        if space == "shared":
            offset = program.memory.add_shared(f"shared variable {name}", size, variable.align)
            return Symbol(program.constant(0), 64, space, offset, space)
        if self._initialising == MAX_POINTER_CHAIN:
            raise program.error(f"the initial value of {name} leads back to it: unsupported")
        self._initialising += 1
        data = b"".join(self._initial(value, variable.type) for value in variable.initial)
        self._initialising -= 1
        if program.memory.data_bytes + size > MAX_VARIABLE_BYTES:
            raise program.error(f"{name} takes the variables past {MAX_VARIABLE_BYTES:,} bytes")
        address = program.add_variable(name, data.ljust(size, b"\0"), writable=space == "global")
        return Symbol(program.constant(0), 64, space, address)

    def _initial(self, value: syntax.Operand | Pointer, type: str) -> bytes:
        bits = TYPE_BITS[type]
        if isinstance(value, Pointer):
            symbol = self.symbol(value.name.text)
            if symbol.space not in ("global", "const", "func"):
                raise self.program.error(f"{value.name.text} has no address to initialise with")
            word = symbol.offset + value.name.offset
            word >>= value.mask.bit_length() - 8 if value.mask else 0
        else:
            word = self._literal(value, bits, type[0] == "f")
        return (word % (1 << bits)).to_bytes(bits // 8 or 1, "little")

    def _literal(self, literal: syntax.Operand, bits: int, floating: bool) -> int:
        if isinstance(literal, int) and not (floating and literal and bits > 16):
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


class _RegisterName(str):
    """Reads as the listing's name, but is equal to no other scope's register of that name."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


class ScopedName(NamedTuple):
    scope: object
    name: str

    def __str__(self) -> str:
        return self.name
