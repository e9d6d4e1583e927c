"""Reads one kernel of an AIR module, written with typed or opaque pointers.

Instructions are read from the text that LLVM prints after verifying the module: one statement a
line, every value named, every pointer opaque.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from bittrue.isa.air.metadata import Metadata
from bittrue.isa.air.syntax import (
    Array,
    Block,
    Constant,
    Float,
    Instruction,
    Int,
    Kernel,
    Local,
    Number,
    Operand,
    Pointer,
    Struct,
    Type,
    Vector,
    Void,
)
from bittrue.isa.air.tokens import END, Cursor, error_at, tokenize, unquote
from bittrue.isa.air.verify import LABEL, MAX_NESTING, Module, Statement, function_name, verify

_SIMPLE_TYPES: dict[str, Type] = {
    "void": Void(),
    "half": Float(16, "half"),
    "bfloat": Float(16, "bfloat"),
    "float": Float(32, "float"),
    **{f"i{bits}": Int(bits) for bits in range(1, 65)},
}
# Every token that opens a type; in front of one, any other word is a flag or an attribute.
_TYPE_START = re.compile(
    r"i\d+|[%<\[{].*|void|ptr|label|half|bfloat|float|double|\w*fp\d+|x86_amx|token|target"
)
_LITERALS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0, "undef": None, "poison": None}


def parse_kernel(text: str, name: str) -> Kernel:
    module = verify(text)
    metadata = Metadata(module.source)
    metadata.check_target()
    node = metadata.kernel(name)
    if name not in module.functions:
        raise error_at(node.line, f"the kernel '{name}' has no body")
    header, *body = module.functions[name]
    reader = _Reader(module)
    result, parameters = reader.signature(header)
    if result != Void():
        raise error_at(header.line, f"a kernel returns void, not {result}")
    arguments = node.describe(parameters)
    # An entry block without a label takes the first number that the arguments leave.
    label = f"%{sum(parameter.name[1:].isdecimal() for parameter in parameters)}"
    blocks: dict[str, list[Instruction]] = {}
    for statement in body:
        if found := LABEL.match(statement.text):
            label = "%" + found[1]
        else:
            blocks.setdefault(label, []).append(reader.instruction(statement))
    return Kernel(
        name,
        header.line,
        arguments,
        tuple(Block(label, tuple(instructions)) for label, instructions in blocks.items()),
        node.max_threads,
    )


class _Reader:
    def __init__(self, module: Module) -> None:
        self._lines = module.lines
        self._cursor = Cursor([], [])
        self._types: dict[str, Type] = {}
        self._type_texts = {
            tokenize(text)[0]: text for text in module.preamble if text.startswith("%")
        }
        self._declarations = {
            function_name(tokenize(text)): text
            for text in module.preamble
            if text.startswith("declare ")
        }

    def signature(self, header: Statement) -> tuple[Type, list[Local]]:
        self._cursor = cursor = Cursor.over([(header.line, header.text)])
        self._flags()
        result = self._type()
        cursor.take()
        cursor.expect("(")
        parameters = []
        while not cursor.accept(")"):
            kind, name = self._type(), ""
            while cursor.peek() not in (",", ")"):
                name = cursor.peek()
                cursor.skip()
            parameters.append(Local(kind, name))
            cursor.accept(",")
        return result, parameters

    def instruction(self, statement: Statement) -> Instruction:
        line = statement.line
        self._cursor = cursor = Cursor.over((line, text) for text in statement.text.split("\n"))
        result = cursor.take() if cursor.peek(1) == "=" else None
        cursor.accept("=")
        if cursor.peek(1) == "call":
            cursor.take()  # tail calls differ only in their use of the stack
        opcode = cursor.take()
        if opcode not in _FORMS:
            raise cursor.error(f"unsupported instruction '{opcode}'")
        text = self._lines[line - 1].strip()
        return _FORMS[opcode](self, Instruction(line, text, opcode, result, self._flags(), Void()))

    def binary(self, start: Instruction) -> Instruction:
        left = self._operand()
        self._cursor.expect(",")
        return start._replace(type=left.type, operands=(left, self._value(left.type)))

    def compare(self, start: Instruction) -> Instruction:
        read = self.binary(start)
        kind = Vector(read.type.count, Int(1)) if isinstance(read.type, Vector) else Int(1)
        return read._replace(type=kind)

    def cast(self, start: Instruction) -> Instruction:
        value = self._operand()
        self._cursor.expect("to")
        return start._replace(type=self._type(), operands=(value,))

    def like_last_operand(self, start: Instruction) -> Instruction:
        operands = self._operands()
        return start._replace(type=operands[-1].type, operands=operands)

    def extract_element(self, start: Instruction) -> Instruction:
        operands = self._operands()
        assert isinstance(operands[0].type, Vector)
        return start._replace(type=operands[0].type.element, operands=operands)

    def phi(self, start: Instruction) -> Instruction:
        cursor, kind = self._cursor, self._type()
        operands, labels = [], []
        while cursor.accept("["):
            operands.append(self._value(kind))
            cursor.expect(",")
            labels.append(cursor.take())
            cursor.expect("]")
            cursor.accept(",")
        return start._replace(type=kind, operands=tuple(operands), labels=tuple(labels))

    def branch(self, start: Instruction) -> Instruction:
        """br and switch: operands and labels, in any order."""
        cursor = self._cursor
        operands, labels = [], []
        while cursor.peek() != END and cursor.peek()[0] != "!":
            if cursor.peek() in ",[]":
                cursor.take()
            elif cursor.accept("label"):
                labels.append(cursor.take())
            else:
                operands.append(self._operand())
        return start._replace(operands=tuple(operands), labels=tuple(labels))

    def element_pointer(self, start: Instruction) -> Instruction:
        indexed = self._type()
        self._cursor.expect(",")
        operands = self._operands()
        return start._replace(type=operands[0].type, operands=operands, indexed=indexed)

    def load(self, start: Instruction) -> Instruction:
        kind = self._type()
        self._cursor.expect(",")
        return self.store(start)._replace(type=kind)

    def store(self, start: Instruction) -> Instruction:
        if "atomic" in start.flags:
            raise self._cursor.error(f"unsupported flag 'atomic' on '{start.opcode}'")
        operands = self._operands()
        self._cursor.expect("align")
        return start._replace(operands=operands, alignment=int(self._cursor.take()))

    def call(self, start: Instruction) -> Instruction:
        cursor, kind = self._cursor, self._type()
        if not cursor.peek().startswith("@"):
            raise cursor.error("indirect and variadic calls are not supported")
        callee = unquote(cursor.take()[1:])
        if callee not in self._declarations:
            raise cursor.error(f"unsupported call of '{callee}', which is not an intrinsic")
        cursor.expect("(")
        operands = []
        while not cursor.accept(")"):
            operand_type = self._type()
            while cursor.peek(1) not in (",", ")") and not self._opens_value():
                cursor.skip()  # an attribute
            operands.append(self._value(operand_type))
            cursor.accept(",")
        if "[" in cursor.tokens[cursor.position :]:
            raise cursor.error("operand bundles are not supported")
        # With opaque pointers LLVM lets a call disagree with the declaration.
        result, parameters = self.signature(Statement(start.line, self._declarations[callee]))
        if [result, *(p.type for p in parameters)] != [kind, *(o.type for o in operands)]:
            raise cursor.error(f"the call of '{callee}' does not match its declaration")
        return start._replace(type=kind, operands=tuple(operands), callee=callee)

    def bare(self, start: Instruction) -> Instruction:
        return start

    def _flags(self) -> tuple[str, ...]:
        flags = []
        while (word := self._cursor.peek()) not in (END, ",") and not _TYPE_START.fullmatch(word):
            if word != "(":
                flags.append(word)
            self._cursor.skip()
        return tuple(flags)

    def _opens_value(self) -> bool:
        """Whether an aggregate or a constant expression starts here, and not an attribute."""
        word = self._cursor.peek()
        return word in _FORMS or word in ("splat", "addrspacecast", "<", "[", "{")

    def _operands(self) -> tuple[Operand, ...]:
        operands = [self._operand()]
        while self._cursor.accept(",") and _TYPE_START.fullmatch(self._cursor.peek()):
            operands.append(self._operand())
        return tuple(operands)

    def _operand(self) -> Operand:
        return self._value(self._type())

    def _value(self, kind: Type) -> Operand:
        word = self._cursor.take()
        if word[0] == "%":
            return Local(kind, word)
        if word in _LITERALS:
            return Constant(kind, _LITERALS[word])
        if isinstance(kind, Int) and word.lstrip("-").isdecimal():
            return Constant(kind, int(word) % 2**kind.bits)
        if word[0] == "@":
            raise self._cursor.error(f"unsupported use of the global '{word}'")
        if word in _FORMS:
            raise self._cursor.error(f"unsupported constant expression '{word}'")
        raise self._cursor.error(f"unsupported constant of type {kind}")

    def _type(self, depth: int = 0) -> Type:
        cursor = self._cursor
        word = cursor.take()
        if word in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[word]
        if depth > MAX_NESTING:
            raise cursor.error(f"types nest more than {MAX_NESTING} deep")
        if word == "ptr":
            space = 0
            if cursor.accept("addrspace"):
                _, space, _ = cursor.take(), int(cursor.take()), cursor.take()
            return Pointer(64, space)
        if word in self._type_texts:
            return self._named_type(word, depth)
        if word == "{" or (word == "<" and cursor.accept("{")):
            fields = []
            while not cursor.accept("}"):
                fields.append(self._type(depth + 1))
                cursor.accept(",")
            return Struct(tuple(fields), packed=word == "<" and cursor.accept(">"))
        if word in ("[", "<"):
            count = int(cursor.take())
            cursor.expect("x")
            element = self._type(depth + 1)
            if cursor.take() == "]":
                return Array(count, element)
            assert isinstance(element, Number)
            return Vector(count, element)
        raise cursor.error(f"unsupported type '{word}'")

    def _named_type(self, name: str, depth: int) -> Type:
        if name not in self._types:
            outer = self._cursor
            self._cursor = Cursor.over([(outer.line, self._type_texts[name])])
            self._cursor.expect(name, "=", "type")
            body = self._type(depth + 1)
            assert isinstance(body, Struct)
            named = self._types[name] = replace(body, name=name)
            _ = named.size  # cached now, so that a long chain of names never recurses deeply
            self._cursor = outer
        return self._types[name]


_Form = Callable[[_Reader, Instruction], Instruction]
_OPCODES: dict[_Form, str] = {
    _Reader.binary: "add sub mul udiv sdiv urem srem shl lshr ashr and or xor",
    _Reader.compare: "icmp",
    _Reader.cast: "trunc zext sext bitcast ptrtoint inttoptr",
    _Reader.like_last_operand: "select freeze",
    _Reader.extract_element: "extractelement",
    _Reader.phi: "phi",
    _Reader.branch: "br switch",
    _Reader.element_pointer: "getelementptr",
    _Reader.load: "load",
    _Reader.store: "store",
    _Reader.call: "call",
    _Reader.bare: "ret unreachable",
}
_FORMS = {opcode: form for form, opcodes in _OPCODES.items() for opcode in opcodes.split()}
