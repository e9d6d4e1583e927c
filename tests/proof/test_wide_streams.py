"""The modules of wide streams and of uploads are proved, and each proof fails on a fault."""

from dataclasses import replace

import pytest

import bittrue
from bittrue.backends import rtl
from bittrue.proof.properties.wide_streams import MONITORS

pytestmark = pytest.mark.long

OPTIONS = {"interface": "axis", "stream_bits": 32, "writable": True, "lanes": 1}
# Each property's fault: the text, the wrong text, and what the replay says.
FAULTS = {
    "stream unpacker": ("last_q && later == '0", "last_q", "marked the wrong byte as the last"),
    "stream packer": ("grown[n] ? byte_i : '0", "byte_i", "sent the wrong bytes"),
    "upload arbiter": (" && !running_q", "", "took an upload while a sample ran"),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_they_are_proved():
    report = bittrue.prove("linear", options=OPTIONS, only=[*MONITORS, "stream ports"])
    assert [each.standing for each in report.properties.values()] == ["proved"] * 4, report


def test_each_fails_on_its_fault(monkeypatch):
    generate = rtl.generate

    def faulty(*arguments):
        design = generate(*arguments)
        sources = dict(design.sources)
        for name, (old, new, _) in FAULTS.items():
            file = f"{MONITORS[name][0]}.sv"
            assert sources[file].count(old) == 1
            sources[file] = sources[file].replace(old, new)
        return replace(design, sources=sources)

    monkeypatch.setattr(rtl, "generate", faulty)
    report = bittrue.prove("linear", options=OPTIONS, only=[*FAULTS], out="out")
    for name, (*_, message) in FAULTS.items():
        found = report.properties[name]
        assert (found.standing, message in found.detail) == ("failed", True), str(report)
