import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BASE = [Requirement(line) for line in PYPROJECT["project"]["dependencies"]]
EXTRAS = {
    extra: [Requirement(line) for line in lines]
    for extra, lines in PYPROJECT["project"]["optional-dependencies"].items()
}
OPTIONAL = [r for extra in EXTRAS.keys() - {"dev"} for r in EXTRAS[extra] if r.name != "bittrue"]
PINS = {
    canonicalize_name(name): version
    for name, version in (
        line.split("==") for line in (ROOT / "constraints.txt").read_text().split()
    )
}


def names(requirements):
    return {canonicalize_name(each.name) for each in requirements}


def needed(requirements):
    """These and all that they need, as the installed packages declare it."""
    found, queue = set(), list(requirements)
    while queue:
        if (requirement := queue.pop()) in found:
            continue
        if requirement.name == "bittrue":
            queue += [each for extra in requirement.extras for each in EXTRAS[extra]]
            continue
        found.add(requirement)
        for each in map(Requirement, metadata.requires(requirement.name) or ()):
            extras = requirement.extras or {""}
            if not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras):
                queue.append(each)
    return found


def imports():
    """For each third-party module that the source imports, the packages that provide it."""
    modules = set()
    for folder in PYPROJECT["tool"]["setuptools"]["package-dir"].values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    modules |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    modules.add(node.module.partition(".")[0])
    providers = metadata.packages_distributions()
    return {
        module: {canonicalize_name(name) for name in providers.get(module, [module])}
        for module in modules - sys.stdlib_module_names - {"bittrue"}
    }


def test_all_that_development_installs_is_pinned_and_nothing_else():
    requirements = needed([*BASE, *EXTRAS["dev"]])
    assert names(requirements) == PINS.keys()
    for each in requirements:
        assert each.specifier.contains(PINS[canonicalize_name(each.name)], prereleases=True), each


def test_the_library_asks_for_ranges():
    for each in (*BASE, *OPTIONAL):
        assert {clause.operator for clause in each.specifier} in ({">="}, {">=", "<"}), each


def test_the_source_imports_what_is_declared_and_all_of_the_base():
    imported = imports()
    declared = names([*BASE, *OPTIONAL]) | {"pytest"}  # which is what imports the plugin
    assert not [module for module, packages in imported.items() if not packages & declared]
    assert names(BASE) <= set().union(*imported.values())
