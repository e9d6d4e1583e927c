"""`sim --rtl` on a programmable core: sound at any power-up state, and catching planted faults."""

import shutil

import numpy as np
import pytest

import bittrue

pytestmark = pytest.mark.long

LAYER = bittrue.Linear(
    (3, 20), np.random.default_rng(0).integers(-127, 128, (9, 20)), bittrue.Requant.from_scale(1e-3)
)
OPTIONS = {"memory": "external", "activation_buffer": 64, "weight_buffer": 64, "bus_bits": 32}


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    bittrue.generate(LAYER, "rtl", folder, lanes=1, options=OPTIONS)
    return folder


@pytest.mark.parametrize("seed", range(12))
def test_it_passes_whatever_the_power_up_state(core, seed):
    report = bittrue.simulate(LAYER, "rtl", rtl=core, seed=seed)
    assert report.passed, report
    assert "with external memory" in str(report)
    assert "the compiler's estimates" in report.to_html()


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("bt_dma.sv", ".berror_i(m_axi_bresp[1])", ".berror_i(1'b0)", "by a write error"),
        ("bt_dma_sequencer.sv", "header.core != CoreId", "1'b0", "compiled for another core"),
        ("bt_dma_writer.sv", "checked_q && !outside_q && !halted_q", "checked_q", "outside its"),
        ("bt_registers.sv", "done_q && enabled_q", "done_q", "INTERRUPT_ENABLE was 0"),
    ],
)
def test_one_run_catches_a_fault_in_the_error_handling(core, tmp_path, file, old, new, words):
    folder = shutil.copytree(core, tmp_path / "edited")
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))
    report = bittrue.simulate(LAYER, "rtl", rtl=folder)
    assert report.exit_code == 1
    assert words in str(report)
