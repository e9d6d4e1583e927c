"""Read lifted Python back into SASS functions. The text is parsed, and never executed."""

import ast
import re
import warnings
from typing import Any

from bittrue.errors import InputError
from bittrue.isa.sass.operands import NAME, parse_operand
from bittrue.isa.sass.syntax import (
    BARRIERS,
    INSTRUCTION_BYTES,
    Control,
    Float,
    Function,
    Instruction,
    Operand,
    Register,
)

FORMAT = 1

_PREFIXES = {ast.USub: "-", ast.Invert: "~", ast.Not: "!"}
_LIMITS = {"stall": 16, "write": BARRIERS, "read": BARRIERS, "address": 2**32}
_MNEMONIC = re.compile(r"sass\.[A-Z][A-Z0-9_]*(\.\w+)*", re.ASCII)


def from_python(text: str) -> dict[str, Function]:
    """Return every function in `text`, by name."""
    statements = _parse(text)
    match statements:
        case [ast.Assign([ast.Name("FORMAT")], ast.Constant(int(version))) as first, *_]:
            if version != FORMAT:
                raise _error(first, f"this release reads only FORMAT = {FORMAT}")
        case _:
            line = statements[0].lineno if statements else 1
            raise InputError(f"line {line}: lifted code must start with FORMAT = {FORMAT}")
    functions: dict[str, Function] = {}
    for statement in statements[1:]:
        function = _function(statement)
        if functions.setdefault(function.name, function) is not function:
            raise _error(statement, f"{function.name} is defined twice")
    return functions


def _parse(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or text.partition("\0")[0].count("\n") + 1
        raise InputError(f"line {line}: this is not Python: {error.args[0]}") from None
    except (RecursionError, MemoryError):
        raise InputError("an expression is nested too deeply") from None


def _function(node: ast.stmt) -> Function:
    match node:
        case ast.FunctionDef(name, ast.arguments([], [], None, [], [], None, []), returns=None):
            pass
        case _:
            raise _error(node, "expected a function without parameters, such as `def kernel():`")
    match node.decorator_list:
        case [ast.Call(ast.Attribute(ast.Name("sass"), "name"), [ast.Constant(str(given))], [])]:
            name = given
        case [other, *_]:
            raise _error(other, 'the only decorator is @sass.name("NAME")')
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    for statement in node.body:
        match statement:
            case ast.Pass():
                pass
            case ast.Expr(
                ast.Call(ast.Attribute(ast.Name("sass"), "label"), [ast.Constant(str(label))], [])
            ):
                if label in labels:
                    raise _error(statement, f"{label} is defined twice")
                labels[_name(statement, label)] = len(instructions)
            case _:
                address = instructions[-1].address + INSTRUCTION_BYTES if instructions else 0
                try:
                    instructions.append(_instruction(statement, address))
                except RecursionError:
                    raise _error(statement, "an expression is nested too deeply") from None
    return Function(_name(node, name), tuple(instructions), labels)


def _name(node: ast.stmt, name: str) -> str:
    if not re.fullmatch(NAME, name, re.ASCII):
        raise _error(node, f"{name[:40]!r} is not a name that SASS allows")
    return name


def _instruction(node: ast.stmt, earliest: int) -> Instruction:
    guard = None
    if isinstance(node, ast.If):
        test = _operand(node.test)
        if not isinstance(test, Register) or not test.is_predicate or test.suffixes:
            raise _error(node, f"a guard must be a predicate, not {test}")
        if len(node.body) > 1 or node.orelse:
            raise _error(node, "an `if` guards one instruction, and has no `else`")
        guard, node = test, node.body[0]
    match node:
        case ast.Assign([ast.Tuple(results)], ast.Call() as call):
            pass
        case ast.Assign([_] as results, ast.Call() as call):
            pass
        case ast.Expr(ast.Call() as call):
            results = []
        case _:
            raise _error(node, "expected an instruction, such as R0 = sass.MOV(R1, stall=4)")
    if not isinstance(call.func, ast.Attribute) or not _MNEMONIC.fullmatch(_spell(call.func)):
        raise _error(call, "only an instruction can be called, such as sass.IMAD.WIDE")
    _, opcode, *modifiers = _spell(call.func).split(".")
    operands = tuple(_operand(each) for each in (*results, *call.args))
    fields = _fields(call)
    address = fields.pop("address", earliest)
    if address < earliest or address % INSTRUCTION_BYTES:
        raise _error(call, "addresses must be rising multiples of 16")
    control = Control(**{"yields": False, **fields})
    found = Instruction(opcode, tuple(modifiers), operands, guard, control, address, node.lineno)
    return found._replace(text=str(found))


def _fields(call: ast.Call) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for given in call.keywords:
        match given.arg, given.value:
            case key, _ if key in fields:
                raise _error(given.value, f"{key} is given twice")
            case "yields", ast.Constant(bool(flag)):
                fields["yields"] = flag
            case "wait", ast.List(items):
                fields["wait"] = sum({1 << _number(item, "wait", BARRIERS) for item in items})
            case str(key), value if key in _LIMITS:
                fields[key] = _number(value, key, _LIMITS[key])
            case _:
                raise _error(
                    given.value,
                    "the keywords are stall=N, yields=True, write=B, read=B, wait=[B, ...] "
                    "and address=N",
                )
    if "stall" not in fields:
        raise _error(call, "an instruction must give its stall, such as stall=4")
    return fields


def _number(node: ast.expr, what: str, limit: int) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int and node.value < limit:
        return node.value
    raise _error(node, f"{what} takes a whole number from 0 to {limit - 1}")


def _operand(node: ast.expr) -> Operand:
    match node:
        case ast.Call(ast.Name("nan"), [ast.Constant(str(text)), word], []):
            if "NAN" in text and isinstance(parse_operand(text), Float):
                return Float(text, _number(word, "nan", 2**32))
        case ast.Constant(str(text)):
            pass
        case ast.Call(ast.Name("label"), [ast.Constant(str(name))], []):
            text = f"`({name})"
        case _:
            text = _spell(node)
    if (operand := parse_operand(text)) is None:
        raise _error(node, f"expected an operand, not {text[:40]!r}")
    return operand


def _spell(node: ast.expr) -> str:
    """Spell an operand as a listing would, so that the listing's parser validates it."""
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(int(value)) if not isinstance(value, bool):
            return hex(value)
        case ast.Constant(float(real)):
            return repr(real).removesuffix(".0")
        case ast.Attribute(ast.Name() | ast.Attribute() | ast.Call() | ast.Subscript() as owner):
            return f"{_spell(owner)}.{node.attr.removeprefix('_')}"
        case ast.UnaryOp(ast.USub() | ast.Invert() | ast.Not() as sign, inner):
            if not isinstance(inner, ast.BinOp):
                return _PREFIXES[type(sign)] + _spell(inner)
        case ast.Call(ast.Name("abs"), [inner], []):
            return f"|{_spell(inner)}|"
        case ast.BinOp(left, ast.Add(), right):
            return f"{_spell(left)}+{_spell(right)}"
        case ast.Subscript(ast.Name("mem"), index):
            return f"[{_spell(index)}]"
        case ast.Subscript(ast.Name() | ast.Subscript() as owner, index):
            return f"{_spell(owner)}[{_spell(index)}]"
    raise _error(node, "this expression is not part of lifted SASS")


def _error(node: ast.stmt | ast.expr, fault: str) -> InputError:
    return InputError(f"line {node.lineno}: {fault}")
