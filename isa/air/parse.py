"""Read one kernel of an AIR module, written with typed or opaque pointers.

Instructions are read from the text that LLVM prints after verifying the module: one statement a
line, every value named, every pointer opaque. A statement is cut at its commas, and since the
pieces repeat, each is read only once.
"""

import re
from collections.abc import Callable

from bittrue.isa.air.metadata import Metadata
from bittrue.isa.air.operands import OperandReader, read_flags
from bittrue.isa.air.syntax import (
    Block,
    Constant,
    EntryPoint,
    Function,
    Instruction,
    Int,
    Local,
    Operand,
    Repeated,
    Struct,
    Type,
    Variable,
    Vector,
    Void,
)
from bittrue.isa.air.tokens import CLOSERS, OPENERS, Cursor, error_at, tokenize, unquote
from bittrue.isa.air.verify import LABEL, Module, Statement, function_name, verify

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_STATEMENT = re.compile(rf"(?:(%{_NAME}) = )?(?:\w*tail )?(\w+) ?(.*)", re.DOTALL)
_CALL = re.compile(rf"([^@]*?) @({_NAME})\((.*)\)(?: #\d+)?")
_INCOMING = re.compile(rf"(?:(.*?) )??\[ (.*), (%{_NAME}) \]")
_CASE = re.compile(rf"(i\d+ \S+), label (%{_NAME})")
_NESTED = re.compile(r'[\[{<"]|\((?!\d\))')
_SEPARATOR = re.compile(r'"[^"]*"|, |[][(){}<>]')
_VOID, _BOOL = Void(), Int(1)


def parse_kernel(text: str, name: str) -> EntryPoint:
    module = verify(text)
    metadata = Metadata(module.source)
    metadata.check_target()
    node = metadata.kernel(name)
    if name not in module.functions:
        raise error_at(node.line, f"the kernel '{name}' has no body")
    reader = _Reader(module, metadata)
    header = module.functions[name][0]
    result, parameters, _ = reader.signature(header)
    if result != _VOID:
        raise error_at(header.line, f"a kernel returns void, not {result}")
    arguments = node.describe(parameters)
    constructors = reader.constructors()
    functions = reader.functions([name, *constructors])
    return EntryPoint(
        name,
        arguments,
        node.max_threads,
        functions,
        constructors,
        reader.variables(),
        metadata.function_constants(),
        metadata.flushes_denormals(),
    )


def _pieces(text: str) -> list[str]:
    """Split at the commas that are outside all brackets and quotes."""
    if not _NESTED.search(text):
        return text.split(", ") if text else []
    pieces, start, depth = [], 0, 0
    for found in _SEPARATOR.finditer(text):
        depth += (found[0] in OPENERS) - (found[0] in CLOSERS)
        if found[0] == ", " and not depth:
            pieces.append(text[start : found.start()])
            start = found.end()
    return [*pieces, text[start:]]


class _Reader:
    def __init__(self, module: Module, metadata: Metadata) -> None:
        self._module, self._metadata = module, metadata
        self._line = 0
        self._result: str | None = None
        self._opcode = ""
        named = {tokenize(text)[0]: text for text in module.preamble if text[:1] in ("%", "@")}
        self._reader = OperandReader(named, self._use)
        self._variable_texts = {unquote(k[1:]): text for k, text in named.items() if k[0] == "@"}
        self._declarations = {
            function_name(tokenize(text)): text
            for text in module.preamble
            if text.startswith("declare ")
        }
        self._heads: dict[str, tuple[tuple[str, ...], Type]] = {}
        self._constants: dict[str, tuple[tuple[str, ...], Operand]] = {}
        self._signatures: dict[str, list[Type]] = {}
        self._used: list[str] = []
        self._called: list[str] = []

    def constructors(self) -> tuple[str, ...]:
        table = self._variable_texts.get("llvm.global_ctors", "")
        entries = re.findall(rf"i32 (\d+), ptr @({_NAME})", table)
        names = [unquote(name) for _, name in sorted(entries, key=lambda entry: int(entry[0]))]
        return tuple(name for name in names if name in self._module.functions)

    def functions(self, roots: list[str]) -> dict[str, Function]:
        functions = {}
        self._called += roots
        while self._called:
            if (name := self._called.pop()) not in functions:
                functions[name] = self._function(*self._module.functions[name])
        return functions

    def variables(self) -> dict[str, Variable]:
        variables = {}
        while self._used:
            if (name := self._used.pop()) not in variables:
                variables[name] = self._variable(self._variable_texts[name])
        return variables

    def _use(self, name: str, cursor: Cursor) -> None:
        if name not in self._variable_texts:
            raise cursor.error(f"unsupported use of the address of the function '{name}'")
        self._used.append(name)

    def _variable(self, text: str) -> Variable:
        name = tokenize(text)[0]
        source = self._metadata.find(name) or self._module.source
        cursor = Cursor.over(text[len(name) :], source.line)
        space = 0
        while (word := cursor.take()) not in ("global", "constant"):
            space = int(cursor.peek(1)) if word == "addrspace" else space
        kind = self._reader.type(cursor)
        initial = None if "external" in cursor.tokens else self._reader.value(cursor, kind)
        stated = re.search(r", align (\d+)", " ".join(cursor.tokens[cursor.position :]))
        alignment = int(stated[1]) if stated else kind.alignment
        return Variable(source.line, kind, space, alignment, word == "constant", initial)

    def signature(self, header: Statement) -> tuple[Type, list[Local], dict[str, Type]]:
        cursor = Cursor.over(header.text, header.line)
        read_flags(cursor)
        result = self._reader.type(cursor)
        cursor.take()
        cursor.expect("(")
        parameters = []
        copied: dict[str, Type] = {}
        while not cursor.accept(")"):
            kind, name, pointee = self._reader.type(cursor), "", None
            while (word := cursor.peek()) not in (",", ")"):
                if word == "byval":
                    pointee = self._reader.type(cursor.at(cursor.position + 2))
                name = word
                cursor.skip()
            parameters.append(Local(kind, name))
            copied |= {name: pointee} if pointee else {}
            cursor.accept(",")
        return result, parameters, copied

    def _function(self, header: Statement, *body: Statement) -> Function:
        _, parameters, copied = self.signature(header)
        # An entry block without a label takes the first number that the arguments leave.
        label = f"%{sum(parameter.name[1:].isdecimal() for parameter in parameters)}"
        blocks: dict[str, list[Instruction]] = {}
        for self._line, text in body:
            if ":" in text and (found := LABEL.match(text)):
                label = "%" + found[1]
            else:
                blocks.setdefault(label, []).append(self._instruction(text))
        listed = tuple(Block(label, tuple(steps)) for label, steps in blocks.items())
        return Function(tuple(parameters), copied, listed)

    def _instruction(self, text: str) -> Instruction:
        found = _STATEMENT.match(text)
        assert found
        self._result, self._opcode, rest = found.groups()
        if self._opcode not in _FORMS:
            raise error_at(self._line, f"unsupported instruction '{self._opcode}'")
        pieces = _pieces(rest)
        if "!" in rest:
            pieces = [piece for piece in pieces if piece[:1] != "!"]
        return _FORMS[self._opcode](self, pieces)

    def _make(
        self,
        flags: tuple[str, ...],
        kind: Type,
        operands: tuple[Operand, ...] = (),
        labels: tuple[str, ...] = (),
        callee: str = "",
        indexed: Type | None = None,
        alignment: int = 1,
    ) -> Instruction:
        line = self._line
        text = self._module.lines[line - 1].strip()
        opcode, result = self._opcode, self._result
        return Instruction(
            line, text, opcode, result, flags, kind, operands, labels, callee, indexed, alignment
        )

    def _head(self, text: str) -> tuple[tuple[str, ...], Type]:
        """Parse flags and then a type."""
        if text not in self._heads:
            cursor = Cursor.over(text, self._line)
            self._heads[text] = read_flags(cursor), self._reader.type(cursor)
        return self._heads[text]

    def _flagged(self, text: str) -> tuple[tuple[str, ...], Operand]:
        """Parse flags, and then a type and a value."""
        head, _, last = text.rpartition(" ")
        if last[0] == "%" and '"' not in last and last[-1] != ")":
            flags, kind = self._head(head)
            return flags, Local(kind, last)
        if text not in self._constants:
            cursor = Cursor.over(text, self._line)
            self._constants[text] = read_flags(cursor), self._reader.operand(cursor)
        return self._constants[text]

    def _operands(self, pieces: list[str]) -> tuple[Operand, ...]:
        return tuple([self._flagged(piece)[1] for piece in pieces])

    def _value(self, text: str, kind: Type) -> Operand:
        if text[0] == "%":
            return Local(kind, text)
        if text.isdecimal() and isinstance(kind, Int):
            return Constant(kind, int(text))
        return self._reader.value(Cursor.over(text, self._line), kind)

    def binary(self, pieces: list[str]) -> Instruction:
        flags, left = self._flagged(pieces[0])
        return self._make(flags, left.type, (left, self._value(pieces[1], left.type)))

    def compare(self, pieces: list[str]) -> Instruction:
        flags, left = self._flagged(pieces[0])
        kind = Vector(left.type.count, _BOOL) if isinstance(left.type, Vector) else _BOOL
        return self._make(flags, kind, (left, self._value(pieces[1], left.type)))

    def cast(self, pieces: list[str]) -> Instruction:
        source, _, target = pieces[0].rpartition(" to ")
        flags, value = self._flagged(source)
        return self._make(flags, self._head(target)[1], (value,))

    def like_last_operand(self, pieces: list[str]) -> Instruction:
        operands = self._operands(pieces)
        return self._make((), operands[-1].type, operands)

    def element(self, pieces: list[str]) -> Instruction:
        operands = self._operands(pieces)
        vector, last = operands[0].type, operands[-1].type
        assert isinstance(vector, Vector)
        if isinstance(last, Vector):  # a shuffle's mask
            return self._make((), Vector(last.count, vector.element), operands)
        return self._make((), vector if len(operands) == 3 else vector.element, operands)

    def member(self, pieces: list[str]) -> Instruction:
        """Parse extractvalue or insertvalue, whose indices become operands."""
        values = self._operands([piece for piece in pieces if not piece.isdecimal()])
        indices = [int(piece) for piece in pieces[len(values) :]]
        kind = values[0].type
        for index in indices if len(values) == 1 else ():
            assert isinstance(kind, Struct | Repeated)
            kind = kind.fields[index] if isinstance(kind, Struct) else kind.element
        return self._make((), kind, (*values, *(Constant(Int(32), index) for index in indices)))

    def phi(self, pieces: list[str]) -> Instruction:
        incoming = [found for piece in pieces if (found := _INCOMING.fullmatch(piece))]
        flags, kind = self._head(pieces[0])
        operands = tuple([self._value(found[2], kind) for found in incoming])
        return self._make(flags, kind, operands, tuple([found[3] for found in incoming]))

    def branch(self, pieces: list[str]) -> Instruction:
        condition = self._operands(pieces[:-2])
        labels = tuple([piece.removeprefix("label ") for piece in pieces[len(condition) :]])
        return self._make((), _VOID, condition, labels)

    def switch(self, pieces: list[str]) -> Instruction:
        default, _, table = pieces[1].partition(" [\n")
        cases = _CASE.findall(table)
        operands = self._operands([pieces[0], *(value for value, _ in cases)])
        labels = (default.removeprefix("label "), *(label for _, label in cases))
        return self._make((), _VOID, operands, labels)

    def element_pointer(self, pieces: list[str]) -> Instruction:
        flags, indexed = self._head(pieces[0])
        operands = self._operands(pieces[1:])
        if any(isinstance(operand.type, Vector) for operand in operands):
            raise error_at(self._line, "a getelementptr on vectors is not supported")
        return self._make(flags, operands[0].type, operands, indexed=indexed)

    def allocate(self, pieces: list[str]) -> Instruction:
        count = self._operands([piece for piece in pieces[1:] if piece[0] == "i"])
        alignment = next(int(piece[6:]) for piece in pieces if piece.startswith("align "))
        pointer, indexed = self._head("ptr")[1], self._head(pieces[0])[1]
        return self._make((), pointer, count, indexed=indexed, alignment=alignment)

    def access(self, pieces: list[str]) -> Instruction:
        if pieces[0].startswith("atomic "):
            raise error_at(self._line, f"unsupported flag 'atomic' on '{self._opcode}'")
        alignment = int(pieces[2].removeprefix("align "))
        if self._opcode == "store":
            flags, value = self._flagged(pieces[0])
            operands = (value, self._flagged(pieces[1])[1])
            return self._make(flags, _VOID, operands, alignment=alignment)
        return self._make(*self._head(pieces[0]), self._operands(pieces[1:2]), alignment=alignment)

    def call(self, pieces: list[str]) -> Instruction:
        found = _CALL.fullmatch(pieces[0])
        if found is None or "...)" in found[1]:
            message = "indirect and variadic calls, and operand bundles, are not supported"
            raise error_at(self._line, message)
        flags, kind = self._head(found[1])
        callee, operands = unquote(found[2]), self._operands(_pieces(found[3]))
        # With opaque pointers LLVM lets a call disagree with the declaration.
        if self._signature_of(callee) != [kind, *[operand.type for operand in operands]]:
            raise error_at(self._line, f"the call of '{callee}' does not match its declaration")
        return self._make(flags, kind, operands, callee=callee)

    def _signature_of(self, callee: str) -> list[Type]:
        if callee not in self._signatures:
            if callee in self._module.functions:
                self._called.append(callee)
                header = self._module.functions[callee][0]
            elif callee in self._declarations:
                header = Statement(self._line, self._declarations[callee])
            else:
                raise error_at(self._line, f"'{callee}' is not a function")
            result, parameters, _ = self.signature(header)
            self._signatures[callee] = [result, *(parameter.type for parameter in parameters)]
        return self._signatures[callee]

    def leave(self, pieces: list[str]) -> Instruction:
        return self._make((), _VOID, () if pieces == ["void"] else self._operands(pieces))

    def bare(self, pieces: list[str]) -> Instruction:
        return self._make((), _VOID)


_OPCODES: dict[Callable[[_Reader, list[str]], Instruction], str] = {
    _Reader.binary: "add sub mul udiv sdiv urem srem shl lshr ashr and or xor"
    " fadd fsub fmul fdiv frem",
    _Reader.compare: "icmp fcmp",
    _Reader.cast: "trunc zext sext bitcast addrspacecast ptrtoint inttoptr"
    " fptrunc fpext fptoui fptosi uitofp sitofp",
    _Reader.like_last_operand: "select freeze fneg",
    _Reader.element: "extractelement insertelement shufflevector",
    _Reader.member: "extractvalue insertvalue",
    _Reader.phi: "phi",
    _Reader.branch: "br",
    _Reader.switch: "switch",
    _Reader.element_pointer: "getelementptr",
    _Reader.allocate: "alloca",
    _Reader.access: "load store",
    _Reader.call: "call",
    _Reader.leave: "ret",
    _Reader.bare: "unreachable",
}
_FORMS = {opcode: form for form, opcodes in _OPCODES.items() for opcode in opcodes.split()}
