import json
import re

import pytest

from bittrue import InputError
from bittrue.isa.launch import Buffer, Bytes, Launch, SassResources, Scalar, Struct
from bittrue.listing.launch_file import launch_json, read_banks, read_launch

CLEAN = {"kernel": "k", "grid": [2, 1, 1], "block": [32, 1, 1], "args": [{"i32": 3}]}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "launch.json").write_bytes(text.encode())
        return read_launch(tmp_path / "launch.json")[0]

    return read


@pytest.mark.parametrize("sass", [None, SassResources(), SassResources(31, 0, None)])
def test_round_trip(read, sass):
    args = (Buffer('é"x'), Scalar("u64", 2**64 - 1), Scalar("i32", 0), Scalar("f32", -0.0))
    args += (Struct((Buffer("y", 4), Struct((), 16), Bytes(b"abc", 4), Scalar("bool", False))),)
    launch = Launch("k", (2, 3, 4), (8, 4, 1), args, 16, sass, variables={"v": Bytes(b"a")})
    assert repr(read(launch_json(launch).decode())) == repr(launch)


def test_other_spellings_give_the_same_launch(read):
    loose = json.dumps(CLEAN | {"grid": 2.0, "block": [32], "args": [{"i32": 3.0}]}, indent=1)
    assert repr(read("\ufeff" + loose.replace("\n", "\r\n"))) == repr(read(json.dumps(CLEAN)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blocks": 1}, "unknown key 'blocks'; did you mean 'block'?"),
        ({"grid": [1, 0]}, "grid[1]: expected `int` >= 1"),
        ({"args": [{"int32": 1}]}, "args[0]: unknown key 'int32'; did you mean 'i32'?"),
        ({"args": [{"i32": 1.5}]}, "args[0].i32: expected `int`, got `float`"),
        ({"args": [{"i32": 1, "u32": 1}]}, "args[0] needs exactly one of"),
        ({"args": [{"struct": [{"bytes": "f"}]}]}, "args[0].struct[0]: bytes takes pairs of hex"),
        ({"args": [{"bytes": ""}]}, "args[0]: bytes takes pairs of hex"),
        ({"args": [{"i32": 1, "offset": 4}]}, "args[0]: offset goes with buffer, not with i32"),
        ({"variables": {"v": {}}}, "variables.v needs exactly one of"),
        ({"format": 2}, "this release reads format 1, not 2"),
    ],
)
def test_a_mistake_is_named(read, change, message):
    with pytest.raises(InputError, match=re.escape(f"launch.json: {message}")):
        read(json.dumps(CLEAN | change))


def test_broken_json_is_located(read):
    with pytest.raises(InputError, match=r"not valid JSON .*line 2"):
        read('{"kernel":\n}')


def test_banks_lie_beside_the_listing(tmp_path):
    assert read_banks(tmp_path / "edited.sass") is None
    (tmp_path / "kernel.banks.json").write_text('{"3": "01ff"}')
    assert read_banks(tmp_path / "edited.sass") == {3: b"\x01\xff"}
    (tmp_path / "edited.banks.json").write_text('{"3": "0"}')
    with pytest.raises(InputError, match="pairs of hex digits"):
        read_banks(tmp_path / "edited.sass")
