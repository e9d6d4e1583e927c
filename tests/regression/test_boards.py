import json
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import bittrue
from bittrue.golden.importers.load import BUILT_INS
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.options import Options
from bittrue.tb.board.faults import Bit, Faults
from bittrue.tb.board.virtual import VirtualBoard

HELD = "linear", "conv2d"
WRITABLE = "lanes = 1\noptions = { writable = true }\n"


@contextmanager
def board_with(target, **options):
    with VirtualBoard(generate_board(bittrue.load(target), Options(**options))) as board:
        yield board.port


def verdicts(report):
    return {name: result.verdict for name, result in report.tests.items()}


def test_the_default_suite_passes_on_the_virtual_board(cli):
    code, out, _ = cli("--virtual --junit r.xml --json r.json")
    assert code == 0, out
    tests = json.loads(Path("r.json").read_text())["tests"]
    assert [test["verdict"] for test in tests.values()] == ["pass"] * 3
    assert tests["conv2d"]["cycles"] == bittrue.info("conv2d").rtl.cycles
    rungs = ElementTree.parse("r.xml").findall("testsuite[@name='linear']/testcase")
    assert [rung.get("name") for rung in rungs[:3]] == ["build", "link", "identity"]
    assert len(rungs) == 9


def test_a_board_runs_the_tests_that_it_holds(cli):
    with board_with("linear") as port:
        report = bittrue.regress(port=port)
        assert cli(f"linear --port {port} --lanes 4")[0] == 1
    assert report.exit_code == 3
    assert list(verdicts(report).values()) == ["not run", "pass", "not run"]
    assert ElementTree.fromstring(report.to_junit()).get("errors") == "2"
    assert "<title>NOT RUN: " in report.to_html()
    assert "the board holds 'linear'" in report.tests["conv2d"].checks[0].detail


def test_a_board_that_suits_no_test_fails_the_nearest(cli, write):
    layer = BUILT_INS["linear"].read_text()
    write("linear.toml", layer.replace("seed = ", "seed = 1", 1))
    suite = write("s.toml", '[[test]]\ntarget = "conv2d"\n[[test]]\ntarget = "linear.toml"')
    with board_with("linear") as port:
        report = bittrue.regress(suite, port=port)
    assert (report.exit_code, verdicts(report)) == (1, {"conv2d": "not run", "linear": "fail"})
    assert "stale" in str(report)


def test_a_writable_board_runs_every_model_of_its_shape(cli, suite, write):
    np.save("suite/v.npy", np.array([[-7, 1], [0, 9]], np.int8))
    write("suite/retrained.toml", Path("suite/layer.toml").read_text().replace("w.npy", "v.npy"))
    tests = [f'[[test]]\ntarget = "{name}.toml"\n{WRITABLE}' for name in ("layer", "retrained")]
    suite.write_text("".join(tests) + '[[test]]\ntarget = "fused"')
    with board_with("suite/layer.toml", lanes=1, writable=True) as port:
        report = bittrue.regress(suite, port=port)
    assert verdicts(report) == {"layer": "pass", "retrained": "pass", "fused": "skipped"}
    assert report.unchecked == ["fused: not run on the board, as it has no rtl backend"]


def test_a_failure_stands_until_its_own_bitstream_passes(cli, write):
    """Loading the next test's bitstream must not turn a failure into a skip, and the run green."""
    write("s.toml", "".join(f'[[test]]\ntarget = "{t}"\nrandom = 0\n' for t in HELD))
    port = Path("tty")

    def with_loaded(target, flipped=False):
        board = generate_board(bittrue.load(target), Options())
        faults = Faults(flipped=Bit(board.roms[1], 0, 0)) if flipped else Faults()
        with VirtualBoard(board, faults) as loaded:
            port.unlink(missing_ok=True)
            port.symlink_to(loaded.port)
            code, out, _ = cli(f"s.toml --port {port} --failed --json r.json")
        tests = json.loads(Path("r.json").read_text())["tests"]
        return (code, *(tests[name]["verdict"] for name in HELD)), out

    assert with_loaded("linear", flipped=True)[0] == (1, "fail", "not run")
    found, out = with_loaded("conv2d")
    assert found == (1, "fail", "pass")
    assert "not run again, as the board holds 'conv2d'" in out
    assert with_loaded("linear")[0] == (0, "pass", "pass")
    assert with_loaded("linear")[0] == (0, "pass", "pass")
    code, out, _ = cli(f"s.toml --port {port} --failed")  # with every pass kept, and no board
    assert (code, "the board does not answer" in out) == (3, True)


def test_a_missing_port_is_diagnosed_once(cli, tmp_path):
    code, out, _ = cli(f"--port {tmp_path / 'missing'}")
    assert code == 2
    assert (out.count("Next: "), out.count("NOT RUN")) == (1, 2)
