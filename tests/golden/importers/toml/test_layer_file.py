import hashlib
import re

import numpy as np
import pytest

import bittrue
from bittrue.golden.quant import seeded

CLEAN = """\
kind = "conv2d"
input_shape = [1, 6, 6, 2]
output_channels = 4
kernel = 3
stride = 2
padding = "same"
activation = "relu6"
weights = { seed = 1 }
bias = [100, -200, 300, 4000]
output_zero_point = -20
input_scale = 0.05
weight_scale = 0.002
output_scale = 0.1
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "layer.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return bittrue.load(path).nodes[0].layer

    return read


def described(layer):
    return {key: repr(np.asarray(value).tolist()) for key, value in vars(layer).items()}


def test_every_key_reaches_the_layer(read):
    layer = read(CLEAN)
    assert (layer.name, layer.output_shape, layer.clamp) == ("layer", (1, 3, 3, 4), (-20, 40))
    assert layer.bias.tolist() == [100, -200, 300, 4000]
    assert layer.requant.scale == pytest.approx([0.001] * 4)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("kind", "\ufeffkind"),
        ("kind", "format = 1.0\nkind"),
        ("\n", "\r\n"),
        ("same", "SAME"),
        ("relu6", "ReLU6"),
        ("conv2d", "Conv2D"),
        ("kernel = 3", "kernel = 3.0"),
        ("kernel = 3", "kernel = [3, 3.0]"),
        ("stride = 2", "stride = [2, 2]"),
        ('"same"', "[0, 1, 0, 1]"),
        ("[1, 6, 6, 2]", "[6, 6, 2]"),
        ("0.002", "[0.002, 2e-3, 0.002, 0.002]"),
        ('activation = "relu6"', "clamp = [-20, 40]"),
    ],
)
def test_other_spellings_give_the_same_layer(read, old, new):
    assert described(read(CLEAN.replace(old, new))) == described(read(CLEAN))


def test_arrays_come_from_files_beside_it(read, tmp_path):
    clean = read(CLEAN)
    np.save(tmp_path / "w.npy", np.asfortranarray(clean.weights.astype(">i4")))
    np.savez(tmp_path / "all.npz", bias=clean.bias, weight_scale=np.float32([0.002] * 4))
    text = CLEAN.replace("{ seed = 1 }", '"w.npy"').replace("0.002", '"all.npz"')
    text = text.replace("[100, -200, 300, 4000]", '"all.npz"').replace("kernel = 3\n", "")
    assert described(read(text)) == described(clean)


def test_a_linear_layer_with_everything_inline(read):
    layer = read(
        'kind = "linear"\ninput_shape = [2]\nweights = [[1, 2], [3, 4], [5, 6]]\n'
        'rounding = "Q0.15"\nmultiplier = 16384\nshift = [0, 1, -1]'
    )
    assert (layer.output_shape, layer.has_bias) == ((1, 3), False)
    assert layer.requant.scale.tolist() == [0.5, 0.25, 1.0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stride", "strides", "unknown key 'strides'; did you mean 'stride'?"),
        ("kind", "Kind", "unknown key 'Kind'; did you mean 'kind'?"),
        ("seed", "sed", "weights: unknown key 'sed'; did you mean 'seed'?"),
        ('kind = "conv2d"', "", "the key 'kind' is missing"),
        ("conv2d", "conv", "unknown kind 'conv'; did you mean 'conv2d'?"),
        ("conv2d", "linear", "unknown key 'kernel'"),
        ("relu6", "swish", "unknown activation 'swish'; choose from none, relu,"),
        ("kind", "format = 2\nkind", "this release reads format 1, not 2"),
        ("stride = 2", "stride = 1.5", "stride: expected `int or array`, got `float`"),
        ("stride = 2", "stride = true", "stride: expected `int or array`, got `bool`"),
        ("stride = 2", "stride = 2 2", "not valid TOML"),
        ("kernel = 3", "", "seeded weights need the key 'kernel'"),
        ("kernel = 3", "kernel = 50000", "over the limit"),
        ("kernel = 3", "kernel = 3\ngroups = 3", "3 groups do not divide 2 input channels"),
        ("seed = 1", "seed = 1, range = [5, 1]", "weights: range must be [lowest, highest]"),
        ("seed = 1 }", "seed = 1, range = [8, 8] }\nweight_bits = 4", "is 8, outside -8 to 7"),
        ("{ seed = 1 }", '"gone.npy"', "weights: cannot read"),
        ("{ seed = 1 }", "[[1, 2]]", "weights must have shape (4, 3, 3, 2), not (1, 2)"),
        ("0.05", "0", "input_scale must be a positive float32, not 0"),
        ("0.002", "[0.1, nan]", "weight_scale must be a positive float32, not nan"),
        ("0.002", "[0.1, 0.1]", "2 scales for 4 output channels"),
        ("input_scale = 0.05", "shift = 3", "or multiplier and shift, not output_scale and shift"),
        ("kind", "clamp = [50, 60]\nkind", "clamp lies outside -20 to 40"),
    ],
)
def test_a_mistake_is_named(read, old, new, message):
    with pytest.raises(bittrue.InputError, match=r"layer\.toml: .*" + re.escape(message)):
        read(CLEAN.replace(old, new))


def test_other_encodings_are_refused(read):
    with pytest.raises(bittrue.InputError, match="is not UTF-8 text"):
        read(CLEAN.encode("utf-16"))


def test_a_seed_follows_the_documented_rule():
    stream = hashlib.shake_128(b"bias:7").digest(24)
    words = [int.from_bytes(stream[at : at + 4], "little") for at in range(0, 24, 4)]
    for low, high in [(-5, 9), (-(2**31), 2**31 - 1)]:
        expected = [low + word * (high - low + 1) // 2**32 for word in words]
        assert seeded.integers("bias", 7, (2, 3), (low, high)).ravel().tolist() == expected


@pytest.mark.parametrize(
    ("target", "digest"), [("conv2d", "552b585cc5da592a"), ("linear", "7b223ed2cae9e98e")]
)
def test_seeds_give_what_they_always_have(target, digest):
    output = bittrue.simulate(target, "golden").outputs["golden"]
    assert hashlib.sha256(output.tobytes()).hexdigest()[:16] == digest


def test_the_two_main_built_ins_are_not_gentle():
    conv, linear = (bittrue.load(name).nodes[0].layer for name in ("conv2d", "linear"))
    assert (conv.input_shape, conv.output_shape) == ((1, 16, 16, 8), (1, 16, 16, 19))
    assert (conv.window.kernel, conv.has_bias) == ((3, 3), True)
    assert conv.input_zero_point != 0 != conv.output_zero_point == conv.clamp[0]
    assert len(set(conv.requant.scale)) == 19
    assert linear.weights.shape == (37, 203)
