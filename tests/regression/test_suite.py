import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.check.case import Example, to_text
from bittrue.regression.suite import Entry, read_suite
from bittrue.rtlgen.board.boards import load_board

LINEAR = '[[test]]\ntarget = "linear"\n'


def save_case(path, **settings):
    layer = bittrue.Linear((1, 2), [[1, 2], [3, -4]], bittrue.Requant.from_scale(0.5))
    case = Example([(layer, (0,))], [np.array([[7, -9]], np.int8)], **settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(to_text(case))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "a suite needs at least one [[test]]"),
        ("[[test", "not valid TOML"),
        ("format = 2\nfuture = 1", "this release reads format 1, not 2"),
        ('[[tests]]\ntarget = "linear"', "unknown key 'tests'; did you mean 'test'?"),
        ('[test]\ntarget = "linear"', "starts with [[test]]"),
        (LINEAR + "lane = 4", "test[0]: unknown key 'lane'; did you mean 'lanes'?"),
        (LINEAR + "options = {writeable = true}", "did you mean 'writable'?"),
        (LINEAR + 'vectors = [{inputs = "x"}]', "did you mean 'input'?"),
        (LINEAR + 'vectors = [{input = "x.npy"}]', "test 'linear': cannot read x.npy"),
        (LINEAR + 'vectors = [{input = "suite/x.npy"}]', "must have shape (n, 203)"),
        (LINEAR + LINEAR, "two tests are named 'linear'"),
        (LINEAR + 'name = " "', "cannot be empty"),
        (LINEAR + "random = -1", "random is -1, outside 0 to 10000"),
        (LINEAR + 'backends = "golden"', "needs a backend"),
        (LINEAR + 'cases = "*.json"', "either the key 'target' or the key 'cases'"),
        ('[[test]]\ntarget = "fused"\nbackends = "rtl"', "integer-only"),
        ('[[test]]\ncases = "none/*.json"', "no file matches 'none/*.json'"),
        ("[[test]]\ncases = []", "names no file"),
        ('[[test]]\ncases = "a.json"\nlanes = 4', "saved cases hold their own lanes"),
        ('[[test]]\ncases = "a.json"\nuntil = [3]', "saved cases hold their own until"),
        ('[[test]]\ncases = "a.json"\ntop = "t"', "saved cases hold their own top"),
    ],
)
def test_a_bad_suite_is_refused_in_one_line(cli, write, suite, text, complaint):
    code, out, err = cli(str(write("bad.toml", text)))
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("bittrue: bad.toml: ")
    assert complaint in err


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--port nothing --virtual", "choose one of"),
        ("--virtual --netlist", "choose one of"),
        ("--part ice40-up5k", "add --netlist"),
        ("--netlist --part xc7", "only an ECP5's or an iCE40's"),
        ("--baud 9600", "matters only to a board"),
        ("--virtual --baud 0", "baud is 0, outside"),
        ("--port nothing --jobs 2", "one test at a time"),
        ("--lanes 4", "give their own lanes"),
        ("--only lineal", "unknown test 'lineal'; did you mean 'linear'?"),
        ("linear --only conv2d", "unknown test 'conv2d'"),
        ("fused --virtual", "no test has the rtl backend"),
        ("--board ulx4s", "unknown board"),
    ],
)
def test_bad_arguments_are_refused(cli, line, complaint):
    code, _, err = cli(line)
    assert code == 2
    assert complaint in err


def test_each_saved_case_is_a_test_with_its_own_settings(tmp_path, write):
    save_case(tmp_path / "s[1]/found/b.case.json", options={"lanes": 2})
    save_case(tmp_path / "s[1]/found/a.case.json", arch="gfx1030")
    text = '[[test]]\nname = "old"\ncases = [\'found\\*.json\', "found/a.case.json"]\n' + LINEAR
    a, b = read_suite(tmp_path / write("s[1]/suite.toml", text), Entry(), ["old"], None)
    assert (a.name, a.settings.arch) == ("old/a", "gfx1030")
    assert (b.name, b.settings.rtl.lanes) == ("old/b", 2)
    assert a.recorded[0].input["input"].tolist() == [[[7, -9]]]


def test_a_saved_case_runs(cli, write, tmp_path):
    save_case(tmp_path / "a.case.json")
    code, out, _ = cli(str(write("s.toml", '[[test]]\ncases = "*.json"\nbackends = "ptx,air"')))
    assert code == 0
    assert re.search(r"cases/a +PASS .* ptx, air\n", out)


def test_a_board_chooses_the_lanes_that_were_left_open():
    def lanes(**flags):
        (test,) = read_suite("linear", Entry(**flags), (), load_board("icebreaker"))
        return test.settings.rtl.multipliers

    assert (lanes(), lanes(lanes=2)) == (4, 2)


def test_the_suite_in_the_manual_is_read(tmp_path, examples, write):
    page = Path(examples.parent, "docs/regression.md").read_text()
    shutil.copytree(examples, tmp_path / "examples")
    save_case(tmp_path / "cases/a.case.json")
    path = write("suite.toml", re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    tests = read_suite(tmp_path / path, Entry(), (), None)
    assert [test.name for test in tests] == ["tinyconv", "linear-writable", "fixed/a"]


def test_a_saved_case_with_uint8_ports_runs(cli, write, tmp_path):
    save_case(tmp_path / "a.case.json", unsigned=True)
    assert cli(str(write("suite.toml", '[[test]]\ncases = "*.json"\nbackends = "ptx"')))[0] == 0
