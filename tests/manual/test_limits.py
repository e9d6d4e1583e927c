import io
import json
import os
import pkgutil
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue import InputError
from bittrue.base import schema

ROOT = Path(__file__).parents[2]
ROWS = re.findall(r"\| ([^|]+) \| `([\w.]+)` \|$", (ROOT / "docs/limits.md").read_text(), re.M)
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
NOT_OURS_OR_INTERNAL = {  # a runtime's own limits, and numbers that refuse no input
    "golden.importers.tflite.delegation.MAX_RANK",
    "golden.importers.tflite.delegation.MAX_SCALE",
    "golden.importers.tflite.moving.MAX_KERNEL_RANK",
    "golden.importers.tflite.moving.MAX_MICRO_OPERANDS",
    "isa.ir.MAX_OFFSET_BYTES",
    "isa.rdna.finish.MAX_COUNT",
    "isa.sass.schedule.MAX_STALL",
    "check.heat.MAX_CHANNELS",
    "base.workers.MAX_HELPERS",
    "tb.board.link.MAX_TRIES",
}
STATED_ONCE = {"api.run.MAX_JOBS"}  # the same number as workers.MAX_JOBS
LAUNCH = {"kernel": "k", "grid": 1, "block": 1, "args": []}
PTX = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { ret; }"


@pytest.mark.parametrize(("stated", "constant"), ROWS, ids=[row[1] for row in ROWS])
def test_the_page_states_each_constant(stated, constant):
    value = pkgutil.resolve_name("bittrue." + ":".join(constant.rsplit(".", 1)))
    numbers = [
        int(base.replace(",", "")) ** int(power or 1) * UNITS[unit]
        for base, power, unit in re.findall(r"(\d[\d,]*)(?:\^(\d+))? ?(.iB)?", stated)
    ]
    assert numbers == (
        list(value.values()) if isinstance(value, dict) else np.ravel(value).tolist()
    )


def test_the_page_leaves_no_limit_out():
    defined = set()
    for folder in ("bittrue", "golden", "isa", "rtlgen", "sim", "tb"):
        for path in (ROOT / folder).rglob("*.py"):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("bittrue.")
            for names in re.findall(r"^(_?MAX_[\w, ]+) = ", path.read_text(), re.M):
                defined |= {f"{module}.{name}" for name in names.split(", ")}
    assert defined - {constant for _, constant in ROWS} <= NOT_OURS_OR_INTERNAL | STATED_ONCE


@pytest.mark.parametrize("dtype", ['dtype = "float32"', "multiplier = 1\nshift = 0"])
@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("conv2d", "[1, 99999, 99999, 8]\nkernel = 3\noutput_channels = 4", "input_shape .* over"),
        (
            "conv2d",
            "[1, 8, 8, 8]\nkernel = 60000000\noutput_channels = 4",
            "weights' shape .* over",
        ),
        (
            "conv2d",
            "[1, 8, 8, 1]\nkernel = 1\noutput_channels = 60000000",
            "output's shape .* over",
        ),
        ("conv2d", "[1, 128, 128, 512]\nkernel = 16\noutput_channels = 512", "MACs, over"),
        ("linear", "[8192, 8192]\noutput_channels = 8192", "MACs, over"),
    ],
)
def test_a_huge_layer_is_refused_before_its_weights_are_made(
    tmp_path, monkeypatch, dtype, kind, keys, message
):
    monkeypatch.delattr("bittrue.golden.quant.seeded.integers")
    text = f'kind = "{kind}"\nweights = {{ seed = 1 }}\n{dtype}\ninput_shape = {keys}'
    (tmp_path / "layer.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        bittrue.load(tmp_path / "layer.toml")


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
@pytest.mark.parametrize("shape", [(2**31,), (2**50,), (2**62, 4), (2**70,), (-1,)], ids=str)
def test_a_header_that_promises_a_huge_array_is_refused(tmp_path, name, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"shape": shape, "descr": "|i1", "fortran_order": False}
    )
    (tmp_path / "x.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.write(tmp_path / "x.npy", "input.npy")
    with pytest.raises(InputError, match=f"{name}.*(is not a complete|is empty)"):
        bittrue.simulate("conv2d", "golden", input=tmp_path / name)


@pytest.mark.parametrize(
    ("name", "limit", "use"),
    [
        ("layer.toml", schema.MAX_DOCUMENT_BYTES, bittrue.load),
        ("launch.json", schema.MAX_DOCUMENT_BYTES, lambda path: bittrue.run("k.ptx", path, {})),
        ("k.ptx", 2**26, lambda path: bittrue.run(path, LAUNCH, {})),
        ("model.tflite", 2**28, bittrue.load),
        ("x.npy", 2**30, lambda path: bittrue.simulate("conv2d", "golden", input=path)),
    ],
)
def test_a_huge_file_is_refused(tmp_path, name, limit, use):
    (path := tmp_path / name).touch()
    os.truncate(path, limit + 1)
    with pytest.raises(InputError, match=f"over the limit of {limit:,}"):
        use(path)


def test_a_grid_that_would_never_finish_is_refused():
    with pytest.raises(InputError, match="4,294,968,320 threads, over the limit"):
        bittrue.run(PTX, LAUNCH | {"grid": 2**22 + 1, "block": 1024}, {}, isa="ptx")


@pytest.mark.parametrize("depth", [600, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    text = json.dumps(LAUNCH).replace("[]", "[" * depth + "]" * depth)
    (tmp_path / "launch.json").write_text(text)
    with pytest.raises(InputError, match=r"launch\.json: "):
        bittrue.run(PTX, tmp_path / "launch.json", {}, isa="ptx")
