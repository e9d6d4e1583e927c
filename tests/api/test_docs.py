import re
import shlex
import shutil
from pathlib import Path

import pytest

from bittrue.cli import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["commands.md", "models.md", "targets.md"])
def test_the_examples_in_the_manual_run(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(examples, "examples")
    blocks = re.findall(r"```(sh|toml|python)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(text)
        elif language == "toml":
            Path("layer.toml").write_text(text)
            assert main(["sim", "layer.toml", "--backend", "ptx"]) == 0
        else:
            assert main(shlex.split(text)[1:]) == 0
