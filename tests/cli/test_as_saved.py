"""Documents and arrays, in the forms that people's editors and scripts leave them in."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue import InputError
from bittrue.base import schema
from bittrue.check import case
from bittrue.golden.importers.toml import layer_file
from bittrue.listing.launch_file import read_banks, read_launch
from bittrue.regression import baseline
from bittrue.regression.suite import Entry, read_suite
from bittrue.rtlgen.board.boards import load_board
from bittrue.rtlgen.emit.manifest import Manifest

LAYER = """format = 1
kind = "linear"
input_shape = [1, 2]
weights = [[1, 2], [3, 4]]
multiplier = 1073741824
shift = 0
[ports]
tied = { enable = 1 }
"""
BOARD = """format = 1
part = "ecp5-85k"
package = "CABGA381"
oscillator = { pin = "G2", mhz = 25 }
uart = { rx = 35, tx = "L4" }
"""
CASE = {
    "layers": [{"kind": "arg_max", "reads": [0], "arguments": {"input_shape": [1, 2], "axis": 1}}],
    "inputs": [{"dtype": "int8", "values": [[10, 20]]}],
}


def versioned(**keys):
    return json.dumps({"format": 1, **keys}, indent=1)


def layer(path):
    parsed = layer_file.parse(path)
    return parsed.ports, bittrue.simulate(path, "golden").outputs


def suite(path):
    return [(t.name, t.settings.rtl, t.random) for t in read_suite(path, Entry(), (), None)]


DOCUMENTS = {
    "layer.toml": (LAYER, layer),
    "board.toml": (BOARD, load_board),
    "suite.toml": ('format = 1\n[[test]]\ntarget = "linear"\nlanes = 4\nrandom = 2\n', suite),
    "launch.json": (versioned(kernel="k", grid=[2, 1], block=32, args=[{"i32": 3}]), read_launch),
    "kernel.banks.json": (versioned(**{"3": "ff"}), lambda p: read_banks(p.with_name("k.sass"))),
    "baseline.json": (versioned(cycles={"linear": 120}), baseline.read),
    "a.case.json": (versioned(**CASE), case.read),
    "bittrue.json": (
        versioned(target="t", model="m", design="d", options={"lanes": 2}),
        lambda path: schema.read(path, Manifest, 1),
    ),
}
ARRAY_FORMS = {
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "wider": lambda x: x.astype(f"{'f' if x.dtype.kind == 'f' else 'i'}8"),
    "no batch axis": lambda x: x[0] if len(x) == 1 and x.ndim > 1 else x,
    "all at once": lambda x: np.asfortranarray(x.astype(">f8" if x.dtype.kind == "f" else ">i8")),
}
each_document = pytest.mark.parametrize("name", DOCUMENTS)
each_form = pytest.mark.parametrize("form", ARRAY_FORMS.values(), ids=ARRAY_FORMS)


@pytest.fixture
def read(tmp_path):
    def read(name, change=lambda text: text):
        text, reader = DOCUMENTS[name]
        (tmp_path / name).write_bytes(change(text).encode())
        return repr(reader(tmp_path / name))

    return read


@each_document
def test_a_document_may_have_a_mark_crlf_and_whole_floats(read, name):
    def loosely(text):
        text = re.sub(r'(?<![\w"-])(\d+)(?![\w"])', r"\1.0", text)
        return "\ufeff" + text.replace("\n", "\r\n")

    assert read(name, loosely) == read(name)


@each_document
@pytest.mark.parametrize(
    ("version", "message"),
    [("2", "this release reads format 1, not 2"), ('"1"', "format: expected `int`, got `str`")],
)
def test_another_format_is_refused(read, name, version, message):
    with pytest.raises(InputError, match=re.escape(f"{name}: {message}")):
        read(name, lambda text: text.replace("1", version, 1))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("launch.json", '"block"', '"grid": 1, "block"', "the key 'grid' is given twice"),
        ("launch.json", DOCUMENTS["launch.json"][0], "{}", "'kernel', 'grid', 'block', 'args' are"),
        ("launch.json", DOCUMENTS["launch.json"][0], "[]", "expected `object`, got `array`"),
        ("launch.json", '"block"', '"dtypes": {"x": "int"}, "block"', "dtypes: unknown type 'int'"),
        ("suite.toml", "lanes = 4", 'options.preset = "latncy"', "did you mean 'latency'?"),
        ("bittrue.json", "lanes", 'weight_bits": 3, "lanes', "value 3; choose from 2, 4, 8"),
        ("a.case.json", "int8", "INT8", "inputs[0].dtype: unknown value 'INT8'; did you mean"),
        ("kernel.banks.json", '"3"', '"c3"', "'c3': a bank is its number"),
        ("layer.toml", "[[1, 2], [3, 4]]", r'"w\u0000"', "weights: 'w\\x00' is not a file's name"),
    ],
)
def test_a_mistake_is_named(read, name, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(name, lambda text: text.replace(old, new))


@each_form
@pytest.mark.parametrize("target", ["conv2d", "conv2d_f32"])
def test_inputs_and_expectations(tmp_path, form, target):
    graph = bittrue.load(target)
    x = np.random.default_rng(0).integers(-128, 128, graph.shapes[graph.inputs[0]], np.int8)
    x = x.astype(graph.nodes[0].layer.input_dtype)
    y = bittrue.simulate(target, "golden", input=x).outputs["golden"]
    np.savez(tmp_path / "v.npz", input=form(x), output=form(y))
    assert bittrue.simulate(target, "golden", input=tmp_path / "v.npz", expect=tmp_path / "v.npz")
    assert bittrue.simulate(target, "golden", input=form(x), expect=form(y))
    assert not bittrue.simulate(target, "golden", input=form(x), expect=form(y[:, ::-1]))


@each_form
def test_the_arrays_of_a_layer_built_in_python(form):
    clean = bittrue.load("linear").nodes[0].layer

    def outputs(form):
        scales = clean.requant.multiplier.astype(np.int32), clean.requant.shift.astype(np.int32)
        requant, bias = bittrue.Requant(*map(form, scales)), form(clean.bias.astype(np.int32))
        built = bittrue.Linear(clean.input_shape, form(clean.weights), requant, bias=bias)
        return bittrue.simulate(built, "golden").outputs["golden"]

    np.testing.assert_array_equal(outputs(form), outputs(np.asarray), strict=True)


@pytest.fixture(scope="module", params=["int4", "linear_f32"])
def kernel(request, tmp_path_factory):
    """Runs what `gen` wrote, with every array changed."""
    folder = tmp_path_factory.mktemp("kernel")
    bittrue.generate(request.param, "ptx", out=folder)

    def run(change_inputs, change_expected=np.asarray):
        inputs, expect = (
            {name: change(array) for name, array in np.load(folder / file).items()}
            for file, change in (("inputs.npz", change_inputs), ("expected.npz", change_expected))
        )
        return bittrue.run(folder / "kernel.ptx", folder / "launch.json", inputs, expect=expect)

    return run


@each_form
def test_the_buffers_of_a_listing(kernel, form):
    assert kernel(form, form).passed


def test_a_buffer_that_does_not_fit_its_stated_type_is_refused(kernel):
    with pytest.raises(InputError, match=r"the buffer '\w+'.*(outside|dtypes say float32)"):
        kernel(lambda x: np.full(x.shape, 2**40))


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickle.npy"])
def test_nothing_is_unpickled(tmp_path, name):
    class Telltale:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    np.save(tmp_path / "objects.npy", np.array([Telltale()]))
    np.savez(tmp_path / "objects.npz", input=np.array([Telltale()]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Telltale()))
    (tmp_path / "layer.toml").write_text(LAYER.replace("[[1, 2], [3, 4]]", f'"{name}"'))
    launch = {"kernel": "k", "grid": 1, "block": 1, "args": []}
    for use in (
        lambda: bittrue.simulate("linear", "golden", input=tmp_path / name),
        lambda: bittrue.simulate("linear", "golden", expect=tmp_path / name),
        lambda: bittrue.load(tmp_path / "layer.toml"),
        lambda: bittrue.run("", launch, tmp_path / name, isa="ptx"),
    ):
        with pytest.raises(InputError, match="file of numbers"):
            use()
    assert not (tmp_path / "unpickled").exists()
