import dataclasses

from bittrue.tb import lint_all
from bittrue.tb.verilator import lint


def test_one_warning_fails_the_run(monkeypatch, capsys):
    name, design = next(lint_all._designs())
    assert lint.lint(design) == lint.lint_harness(design) == ""

    top = f"{design.top}.sv"
    source = design.sources[top].replace("endmodule", "logic spare;\nendmodule")
    faulty = dataclasses.replace(design, sources={**design.sources, top: source})
    monkeypatch.setattr(lint_all, "_designs", lambda: [(name, faulty)])
    assert lint_all.main() == 1
    assert "%Warning-UNUSEDSIGNAL" in capsys.readouterr().out
