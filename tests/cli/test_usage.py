"""Help, misspellings, bad arguments and the doctor."""

import inspect
import json
import pickle
import re
import shlex
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.cli import COMMANDS, parse

FUNCTIONS = [name for name in bittrue.__all__ if name.islower()]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_ends_with_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        parse([*command.split(), "--help"])
    example = capsys.readouterr().out.splitlines()[-1]
    assert example.startswith(f"example: bittrue {command}")
    assert parse(shlex.split(example.partition(" > ")[0])[2:]).command == (command or "sim")


def test_version(capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        parse(["--version"])
    assert capsys.readouterr().out == f"bittrue {metadata.version('bittrue')}\n"


@pytest.mark.parametrize(
    ("line", "near"),
    [
        ("smi conv2d", "sim"),
        ("--verison", "--version"),
        ("sim conv2d --lane=4", "--lanes"),
        ("sim conv2d -waves", "--waves"),
        ("gen conv2d --bakend ptx --out k", "--backend"),
        ("info lineer", "linear"),
        ("sim conv2d --option interfac=axis", "interface"),
        ("sim conv2d --preset latncy", "latency"),
        ("synth linear --board ulx3", "ulx3s"),
        ("list --instructions ptz", "ptx"),
    ],
)
def test_a_misspelling_suggests_the_near_one(cli, line, near):
    code, _, err = cli(line)
    assert (code, err.partition("; ")[2]) == (2, f"did you mean {near!r}?\n")


def test_a_flag_near_nothing_points_to_the_help(cli):
    assert cli("list --zzz")[2] == "bittrue: unknown option '--zzz'; see 'bittrue list --help'\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bittrue.generate("linear", None, "k"), "backend must be a string, not None"),
        (
            lambda: bittrue.simulate("linear", out=3),
            "out must be a string or a path or None, not 3",
        ),
        (lambda: bittrue.simulate("linear", ["rtl", 3]), "a list (each item a string)"),
        (lambda: bittrue.simulate("linear", waves="no"), "waves must be True or False"),
        (lambda: bittrue.simulate("linear", waves=np.ones(2, bool)), "waves must be True or False"),
        (lambda: bittrue.simulate("linear", np.array("ptx")), "backend must be a string"),
        (lambda: bittrue.simulate("linear", seed=True), "seed must be a whole number"),
        (lambda: bittrue.info("linear", options={1: 2}), "a dict with strings for keys"),
        (lambda: bittrue.info("linear", lane=4), "no argument 'lane'; did you mean 'lanes'?"),
        (lambda: bittrue.lift("a\0.sass"), "listing must be"),
        (lambda: bittrue.load(), "missing a required argument: 'target'"),
    ],
)
def test_a_bad_argument_is_an_input_error(call, message):
    with pytest.raises(bittrue.InputError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_of_every_function_is_checked(name):
    function = getattr(bittrue, name)
    parameters = inspect.signature(function).parameters
    needed = {key: "x" for key, each in parameters.items() if each.default is each.empty}
    for key in parameters.keys() - {"input", "expect"}:  # arrays, which their readers check
        with pytest.raises(bittrue.InputError, match=f"^{key} must be"):
            function(**{key: object()}, **{k: valid(name, k) for k in needed if k != key})
    assert pickle.loads(pickle.dumps(function)) is function


def valid(function, key):
    return {} if key == "layers" else [] if function == "build_graph" else "x"


def test_numpy_numbers_and_tuples_are_taken():
    assert bittrue.simulate("linear", ("golden",), seed=np.int64(1), waves=np.False_).passed


def test_every_public_name_is_documented():
    assert [name for name in bittrue.__all__ if not getattr(bittrue, name).__doc__] == []
    assert [name for name in FUNCTIONS if name not in bittrue.__doc__] == []


def test_doctor_gives_versions(cli):
    code, out, err = cli("doctor --json d.json")
    assert (code, err, out) == (0, "", f"{bittrue.doctor()}\n")
    found = {tool["name"]: tool for tool in json.loads(Path("d.json").read_text())["tools"]}
    assert found["cocotb"]["version"] == metadata.version("cocotb")
    assert re.match(r"\d+\.\d+", found["C++ compiler"]["version"])


def test_doctor_on_a_bare_machine_says_what_to_install_and_fetches_nothing(cli, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", "nowhere")
    monkeypatch.setenv("BITTRUE_CACHE", "cache")
    monkeypatch.setattr(metadata, "distributions", lambda **_: ())
    code, out, _ = cli("doctor")
    missing = out.partition("\nmissing ")[2]
    assert (code, list(Path().iterdir())) == (0, [])
    assert re.search(r"\nC\+\+ compiler +simulating RTL +\w", missing)
    assert re.search(r"\nVerilator +simulating RTL +bittrue sim", missing)
    assert re.search(r"\nyowasp-yosys +synth .* -m pip install 'bittrue\[synth\]'", missing)
    extras = set(metadata.metadata("bittrue").get_all("Provides-Extra")) - {"dev"}
    assert set(re.findall(r"bittrue\[(\w+)\]", missing)) == extras
