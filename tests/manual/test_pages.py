"""The links lead somewhere, and the reference has every command, flag and public name."""

import inspect
import re
from urllib.parse import unquote, urlsplit

import pytest

import bittrue
from bittrue.cli import COMMANDS, main
from support.pages import PAGES, ROOT, anchors, links


def local_links(page):
    """Each link within the repository: the path, and the anchor if it has one."""
    here = ROOT / page
    return [
        ((here.parent / unquote(link.path)).resolve() if link.path else here, link.fragment)
        for link in map(urlsplit, links(page))
        if not link.scheme
    ]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in local_links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    listed = {path for path, _ in local_links("README.md")}
    assert not {path.resolve() for path in ROOT.glob("docs/**/*.md")} - listed


def section(title):
    """A part of the reference, without its subsections."""
    reference = (ROOT / "docs/commands.md").read_text()
    found = re.search(rf"(?ims)^#+ {title}\n(.*?)(?=^#|\Z)", reference)
    assert found, f"docs/commands.md has no section '{title}'"
    return found[1]


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) - {"--help"}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_each_flag_and_no_other(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    real = flags(capsys.readouterr().out.partition("\n\n")[0])
    text = section(command)
    for shared in re.findall(r"\(#(options-for-[a-z-]+)\)", text):
        text += section(shared.replace("-", " "))
    assert real == flags(text)


def test_the_reference_has_each_public_name():
    documented = re.findall(r"`(\w+)", (ROOT / "docs/python.md").read_text())
    assert not set(bittrue.__all__) - set(documented)


@pytest.mark.parametrize("name", [name for name in bittrue.__all__ if name.islower()])
def test_the_reference_gives_each_functions_parameters(name):
    (shown,) = re.findall(rf"`{name}\((.*?)\)`", (ROOT / "docs/python.md").read_text())
    documented = re.findall(r"(?:^|, )(\w+)", shown)
    assert sorted(documented) == sorted(inspect.signature(getattr(bittrue, name)).parameters)


def test_the_architecture_names_the_tree():
    page = (ROOT / "docs/architecture.md").read_text()
    for folder in ("bittrue", "golden", "rtlgen", "sim", "tb"):
        row = page if folder == "bittrue" else page.rpartition(f"| `{folder}/` |")[2].split("\n")[0]
        named = set(re.findall(r"`bittrue/([\w.]+)" if folder == "bittrue" else r"`([\w.]+)", row))
        present = {path.name for path in (ROOT / folder).glob("[a-z]*")} - {"py.typed"}
        assert named - {"__init__.pyi"} == present, folder
