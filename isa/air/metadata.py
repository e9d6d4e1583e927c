"""Read and check a module's air.* metadata, which LLVM does not verify.

Apple publishes no specification: the rules are those that its compiler's output keeps.
"""

import re
from dataclasses import dataclass

from bittrue.errors import InputError
from bittrue.isa.air.syntax import (
    DATA_LAYOUT,
    Argument,
    BufferArgument,
    BuiltinArgument,
    FunctionConstant,
    Int,
    Local,
    Pointer,
    Space,
    Vector,
)
from bittrue.isa.air.tokens import Cursor, error_at, unquote

MAX_BUFFERS = 31

# The most components that each builtin argument may have.
_BUILTINS = {
    "air.thread_position_in_grid": 3,
    "air.thread_position_in_threadgroup": 3,
    "air.threadgroup_position_in_grid": 3,
    "air.threads_per_threadgroup": 3,
    "air.threads_per_grid": 3,
    "air.threadgroups_per_grid": 3,
    "air.thread_index_in_threadgroup": 1,
    "air.thread_index_in_simdgroup": 1,
    "air.simdgroup_index_in_threadgroup": 1,
    "air.simdgroups_per_threadgroup": 1,
    "air.threads_per_simdgroup": 1,
    "air.thread_execution_width": 1,
    "air.dispatch_threads_per_threadgroup": 3,
    "air.dispatch_simdgroups_per_threadgroup": 1,
    "air.thread_index_in_quadgroup": 1,
    "air.quadgroup_index_in_threadgroup": 1,
    "air.quadgroups_per_threadgroup": 1,
}


@dataclass(frozen=True)
class Symbol:
    name: str


@dataclass(frozen=True)
class MetadataNode:
    """A node that is read only on demand, so that cycles are harmless."""

    start: Cursor


Item = int | str | Symbol | MetadataNode | None

# What follows each key of an argument's node.
_NAME_KEYS: dict[str, tuple[type, ...]] = {
    "air.arg_type_name": (str,),
    "air.arg_name": (str,),
    "air.arg_unused": (),
}
_ACCESS_KEYS = ("air.read", "air.write", "air.read_write")
_BUFFER_KEYS: dict[str, tuple[type, ...]] = {
    "air.location_index": (int, int),
    "air.address_space": (int,),
    "air.buffer_size": (int,),
    "air.struct_type_info": (MetadataNode,),
    "air.arg_type_size": (int,),
    "air.arg_type_align_size": (int,),
    **dict.fromkeys(_ACCESS_KEYS, ()),
    **_NAME_KEYS,
}


class Metadata:
    """Reads the user's own tokens, which LLVM has accepted, so that each node knows its line."""

    def __init__(self, source: Cursor) -> None:
        self._source = source
        self._definitions: dict[str, int] = {}  # where each starts
        tokens = source.tokens
        for position in [n for n, token in enumerate(tokens) if token == "="]:
            name = tokens[position - 1]
            if name[0] != "%":
                if name in self._definitions and name.startswith("!air."):
                    raise source.at(position).error(f"{name} is defined twice")
                self._definitions[str(int(name)) if name.isdecimal() else name] = position + 1

    def find(self, name: str) -> Cursor | None:
        """Return a cursor at what follows `name =`, or None if it is not defined."""
        return self._source.at(self._definitions[name]) if name in self._definitions else None

    def check_target(self) -> None:
        layout = self.find("datalayout")
        if layout and unquote(layout.peek()) != DATA_LAYOUT:
            raise layout.error(f'the data layout is not AIR\'s, which is "{DATA_LAYOUT}"')
        triple = self.find("triple")
        if triple is None:
            raise InputError("the module has no target triple, such as air64-apple-macosx14.0.0")
        target = re.match(r'"air64(?:_v([0-9]+))?-apple-', triple.peek())
        if target is None:
            raise triple.error(f"the target {triple.peek()} is not air64-apple")
        for node in self._named("!air.version"):
            match self._items(node):
                case [int(major), int(minor), int()]:
                    if target[1] not in (None, f"{major}{minor}"):
                        message = f"AIR {major}.{minor} contradicts the target {triple.peek()}"
                        raise node.start.error(message)
                case _:
                    raise node.start.error("!air.version must hold three integers")

    def kernel(self, name: str) -> "KernelNode":
        kernels = {}
        for node in self._named("!air.kernel"):
            match self._items(node):
                case [Symbol(function), MetadataNode(), MetadataNode() as arguments, *attributes]:
                    kernels[function] = (node.start.line, arguments, attributes)
                case _:
                    message = "a kernel's node must be !{function, !{}, !{one node per argument}}"
                    raise node.start.error(message)
        if name not in kernels:
            listed = ", ".join(kernels) or "none"
            raise InputError(f"the module has no kernel named '{name}' (it has {listed})")
        line, arguments, attributes = kernels[name]
        max_threads = None
        for attribute in self._nodes(attributes, line):
            match self._items(attribute):
                case ["air.max_work_group_size", int(limit)]:
                    max_threads = limit
                case items:
                    raise attribute.start.error(f"unsupported kernel attribute {items[:1]}")
        nodes = self._nodes(self._items(arguments), line)
        return KernelNode(line, [(n.start.line, self._items(n)) for n in nodes], max_threads)

    def flushes_denormals(self) -> bool:
        options = [self._items(node) for node in self._optional("!air.compile_options")]
        return ["air.compile.denorms_disable"] in options

    def function_constants(self) -> tuple[FunctionConstant, ...]:
        constants = []
        for node in self._optional("!air.function_constants"):
            match self._items(node):
                case [Symbol(variable), str(type_name), str(name), int(index), *rest]:
                    required = rest == [True]
                    constants.append(FunctionConstant(variable, type_name, name, index, required))
                case _:
                    message = "a function constant's node must be !{variable, type, name, index}"
                    raise node.start.error(message)
        return tuple(constants)

    def _optional(self, name: str) -> list[MetadataNode]:
        return self._named(name) if name in self._definitions else []

    def _named(self, name: str) -> list[MetadataNode]:
        if (start := self.find(name)) is None:
            raise InputError(f"the module has no {name} metadata")
        return self._nodes(self._items(MetadataNode(start)), start.line)

    @staticmethod
    def _nodes(items: list[Item], line: int) -> list[MetadataNode]:
        nodes = [item for item in items if isinstance(item, MetadataNode)]
        if len(nodes) != len(items):
            raise error_at(line, "this metadata must list only nodes")
        return nodes

    def _items(self, node: MetadataNode) -> list[Item]:
        cursor = node.start.at(node.start.position)
        cursor.accept("distinct")
        cursor.expect("!", "{")
        items = []
        while not cursor.accept("}"):
            start = cursor.position
            while cursor.peek() not in (",", "}"):
                cursor.skip()
            items.append(self._item(cursor.tokens[start : cursor.position], cursor.at(start)))
            cursor.accept(",")
        return items

    def _item(self, tokens: list[str], start: Cursor) -> Item:
        match tokens:
            case ["!", "{", *_]:
                return MetadataNode(start)
            case ["!", text] if text[0] == '"':
                return unquote(text)
            case ["!", number] if number.isdecimal() and (found := self.find(str(int(number)))):
                return MetadataNode(found)
            case ["i32", number] if re.fullmatch("-?[0-9]+", number):
                return int(number)
            case ["i1", truth]:
                return truth == "true"
            case [*_, name] if name[0] == "@":
                return Symbol(unquote(name[1:]))
        return None


@dataclass(frozen=True)
class KernelNode:
    line: int
    argument_nodes: list[tuple[int, list[Item]]]  # each with its line
    max_threads: int | None

    def describe(self, parameters: list[Local]) -> tuple[Argument, ...]:
        if len(self.argument_nodes) != len(parameters):
            counts = f"{len(parameters)} arguments but {len(self.argument_nodes)} argument nodes"
            raise error_at(self.line, f"the kernel has {counts}")
        arguments: list[Argument] = []
        bindings = set()
        for position, (line, items) in enumerate(self.argument_nodes):
            optional = items[1:2] == ["air.function_constant"]
            match items[:1] + items[3:] if optional else items:
                case [int(first), str(kind), *rest] if first == position:
                    argument = _argument(line, parameters[position], kind, rest, optional)
                case _:
                    message = f"argument {position}'s node must open with i32 {position} and a kind"
                    raise error_at(line, message)
            if isinstance(argument, BufferArgument) and not optional:
                # Threadgroup buffers are numbered apart from the others.
                binding = (argument.binding, argument.space == Space.THREADGROUP)
                if binding in bindings:
                    raise error_at(line, f"two arguments have buffer binding {argument.binding}")
                bindings.add(binding)
            arguments.append(argument)
        return tuple(arguments)


def _argument(line: int, value: Local, kind: str, items: list[Item], optional: bool) -> Argument:
    if kind == "air.buffer":
        return _buffer(line, value, _fields(line, items, _BUFFER_KEYS), optional)
    if kind not in _BUILTINS:
        raise error_at(line, f"unsupported kind of argument '{kind}'")
    _fields(line, items, _NAME_KEYS)
    scalars = [Int(16), Int(32)]
    vectors = [Vector(n, scalar) for n in range(2, _BUILTINS[kind] + 1) for scalar in scalars]
    if value.type not in (*scalars, *vectors):
        allowed = "i16 or i32" + (", or a vector of 2 or 3 of them" if vectors else "")
        raise error_at(line, f"{kind} must be {allowed}, not {value.type}")
    return BuiltinArgument(line, value, kind)


def _buffer(
    line: int, value: Local, fields: dict[str, list[int]], optional: bool
) -> BufferArgument:
    pointer = value.type
    if not isinstance(pointer, Pointer) or not Space.DEVICE <= pointer.space <= Space.THREADGROUP:
        raise error_at(line, f"a buffer must point into address space 1, 2 or 3, not be {pointer}")
    # Older compilers leave the address space out.
    (space,) = fields.get("air.address_space", [pointer.space])
    if space != pointer.space:
        raise error_at(line, f"air.address_space is {space}, but {value.name} is {pointer}")
    if "air.location_index" not in fields:
        raise error_at(line, "the buffer has no air.location_index")
    binding, count = fields["air.location_index"]
    if not 0 <= binding < MAX_BUFFERS:
        raise error_at(line, f"a buffer's binding is 0 to {MAX_BUFFERS - 1}, not {binding}")
    if count != 1:
        raise error_at(line, f"an array of {count} buffers is not supported")
    access = [key for key in _ACCESS_KEYS if key in fields]
    if len(access) != 1:
        raise error_at(line, f"a buffer needs exactly one of {', '.join(_ACCESS_KEYS)}")
    writable = access != ["air.read"]
    if writable and space == Space.CONSTANT:
        raise error_at(line, f"a constant buffer cannot be {access[0]}")
    return BufferArgument(line, value, Space(space), binding, writable, optional)


def _fields(
    line: int, items: list[Item], keys: dict[str, tuple[type, ...]]
) -> dict[str, list[int]]:
    """Return the keys present, each with the integers that follow it."""
    fields = {}
    rest = iter(items)
    for key in rest:
        if not isinstance(key, str):
            raise error_at(line, "an argument's node has a value where a key belongs")
        if key not in keys or key in fields:
            raise error_at(line, f"unexpected key '{key}' in an argument's node")
        values = [next(rest, None) for _ in keys[key]]
        if tuple(map(type, values)) != keys[key]:
            words = {int: "an i32", str: "a string", MetadataNode: "a node"}
            raise error_at(line, f"{key} takes {' and '.join(words[kind] for kind in keys[key])}")
        fields[key] = [value for value in values if isinstance(value, int)]
    return fields
