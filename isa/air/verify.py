"""Parse and verify a module with LLVM, and map the text that LLVM prints to the user's lines.

LLVM runs inside this process, and ends it on some malformed input: it recurses without a limit,
and it rewrites old llvm.* intrinsics and metadata before it has checked them. So what could do
that is refused first, and the names that LLVM reserves are disguised. It then sees ordinary
functions and metadata, and the llvm.* calls are checked along with the air.* ones.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.isa.air.tokens import CLOSERS, END, OPENERS, Cursor, error_at, tokenize, unquote

MAX_NESTING = 64
MAX_LINKS = 5000  # brackets in all named types and metadata nodes, which can form one chain
MAX_ELEMENTS = 1024  # in a vector
MAX_DIGITS = 24
MAX_BITS = 64

LABEL = re.compile(r'("[^"]*"|[^ "]+):')

_OPCODE = re.compile(r'(?:%(?:"[^"]*"|[^ ]+) = )?(?:(?:must|no)?tail )?([a-z_]+)(?:,| |$)')
_DISGUISE = "@$lvm."
_RESERVED = re.compile(
    r';.*|"[^"\0\n]*"|@"[^"\0\n]*"|![-A-Za-z$._][-\w$.]*|@[-\w$.]+|i(?<![-\w$.%]i)mmarg(?![-\w$.:])',
    re.ASCII,
)
_REFUSED = re.compile(
    r"alias|ifunc|blockaddress|dso_local_equivalent|no_cfi|ptrauth|uselistorder(_bb)?|vscale"
    r"|metadata|asm|#dbg_.*|!(Generic)?DI.*"
)
_BRACKETS = r'\((?:"[^"\n]*+"|[^"()\n]|\((?:"[^"\n]*+"|[^"()\n])*+\))*+\)'
# Strings and comments, which are kept; a node of debug information; a statement with no effect.
_DEBUG = re.compile(
    rf'"[^"\n]*"|;.*|(?P<node>!(?:Generic)?DI\w++{_BRACKETS})|(?P<statement>#dbg_\w++{_BRACKETS}'
    r"|(?:declare|(?:tail )?call)[ \t]+void[ \t]+@llvm\.(?:dbg|experimental\.noalias)\..*)"
)
_PUNCTUATION = OPENERS | CLOSERS | frozenset("=,*!:|")
# Words that may stand between a constant expression's opcode and its bracket.
_EXPRESSION_FLAGS = ("inbounds", "nuw", "nsw", "nusw", "inrange")
_BEFORE_EXPRESSION = frozenset(("(", *_EXPRESSION_FLAGS))


class Statement(NamedTuple):
    """A function's header, a label or an instruction, as LLVM prints it."""

    line: int  # in the user's text
    text: str


@dataclass(frozen=True)
class Module:
    lines: list[str]  # the user's
    source: Cursor  # their tokens
    preamble: list[str]  # as printed: the target, named types, variables and declarations
    functions: dict[str, list[Statement]]


def verify(text: str) -> Module:
    from llvmlite import binding as llvm

    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    if any(sign in text for sign in ("!DI", "!GenericDI", "#dbg_", "@llvm.dbg", ".noalias.")):
        text = _DEBUG.sub(_blank, text)
    source = Cursor.over(text)
    if not source.tokens:
        raise error_at(1, "the AIR module is empty")
    _screen(source)
    disguised = _RESERVED.sub(_disguise, text).encode(errors="replace").decode()
    with llvm.create_context() as context:
        try:
            parsed = llvm.parse_assembly(disguised, context)
        except (RuntimeError, UnicodeDecodeError) as error:
            raise _syntax_error(_message(error)) from None
        with parsed:
            module = _split(_reveal(str(parsed)), lines, source)
            try:
                parsed.verify()
            except (RuntimeError, UnicodeDecodeError) as error:
                raise _verifier_error(_message(error), module) from None
    return module


def _blank(match: re.Match[str]) -> str:
    if match.lastgroup is None:
        return match[0]
    return ("!{}" if match.lastgroup == "node" else "").ljust(len(match[0]))


def _screen(source: Cursor) -> None:
    for token in dict.fromkeys(source.tokens):
        if fault := _fault(token):
            raise source.at(source.tokens.index(token)).error(fault)
    depth = links = 0
    defining = False
    brackets = OPENERS | CLOSERS
    for position in [n for n, token in enumerate(source.tokens) if token in brackets]:
        if (token := source.tokens[position]) in OPENERS:
            depth += 1
            if depth > MAX_NESTING:
                raise source.at(position).error(f"brackets nest more than {MAX_NESTING} deep")
            if depth == 1:
                defining = source.tokens[position - 1] in ("type", "!")
            links += defining and source.at(position).peek(1) != "}"
            if links > MAX_LINKS:
                message = f"the module has over {MAX_LINKS} types and metadata nodes"
                raise source.at(position).error(message)
            count = source.at(position).peek(1) if token == "<" else ""
            if count[1:3] == "0x" or (count.isdecimal() and int(count) > MAX_ELEMENTS):
                raise source.at(position).error(f"a vector has over {MAX_ELEMENTS} elements")
        else:
            depth -= 1


def _is_harmless(token: str) -> bool:
    is_name = len(token) > 1 and (token[0] in '%@"' or token[-1] in ':"')
    return is_name or (len(token) <= MAX_DIGITS and token.isascii() and token.isdecimal())


@lru_cache(maxsize=1 << 14)
def _fault(token: str) -> str | None:
    if _is_harmless(token):
        return None
    if len(token) == 1 and not (token in _PUNCTUATION or re.match(r"[\w$.]", token, re.ASCII)):
        return f"unexpected character {token!r}"
    if _REFUSED.fullmatch(token):
        return f"'{token}' is not supported"
    if re.fullmatch(rf"(-|i|[us]0x)?[0-9a-fA-F]{{{MAX_DIGITS + 1},}}", token):
        return f"a number has over {MAX_DIGITS} digits"
    if re.fullmatch(r"i[0-9]+", token) and int(token[1:]) > MAX_BITS:
        return f"the type {token} is not supported: integers have at most {MAX_BITS} bits"
    return None


def _disguise(match: re.Match[str]) -> str:
    """Hide a reserved name from LLVM.

    Columns are kept, so that its messages point into the user's text.
    """
    token = match[0]
    if token[0] == "!":
        return token.upper()
    if token[0] == "@" and (name := unquote(token[1:])).startswith("llvm."):
        return (_DISGUISE + re.sub(r"[^\w.]", "_", name[5:])).ljust(len(token))
    return " " * len(token) if token[0] == ";" or token == "immarg" else token


def _reveal(text: str) -> str:
    return re.sub(r'@"\$lvm\.([^"]*)"', r"@llvm.\1", text).replace(_DISGUISE, "@llvm.")


def _message(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):  # LLVM quoted a name that is not UTF-8
        return _reveal(bytes(error.object).decode(errors="replace"))
    return _reveal(str(error))


def _syntax_error(message: str) -> InputError:
    if found := re.search(r":(\d+):(\d+): error: (.*)", message):
        return InputError(f"line {found[1]}, column {found[2]}: {found[3]}")
    return InputError(f"LLVM cannot read the module: {' '.join(message.split())}")


def _verifier_error(message: str, module: Module) -> InputError:
    """Locate a verifier message, which is a complaint and then the code that it is about."""
    complaint, *rest = message.splitlines()
    complaint = f"LLVM's verifier rejects the module: {complaint.rstrip('!')}"
    quoted = [text.strip() for text in takewhile(lambda text: "!" not in text[-1:], rest)]
    for text in reversed(quoted):
        for name, statements in module.functions.items():
            for statement in statements:
                if statement.text.split("\n")[0] == text:
                    return error_at(statement.line, complaint)
            if text == f"ptr @{name}":
                return error_at(statements[0].line, complaint)
    for name in re.findall(r"(?<=label %)\S+|@\S+", message):
        for token in (f"{name}:", name):
            if token in module.source.tokens:
                return module.source.at(module.source.tokens.index(token)).error(complaint)
    return InputError(complaint)


def _split(printed: str, lines: list[str], source: Cursor) -> Module:
    module = Module(lines, source, [], {})
    bodies = dict(_bodies(source))
    rest = iter(printed.split("\n"))
    for text in rest:
        if not text.startswith("define "):
            module.preamble.append(text)
            continue
        body: list[str] = []
        for line in takewhile("}".__ne__, rest):
            if line.startswith(("   ", "  ]")):  # the cases of a switch
                body[-1] += "\n" + line
            elif line:
                body.append(line.strip())
        name = function_name(tokenize(text))
        cursor = source.at(bodies.get(name, 0))
        header = Statement(cursor.line, text)
        module.functions[name] = [header, *(Statement(_find(cursor, s), s) for s in body)]
    return module


def function_name(tokens: Sequence[str]) -> str:
    return next(unquote(token[1:]) for token in tokens if token[0] == "@")


def _bodies(source: Cursor) -> Iterator[tuple[str, int]]:
    position = -1
    for _ in range(source.tokens.count("define")):
        cursor = source.at(position := source.tokens.index("define", position + 1))
        while cursor.peek()[:1] not in ("@", END):
            cursor.take()
        yield unquote(cursor.peek()[1:]), position


def _find(cursor: Cursor, statement: str) -> int:
    """Find a printed instruction's source line: the next use of its opcode, as LLVM keeps order."""
    found = _OPCODE.match(statement)
    if found is None:  # a label
        return cursor.line
    tokens = cursor.tokens
    try:
        position = tokens.index(found[1], cursor.position)
        while tokens[position + 1] in _BEFORE_EXPRESSION and _opens_expression(cursor.at(position)):
            position = tokens.index(found[1], position + 1)
    except (ValueError, IndexError):
        return cursor.line
    cursor.position = position + 1
    return cursor.lines[position]


def _opens_expression(cursor: Cursor) -> bool:
    ahead = 1
    while cursor.peek(ahead) in _EXPRESSION_FLAGS:
        ahead += 1
    return cursor.peek(ahead) == "("
