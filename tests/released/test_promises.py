"""Programs written for a release keep working, and the files that it stored still open.

Each folder here is a release: its public names and flags in api.json, its files, and in
commands.json the command lines that use them, with their exit codes and JSON keys.
"""

import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bittrue.cli import main

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/api.json"))


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


def test_there_is_a_release():
    assert RELEASES


def test_every_call_is_still_accepted(release):
    for name, was in read(release / "api.json")["names"].items():
        found = pkgutil.resolve_name(":".join(name.rsplit(".", 1)))
        if was:
            signature, positional = inspect.signature(found), was["positional"]
            assert list(signature.parameters)[: len(positional)] == positional, name
            signature.bind_partial(*positional, **dict.fromkeys(was["keyword"]))
            signature.bind(**dict.fromkeys(was["required"]))


def test_every_flag_is_still_offered(release, capsys):
    for command, flags in read(release / "api.json")["flags"].items():
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert set(flags) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out)), command


@pytest.mark.long
def test_its_commands_and_its_program_run_on_its_files(release, cli, tmp_path):
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    for step in read(release / "commands.json"):
        program, words = step["run"].split(maxsplit=1)
        if program == "python":
            subprocess.run([sys.executable, words], check=True)
            continue
        code, out, err = cli(f"{words} --json result.json" if "keys" in step else words)
        assert code == step.get("exit", 0), f"{words}\n{out}{err}"
        if "keys" in step:
            assert set(step["keys"].split()) <= read(tmp_path / "result.json").keys(), words
