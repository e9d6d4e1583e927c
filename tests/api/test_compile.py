import json
import re
import zlib
from pathlib import Path

import pytest

import bittrue
from bittrue.rtlgen import hdl
from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.core import read_core
from bittrue.rtlgen.external.image import read_layout
from support import rtl

STORED = Path(__file__).with_name("core-format-1.json")


def core_with(folder, target="linear", **options):
    bittrue.generate(target, "rtl", folder, lanes=4, options={"memory": "external", **options})
    return folder


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return core_with(tmp_path_factory.mktemp("core"))


def test_the_generated_package_is_fresh():
    assert hdl.module("bt_dma_pkg") == abi.fresh_package()


def test_the_manual_has_every_register_and_error():
    page = (Path(__file__).parents[2] / "docs/external-memory.md").read_text()
    assert re.findall(r"^\| 0x(\w\w) \| (\w+) ", page, re.MULTILINE) == [
        (f"{each.value:02X}", each.name) for each in abi.Register
    ]
    for number, meaning in abi.ERROR_MEANINGS.items():
        assert f"| {number} | {meaning[0].upper()}{meaning[1:]} |" in page


def test_compile_gives_the_image_that_gen_wrote(core):
    assert bittrue.compile_image("linear", core).image == (core / "linear.bin").read_bytes()


def test_the_command_writes_an_image_and_says_where_its_tensors_lie(cli, core, examples):
    code, out, _ = cli(
        f"compile {examples}/tinyconv.tflite --core {core} --out a.bin --json a.json"
    )
    report, image = json.loads(Path("a.json").read_text()), Path("a.bin").read_bytes()
    layout = read_layout(image)
    assert code == 0
    assert zlib.crc32(image[:-4]).to_bytes(4, "little") == image[-4:]
    assert report["core"] == f"{layout.header.core:08x}" == f"{read_core(core).id:08x}"
    assert report["tensors"] == {
        "input": layout.inputs[0]._asdict(),
        "output": layout.outputs[0]._asdict(),
    }
    assert f"about {report['cycles']:,} cycles" in out


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        (rtl.streaming(), {}, "needs a core with formulas=true"),
        (rtl.attention(6, 2, 8), {}, "needs a core with matrix_buffer=64"),
        ("conv2d", {"weight_bits": 2}, "the weights need 8 bits, not 2"),
    ],
)
def test_a_model_that_does_not_suit_the_core_is_refused(tmp_path, target, options, words):
    core = core_with(tmp_path, "ternary", **options)
    with pytest.raises(bittrue.InputError, match=f"does not suit core .*{words}"):
        bittrue.compile_image(target, core, tmp_path / "out.bin")
    assert not (tmp_path / "out.bin").exists()


def test_a_layer_that_cannot_be_cut_small_enough_is_named(tmp_path):
    core = core_with(tmp_path, activation_buffer=64, matrix_buffer=4096, fast_mac=False)
    with pytest.raises(
        bittrue.InputError,
        match=r"layer \d+ .* cannot be tiled: .* a core with activation_buffer=1024",
    ):
        bittrue.compile_image(rtl.attention(80, 1, 8), core)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"weight_words": 2048', '"weight_words": 4096', "was edited"),
        ('"format": 1', '"format": 2', "format"),
        ('"descriptor_version": 3', '"descriptor_version": 2', "descriptor version 2"),
    ],
)
def test_a_changed_core_file_is_refused(tmp_path, old, new, words):
    (tmp_path / "core.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(bittrue.InputError, match=words):
        bittrue.compile_image("linear", tmp_path)


def test_a_stored_core_still_gets_images_that_its_hardware_accepts():
    assert bittrue.compile_image("conv2d", STORED).core == json.loads(STORED.read_text())["id"]


def test_a_folder_with_no_core_says_how_to_make_one(cli):
    code, _, errors = cli("compile linear --core . --out a.bin")
    assert (code, "--option memory=external" in errors) == (2, True)


def test_the_image_may_not_overwrite_an_input(cli, core):
    Path("core.json").write_bytes(before := (core / "core.json").read_bytes())
    assert cli("compile linear --core core.json --out core.json")[0] == 2
    assert Path("core.json").read_bytes() == before


@pytest.mark.parametrize("at", [0, 4, 100, -1])
def test_a_damaged_image_is_refused(core, at):
    image = bytearray((core / "linear.bin").read_bytes())
    image[at] ^= 1
    with pytest.raises(bittrue.InputError):
        read_layout(bytes(image))


def test_a_file_that_is_no_image_is_not_replaced(core, tmp_path):
    (source := tmp_path / "top.sv").write_text("module top;")
    with pytest.raises(bittrue.InputError, match="not an image"):
        bittrue.compile_image("linear", core, source)
    assert source.read_text() == "module top;"
    for _ in range(2):
        image = bittrue.compile_image("linear", core, tmp_path / "a.bin").image
    assert (tmp_path / "a.bin").read_bytes() == image


def test_another_cores_description_is_refused(tmp_path):
    folder = core_with(tmp_path, bus_bits=32)
    (folder / "core.json").write_bytes(STORED.read_bytes())
    result = bittrue.simulate("linear", "rtl", rtl=folder)
    assert result.exit_code == 2
    assert "the sources beside it are those of core" in str(result.backends["rtl"].error)


@pytest.mark.parametrize("name", ["mnist_lstm", "dtln"])
def test_following_each_refusal_leads_to_a_core_that_suits(tmp_path, models, name):
    options = {"activation_buffer": 64}
    for _ in range(6):
        try:
            bittrue.compile_image(models / f"public/{name}.tflite", core_with(tmp_path, **options))
        except bittrue.InputError as error:
            advice = re.findall(r"a core with (\w+)=(\w+)", str(error))
            options |= {key: json.loads(value) for key, value in advice}
        else:
            assert options["formula_size"] > 1
            return
    pytest.fail(f"no end to the advice: {options}")
