"""Generated AIR keeps clear of the forms that Apple's back end is known to mishandle."""

import re

import numpy as np
import pytest
from llvmlite import binding as llvm

import bittrue
from bittrue.isa.air.lower import lower_copies
from bittrue.isa.compile import compile_layer

_BYTE_STEP = r"(%\S+) = getelementptr (?:inbounds |nuw )*(?:i8|\[\d+ x i8\]), [^%@]*([%@][^,]+),"


def chained(text):
    """The byte addresses that are taken from another, casts aside."""
    bases = dict(re.findall(_BYTE_STEP, text))
    casts = dict(re.findall(r"(%\S+) = bitcast [^%]*(%\S+) to", text))
    return [name for name, base in bases.items() if casts.get(base, base) in bases]


def inlined(text):
    module = llvm.parse_assembly(text, llvm.create_context())
    llvm.initialize_native_target()
    machine = llvm.Target.from_default_triple().create_target_machine()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0))
    builder.getModulePassManager().run(module, builder)
    return str(module)


def test_a_chain_is_recognised():
    step = "%{} = getelementptr inbounds i8, i8 addrspace(1)* %{}, i64 1\n"
    assert chained(step.format("a", "x") + step.format("b", "a")) == ["%b"]


@pytest.mark.parametrize(
    "target", ["linear", "conv2d", "depthwise", "grouped", "int4", "ternary", "dot", "tiled"]
)
def test_no_kernel_reduces_a_vector_or_chains_byte_addresses(target):
    (node,) = bittrue.load(target).nodes
    text = compile_layer(node.layer, "air").text
    assert "llvm.vector.reduce" not in text
    assert not chained(text)


def test_nor_does_a_whole_model(examples, tmp_path):
    bittrue.generate(examples / "shapes" / "shapes.tflite", "air", tmp_path)
    weights = np.random.default_rng(0).integers(-127, 128, (200, 30))
    layer = bittrue.Linear((1, 30), weights, bittrue.Requant.from_scale(0.001))
    bittrue.generate(layer, "air", tmp_path / "two threadgroups")
    texts = [path.read_text() for path in tmp_path.rglob("kernel.ll")]
    assert len(texts) > 2
    assert not any("llvm.vector.reduce" in text or chained(text) for text in texts)


def test_nor_does_a_lowered_copy_once_it_is_inlined():
    (node,) = bittrue.load("conv2d").nodes
    text = inlined(lower_copies(compile_layer(node.layer, "air", path="async").text))
    assert "load i8" in text
    assert "@lowered." not in text
    assert not chained(text)
