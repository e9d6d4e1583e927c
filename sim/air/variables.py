"""Places a module's variables in memory, and evaluates the constants that name them."""

import struct

from bittrue.errors import InputError
from bittrue.isa.air import syntax
from bittrue.isa.air.syntax import (
    Aggregate,
    Constant,
    EntryPoint,
    Expression,
    Global,
    Space,
    Variable,
)
from bittrue.sim.air.instructions import element_offset
from bittrue.sim.microcode.program import Program
from bittrue.sim.semantics.spaces import LOCAL, SHARED

MAX_DATA = 2**26  # bytes in all of a module's device and constant variables
MAX_THREADGROUP = 2**15
_MAX_DEPTH = 64

_FORMATS = {
    "bool": "?",
    "char": "b",
    "uchar": "B",
    "short": "h",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "long": "q",
    "ulong": "Q",
    "half": "e",
    "float": "f",
}


class Variables:
    def __init__(self, program: Program, kernel: EntryPoint) -> None:
        self._program, self._kernel = program, kernel
        self._addresses: dict[str, int | None] = {}  # None while its contents are worked out
        self._depth = 0
        self.given = _function_constants(program, kernel)
        # What constructors write has a copy in each thread, which is filled from these places.
        self.copies: list[tuple[int, int, int]] = []  # to, from, bytes
        self.threadgroup_bytes = 0
        for name in kernel.variables:
            self.address(name)

    def address(self, name: str) -> int:
        variable = self._kernel.variables[name]
        if name not in self._addresses and self._depth < _MAX_DEPTH:
            self._addresses[name] = None
            self._depth += 1
            self._addresses[name] = self._place(name, variable)
            self._depth -= 1
        address = self._addresses.get(name)
        if address is None:
            raise _error(name, variable, "is in a cycle or a long chain of addresses")
        return address

    def _place(self, name: str, variable: Variable) -> int:
        memory, size = self._program.memory, variable.type.size
        initial = variable.initial
        unset = isinstance(initial, Constant) and initial.value is None
        if initial is None:
            raise _error(name, variable, "is not defined in this module")
        if variable.space == Space.THREADGROUP:
            if not unset:
                raise _error(name, variable, "is in threadgroup memory, so it must start undef")
            self.threadgroup_bytes += size
            label = f"threadgroup variable {name}"
            return SHARED + memory.add_shared(label, size, variable.alignment)
        if memory.data_bytes + size > MAX_DATA:
            raise _error(name, variable, f"takes the module's variables past {MAX_DATA} bytes")
        label = f"variable {name}"
        data = self.given[name][:size].ljust(size, b"\0") if name in self.given else None
        data = data or self._bytes(initial)
        by_constructor = variable.space == Space.CONSTANT and bool(self._kernel.constructors)
        if variable.constant or not (by_constructor or variable.space == Space.THREAD):
            writable = variable.space == Space.DEVICE and not variable.constant
            return memory.add_data(label, data, writable=writable)
        address = LOCAL + memory.add_local(label, size, variable.alignment)
        if not unset:
            self.copies.append((address, self._program.read_only(label, data), size))
        return address

    def _bytes(self, operand: syntax.Operand) -> bytes:
        if not isinstance(operand, Aggregate):
            return (self._number(operand) or 0).to_bytes(operand.type.size, "little")
        data = bytearray(operand.type.size)
        for (offset, _), member in zip(operand.type.members, operand.members, strict=True):
            data[offset : offset + member.type.size] = self._bytes(member)
        return bytes(data)

    def numbers(self, operand: syntax.Operand) -> list[int | None]:
        """A constant's leaves; None where it is undefined."""
        if isinstance(operand, Aggregate):
            return [number for member in operand.members for number in self.numbers(member)]
        return [self._number(operand)] * len(operand.type.leaves)

    def _number(self, operand: syntax.Operand) -> int | None:
        if isinstance(operand, Constant):
            return operand.value
        if isinstance(operand, Global):
            return self.address(operand.name)
        if not isinstance(operand, Expression):
            raise self._program.error("a constant expression on vectors is not supported")
        assert isinstance(operand.type, syntax.Number)
        value, *rest = (self._number(source) or 0 for source in operand.operands)
        if operand.indexed:
            indices = [Constant(o.type, n) for o, n in zip(operand.operands[1:], rest, strict=True)]
            value += element_offset(operand.indexed, indices)[0]
        elif rest:
            (other,) = rest
            value = {"add": value + other, "sub": value - other, "xor": value ^ other}[
                operand.opcode
            ]
        return value & (1 << operand.type.bits) - 1


def _error(name: str, variable: Variable, fault: str) -> InputError:
    return InputError(f"line {variable.line}: the variable {name} {fault}")


def _function_constants(program: Program, kernel: EntryPoint) -> dict[str, bytes]:
    """The bytes that the launch gives, under their variables' names."""
    constants = kernel.function_constants
    by_key = {key: c for c in constants for key in (c.name, str(c.index))}
    given = {}
    for key, value in program.launch.function_constants.items():
        if key not in by_key:
            known = ", ".join(constant.name for constant in constants) or "none"
            raise InputError(f"{kernel.name} has no function constant {key} (it has {known})")
        if by_key[key].variable in given:
            raise InputError(f"the launch gives the function constant {by_key[key].name} twice")
        given[by_key[key].variable] = _pack(by_key[key], value)
    if missing := [c for c in constants if c.required and c.variable not in given]:
        listed = ", ".join(f"{constant.name} ({constant.type_name})" for constant in missing)
        raise InputError(f"{kernel.name} needs function_constants that the launch lacks: {listed}")
    return given


def _pack(constant: syntax.FunctionConstant, value: object) -> bytes:
    scalar = constant.type_name.rstrip("234")
    described = f"the function constant {constant.name} is a {constant.type_name}"
    if scalar not in _FORMATS or len(constant.type_name) > len(scalar) + 1:
        raise InputError(f"{described}, which is not supported")
    values = value if isinstance(value, list | tuple) else [value]
    try:
        if scalar != "bool" or all(each in (0, 1) for each in values):
            return struct.pack(f"<{constant.type_name[len(scalar) :]}{_FORMATS[scalar]}", *values)
    except (struct.error, OverflowError):
        pass
    raise InputError(f"{described}, which cannot hold {value!r}")
