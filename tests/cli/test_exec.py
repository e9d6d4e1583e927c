"""`bittrue exec` and the pytest plugin, on programs that need no framework."""

import subprocess
import sys
from pathlib import Path

import pytest

from support import ptx

PRELUDE = """import sys, numpy as np, bittrue
def launch(threads):
    bittrue.load_kernels("k.ptx").k(np.int8([0]), np.uint32([0, 0]), grid=1, block=threads)
"""
CATCH = "try: launch(3)\nexcept Exception: pass"


@pytest.fixture
def write(in_empty_folder):
    Path("k.ptx").write_text(ptx.listing("st.global.u32 [%out], %i;"))
    return lambda name, body: Path(name).write_text(PRELUDE + body)


@pytest.mark.parametrize(
    ("body", "code", "out", "err"),
    [
        (
            "launch(2); print(__name__, sys.argv)",
            0,
            "__main__ ['s.py', '--arch', '--json']",
            "1 launch",
        ),
        ("sys.exit(7)", 7, "", "no kernel was launched"),
        ("sys.exit('why')", 1, "", "why"),
        ("1 / 0", 1, "", 's.py", line 4, in <module>\n    1 / 0'),
        ("def f(", 1, "", "SyntaxError"),
        ("import os; os.chdir('/'); print(open(__file__).read(6))", 0, "import", ""),
        ("launch(3)", 1, "outside its 8 bytes\n  launched at s.py:3", "1 hazard"),
        (f"{CATCH}\nsys.exit(0)", 1, "k: FAIL", "1 hazard"),
        ("launch(2000)", 2, "", "bittrue: s.py:4: k: the block"),
    ],
)
def test_the_exit_code_is_the_programs_own_unless_there_was_a_hazard(
    cli, write, body, code, out, err
):
    write("s.py", body)
    found = cli("exec --arch sm_80 --schedules 2 s.py --arch --json")
    assert found[0] == code
    assert out in found[1]
    assert err in found[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [("", "a script is needed"), ("no.py", "no file no.py"), ("--arch sm_9 s.py", "unknown arch")],
)
def test_bad_usage(cli, write, words, message):
    write("s.py", "")
    code, _, err = cli(f"exec {words}")
    assert code == 2
    assert message in err


def test_the_plugin_fails_each_test_that_meets_a_hazard(write):
    caught = CATCH.replace("\n", "\n    ")
    tests = f"""import pytest
def test_clean(): launch(2)
def test_raises(): launch(3)
def test_catches():
    {caught}
@pytest.mark.expects_hazard
def test_expects():
    {caught}
"""
    write("test_it.py", tests)
    plugin = ["--disable-plugin-autoload", "-p", "bittrue.pytest_plugin", "--strict-markers"]
    command = [sys.executable, "-m", "pytest", *plugin, "--bittrue-arch", "sm_80", "-v"]
    out = subprocess.run(command, capture_output=True, text=True).stdout
    for outcome in ("clean PASSED", "raises FAILED", "catches FAILED", "expects PASSED"):
        assert f"test_{outcome}" in out, out
    assert "bittrue: 4 launches of 1 kernel, 3 hazards" in out
