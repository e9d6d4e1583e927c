import json
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.golden.graph import Graph
from bittrue.rtlgen.options import Options
from bittrue.rtlgen.synth.parts import PARTS
from bittrue.rtlgen.synth.sizing import options_for_part


def dense(inputs, outputs):
    weights = np.random.default_rng(0).integers(-127, 128, (outputs, inputs))
    return bittrue.Linear((1, inputs), weights, bittrue.Requant.from_scale(1e-4))


LARGE = dense(1024, 256)  # twice the block RAM of an ECP5 25k


def chosen(part="ecp5-25k", count=None, **options):
    graph, asked = Graph.chain(LARGE), Options(**options)
    return options_for_part(PARTS[part], graph, asked, count_block_rams=count)


def test_a_model_stays_on_chip_if_it_fits():
    assert chosen("ecp5-85k") == Options()


def test_one_that_does_not_gets_external_memory_and_buffers_that_fit():
    assert chosen() == Options(memory="external", activation_buffer=32768)


@pytest.mark.parametrize(
    "asked", [{"memory": "on_chip"}, {"interface": "axis"}, {"writable": True}]
)
def test_what_was_asked_for_is_kept(asked):
    assert chosen(**asked) == Options(**asked)


def test_a_buffer_that_was_given_is_not_shrunk():
    options = chosen(memory="external", activation_buffer=65536)
    assert (options.activation_buffer, options.weight_buffer) == (65536, 16384)


@pytest.mark.parametrize(("blocks", "memory"), [(108, None), (109, "external")])
def test_yosys_decides_a_close_call(blocks, memory):
    assert chosen("ecp5-45k", lambda options: blocks).memory == memory


def test_info_names_a_design_and_gives_its_cycles():
    described = bittrue.info(LARGE, part="ecp5-25k")
    on_chip, external = described.fit.designs
    assert (described.fit.fits, on_chip.lacking, external.lacking) == (True, ("bram",), ())
    assert described.rtl.cycles == external.cycles > on_chip.cycles
    assert "it should fit with --lanes 16 --option memory=external" in str(described)


def test_info_says_when_nothing_fits():
    described = bittrue.info(LARGE, part="ecp5-25k", options={"memory": "on_chip"})
    assert not described.fit.fits
    assert "it does not fit" in str(described)


def test_a_board_with_no_sdram_is_offered_no_external_memory():
    assert {each.memory for each in bittrue.info(LARGE, board="icebreaker").fit.designs} == {
        "on chip"
    }


def test_the_command_takes_a_board(cli, examples):
    assert cli(f"info {examples}/tinyconv.tflite --board icebreaker --json a.json")[0] == 0
    fit = json.loads(Path("a.json").read_text())["fit"]
    assert (fit["part"], fit["fits"]) == ("ice40-up5k", True)


@pytest.mark.parametrize("flags", ["--part xc7", "--part ecp6", "--part ecp5-85k --board ulx3s"])
def test_a_part_with_no_known_size_is_refused(cli, flags):
    assert cli(f"info linear {flags}")[0] == 2


@pytest.mark.long
def test_synth_goes_external_and_the_estimate_holds(tmp_path):
    built = bittrue.synthesize(LARGE, "ecp5-25k", lanes=4, route=False, out=tmp_path)
    estimated = bittrue.info(LARGE, part="ecp5-25k", lanes=4).fit.designs[-1].used
    assert "memory=external" in built.notes[0]
    assert built.dsp == estimated["dsp"]
    assert built.bram <= estimated["bram"] <= 1.1 * built.bram
    assert bittrue.compile_image(LARGE, tmp_path).image == (tmp_path / "linear.bin").read_bytes()
