"""Small changes to a text, found by patterns. They never add or remove a line."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

Replacement = str | Callable[[re.Match[str]], str]
Rules = Mapping[str, Sequence[tuple[str, Replacement]]]  # by the kind of fault


@dataclass(frozen=True)
class Edit:
    kind: str
    file: str
    line: int  # from 1
    before: str  # the whole line
    after: str

    def apply(self, text: str) -> str:
        lines = text.split("\n")
        lines[self.line - 1] = self.after
        return "\n".join(lines)


def swaps(*pairs: str, around: str = "{}") -> list[tuple[str, Replacement]]:
    """Each "a b" turns a into b, and b into a, where it stands as `around` says."""
    ordered = (words[::step] for words in map(str.split, pairs) for step in (1, -1))
    return [(around.replace("{}", re.escape(old)), new) for old, new in ordered]


def find(file: str, text: str, hidden: str, rules: Rules) -> Iterator[Edit]:
    """Every edit that the rules allow, outside whatever the pattern `hidden` matches."""
    shown = re.sub(hidden, lambda found: re.sub(r".", "\0", found[0]), text, flags=re.MULTILINE)
    patterns = [(kind, re.compile(old), new) for kind in rules for old, new in rules[kind]]
    for number, (line, code) in enumerate(zip(text.split("\n"), shown.split("\n"), strict=True), 1):
        for kind, pattern, new in patterns if code.strip("\0 \t") else ():
            for found in pattern.finditer(code):
                middle = new(found) if callable(new) else found.expand(new)
                after = line[: found.start()] + middle + line[found.end() :]
                if after != line and "\0" not in after:
                    yield Edit(kind, file, number, line, after)


def shuffled(edits: Iterable[Edit], random: Random) -> Iterator[Edit]:
    """Each edit once, with every kind as likely as another while it lasts."""
    kinds: dict[str, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        kinds.setdefault(edit.kind, []).append(edit)
    while left := [each for each in kinds.values() if each]:
        chosen = random.choice(left)
        yield chosen.pop(random.randrange(len(chosen)))
