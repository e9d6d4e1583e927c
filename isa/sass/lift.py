"""Print SASS functions as Python, one call per instruction. unlift.py reads it back."""

import json
import keyword
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import takewhile

import libcst as cst

from bittrue.isa.sass.syntax import (
    BARRIERS,
    INSTRUCTION_BYTES,
    JUMPS,
    Constant,
    Control,
    Float,
    Function,
    Immediate,
    Instruction,
    Label,
    Memory,
    Operand,
    Register,
    Special,
)
from bittrue.isa.sass.unlift import FORMAT

_HEADER = "# SASS for sm_90. `bittrue asm` parses this file; it is not meant to be run."
_NO_RESULT = JUMPS | {"BAR", "NANOSLEEP", "WARPSYNC", "EXIT", "BREAK", "BSYNC", "YIELD"}
_PREFIXES = {"-": cst.Minus(), "~": cst.BitInvert(), "!": cst.Not()}
_TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def to_python(functions: Iterable[Function]) -> str:
    version = cst.Assign([cst.AssignTarget(cst.Name("FORMAT"))], cst.Integer(str(FORMAT)))
    return cst.Module(
        [cst.SimpleStatementLine([version]), *(_definition(_with_labels(f)) for f in functions)],
        header=[cst.EmptyLine(comment=cst.Comment(_HEADER))],
    ).code


def _with_labels(function: Function) -> Function:
    """Name the addresses that branches lead to, so that lines can be added and removed."""
    labels, instructions = dict(function.labels), []
    for each in function.instructions:
        match each.mnemonic.split("."), each.operands:
            case ["BRA" | "BSSY", *_] | ["CALL", "REL", *_], (*others, Immediate(address)):
                if (index := function.index_at.get(address)) is not None:
                    name = f".L_{address:04x}"
                    while labels.setdefault(name, index) != index:
                        name += "_"
                    each = each._replace(operands=(*others, Label(name)))
        instructions.append(each)
    return Function(function.name, tuple(instructions), labels)


def _definition(function: Function) -> cst.FunctionDef:
    name = re.sub(r"\W", "_", function.name) + ("_" if keyword.iskeyword(function.name) else "")
    real_name = cst.Decorator(_call("sass.name", _string(function.name)))
    return cst.FunctionDef(
        cst.Name(name),
        cst.Parameters(),
        cst.IndentedBlock(list(_body(function))),
        decorators=[] if name == function.name else [real_name],
        leading_lines=[cst.EmptyLine()] * 2,
    )


def _body(function: Function) -> Iterator[cst.BaseStatement]:
    labels: dict[int, list[cst.BaseStatement]] = {}
    for name, index in function.labels.items():
        gap = [cst.EmptyLine(indent=False)] if index else []
        line = cst.SimpleStatementLine([cst.Expr(_call("sass.label", _string(name)))], gap)
        labels.setdefault(index, []).append(line)
    next_address = 0
    for index, instruction in enumerate(function.instructions):
        yield from labels.get(index, ())
        yield _statement(instruction, next_address)
        next_address = instruction.address + INSTRUCTION_BYTES
    yield from labels.get(len(function.instructions), ())


def _statement(instruction: Instruction, next_address: int) -> cst.BaseStatement:
    count = _results(instruction)
    keywords = dict(_control(instruction.control))
    if instruction.address != next_address:
        keywords["address"] = _integer(instruction.address)
    arguments = [cst.Arg(_operand(each)) for each in instruction.operands[count:]]
    arguments += [cst.Arg(value, cst.Name(key), _TIGHT_EQUAL) for key, value in keywords.items()]
    call = cst.Call(_dotted(cst.Name("sass"), instruction.mnemonic.split(".")), arguments)
    action: cst.BaseSmallStatement = cst.Expr(call)
    if count:
        names = [cst.Name(str(each)) for each in instruction.operands[:count]]
        target = cst.Tuple([cst.Element(n) for n in names], [], []) if count > 1 else names[0]
        action = cst.Assign([cst.AssignTarget(target)], call)
    if instruction.guard:
        return cst.If(_operand(instruction.guard), cst.SimpleStatementSuite([action]))
    return cst.SimpleStatementLine([action])


def _results(instruction: Instruction) -> int:
    """Count the operands that go left of the `=`. This affects only readability."""
    plain = list(takewhile(_is_plain, instruction.operands))
    if instruction.opcode in _NO_RESULT or not plain:
        return 0
    before_last = plain[1 : len(instruction.operands) - 1]
    if _is_predicate(plain[0]):
        return 2 if before_last and instruction.opcode != "FCHK" else 1
    return 1 + len(list(takewhile(_is_predicate, before_last)))


def _is_plain(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand == Register(operand.file, operand.index)


def _is_predicate(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.is_predicate


def _control(control: Control) -> Iterator[tuple[str, cst.BaseExpression]]:
    yield "stall", cst.Integer(str(control.stall))
    if control.yields:
        yield "yields", cst.Name("True")
    for key, barrier in (("write", control.write), ("read", control.read)):
        if barrier is not None:
            yield key, cst.Integer(str(barrier))
    if waits := [n for n in range(BARRIERS) if control.wait >> n & 1]:
        yield "wait", cst.List([cst.Element(cst.Integer(str(n))) for n in waits])


def _operand(operand: Operand) -> cst.BaseExpression:
    match operand:
        case Register(_, _, prefix, absolute, reuse, suffixes):
            suffixes = ("reuse", *suffixes) if reuse else suffixes
            return _decorated(cst.Name(operand.name), prefix, absolute, suffixes)
        case Immediate(value):
            return _integer(value)
        case Float(text, word) if "NAN" in text and word is not None:
            return _call("nan", _string(text), _integer(word))
        case Float(text) if found := re.fullmatch(r"(-?)(\d+)(\.\d*[1-9]|\.?\d*e.*)?", text):
            return _prefixed(found[1], cst.Float(found[2] + (found[3] or ".0")))
        case Constant(bank, offset, base, prefix, absolute, suffixes):
            place = _indexed("c", _integer(bank), _sum(offset, base))
            return _decorated(place, prefix, absolute, suffixes)
        case Memory(base, offset, uniform, None):
            return _indexed("mem", _sum(offset, base, uniform))
        case Memory(base, offset, uniform, Register() as descriptor):
            return _indexed("desc", _operand(descriptor), _sum(offset, base, uniform))
        case Special(name) if re.fullmatch(r"\w+(\.\w+)*", name):
            first, *others = name.split(".")
            return _dotted(cst.Name(first), others)
        case Label(name):
            return _call("label", _string(name))
    return _string(str(operand))


def _decorated(
    value: cst.BaseExpression, prefix: str, absolute: bool, suffixes: Iterable[str]
) -> cst.BaseExpression:
    return _prefixed(prefix, _dotted(_call("abs", value) if absolute else value, suffixes))


def _prefixed(prefix: str, value: cst.BaseExpression) -> cst.BaseExpression:
    return cst.UnaryOperation(_PREFIXES[prefix], value) if prefix else value


def _sum(offset: int, *registers: Register | None) -> cst.BaseExpression:
    terms = [_operand(register) for register in registers if register]
    if offset or not terms:
        terms.append(_integer(offset))
    return reduce(lambda left, right: cst.BinaryOperation(left, cst.Add(), right), terms)


def _indexed(name: str, *indices: cst.BaseExpression) -> cst.BaseExpression:
    value: cst.BaseExpression = cst.Name(name)
    for index in indices:
        value = cst.Subscript(value, [cst.SubscriptElement(cst.Index(index))])
    return value


def _dotted(value: cst.BaseExpression, names: Iterable[str]) -> cst.BaseExpression:
    for name in names:
        value = cst.Attribute(value, cst.Name(_identifier(name)))
    return value


def _identifier(name: str) -> str:
    """Make a modifier a Python name: `.64` becomes `._64`. The reader drops the underscore."""
    return name if name[0].isalpha() and not keyword.iskeyword(name) else f"_{name}"


def _call(name: str, *arguments: cst.BaseExpression) -> cst.Call:
    first, *others = name.split(".")
    return cst.Call(_dotted(cst.Name(first), others), [cst.Arg(each) for each in arguments])


def _integer(value: int) -> cst.BaseExpression:
    return _prefixed("-" if value < 0 else "", cst.Integer(hex(abs(value))))


def _string(text: str) -> cst.SimpleString:
    return cst.SimpleString(json.dumps(text))
