"""A core with external memory is proved, and each bus property fails on an injected fault."""

import re
from pathlib import Path

import pytest

import bittrue

pytestmark = pytest.mark.usefixtures("in_empty_folder")

OPTIONS = {"memory": "external", "lanes": 4, "in_lanes": 1, "requantisers": 4}
QUICK = ["accumulators", "register port", "read bursts", "read data", "write data"]
# For each property: a file, its text, the wrong text, and what the replay says.
FAULTS = {
    "register port": ("bt_registers", "!writes_q && !bvalid_o", "!bvalid_o", "took a request"),
    "read bursts": ("bt_dma_sequencer", "base_i[AlignmentBits-1:0]", "base_i[3:0]", "a 4 KB"),
    "read data": ("bt_dma_reader", "takes && is_error", "takes && is_error && is_last", "hid a"),
    "write bursts": ("bt_dma_writer", "(0)} >= size_i", "(0)} > size_i", "leaves the region"),
    "write data": ("bt_dma_packer", "word_q + 1'b1", "word_q", "repeated|wrong byte"),
    "fifos": ("bt_fifo", "if (fetch) data_o <=", "data_o <=", "gave the wrong entry"),
}


def proved_after_editing(name, file, old, new):
    bittrue.generate("linear", "rtl", "rtl", options=OPTIONS)
    path = Path("rtl", f"{file}.sv")
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))
    report = bittrue.prove("linear", rtl="rtl", only=name, out="out")
    return report.exit_code, report.properties[name]


def test_the_quick_properties_are_proved():
    report = bittrue.prove("linear", options=OPTIONS, only=QUICK)
    assert report, report
    assert "the on-chip addresses" in report.unchecked[0]
    assert report.unchecked[1].endswith("write bursts; fifos")


@pytest.mark.long
def test_a_generated_folder_is_proved():
    wider_than_the_bus = {"bus_bits": 32, "lanes": 8, "requantisers": 8}
    bittrue.generate("linear", "rtl", "rtl", options=OPTIONS | wider_than_the_bus)
    report = bittrue.prove("linear", rtl="rtl", only=[*QUICK, "write bursts", "fifos"])
    assert report, report


@pytest.mark.long
@pytest.mark.parametrize("name", FAULTS)
def test_each_property_fails_on_its_fault_and_the_simulation_agrees(name):
    *edit, message = FAULTS[name]
    code, found = proved_after_editing(name, *edit)
    assert (code, found.standing) == (1, "failed"), found.detail
    assert re.search(message, found.detail), found.detail
    assert [Path(each).stat().st_size > 0 for each in found.files] == [True, True]


@pytest.mark.long
def test_a_master_that_never_reads_is_not_proved():
    code, found = proved_after_editing(
        "read bursts", "bt_dma_sequencer", "state_q == Fetch || state_q == Load", "1'b0"
    )
    assert (code, found.standing, "could be vacuous" in found.detail) == (3, "undecided", True)
