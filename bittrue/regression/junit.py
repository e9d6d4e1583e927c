"""Results as JUnit XML: a test is a testsuite, and each of its checks a testcase."""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from bittrue.base.text import printable
from bittrue.check.verdict import Verdict
from bittrue.regression.results import Check, Result

_TAGS = {
    Verdict.FAIL: "failure",
    Verdict.ERROR: "error",
    Verdict.SKIPPED: "skipped",
    Verdict.NOT_RUN: "skipped",
}


def to_xml(suite: str, results: Sequence[Result], ending: Check | None) -> str:
    """Return the XML. `ending` is why the run stopped early, if it did, and becomes an error."""
    results = [*results, Result(suite, (ending,))] if ending else results
    everything = [check for result in results for check in result.checks]
    root = Element("testsuites", _totals(suite, everything))
    for result in results:
        group = SubElement(root, "testsuite", _totals(result.name, result.checks))
        if result.cycles is not None:
            SubElement(
                SubElement(group, "properties"), "property", name="cycles", value=str(result.cycles)
            )
        for check in result.checks:
            names = {"classname": printable(result.name), "name": printable(check.name)}
            case = SubElement(group, "testcase", names, time=f"{check.seconds:.3f}")
            # XML has no way to write most control characters.
            lines = [printable(line) for line in check.detail.split("\n")]
            if check.exit_code and result.replay:
                lines.append(f"replay: {printable(result.replay)}")
            if tag := _tag(check):
                SubElement(case, tag, message=lines[0]).text = "\n".join(lines)
            elif check.detail:
                SubElement(case, "system-out").text = "\n".join(lines)
        if remarks := [*result.notes, *result.remarks.lines()]:
            SubElement(group, "system-out").text = "\n".join(map(printable, remarks))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _totals(name: str, checks: Sequence[Check]) -> dict[str, str]:
    tags = [_tag(check) for check in checks]
    return {
        "name": printable(name),
        "tests": str(len(checks)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
        "time": f"{sum(check.seconds for check in checks):.3f}",
    }


def _tag(check: Check) -> str | None:
    """Return a check's JUnit tag. A check that was not run is an error if it fails the run."""
    tag = _TAGS.get(check.verdict)
    return "error" if tag == "skipped" and check.exit_code else tag
