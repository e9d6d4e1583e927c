"""The manual's pages as data: their code blocks, links and headings."""

import re
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("README.md", "docs/**/*.md", "examples/**/README.md", "tests/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, without=None):
    """Each fenced block's language and text, except those under the heading `without`."""
    found, heading = [], ""
    for before, token in pairwise(_tokens(page)):
        if before.type == "heading_open":
            heading = token.content
        elif token.type == "fence" and heading != without:
            found.append((token.info, token.content))
    return found


def links(page):
    inline = [child for token in _tokens(page) for child in token.children or []]
    return [link for child in inline if (link := child.attrs.get("href", child.attrs.get("src")))]


def anchors(page):
    """The headings, as GitHub turns them into anchors."""
    tokens = _tokens(page)
    titles = [tokens[n + 1] for n, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ["".join(child.content for child in title.children) for title in titles]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def apply_diff(text, folder):
    """Applies a `diff` block: two lines that name the file, and one hunk without line numbers."""
    header, _, *lines = text.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    path = Path(folder, header.removeprefix("---").strip())
    source = path.read_text()
    assert source.count(old) == 1, f"{path.name} does not have just one {old!r}"
    path.write_text(source.replace(old, new))
