import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("def test(): pytest.skip('there is no GPU to run on: none')", True),
        ("def test(): pytest.skip('a tool is missing')", False),
        ("@pytest.mark.skipif(True, reason='no LLVM')\ndef test(): pass", False),
        ("pytest.importorskip('no_such_module')", False),
    ],
)
def test_ci_fails_on_a_skip_that_is_not_listed(tmp_path, text, passes):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{text}\n")
    (tmp_path / "test_other.py").write_text("def test(): pass\n")
    paths = {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "support.skips", "--strict-skips"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | paths, capture_output=True)
    assert (done.returncode == 0) == passes
    assert (b"does not list this skip" in done.stdout) != passes
